"""shoal init: what it makes of columns and labels, and the jobs and models that it writes."""

import json
import struct
import tomllib

import numpy as np
import onnx
import pyarrow
import pyarrow.ipc
import pyarrow.parquet
import pytest
from harness import (
    EXPORTS,
    MODELS,
    ROOT,
    assert_close,
    assert_error,
    contents,
    lines_starting,
    metrics,
    run_onnxruntime,
    scores,
    write_csv,
)
from jobs import click_columns
from reference_models import FORWARD

SAMPLES = ROOT.parent / "shared" / "samples" / "data"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the shared samples are absent")


def init(shoal, *flags, data="data.csv", label="y", **columns):
    """Returns the job, and each column's kind as the command printed it."""
    if columns:
        write_csv(shoal.folder / data, **columns)
    result = shoal("init", data, "--label", label, "--force", *flags)
    lines = (line[3:].split("'", 1) for line in result.stdout.splitlines() if line[:3] == "  '")
    kinds = {name: rest.strip().split("  ")[0] for name, rest in lines}
    return tomllib.loads((shoal.folder / "job.toml").read_text()), kinds


def check(shoal):
    return shoal("train", "job.toml", "--dry-run").stdout


def train(shoal, *flags):
    """Returns the best evaluation."""
    shoal("train", "job.toml", "--set", "cluster.threads=1", *flags)
    return min(metrics(shoal.folder / "runs" / "job", "eval"), key=lambda line: line["loss"])


def area_under_roc(labels, values):
    ordered = np.sort(values[labels == 0])
    below = sum(np.searchsorted(ordered, values[labels == 1], side) for side in ("left", "right"))
    return below.mean() / 2 / len(ordered)


def mixed_columns(rows, generator):
    return {
        "age": generator.integers(18, 80, rows),
        "income": generator.lognormal(8, 1.5, rows).round(2),
        "city": generator.choice(["Oslo", "New York", "Lima"], rows),
        "tags": ["|".join(generator.choice(list("abcdef"), n)) for n in np.arange(rows) % 4],
    }


def test_a_csv_becomes_a_model_that_ranks_new_rows(shoal):
    write_csv(shoal.folder / "data.csv", **click_columns(3000))
    result = shoal("init", "data.csv", "--label", "clicked")
    assert result.stdout.endswith("next:\n  shoal train job.toml\n  shoal serve runs/job\n")
    train(shoal)
    new = click_columns(1000, seed=1)
    write_csv(shoal.folder / "new.csv", **new)
    table = shoal.predict("runs/job", "new.csv")
    truth = 3 * (np.array([int(user[1:]) for user in new["user"]]) % 2) + new["age"] / 15
    best = area_under_roc(new["clicked"], truth)
    probability = scores(table, "probability").ravel()
    assert area_under_roc(new["clicked"], probability) > best - 0.02
    model = shoal.folder / "runs" / "job" / "model.onnx"
    theirs = run_onnxruntime(model, shoal.features("runs/job", "new.csv"))
    assert_close(theirs["probability"].ravel(), probability, 1e-5)


