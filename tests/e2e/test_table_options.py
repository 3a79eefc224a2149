"""What a job's tables keep, and how their rows are stored, updated and sent."""

import collections

import numpy as np
import pytest
from harness import (
    MODELS,
    assert_close,
    assert_error,
    changed,
    checkpoint_steps,
    fixture_job,
    metrics,
    run_onnxruntime,
    scores,
    write_csv,
)
from jobs import SGD, assert_same_click_model, click_columns, click_job

TABLE = "embedding.weight"
STEPS, BATCH = 14, 32


def sparse_job(shoal, **options):
    """Under one unshuffled epoch, in which most users are rare."""
    return click_job(
        shoal.folder,
        click_columns(470, users=300),
        data={"shuffle": False},
        train={"optimizer": SGD, "steps": STEPS},
        parameters={TABLE: options},
    )


def stored_keys(shoal, run):
    return set(shoal.weights(run)[f"{TABLE}.keys"].tolist()) - {0}


def train_on_both_shapes(shoal, job):
    """Returns the table's keys, and the keys of each step."""
    one = shoal.train(job, "--workers", 1, "--servers", 1, run="one")
    many = shoal.train(job, "--workers", 3, "--servers", 2, run="many")
    assert stored_keys(shoal, one) == stored_keys(shoal, many)
    assert_same_click_model(shoal, one, many, tolerance=1e-4)
    ids = shoal.features(one, "clicks.csv")["ids"][: STEPS * BATCH]
    return stored_keys(shoal, one), [set(step.tolist()) for step in ids.reshape(STEPS, -1)]


def sightings(steps):
    return collections.Counter(key for step in steps for key in step)


def test_a_key_gets_a_row_at_its_third_sighting(shoal):
    keys, steps = train_on_both_shapes(shoal, sparse_job(shoal, admit_after=3))
    assert keys == {key for key, count in sightings(steps).items() if count >= 3}


def test_rows_expire(shoal):
    keys, steps = train_on_both_shapes(shoal, sparse_job(shoal, max_age=4))
    assert keys == set().union(*steps[-4:])


def test_the_oldest_rows_make_room(shoal):
    keys, steps = train_on_both_shapes(shoal, sparse_job(shoal, max_rows=100, evict="oldest"))
    assert 80 < len(keys) <= 100
    assert set().union(*steps[-2:]) <= keys <= set().union(*steps[-5:])


def test_the_rarest_rows_make_room(shoal):
    keys, steps = train_on_both_shapes(shoal, sparse_job(shoal, max_rows=100, evict="rarest"))
    assert 80 < len(keys) <= 100
    counts = sightings(steps)
    assert np.mean([counts[key] for key in keys]) > np.mean(
        [counts[k] for k in counts.keys() - keys]
    )
    assert {key for key, count in counts.items() if count > STEPS / 2} <= keys


def test_a_budget_in_bytes_bounds_the_rows(shoal):
    keys, steps = train_on_both_shapes(shoal, sparse_job(shoal, max_bytes=5000, evict="oldest"))
    assert steps[-1] <= keys
    assert len(keys) <= 5000 / (8 + 4 * 4) < len(sightings(steps))


@pytest.mark.parametrize(
    "flags",
    [("--workers", 1, "--servers", 1), ("--workers", 3), ("--set", "train.staleness=1")],
    ids=["1x1", "3x2", "stale"],
)
def test_a_full_table_stops_the_job_and_keeps_its_checkpoints(shoal, flags):
    job = changed(sparse_job(shoal, max_rows=150), output={"checkpoint_every": 1})
    assert_error(shoal.attempt_training(job, *flags), TABLE, "150", "evict", code=1)
    run = shoal.folder / "run"
    ids = shoal.features(run, "clicks.csv")["ids"]
    fitting = max(step for step in range(STEPS) if len(np.unique(ids[: step * BATCH])) <= 150)
    assert checkpoint_steps(run) == list(range(1, fitting + 1))
    assert stored_keys(shoal, run) == set(ids[: fitting * BATCH].ravel().tolist())

    job["parameters"][TABLE]["max_rows"] = 1000
    shoal.train(job, "--resume")
    assert stored_keys(shoal, run) == set(ids[: STEPS * BATCH].ravel().tolist())


@pytest.mark.parametrize(
    ("parameters", "mention"),
    [
        ({"hidden.*": {"storage": "float16"}}, "storage"),
        ({"hidden.*": {"max_rows": 10}}, "max_rows"),
        ({TABLE: {"evict": "oldest"}}, "max_rows"),
    ],
)
def test_options_that_suit_nothing_are_refused(shoal, parameters, mention):
    assert_error(shoal.attempt_training(click_job(shoal.folder, parameters=parameters)), mention)


def learning_job(shoal, **tables):
    test = write_csv(shoal.folder / "test.csv", **click_columns(1000, seed=1))
    train = {"optimizer": {"name": "adagrad", "lr": 0.1}, "steps": 200}
    job = click_job(shoal.folder, click_columns(3000), data={"eval": test}, train=train)
    return changed(job, **tables)


