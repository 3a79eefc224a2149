"""Text files from elsewhere, through the command: raw Criteo rows, spreadsheets and bad rows."""

import gzip

import numpy as np
from harness import assert_close, assert_error, lines_starting, scores
from jobs import assert_same_click_model, click_job
from onnx import parser, save

CRITEO_MODEL = """<ir_version: 8, opset_import: ["" : 17]>
g (float[N, 13] dense, int64[N, 26] ids) => (float[N, 1] logit)
<float[13, 1] w = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.1}, float[2, 1] table = {0.01, -0.01},
 int64[1] axis = {1}> {
    rows = Gather (table, ids)
    sum = ReduceSum <keepdims = 0> (rows, axis)
    product = MatMul (dense, w)
    logit = Add (sum, product)
}"""


def criteo_rows(count):
    generator = np.random.default_rng(0)
    numbers = generator.integers(-3, 2000, size=(count, 13)).astype(object)
    ids = generator.choice(["68fd1e64", "00000007", "12e45678", "05db9164", ""], (count, 26))
    numbers[generator.random(numbers.shape) < 0.3] = ""
    numbers[0], ids[0, 3:] = "", ""
    labels = (ids[:, 0] == "12e45678").astype(int)
    return np.column_stack([labels, numbers, ids]).astype(str)


def with_tabs(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def test_raw_criteo_files_train_and_predict_as_they_are(shoal):
    rows = criteo_rows(600)
    (shoal.folder / "day_0").write_text(with_tabs(rows[:300]))
    (shoal.folder / "day_1.gz").write_bytes(gzip.compress(with_tabs(rows[300:]).encode()))
    (shoal.folder / "train.txt").write_text(with_tabs(rows))
    (shoal.folder / "test.txt").write_text(with_tabs(rows[:, 1:]))
    save(parser.parse_model(CRITEO_MODEL), shoal.folder / "model.onnx")
    dense = {"columns": ["I{1..13}"], "transform": "log1p", "missing": 0, "clip": [0, 1e9]}
    job = {
        "model": {"path": "model.onnx"},
        "data": {
            "train": "day_*",
            "names": ["label", "I{1..13}", "C{1..26}"],
            "label": "label",
            "inputs": {"dense": dense, "ids": {"columns": ["C{1..26}"], "transform": "hash"}},
        },
        "train": {
            "loss": "binary_cross_entropy",
            "optimizer": {"name": "adagrad", "lr": 0.1},
            "batch_size": 50,
            "epochs": 5,
        },
    }
    run = shoal.train(job)

    counts = np.where(rows[:, 1:14] == "", "0", rows[:, 1:14]).astype(float)
    assert_close(shoal.features(run, "test.txt")["dense"], np.log1p(counts.clip(0)), 1e-6)
    logits = [scores(shoal.predict(run, name), "logit") for name in ("train.txt", "test.txt")]
    assert_close(*logits, 0)
    assert np.mean((logits[1].ravel() > 0) == (rows[:, 0] == "1")) > 0.9


def test_a_spreadsheet_with_bad_rows_trains_the_clean_model(shoal, click_run):
    job = click_job(shoal.folder, data={"train": "saved.csv", "max_bad_rows": 2})
    lines = (shoal.folder / "clicks.csv").read_text().replace(",", ";").replace(".", ",").split()
    lines[0] = lines[0].title()
    lines[100:100] = ["#DIV/0!;1;u1;2;0", ";;;;", "Total;12"]
    (shoal.folder / "saved.csv").write_text("\ufeffClicks;;;;\r\n" + "\r\n".join(lines))

    result = shoal.attempt_training(job)
    first, second, total = lines_starting("warning:", result)
    assert "saved.csv line 102: column 'age': '#DIV/0!'" in first
    assert "saved.csv line 104: it has 2 fields" in second
    assert "2 bad rows" in total
    assert_same_click_model(shoal, shoal.folder / "run", click_run)
    assert_error(shoal.attempt("predict", click_run, "saved.csv", "-o", "out.csv"), "line 104")


def test_predict_counts_the_ids_that_training_never_saw(shoal, click_run):
    (shoal.folder / "new.csv").write_text("age,price,user,city\n30,1,u1,7\n30,1,U2,07\n30,1,u3,x\n")
    (note,) = lines_starting("note:", shoal("predict", click_run, "new.csv"))
    assert "3 rows: 1 in column 'user', 2 in column 'city'; the first is in new.csv line 3" in note
    assert not lines_starting("note:", shoal("predict", click_run, click_run.parent / "clicks.csv"))