@pytest.mark.parametrize("architecture", FORWARD)
@pytest.mark.parametrize(
    ("kept", "classes"),
    [("age income city tags", 2), ("age income city tags", 3), ("age", 2), ("city", 2)],
)
def test_models_compute_what_their_papers_say(shoal, architecture, kept, classes):
    generator = np.random.default_rng(0)
    # Without enough rows for buckets, a number is only a number.
    rows = 300 if kept == "age" else 2200
    columns = {name: it for name, it in mixed_columns(rows, generator).items() if name in kept}
    labels = np.arange(rows) % classes
    init(shoal, "--architecture", architecture, **columns, y=labels)
    path = shoal.folder / "model.onnx"
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    # Many weights start at 0, which would hide their terms.
    weights = {}
    for tensor in model.graph.initializer:
        value = weights[tensor.name] = generator.normal(0, 0.2, tensor.dims).astype(np.float32)
        if tensor.name.endswith("items.table"):
            value[0] = 0
        tensor.CopyFrom(onnx.numpy_helper.from_array(value, tensor.name))
    onnx.save(model, path)
    inputs = {}
    for value in model.graph.input:
        shape = (50, value.type.tensor_type.shape.dim[1].dim_value)
        is_float = value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        inputs[value.name] = (
            generator.normal(size=shape).astype(np.float32)
            if is_float
            else generator.integers(8, size=shape)
        )
    standardized = dict(inputs)
    if "income" in columns:
        logs = np.log1p(columns["income"])
        standardized["skewed_numbers"] = (inputs["skewed_numbers"] - logs.mean()) / logs.std()
    expected = FORWARD[architecture](weights, standardized)
    assert expected.shape == (50, 1 if classes == 2 else 3)
    tolerance = 1e-5 * np.abs(expected).max()
    assert_close(run_onnxruntime(path, inputs)["logit"], expected, tolerance)
    assert_close(shoal.run(path, inputs)["logit"], expected, tolerance)


def test_a_wide_cross_network_has_low_rank_layers(shoal):
    generator = np.random.default_rng(0)
    np.savez(shoal.folder / "data.npz", x=generator.random((40, 600)), y=np.arange(40) % 2)
    init(shoal, "--model", "DCN-v2", data="data.npz")
    weights = shoal.weights("model.onnx")
    assert weights["cross.0.down.weight"].shape == (128, 600)
    x = generator.normal(size=(5, 600)).astype(np.float32)
    logit = shoal.run("model.onnx", {"x_vector": x})["logit"]
    assert_close(logit, FORWARD["dcn"](weights, {"numbers": x}), 1e-5)


@pytest.mark.parametrize("architecture", ["deepfm", "dcn", "dlrm"])
def test_deep_models_learn_what_only_a_pair_of_ids_tells(shoal, architecture):
    a, b = np.random.default_rng(0).integers(6, size=(2, 2000))
    init(shoal, "--model", architecture, a=a, b=b, y=(a + b) % 2)
    assert train(shoal, "--set", "train.steps=600")["auc"] > 0.99


def test_the_seed_decides_the_weights(shoal):
    models = []
    for seed in (1, 1, 2):
        init(shoal, "--seed", seed, label="clicked", **click_columns(100))
        models.append((shoal.folder / "model.onnx").read_bytes())
    assert models[0] == models[1] != models[2]


def test_columns_are_told_apart(shoal):
    rows = 1000
    generator = np.random.default_rng(0)
    some = generator.integers(100, size=rows)
    words = generator.choice([f"w{i}" for i in range(50)], (rows, 6))
    expected = {
        "age": ("number", some),
        "amount_paid": ("number", some),
        "flag": ("number", some % 2),
        "gappy": ("number", [value if value % 3 else "NA" for value in some]),
        "income": ("skewed number", generator.lognormal(8, 1.5, rows)),
        "userId": ("id", some),
        "area": ("id", [f"{value:03}" for value in some]),
        "account": ("id", [10**18 + int(value) for value in some]),
        "weekday": ("id", some % 7),
        "city": ("id", np.array(["New York", "San Jose", "Washington, DC"])[some % 3]),
        "genres": ("list of ids", ["|".join(row[: 1 + i % 3]) for i, row in enumerate(words)]),
        "title": ("list of ids", [" ".join(row) for row in words]),
        "embedding": ("vector", [f"{value / 7:.3f};{value / 9:.3f}" for value in some]),
        "line": ("left out", np.arange(rows)),
        "token": ("left out", [f"t{i}" for i in range(rows)]),
        "country": ("left out", ["NO"] * rows),
        "nothing": ("left out", [""] * rows),
    }
    columns = {name: cells for name, (_, cells) in expected.items()}
    job, kinds = init(shoal, **columns, y=some % 2)
    assert kinds == {name: kind for name, (kind, _) in expected.items()} | {"y": "label"}
    assert job["data"]["inputs"]["genres_items"]["split"] == "|"
    assert "# Left out: 'country' (always 'NO')." in (shoal.folder / "job.toml").read_text()
    result = shoal("train", "job.toml", "--dry-run")
    assert "900 train, 100 eval" in result.stdout
    assert not lines_starting("warning:", result)

    _, kinds = init(shoal, "--ignore", "City", "--id", "age", "--number", "weekday")
    assert (kinds["city"], kinds["age"], kinds["weekday"]) == ("left out", "id", "number")
    for flag, column in (("--number", "city"), ("--ignore", "absent")):
        result = shoal.attempt("init", "data.csv", "--label", "y", "--force", flag, column)
        assert_error(result, flag, column)


