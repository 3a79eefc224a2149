"""`shoal train --warm-start`, from runs, checkpoints and weight files."""

import json
import shutil
import struct

import numpy as np
import pytest
import safetensors.numpy
from harness import (
    EXPORTS,
    assert_close,
    assert_error,
    changed,
    checkpoint_steps,
    contents,
    lines_starting,
    metrics,
    scores,
    write_csv,
)
from jobs import (
    assert_same_click_model,
    click_columns,
    click_job,
    line_data,
    line_job,
    write_line_csv,
)

STILL = {"optimizer": {"name": "sgd", "lr": 0.0}, "steps": 1, "epochs": None}
WEIGHT, BIAS = np.float32([[0.5, -1.25]]), np.float32([3])


def next_day_job(folder, **tables):
    """No user or city in common with click_job's, and other means."""
    columns = click_columns(200, seed=1)
    columns["user"] = [f"new-{user}" for user in columns["user"]]
    columns["city"] += 100
    columns["price"] += 1000
    job = click_job(folder)
    job = changed(job, data={"train": write_csv(folder / "next.csv", **columns)})
    return changed(changed(job, train={"steps": 10}), **tables)


def small_line_job(folder, **tables):
    return line_job(write_line_csv(folder / "line.csv", *line_data(16)), **tables)


def table_rows(weights, name):
    return dict(zip(weights[f"{name}.keys"], weights[name].tolist(), strict=True))


def save_tensors(shoal, **tensors):
    safetensors.numpy.save_file(tensors, shoal.folder / "given.safetensors")
    return "given.safetensors"


def test_old_ids_stay_unchanged_beside_the_new_days(shoal, click_run):
    source = contents(click_run)
    run = shoal.train(next_day_job(shoal.folder), "--warm-start", click_run, "--servers", 3)
    for table in ("embedding.weight", "linear.weight"):
        before, after = (table_rows(shoal.weights(it), table) for it in (click_run, run))
        assert len(after) > len(before) + 40
        assert {key: after[key] for key in before} == before
    assert checkpoint_steps(run) == [10]
    assert metrics(run, "train")[-1]["samples"] == 200 + 3 * 32
    assert contents(click_run) == source


@pytest.mark.parametrize("form", ["run", "checkpoint", "copy", "onnx", "safetensors"])
def test_every_source_gives_its_weights_and_its_recipe(shoal, click_run, form):
    checkpoint = click_run / "checkpoints" / "step-40"
    shoal("export", click_run, "-o", "export.safetensors")
    source = {
        "run": click_run,
        "checkpoint": checkpoint,
        "copy": shutil.copytree(checkpoint, shoal.folder / "copy"),
        "onnx": click_run / "model.onnx",
        "safetensors": "export.safetensors",
    }[form]
    job = next_day_job(shoal.folder, train=STILL)
    assert_same_click_model(shoal, shoal.train(job, "--warm-start", source), click_run)


def test_adam_goes_on_with_its_moments_and_step_count_under_a_new_schedule(shoal):
    x, target = line_data(16)
    adam = {"optimizer": {"name": "adam", "lr": 0.1}, "batch_size": 16, "epochs": 4}
    job = small_line_job(shoal.folder, train=adam)
    first = shoal.train(job, run="first")
    second = shoal.train(
        changed(job, train={"schedule": {"name": "linear"}}), "--warm-start", first
    )

    initial = shoal.weights(EXPORTS / "linear.onnx")
    weights = np.append(initial["weight"], initial["bias"]).astype(float)
    inputs, mean, square = np.c_[x, np.ones(16)], 0, 0
    for step, factor in enumerate([1, 1, 1, 1, 1, 0.75, 0.5, 0.25], start=1):
        gradient = 2 * (inputs @ weights - target) @ inputs / 16
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights -= 0.1 * factor * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
    trained = shoal.weights(second)
    assert_close(np.append(trained["weight"], trained["bias"]), weights, 1e-5)


def test_a_restart_resumes_and_needs_the_source_no_more(shoal, click_run):
    source = shutil.copytree(click_run, shoal.folder / "source")
    job = next_day_job(shoal.folder, parameters={"out.*": {"kind": "frozen"}})
    flags = ("--warm-start", source, "--resume")
    whole = shoal.train(job, *flags, run="whole")
    shoal.train(changed(job, train={"steps": 4}), *flags)
    shutil.rmtree(source)
    shutil.rmtree(shoal.folder / "run" / "data-index")
    assert_error(shoal.attempt_training(job, "--warm-start", click_run), "--resume")
    run = shoal.train(job, *flags)
    assert_same_click_model(shoal, run, whole)
    assert_close(shoal.weights(run)["out.weight"], shoal.weights(click_run)["out.weight"], 0)


