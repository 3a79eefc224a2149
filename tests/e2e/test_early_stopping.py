"""train.early_stopping, on rows so few and noisy that the model soon overfits."""

import os
import signal

import numpy as np
import pytest
from harness import (
    assert_close,
    assert_error,
    changed,
    checkpoint_steps,
    finish,
    metrics,
    pid_of,
    scores,
    wait_until,
    write_csv,
)
from jobs import assert_same_click_model, click_columns, click_job

PATIENCE = 3


def overfitting_job(shoal, rule=None, **tables):
    held_out = write_csv(shoal.folder / "test.csv", **click_columns(300, seed=1, users=200))
    job = click_job(
        shoal.folder,
        click_columns(470, users=200),
        data={"eval": held_out},
        train={"steps": 2000, "eval_every": 5, "early_stopping": rule or {"patience": PATIENCE}},
    )
    return changed(job, **tables)


def history(run, key="loss"):
    return [(line["step"], line[key]) for line in metrics(run, "eval")]


def without_rule(job, steps):
    return changed(job, train={"early_stopping": None, "steps": steps})


@pytest.mark.parametrize(("metric", "best_of"), [("loss", min), ("auc", max)])
def test_the_model_is_that_of_the_best_evaluation(shoal, metric, best_of):
    job = overfitting_job(shoal, {"metric": metric, "patience": PATIENCE})
    result = shoal.attempt_training(job)
    run = shoal.folder / "run"
    steps, values = zip(*history(run, metric), strict=True)
    best = steps[values.index(best_of(values))]
    assert steps[-1] == best + 5 * PATIENCE < 2000
    assert result.stdout.startswith(f"step {best}, 300 samples")
    assert checkpoint_steps(run) == [best, steps[-1]]
    plain = shoal.train(without_rule(job, best), run="plain")
    for source in (run, run / "model.onnx"):
        assert_same_click_model(shoal, source, plain)
    frozen = changed(without_rule(job, 1), train={"optimizer": {"name": "sgd", "lr": 0}})
    assert_same_click_model(shoal, shoal.train(frozen, "--warm-start", run, run="warm"), plain)


def test_small_gains_do_not_renew_patience_but_are_kept(shoal):
    run = shoal.train(overfitting_job(shoal, {"patience": 2, "min_delta": 10}))
    steps, losses = zip(*history(run), strict=True)
    assert steps == (5, 10, 15) and losses[2] < losses[1] < losses[0]
    assert checkpoint_steps(run) == [15]


def test_the_best_checkpoint_outlives_keep_checkpoints(shoal):
    output = {"checkpoint_every": 2, "keep_checkpoints": 1, "incremental_checkpoints": 3}
    job = overfitting_job(shoal, output=output)
    run = shoal.train(job)
    best, _ = min(history(run), key=lambda it: it[1])
    assert checkpoint_steps(run) == [best, best + 5 * PATIENCE]
    assert_same_click_model(shoal, run, shoal.train(without_rule(job, best), run="plain"))


def test_a_resumed_job_remembers_its_best_and_its_patience(shoal):
    job = overfitting_job(shoal)
    whole = shoal.train(job, run="whole")
    best, last = checkpoint_steps(whole)
    for steps in (best, best + 5, 2000, 2000):
        run = shoal.train(changed(job, train={"steps": steps}), "--resume")
    assert history(run) == history(whole)
    assert checkpoint_steps(run) == [best, best + 5, last]
    assert_same_click_model(shoal, run, whole)

    shoal.train(changed(job, train={"early_stopping": {"patience": PATIENCE + 1}}), "--resume")
    assert history(run)[-1][0] > last
    shoal.train(without_rule(job, last + 50), "--resume")
    latest = run / "checkpoints" / f"step-{last + 50}"
    assert_same_click_model(shoal, run / "model.onnx", latest)


@pytest.mark.parametrize("change", ["no rule", "another loss", "damage"])
def test_a_best_that_cannot_be_compared_or_read_is_forgotten(shoal, change):
    job = overfitting_job(shoal)
    run = shoal.train(job)
    best, last = checkpoint_steps(run)
    if change == "damage":
        os.truncate(run / "checkpoints" / f"step-{best}" / "server-0.bin", 100)
    rules = {
        "no rule": {"early_stopping": None},
        "another loss": {"losses": [{"weight": 2}]},
        "damage": {},
    }
    result = shoal.attempt_training(changed(job, train=rules[change] | {"steps": last}), "--resume")
    assert result.stdout.startswith(f"step {last},"), result.stderr
    assert_same_click_model(shoal, run / "model.onnx", run / "checkpoints" / f"step-{last}")


def test_a_stop_loses_no_evaluation(shoal):
    job = overfitting_job(shoal, {"patience": 10**6}, train={"eval_every": 1, "steps": 10**6})
    process, run = shoal.start_training(job), shoal.folder / "run"
    wait_until(lambda: (run / "metrics.jsonl").exists() and history(run), "an evaluation")
    process.terminate()
    assert finish(process).returncode == 143
    steps = checkpoint_steps(run)[-1] + 2
    shoal.train(changed(job, train={"steps": steps}), "--resume")
    assert [step for step, _ in history(run)] == list(range(1, steps + 1))


@pytest.mark.parametrize("role", ["worker", "server"])
def test_a_failure_changes_neither_the_best_nor_the_end(shoal, role):
    job = overfitting_job(shoal, {"patience": 150})
    whole = shoal.train(job, run="whole")
    process, run = shoal.start_training(job), shoal.folder / "run"
    wait_until(lambda: (run / "metrics.jsonl").exists() and len(history(run)) > 15, "evaluations")
    os.kill(pid_of(run, role, 0), signal.SIGKILL)
    result = finish(process)
    assert result.returncode == 0, result.stderr
    assert checkpoint_steps(run) == checkpoint_steps(whole)
    assert_same_click_model(shoal, run, whole)


@pytest.mark.parametrize("train", [{"staleness": 2}, {"sync": "allreduce"}], ids=str)
def test_other_ways_to_synchronize_keep_the_best_too(shoal, train):
    ranks = 4 if "sync" in train else None
    run = shoal.train(overfitting_job(shoal, train=train), ranks=ranks)
    best, loss = min(history(run), key=lambda it: it[1])
    assert checkpoint_steps(run) == [best, best + 5 * PATIENCE]
    table = shoal.predict(run / "model.onnx", "test.csv", "--keep", "clicked")
    logits, labels = scores(table, "logit"), scores(table, "clicked")
    assert_close((np.logaddexp(0, logits) - logits * labels).mean(), loss, 1e-5)


@pytest.mark.parametrize(
    ("tables", "mentions"),
    [
        ({"data": {"eval": None}}, ["early_stopping", "data.eval or data.holdout"]),
        ({"train": {"early_stopping": {"metric": "rmse"}}}, ["loss, auc, accuracy", "rmse"]),
        ({"train": {"early_stopping": 3}}, ["patience = 3"]),
        ({"train": {"early_stopping": {"patience": 0}}}, ["patience"]),
        ({"data": {"follow": True}}, ["data.follow"]),
    ],
)
def test_a_rule_that_cannot_work_is_refused(shoal, tables, mentions):
    assert_error(shoal.attempt_training(overfitting_job(shoal, **tables)), "job.toml:", *mentions)


def test_auc_of_one_class_is_an_error(shoal):
    job = overfitting_job(shoal, {"metric": "auc"})
    write_csv(shoal.folder / "test.csv", **click_columns(20) | {"clicked": [0] * 20})
    assert_error(shoal.attempt_training(job), "early_stopping", "one class")
