"""Which rows a job sees, what it reports, and what it does about non-finite gradients."""

import re

import numpy as np
import pytest
from harness import (
    EXPORTS,
    MODELS,
    assert_close,
    assert_error,
    changed,
    checkpoint_steps,
    fixture_job,
    metrics,
    scores,
    write_csv,
)
from jobs import (
    SGD,
    assert_line_trained,
    assert_same_click_model,
    batches_of,
    click_columns,
    click_job,
    line_data,
    line_job,
    write_line_csv,
)


def test_more_workers_than_rows_in_the_last_batch_and_empty_files(shoal):
    x, target = line_data(34)
    write_line_csv(shoal.folder / "part0.csv", x[:13], target[:13])
    write_line_csv(shoal.folder / "part1.csv", x[:0], target[:0])
    (shoal.folder / "part2.csv").touch()
    write_line_csv(shoal.folder / "part3.csv", x[13:], target[13:])
    run = shoal.train(line_job("part*.csv", train={"epochs": 2}), "--workers", 4)
    last = metrics(run, "train")[-1]
    assert (last["step"], last["samples"]) == (10, 68)
    assert_line_trained(shoal, run, x, target, 2 * batches_of(34))


def test_shuffling_gives_every_row_once_an_epoch(shoal):
    # With mae and unreachable targets, a row's gradient is the same whenever it comes.
    x, target = line_data(96)
    data = write_line_csv(shoal.folder / "line.csv", x, target + 1000)
    job = line_job(data, data={"shuffle": True}, train={"loss": "mae", "epochs": 2})
    run = shoal.train(job, "--workers", 3)
    assert_line_trained(shoal, run, x, target + 1000, 2 * batches_of(96), slope=np.sign)


def test_the_seed_sets_the_order(shoal):
    data = write_line_csv(shoal.folder / "line.csv", *line_data(96))
    job = line_job(data, data={"shuffle": True})
    runs = [shoal.train(job, "--set", f"train.seed={seed}", run=f"seed{seed}") for seed in (1, 2)]
    assert not np.array_equal(*(shoal.weights(run)["weight"] for run in runs))


def test_tsv_without_a_header(shoal):
    x, target = line_data(40)
    np.savetxt(shoal.folder / "line.tsv", np.column_stack([target, x]), delimiter="\t")
    data = {"names": ["target", "I{1..2}"], "inputs": {"x": {"columns": ["I{1..2}"]}}}
    run = shoal.train(line_job("line.tsv", data=data))
    assert_line_trained(shoal, run, x, target, batches_of(40))


def test_one_worker_and_four_learn_the_same(shoal):
    job = click_job(shoal.folder, train={"optimizer": SGD | {"momentum": 0.5}})
    one = shoal.train(job, "--workers", 1, "--servers", 1, run="one")
    four = shoal.train(job, "--workers", 4, "--servers", 3, run="four")
    assert_same_click_model(shoal, one, four, tolerance=1e-4)


@pytest.mark.parametrize("model", ["dropout.onnx", "dropout_opset11.onnx"])
def test_dropout_follows_the_seed_and_not_the_workers(shoal, model):
    job = {
        "model": {"path": EXPORTS / model},
        "data": {"train": EXPORTS / "data.npz", "label": "label", "shuffle": False},
        "train": {"loss": "binary_cross_entropy", "optimizer": SGD, "batch_size": 32, "steps": 10},
    }
    one = shoal.weights(shoal.train(job, "--workers", 1, run="one"))
    three = shoal.weights(shoal.train(job, "--workers", 3, run="three"))
    reseeded = shoal.weights(shoal.train(changed(job, train={"seed": 1}), run="reseeded"))
    assert abs(one["0.weight"] - three["0.weight"]).max() < 1e-5
    assert abs(one["0.weight"] - reseeded["0.weight"]).max() > 1e-3


@pytest.fixture
def overflowing_line(shoal):
    """Finite rows, of which one overflows the gradient: in the second half of the 7th batch."""
    x, target = line_data(80)
    x[6 * 8 + 6, 0] = 1e30
    job = line_job(write_line_csv(shoal.folder / "line.csv", x, target))
    return changed(job, cluster={"workers": 2, "servers": 2}), x, target


def test_a_non_finite_gradient_stops_the_job(shoal, overflowing_line):
    job, x, target = overflowing_line
    result = shoal.attempt_training(changed(job, output={"checkpoint_every": 1}))
    assert_error(result, "weight", "step 7", "worker 1", code=1)
    assert checkpoint_steps(shoal.folder / "run")[-1] == 6
    assert_line_trained(shoal, shoal.folder / "run", x, target, batches_of(48))


def test_a_non_finite_gradient_is_skipped_and_counted_on_request(shoal, overflowing_line):
    job, x, target = overflowing_line
    result = shoal.attempt_training(changed(job, train={"on_non_finite": "skip"}))
    assert result.returncode == 0, result.stderr
    assert re.search(r"(?i)skipped\W+1\b|\b1\b[a-z -]*skipped", result.stderr), result.stderr
    batches = batches_of(80)
    del batches[6]
    assert_line_trained(shoal, shoal.folder / "run", x, target, batches)
    assert np.isfinite(metrics(shoal.folder / "run", "train")[-1]["loss"])


def test_train_lines_count_steps_and_samples(shoal):
    run = shoal.train(click_job(shoal.folder, output={"log_every": 15}))
    lines = metrics(run, "train")
    assert [(line["step"], line["samples"]) for line in lines] == [(15, 470), (30, 940), (40, 1260)]
    assert all(line["samples_per_second"] > 0 for line in lines)
    assert lines[-1]["loss"] < lines[0]["loss"]