def test_a_run_that_begins_again_forgets_its_warm_start(shoal, click_run):
    job = next_day_job(shoal.folder, parameters={"out.*": {"kind": "frozen"}})
    run = shoal.train(job, "--warm-start", click_run)
    shutil.rmtree(run / "checkpoints")
    (run / "model.onnx").unlink()
    assert_same_click_model(shoal, shoal.train(job), shoal.train(job, run="cold"))


def test_a_frozen_tensor_is_used_in_training(shoal):
    job = small_line_job(
        shoal.folder, train=STILL | {"batch_size": 16}, parameters={"weight": {"kind": "frozen"}}
    )
    run = shoal.train(job, "--warm-start", save_tensors(shoal, weight=WEIGHT, bias=BIAS))
    x, target = line_data(16)
    expected = np.mean((x @ WEIGHT[0] + BIAS - target) ** 2)
    assert metrics(run, "train")[0]["loss"] == pytest.approx(expected, rel=1e-5)


def test_static_tables_move_to_their_new_places(shoal):
    """Freezing the first table changes every id, and so the shards of the other's rows."""
    columns = click_columns(100, users=16) | {"user": np.arange(100) % 16}
    job = click_job(shoal.folder, columns, train={"steps": 5})
    job["data"]["inputs"]["ids"]["transform"] = "none"
    first = shoal.train(job, run="first")
    frozen = {name: {"kind": "frozen"} for name in ("linear.weight", "hidden.weight")}
    still = {"optimizer": {"name": "adam", "lr": 0.0}}
    run = shoal.train(changed(job, train=still, parameters=frozen), "--warm-start", first)
    assert_same_click_model(shoal, run, first)


def test_a_vocabulary_keeps_its_rows(shoal):
    job = click_job(shoal.folder, click_columns(100, users=6), train={"steps": 5})
    job["data"]["inputs"]["ids"]["transform"] = "vocabulary"
    first = shoal.train(job, run="first")
    other = write_csv(shoal.folder / "next.csv", **click_columns(100, seed=1, users=9))
    run = shoal.train(changed(job, data={"train": other}, train=STILL), "--warm-start", first)
    assert_same_click_model(shoal, run, first)


def test_an_input_that_is_made_differently_is_fitted_again(shoal, click_run):
    job = next_day_job(shoal.folder)
    job["data"]["inputs"]["dense"]["transform"] = "scale"
    result = shoal.attempt_training(job, "--warm-start", click_run)
    assert any("'dense'" in line for line in lines_starting("warning:", result)), result.stderr
    dense = shoal.features("run", "next.csv")["dense"]
    assert_close(dense.max(axis=0), np.ones(2), 1e-6)


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_float_types_are_converted(shoal, dtype):
    if dtype == "bfloat16":
        header = {"weight": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]}}
        halves = (WEIGHT.view(np.uint32) >> 16).astype(np.uint16)
        (shoal.folder / "given.safetensors").write_bytes(
            safetensors_bytes(header, halves.tobytes())
        )
    else:
        save_tensors(shoal, weight=WEIGHT.astype(dtype))
    job = small_line_job(shoal.folder, train=STILL)
    trained = shoal.weights(shoal.train(job, "--warm-start", "given.safetensors"))
    assert_close(trained["weight"], WEIGHT, 0)
    assert_close(trained["bias"], shoal.weights(EXPORTS / "linear.onnx")["bias"], 0)


def test_it_says_what_was_loaded_fresh_and_unused(shoal):
    given = save_tensors(shoal, weight=WEIGHT, other_head=BIAS)
    result = shoal.attempt_training(small_line_job(shoal.folder), "--warm-start", given)
    assert result.returncode == 0, result.stderr
    for line in ("weights only: weight\n", "starting fresh: bias\n", "unused: other_head\n"):
        assert line in result.stderr


def test_placeholder_rows_do_not_fill_a_dynamic_table(shoal):
    job = click_job(shoal.folder, train={"steps": 3})
    result = shoal.attempt_training(job, "--warm-start", EXPORTS / "hashed.onnx")
    assert "table 'embedding.weight' starts empty" in result.stderr
    runs = ("run", shoal.train(job, run="cold"))
    assert_close(*(scores(shoal.predict(run, "clicks.csv"), "logit") for run in runs), 0)