@pytest.mark.parametrize(
    ("word", "period", "outcome"), [("unknown", 50, "taken for ids"), ("inf", 300, "left out")]
)
def test_a_word_among_numbers_is_reported(shoal, word, period, outcome):
    x = [*np.arange(300) % period / 4, word]
    write_csv(shoal.folder / "data.csv", x=x, z=np.arange(301) / 7, y=np.arange(301) % 2)
    (warning,) = lines_starting("warning:", shoal("init", "data.csv", "--label", "y"))
    for part in (f"'x' is {outcome}", f"'{word}' at data.csv line 302", "--max-bad-rows 1"):
        assert part in warning
    check(shoal)


@pytest.mark.parametrize("flags", [[], ["--model", EXPORTS / "linear.onnx"]])
def test_booleans_are_the_same_in_any_spelling(shoal, flags):
    gappy = [True, False, None] * 20
    ticked = [True, None] * 30
    for name, spell in (("data.csv", str), ("excel.csv", lambda it: str(it).upper())):
        cells = [["" if it is None else spell(it) for it in column] for column in (gappy, ticked)]
        write_csv(shoal.folder / name, user=cells[0], ticked=cells[1], y=[1, 0] * 30)
    table = pyarrow.table({"user": gappy, "ticked": ticked})
    pyarrow.parquet.write_table(table, shoal.folder / "new.parquet")
    _, kinds = init(shoal, *flags)
    assert (kinds["user"], kinds["ticked"]) == ("number", "number")
    train(shoal, "--set", "train.steps=2")
    first = shoal.features("runs/job", "data.csv")
    if not flags:
        assert first["marks"].ravel().tolist() == [1, 0] * 30
    for name in ("excel.csv", "new.parquet"):
        for key, values in shoal.features("runs/job", name).items():
            np.testing.assert_array_equal(values, first[key])


def test_formatted_numbers_are_never_lists(shoal):
    amounts = np.random.default_rng(0).uniform(1000, 4000, 300)
    columns = {
        "dollars": [f"${it:,.2f}" for it in amounts],
        "debts": [f"(£{it:,.2f})" if it < 2000 else "-" if it > 3900 else "£5" for it in amounts],
        "euros": [f"{it:,.2f} €".replace(",", " ").replace(".", ",") for it in amounts],
        "share": [f"{it / 100:.0f}%" for it in amounts],
        "spaced": [f"{it // 1000:.0f} {it % 7:03.0f} 000" for it in amounts],
    }
    seen = [" ".join(str(101 + (i + j) % 60) for j in range(3 + i % 7)) for i in range(300)]
    _, kinds = init(shoal, **columns, seen=seen, y=[0, 1] * 150)
    assert [name for name, kind in kinds.items() if kind == "list of ids"] == ["seen"]
    command = ("init", "data.csv", "--label", "y", "--force")
    warnings = lines_starting("warning:", shoal(*command))
    for name, warning in zip(columns, warnings, strict=True):
        assert f"'{name}' is {kinds[name].replace('id', 'taken for ids')}" in warning
        assert "plain numbers" in warning
    assert_error(shoal.attempt(*command, "--number", "dollars"), "line 2", "no currency sign")