def test_eval_loss_and_auc_are_merged_over_workers(shoal):
    columns = click_columns(301, seed=1, users=70)
    test = write_csv(shoal.folder / "test.csv", **columns)
    run = shoal.train(click_job(shoal.folder, data={"eval": test}), "--workers", 3)
    logit, label = scores(shoal.predict(run, test), "logit"), columns["clicked"]
    margins = logit[label == 1][:, None] - logit[label == 0]

    last = metrics(run, "eval")[-1]
    assert (last["step"], last["samples"]) == (40, 301)
    assert last["loss"] == pytest.approx(np.mean(np.logaddexp(0, logit) - label * logit), abs=1e-5)
    assert last["auc"] == pytest.approx(np.mean((np.sign(margins) + 1) / 2), abs=5e-4)
    assert last["auc"] > 0.7


def test_eval_accuracy_uses_running_statistics(shoal):
    data = MODELS / "resnet" / "data.npz"
    run = shoal.train(fixture_job("resnet", data={"eval": data}), "--workers", 2)
    logits, label = scores(shoal.predict(run, data), "logits"), np.load(data)["label"]
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(label)), label]

    last = metrics(run, "eval")[-1]
    assert last["samples"] == len(label)
    assert last["loss"] == pytest.approx(losses.mean(), abs=1e-5)
    assert last["accuracy"] == pytest.approx(np.mean(logits.argmax(axis=1) == label), abs=1e-5)


def test_eval_rmse_with_fewer_rows_than_workers(shoal):
    x, target = line_data(26)
    train = write_line_csv(shoal.folder / "train.csv", x[:24], target[:24])
    test = write_line_csv(shoal.folder / "test.csv", x[24:], target[24:])
    run = shoal.train(line_job(train, data={"eval": test}), "--workers", 3)
    weights = shoal.weights(run)
    squares = (x[24:] @ weights["weight"][0] + weights["bias"] - target[24:]) ** 2

    last = metrics(run, "eval")[-1]
    assert last["samples"] == 2
    assert last["loss"] == pytest.approx(squares.mean(), rel=1e-5)
    assert last["rmse"] == pytest.approx(np.sqrt(squares.mean()), rel=1e-5)


def test_holdout_rows_are_not_trained_on(shoal):
    job = click_job(shoal.folder, data={"holdout": 0.25}, train={"steps": None, "epochs": 1})
    run = shoal.train(job)
    trained, held_out = (metrics(run, split)[-1]["samples"] for split in ("train", "eval"))
    assert trained + held_out == 470
    assert 80 < held_out < 155


def test_labels_may_be_words(shoal, click_run):
    columns = click_columns(470)
    columns["clicked"] = np.where(columns["clicked"], ">50K", "<=50K")
    run = shoal.train(click_job(shoal.folder, columns, data={"positive": ">50K"}))
    assert_same_click_model(shoal, run, click_run)


def test_groups_make_batch_norm_the_same_on_any_number_of_workers(shoal):
    # Without groups, three workers see the same four rows at a time.
    job = fixture_job("resnet", train={"steps": 3, "batch_size": 12})
    sliced = shoal.weights(shoal.train(job, "--workers", 3, run="sliced"))
    for workers in (1, 2, 4):
        grouped = changed(job, train={"group_size": 4})
        result = shoal.attempt_training(grouped, "--workers", workers, run=f"on{workers}")
        assert (result.returncode, "slice" in result.stderr) == (0, False)
        for name, value in shoal.weights(shoal.folder / f"on{workers}").items():
            assert abs(value - sliced[name]).max() < 1e-5, name


def test_accumulating_equals_a_larger_batch(shoal):
    job = click_job(shoal.folder, train={"optimizer": SGD | {"momentum": 0.5}})
    whole = shoal.train(job, "--workers", 1, run="whole")
    parts = changed(job, train={"batch_size": 8, "gradient_accumulation": 4})
    assert_same_click_model(shoal, whole, shoal.train(parts, "--workers", 3), tolerance=1e-4)


def test_a_schedule_warms_up_and_decays_over_the_job(shoal):
    x, target = line_data(48)
    job = line_job(
        write_line_csv(shoal.folder / "line.csv", x, target),
        train={"schedule": {"name": "linear", "warmup_steps": 2, "end_factor": 0.2}},
    )
    factors = iter([0.5, 1, 1, 0.8, 0.6, 0.4])
    run = shoal.train(job, "--workers", 2, "--servers", 2)
    assert_line_trained(shoal, run, x, target, batches_of(48), lambda e: 2 * e * next(factors))


def test_ftrl_zeroes_the_rows_that_say_too_little(shoal):
    ftrl = {"name": "ftrl", "lr": 0.5, "l1": 0.1}
    run = shoal.train(click_job(shoal.folder, parameters={"linear.weight": {"optimizer": ftrl}}))
    rows = shoal.weights(run)["linear.weight"][1:]
    assert 0.05 < np.mean(rows == 0) < 0.95


def test_only_the_latest_checkpoints_are_kept_on_request(shoal):
    run = shoal.train(
        click_job(shoal.folder, output={"checkpoint_every": 7, "keep_checkpoints": 2})
    )
    assert checkpoint_steps(run) == [35, 40]


def test_a_schedule_leaves_ftrl_alone(shoal):
    job = click_job(shoal.folder, train={"optimizer": {"name": "ftrl", "lr": 0.5}})
    plain = shoal.weights(shoal.train(job))
    decayed = shoal.train(changed(job, train={"schedule": {"name": "cosine"}}), run="decayed")
    assert_close(shoal.weights(decayed)["hidden.weight"], plain["hidden.weight"], 0)