@pytest.mark.parametrize(
    ("tensors", "mentions"),
    [
        ({"weight": WEIGHT.T.copy()}, ["'weight'", "[2, 1]", "[1, 2]"]),
        ({"module.weight": WEIGHT}, ["no tensor matches", "module.weight", "bias"]),
        ({"weight": np.int32([[1, 2]])}, ["'weight'", "int32"]),
        ({"weight": WEIGHT * np.inf}, ["'weight'", "non-finite"]),
        ({"weight": WEIGHT, "weight.keys": np.int64([7])}, ["'weight'", "hashed"]),
        ({"weight": WEIGHT, "weight.keys": np.int64([7, 8])}, ["'weight'", "key for each row"]),
    ],
)
def test_weights_that_do_not_fit_are_refused(shoal, tensors, mentions):
    given = save_tensors(shoal, **tensors)
    result = shoal.attempt_training(small_line_job(shoal.folder), "--warm-start", given)
    assert_error(result, given, *mentions)


def test_a_repeated_key_is_refused(shoal):
    rows = {"linear.weight": np.ones((2, 1), np.float32), "linear.weight.keys": np.int64([5, 5])}
    given = save_tensors(shoal, **rows)
    result = shoal.attempt_training(click_job(shoal.folder), "--warm-start", given)
    assert_error(result, given, "'linear.weight'", "key 5")


def entry(shape, begin, end, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    ("content", "mention"),
    [
        (b"abc", "truncated"),
        (struct.pack("<Q", 2**63) + b"{}", "header"),
        (struct.pack("<Q", 2) + b"{]", "JSON"),
        (safetensors_bytes({"bias": 7}, b""), "'bias'"),
        (safetensors_bytes({"bias": entry([1], 0, 4)}, b"123"), "'bias'"),
        (safetensors_bytes({"bias": entry([1], 0, 4)}, b"12345"), "tensors end"),
        (safetensors_bytes({"bias": entry([1], 0, 8)}, b"12345678"), "4 bytes"),
        (safetensors_bytes({"bias": entry([-1], 0, 4)}, b"1234"), "shape"),
        (safetensors_bytes({"bias": entry([2**40, 2**40], 0, 4)}, b"1234"), "too large"),
        (safetensors_bytes({"bias": entry([1], 2**64 - 4, 0)}, b"1234"), "data_offsets"),
        (safetensors_bytes({"bias": entry([1], 0, 1, "F8_E4M3")}, b"1"), "F8_E4M3"),
        (safetensors_bytes({"a": entry([1], 0, 4), "b": entry([1], 2, 6)}, b"123456"), "'b'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_safetensors_file_is_refused(shoal, content, mention):
    (shoal.folder / "bad.safetensors").write_bytes(content)
    result = shoal.attempt_training(small_line_job(shoal.folder), "--warm-start", "bad.safetensors")
    assert_error(result, "bad.safetensors", mention)


def test_a_missing_source_or_shard_file_is_refused(shoal, click_run):
    job = click_job(shoal.folder)
    source = shutil.copytree(click_run, shoal.folder / "source")
    (source / "checkpoints" / "step-40" / "server-1.bin").unlink()
    (shoal.folder / "empty").mkdir()
    for given, mention in ((source, "server-1.bin"), ("absent", "absent"), ("empty", "empty")):
        assert_error(shoal.attempt_training(job, "--warm-start", given), mention)


@pytest.mark.parametrize("inside", [".", "model.onnx", "checkpoints/step-40"])
def test_the_source_is_never_the_output(shoal, click_run, inside):
    run = shutil.copytree(click_run, shoal.folder / "run")
    before = contents(run)
    job = click_job(shoal.folder, train={"steps": 50})
    assert_error(shoal.attempt_training(job, "--warm-start", run / inside, "--resume"), "--output")
    assert contents(run) == before


def test_a_start_that_would_lose_what_it_loads_is_warned_of(shoal):
    aging = {"embedding.weight": {"max_age": 20}}
    source = shoal.train(click_job(shoal.folder, train={"staleness": 1}, parameters=aging))
    job = click_job(shoal.folder, train={"optimizer": {"name": "ftrl"}}, parameters=aging)
    log = shoal.attempt_training(job, "--warm-start", source, run="next").stderr
    assert "ftrl works weights out from its own state" in log
    assert "now last 20 updates instead of 40" in log