def test_long_integers_are_amounts_or_are_left_out_with_a_warning(shoal):
    generator = np.random.default_rng(0)
    even = generator.integers(10**8, 10**9, 500)
    bunched = generator.normal(6e8, 1e8, 500).astype(int)
    _, kinds = init(shoal, a=even, revenue=even, b=bunched, c=even // 1000 * 1000, y=even % 2)
    assert [kinds[it] for it in ("a", "revenue", "b", "c")] == ["left out", *["number"] * 3]
    (warning,) = lines_starting("warning:", shoal("init", "data.csv", "--label", "y", "--force"))
    assert "'a' is left out" in warning
    assert "--number" in warning


@pytest.mark.parametrize("labels", [[0, 1] * 30, list(np.arange(60) * 1.25)])
def test_a_row_of_totals_stops_it(shoal, labels):
    write_csv(shoal.folder / "a.csv", x=np.arange(60) / 7, y=labels)
    write_csv(shoal.folder / "b.csv", x=[*np.arange(60) / 7, ""], y=[*labels, sum(labels)])
    result = shoal.attempt("init", "*.csv", "--label", "y")
    assert_error(result, "b.csv line 62", f"label {sum(labels)} ", "delete the row")


@pytest.mark.parametrize(
    ("labels", "odd", "cause"),
    [([0, 1] * 30, 7, "one row only"), (list(np.arange(60) / 4), -9999, "over 10 times")],
)
def test_a_lone_label_is_reported(shoal, labels, odd, cause):
    write_csv(shoal.folder / "data.csv", x=np.arange(61) / 7, y=[*labels[:8], odd, *labels[8:]])
    (warning,) = lines_starting("warning:", shoal("init", "data.csv", "--label", "y"))
    for part in (cause, str(odd), "data.csv line 10"):
        assert part in warning


@pytest.mark.parametrize("label", ["flag", 30])
def test_a_skipped_row_adds_no_class(shoal, label):
    job, _ = init(shoal, "--max-bad-rows", 5, x=["kg", *np.arange(60) / 7], y=[label, *[0, 1] * 30])
    assert job["train"]["loss"] == "binary_cross_entropy"
    assert "1 bad" in check(shoal)


def test_a_json_object_of_columns_is_explained(shoal):
    (shoal.folder / "data.json").write_text(json.dumps({"x": {"0": 1.5}, "y": {"0": 1}}))
    assert_error(shoal.attempt("init", "data.json", "--label", "y"), 'orient="records", lines=True')


def test_bad_rows_stop_it_unless_they_are_allowed(shoal):
    path = write_csv(shoal.folder / "data.csv", x=[*np.arange(99) / 4, "oops"], y=[0, 1] * 50)
    path.write_text(path.read_text() + "1,0,extra\n")
    assert_error(shoal.attempt("init", "data.csv", "--label", "y"), "data.csv line 102")
    _, kinds = init(shoal, "--max-bad-rows", 2)
    assert kinds["x"] == "number"
    assert "2 bad" in check(shoal)


def test_an_ignored_column_is_not_read(shoal):
    amounts = [f"{value:,}" for value in range(1000, 1060)]
    _, kinds = init(shoal, "--ignore", "sum", x=np.arange(60) / 7, sum=amounts, y=[0, 1] * 30)
    assert kinds["sum"] == "left out"
    check(shoal)


def test_a_spreadsheets_file_gives_the_clean_files_job(shoal):
    columns = click_columns(300)
    clean = init(shoal, label="clicked", **columns), (shoal.folder / "model.onnx").read_bytes()
    text = (shoal.folder / "data.csv").read_text().replace(",", ";").replace(".", ",")
    (shoal.folder / "data.csv").write_text("\ufeffClicks in May\n\n" + text, newline="\r\n")
    assert (init(shoal, label="Clicked"), (shoal.folder / "model.onnx").read_bytes()) == clean
    check(shoal)


def test_a_sorted_file_and_late_gaps_do_not_mislead(shoal):
    rows = 240_000
    place = np.arange(rows)
    x = (place % 1000 / 8).astype(object)
    x[-1] = ""
    label = np.where(place < 200_000, "a", "b").astype(object)
    label[-2] = "rare"
    job, kinds = init(shoal, month=np.where(place < 150_000, "jan", "feb"), x=x, y=label)
    assert (kinds["month"], kinds["x"]) == ("id", "number")
    assert job["data"]["classes"] == ["a", "b", "rare"]
    check(shoal)


@pytest.mark.parametrize(
    ("labels", "flags", "loss", "keys"),
    [
        ([0, 1], [], "binary_cross_entropy", {}),
        (["True", "false", "true"], [], "binary_cross_entropy", {}),
        (["+1", "-1", "+1"], [], "binary_cross_entropy", {"positive": "+1"}),
        (["yes", "yes", "no"], [], "binary_cross_entropy", {"positive": "yes"}),
        (["ham", "ham", "spam"], [], "binary_cross_entropy", {"positive": "spam"}),
        (["a", "b", "c"], ["--positive", "b"], "binary_cross_entropy", {"positive": "b"}),
        (["b", "None", "a"], [], "cross_entropy", {"classes": ["None", "a", "b"]}),
        ([0, 1, 2], [], "cross_entropy", {}),
        ([10, 2, 1], [], "cross_entropy", {"classes": ["1", "2", "10"]}),
        ([1, 2, 3], ["--loss", "huber"], "huber", {}),
        ([0.5, 2, 7], [], "mse", {}),
        ([0, 1, 1, 0, 1, ""], [], "binary_cross_entropy", {"max_bad_rows": 10}),
    ],
)
def test_the_labels_choose_the_loss(shoal, labels, flags, loss, keys):
    job, _ = init(shoal, *flags, x=np.arange(60) / 7, y=labels * (60 // len(labels)))
    assert job["train"]["loss"] == loss
    assert {k: v for k, v in job["data"].items() if k in {"positive", "classes", *keys}} == keys
    check(shoal)


@pytest.mark.parametrize(
    ("architecture", "scale"), [("deepfm", 5e4), ("logistic", 1e12), ("deepfm", 1e-9)]
)
def test_a_regression_learns_labels_of_any_size(shoal, architecture, scale):
    x = np.random.default_rng(0).normal(size=500)
    init(shoal, "--architecture", architecture, x=x, y=scale * (6 + x))
    assert train(shoal, "--set", "train.steps=400")["rmse"] < scale / 10


def test_labels_far_from_a_models_scale_are_reported(shoal):
    x = np.arange(60) / 7
    write_csv(shoal.folder / "data.csv", x1=x, x2=x, y=300_000 + x)
    result = shoal("init", "data.csv", "--label", "y", "--model", EXPORTS / "linear.onnx")
    (warning,) = lines_starting("warning:", result)
    assert "mean 3e+05" in warning


def test_classes_are_learned_and_the_eval_file_may_add_one(shoal):
    x = np.random.default_rng(0).uniform(0, 3, 500)
    names = np.array(["low", "middle", "top"])[x.astype(int)]
    write_csv(shoal.folder / "test.csv", X=x[:100], y=[*names[:99], "other"])
    job, _ = init(shoal, "--eval", "test.csv", x=x, y=names)
    assert job["data"]["classes"] == ["low", "middle", "top", "other"]
    assert train(shoal, "--set", "train.steps=400")["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("columns", "flags", "mentions"),
    [
        ({"x": [1, 2], "z": [0, 1]}, [], ["no column 'y'", "'x', 'z'"]),
        ({"x": [], "y": []}, [], ["has no rows"]),
        ({"x": [1, 2, 3], "y": [1e20, 2e20, 4e20]}, [], ["other units"]),
        ({"x": [1, 2], "y": [1, 1]}, [], ["always '1'"]),
        ({"x": [1, 1], "y": [0, 1]}, [], ["no column is of use"]),
        ({"x": [1, 2], "y": ["a", "b"]}, ["--positive", "c"], ["'c' never occurs", "'a', 'b'"]),
        ({"x": [1, 2], "y": ["a", "b"]}, ["--loss", "mse"], ["has the label 'a'"]),
        ({"x": [1, 2], "y": ["a.", "b."]}, ["--eval", "eval.csv"], ["--eval has the labels 'a'"]),
        ({"x": [1, 2], "z": [3, 4], "y": ["a", "b"]}, ["--eval", "eval.csv"], ["no column 'z'"]),
        ({"x": [1, 2], "y": [0, 1]}, ["--architecture", "tree"], ["logistic, deepfm"]),
        ({"x": [1, 2], "y": [0, 1]}, ["--model", "absent.onnx"], ["absent.onnx"]),
        (
            {"x": [1, 2], "y": [0, 1]},
            ["--model", EXPORTS / "linear.onnx"],
            ["input 'x'", "(2 a row)", "give 1: 'x'"],
        ),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(shoal, columns, flags, mentions):
    write_csv(shoal.folder / "data.csv", **columns)
    write_csv(shoal.folder / "eval.csv", x=[1, 2], y=["a", "b"])
    assert_error(shoal.attempt("init", "data.csv", "--label", "y", "-o", "out", *flags), *mentions)
    assert not (shoal.folder / "out").exists()


@pytest.mark.parametrize("existing", ["job.toml", "model.onnx"])
def test_nothing_is_replaced_without_force(shoal, existing):
    write_csv(shoal.folder / "data.csv", **click_columns(100))
    (shoal.folder / existing).write_text("mine")
    before = contents(shoal.folder)
    assert_error(shoal.attempt("init", "data.csv", "--label", "clicked"), existing, "--force")
    assert contents(shoal.folder) == before


@pytest.mark.parametrize(
    ("data", "output", "cause"),
    [(".", "jobs", "as data"), ("*", ".", "as data"), ("data.csv", "taken/x", "not a folder")],
)
def test_a_place_that_cannot_hold_the_job_is_refused(shoal, data, output, cause):
    write_csv(shoal.folder / "data.csv", **click_columns(100))
    (shoal.folder / "taken").touch()
    assert_error(shoal.attempt("init", data, "--label", "clicked", "-o", output), cause)


def test_any_names_survive_and_the_project_can_move(shoal):
    names = ['a "b"', "c\\d", "e\nf = 1", "#g", "h{x}", "i]", "größe\x7f", "numbers"]
    folder = shoal.folder / "old" / "it's [data]"
    folder.mkdir(parents=True)
    columns = {name: np.arange(60) / (i + 7) for i, name in enumerate(names)}
    others = {"never\n[x]": [1] * 60, "j{1..3}": np.arange(60) / 3, "[y]": ['"no"\\', "y'all"] * 30}
    write_csv(folder / "a b.csv", **columns, **others)
    result = shoal("init", folder / "a b.csv", "--label", "[y]", "-o", "old/my jobs/first.toml")
    assert "shoal serve 'old/my jobs/runs/first'" in result.stdout
    (shoal.folder / "old").rename(shoal.folder / "new")
    assert "54 train" in shoal("train", "new/my jobs/first.toml", "--dry-run").stdout
    model = onnx.load(shoal.folder / "new" / "my jobs" / "model.onnx")
    assert model.graph.input[0].type.tensor_type.shape.dim[1].dim_value == len(names)


def test_raw_criteo_rows_need_no_names(shoal):
    generator = np.random.default_rng(0)
    with (shoal.folder / "day_0").open("w") as file:
        for row in range(400):
            counts = [str(int(it) - 1) if it > 1 else "" for it in generator.lognormal(2, 2, 13)]
            ids = [f"{it * 0x9E3779B:08x}" if it else "" for it in generator.integers(25, size=26)]
            file.write("\t".join([str(row % 2), *counts, *ids]) + "\n")
    job, _ = init(shoal, data="day_0", label="label")
    assert job["data"]["names"] == ["label", "I{1..13}", "C{1..26}"]
    assert job["data"]["inputs"]["ids"]["columns"] == ["C{1..26}"]
    assert job["data"]["inputs"]["skewed_numbers"]["columns"] == ["I{1..13}"]
    check(shoal)
    job, _ = init(shoal, data="day_0", label="column1")
    assert job["data"]["names"] == ["column{1..40}"]
    job, _ = init(shoal, "--names", "y, n{1..13}, c{1..26}", data="day_0")
    assert job["data"]["inputs"]["ids"]["columns"] == ["c{1..26}"]
    check(shoal)


def test_parquet_lists_are_ids_or_vectors(shoal):
    rows = range(100)
    table = {
        "seen": [[f"item {i % 7}"] * (i % 4) for i in rows],
        "place": [[i / 3, i / 7] for i in rows],
        "y": [i % 2 == 0 for i in rows],
    }
    pyarrow.parquet.write_table(pyarrow.table(table), shoal.folder / "data.parquet")
    job, kinds = init(shoal, data="data.parquet")
    assert (kinds["seen"], kinds["place"]) == ("list of ids", "vector")
    assert job["data"]["inputs"]["seen_items"]["length"] == 3
    check(shoal)


def test_arrow_booleans_are_numbers_in_lists_too(shoal):
    bits = [[i % 2 == 0, i % 3 == 0] for i in range(60)]
    fixed = pyarrow.array(bits, pyarrow.list_(pyarrow.bool_(), 2))
    table = pyarrow.table({"list": bits, "array": fixed, "y": [0, 1] * 30})
    with pyarrow.ipc.new_file(shoal.folder / "data.arrow", table.schema) as file:
        file.write_table(table)
    _, kinds = init(shoal, data="data.arrow")
    assert (kinds["list"], kinds["array"]) == ("vector", "vector")
    check(shoal)


@pytest.mark.parametrize("data", ["X_train.npy", "train-images-idx3-ubyte"])
def test_a_pair_of_arrays_takes_any_word_for_its_labels(shoal, data):
    images = np.random.default_rng(0).integers(256, size=(60, 4, 4), dtype=np.uint8)
    labels = np.arange(60, dtype=np.uint8) % 3
    np.save(shoal.folder / "X_train.npy", images)
    np.save(shoal.folder / "y_train.npy", labels)
    for name, array in (("images-idx3", images), ("labels-idx1", labels)):
        header = struct.pack(f">{1 + array.ndim}i", 0x800 + array.ndim, *array.shape)
        (shoal.folder / f"train-{name}-ubyte").write_bytes(header + array.tobytes())
    job, _ = init(shoal, data=data, label="label")
    assert job["train"]["loss"] == "cross_entropy"
    assert "54 train" in check(shoal)


@pytest.mark.parametrize("spacing", [1, 100_000])
def test_libsvm_is_dense_if_narrow_and_otherwise_hashed(shoal, spacing):
    generator = np.random.default_rng(0)
    truth = generator.normal(size=11)
    for name, width in (("train.svm", 9), ("test.svm", 10)):
        with (shoal.folder / name).open("w") as file:
            for _ in range(500):
                indices = np.sort(generator.choice(width, 4, replace=False)) + 1
                values = generator.normal(size=4) * np.where(indices == 10, 0.01, 1)
                pairs = (f"{i * spacing}:{v:.4f}" for i, v in zip(indices, values, strict=True))
                file.write(f"{np.sign(truth[indices] @ values):+.0f} {' '.join(pairs)}\n")
    flags = ("--model", "lr", "--eval", "test.svm")
    _, kinds = init(shoal, *flags, data="train.svm", label="label")
    assert kinds["indices"] == ("left out" if spacing == 1 else "list of ids")
    assert train(shoal, "--set", "train.steps=400")["accuracy"] > 0.9


def test_a_model_gets_columns_by_kind(shoal):
    write_csv(shoal.folder / "data.csv", **click_columns(500))
    result = shoal("init", "data.csv", "--label", "clicked", "--model", EXPORTS / "hashed.onnx")
    assert not result.stderr
    assert not (shoal.folder / "model.onnx").exists()
    inputs = tomllib.loads((shoal.folder / "job.toml").read_text())["data"]["inputs"]
    assert inputs == {
        "dense": {"columns": ["age", "price"], "transform": "standardize"},
        "ids": {"columns": ["user", "city"], "transform": "hash"},
    }
    assert train(shoal)["auc"] > 0.7


def test_a_guess_at_a_models_columns_is_announced(shoal):
    write_csv(shoal.folder / "data.csv", **click_columns(500), third=np.arange(500) / 3)
    result = shoal("init", "data.csv", "--label", "clicked", "--model", EXPORTS / "hashed.onnx")
    (warning,) = lines_starting("warning:", result)
    assert "input 'dense'" in warning
    assert "guesses 'age', 'price'" in warning
    assert "# CHECK" in (shoal.folder / "job.toml").read_text()


def test_inputs_of_one_table_share_their_ids(shoal):
    items = [f"i{i % 9}" for i in range(60)]
    model = MODELS / "din" / "model.onnx"
    seen = [f"{item}|i1|i2" for item in items]
    job, _ = init(shoal, "--model", model, seen=seen, ItemID=items, y=[0, 1] * 30)
    shared = {"transform": "hash", "namespace": "ItemID"}
    assert job["data"]["inputs"] == {
        "item": {"columns": ["ItemID"]} | shared,
        "history": {"columns": ["seen"], "split": "|", "length": 6} | shared,
    }
    check(shoal)


@pytest.mark.parametrize("name", ["bags", "din", "dlrm", "graph_cross_entropy", "mlp", "resnet"])
def test_arrays_go_to_the_inputs_of_their_names(shoal, name):
    folder = MODELS / name
    job, _ = init(shoal, "--model", folder / "model.onnx", data=folder / "data.npz", label="label")
    for input_name, entry in job["data"]["inputs"].items():
        assert entry["columns"] == [input_name]
        assert "transform" not in entry
    written = tomllib.loads((folder / "job.toml").read_text())["train"]["loss"]
    assert job["train"]["loss"] == ("cross_entropy" if written == "graph" else written)
    check(shoal)


def test_a_model_that_computes_its_loss_gets_the_label_as_an_input(shoal):
    folder = MODELS / "graph_loss"
    flags = ("--model", folder / "model.onnx", "--model-output", "loss")
    job, _ = init(shoal, *flags, data=folder / "data.npz", label="label")
    assert job["train"]["loss"] == "graph"
    assert job["data"]["inputs"]["label"] == {"columns": ["label"]}
    check(shoal)


def test_a_model_from_an_earlier_call_gets_the_same_inputs(shoal):
    first, _ = init(shoal, label="clicked", **click_columns(2200))
    second, _ = init(shoal, "--model", "model.onnx", label="clicked", **click_columns(4400))
    assert "buckets" in first["data"]["inputs"]
    assert second["data"] == first["data"]


@needs_samples
def test_adult_reaches_its_auc_on_rows_that_the_job_never_saw(shoal):
    init(shoal, data=SAMPLES / "adult" / "adult.data", label="classification")
    train(shoal)
    table = shoal.predict("runs/job", SAMPLES / "adult" / "adult.test", "--keep", "classification")
    labels = np.char.strip(table["classification"]) == ">50K"
    assert area_under_roc(labels, scores(table, "logit").ravel()) >= 0.91


@needs_samples
def test_logistic_regression_on_a9a_reaches_its_accuracy(shoal):
    test = SAMPLES / "a9a" / "a9a.t"
    init(shoal, "--architecture", "logistic", data=SAMPLES / "a9a" / "a9a", label="label")
    train(shoal)
    labels = np.array([line.startswith("+1") for line in test.read_text().splitlines()])
    logits = scores(shoal.predict("runs/job", test), "logit").ravel()
    assert np.mean((logits > 0) == labels) >= 0.845