def last(run, split, key):
    return metrics(run, split)[-1][key]


def test_sixteen_bit_rows_learn_as_well_and_export_as_float32(shoal):
    plain = shoal.train(learning_job(shoal), run="plain")
    for storage in ("float16", "bfloat16"):
        run = shoal.train(learning_job(shoal, parameters={"*": {"storage": storage}}), run=storage)
        assert last(run, "eval", "auc") == pytest.approx(last(plain, "eval", "auc"), abs=0.005)
        rows = shoal.weights(run)[TABLE]
        assert rows.dtype == np.float32
        if storage == "float16":
            assert np.array_equal(rows, rows.astype(np.float16))
        else:
            assert not (rows.view(np.uint32) & 0xFFFF).any()
        exported = run_onnxruntime(run / "model.onnx", shoal.features(run, "test.csv"))["logit"]
        assert_close(exported, scores(shoal.predict(run, "test.csv"), "logit"), 1e-5)


def test_compressed_gradients_learn_as_well_in_fewer_bytes(shoal):
    plain = shoal.train(learning_job(shoal), run="plain")
    for name, compression in [(n, n) for n in ("fp16", "bf16")] + [
        ("topk", {"name": "topk", "ratio": 0.2})
    ]:
        run = shoal.train(learning_job(shoal, train={"compression": compression}), run=name)
        assert last(run, "eval", "auc") == pytest.approx(last(plain, "eval", "auc"), abs=0.01), name
        assert last(run, "train", "bytes_sent") < 0.8 * last(plain, "train", "bytes_sent"), name


def test_the_transport_does_not_change_the_bits(shoal, click_run):
    run = shoal.train(click_job(shoal.folder, cluster={"transport": "tcp"}))
    assert (run / "model.onnx").read_bytes() == (click_run / "model.onnx").read_bytes()


@pytest.mark.parametrize(("name", "row_floats"), [("padded_bags", 3 * 4), ("din", 8)])
def test_only_the_distinct_rows_of_a_list_travel(shoal, name, row_floats):
    job = fixture_job(name, train={"steps": 1, "batch_size": 150})
    tensors = shoal.inspect(job["model"]["path"])["parameters"]
    dense_floats = sum(np.prod(t["shape"]) for t in tensors if t["kind"] == "dense")
    data = np.load(MODELS / name / "data.npz")
    ids = np.concatenate([data[key].ravel() for key in data if key != "label"])
    assert len(np.unique(ids)) < len(ids) / 10
    line = metrics(shoal.train(job, "--servers", 2), "train")[-1]
    expected = 4 * (dense_floats + len(np.unique(ids)) * row_floats)
    assert (line["bytes_sent"], line["bytes_received"]) == (expected, expected)


def first_step(shoal, optimizer, **train):
    """PyTorch's initial weights and gradients of `deepfm`, and the weights after a step on 3x2."""
    arrays = np.load(MODELS / "deepfm" / "expected.npz")
    job = fixture_job("deepfm", train={"steps": 1, "optimizer": optimizer} | train)
    trained = shoal.weights(shoal.train(job, "--workers", 3, "--servers", 2))
    names = [key.removeprefix("gradient/") for key in arrays if key.startswith("gradient/")]
    return {n: (arrays[f"initial/{n}"], arrays[f"gradient/{n}"], trained[n]) for n in names}


def test_rowwise_adagrad_keeps_one_accumulator_for_a_row(shoal):
    optimizer = {"name": "rowwise_adagrad", "lr": 0.5, "initial_accumulator_value": 1e-4}
    weight, gradient, trained = first_step(shoal, optimizer)[TABLE]
    accumulator = 1e-4 + np.mean(gradient**2, axis=1, keepdims=True)
    assert_close(trained, weight - 0.5 * gradient / np.sqrt(accumulator), 1e-5)


def test_lamb_scales_each_layers_step_to_its_weights(shoal):
    tensors = first_step(shoal, {"name": "lamb", "lr": 0.1, "eps": 0.01})
    for name in ("deep.0.weight", "deep.2.weight", "deep.2.bias"):
        weight, gradient, trained = tensors[name]
        direction = gradient / (abs(gradient) + 0.01)
        trust = np.linalg.norm(weight) / np.linalg.norm(direction)
        assert_close(trained, weight - 0.1 * trust * direction, 1e-5, name)


@pytest.mark.parametrize("setting", [{"clip_norm": 1e-3}, {"compression": "topk"}], ids=str)
def test_running_statistics_are_neither_clipped_nor_compressed(shoal, setting):
    job = fixture_job("mlp", train={"steps": 1})
    plain = shoal.weights(shoal.train(job, run="plain"))
    other = shoal.weights(shoal.train(changed(job, train=setting)))
    assert not np.array_equal(other["first.weight"], plain["first.weight"])
    for name in ("batch_norm.running_mean", "batch_norm.running_var"):
        assert np.array_equal(other[name], plain[name])
