"""The same rows give the same tensors and the same model in every format of data file."""

import datetime
import decimal
import gzip
import json
import struct
import uuid

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import SAMPLES, Shoal, assert_close, assert_error, changed, metrics, scores, write_csv
from jobs import SGD
from onnx import TensorProto, helper, numpy_helper

A9A = SAMPLES / "data" / "a9a"
ROWS = 300


def save_model(path, x_shape, outputs=1, **id_widths):
    """A linear layer on `x`, plus the sum of a table's rows for each input of ids."""
    generator = np.random.default_rng(0)
    weights = {"w": generator.normal(0, 0.01, (int(np.prod(x_shape)), outputs))}
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *x_shape])]
    nodes = [
        helper.make_node("Flatten", ["x"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["x_term"]),
    ]
    for name, width in id_widths.items():
        weights[f"{name}_table"] = generator.normal(0, 0.1, (64, 1))
        inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", width]))
        nodes.append(helper.make_node("Gather", [f"{name}_table", name], [f"{name}_rows"]))
        nodes.append(
            helper.make_node("ReduceMean", [f"{name}_rows"], [f"{name}_term"], axes=[1], keepdims=0)
        )
    nodes.append(helper.make_node("Sum", [f"{name}_term" for name in ("x", *id_widths)], ["out"]))
    graph = helper.make_graph(
        nodes,
        "model",
        inputs,
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, ["batch", outputs])],
        [numpy_helper.from_array(value.astype(np.float32), key) for key, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def job_of(model, loss="binary_cross_entropy", **data):
    return {
        "model": {"path": model},
        "data": data,
        "train": {"loss": loss, "optimizer": SGD, "batch_size": 64, "epochs": 1},
        "cluster": {"workers": 1, "servers": 1, "threads": 1},
    }


def assert_same_tensors(actual, expected, what=""):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], f"{what}: {name}")


def compressed(path, data):
    with pa.output_stream(path, compression="detect") as stream:
        stream.write(data)
    return path


def table_rows():
    generator = np.random.default_rng(1)

    def with_gaps(values):
        return [None if generator.random() < 0.1 else value for value in values]

    return {
        "age": with_gaps(generator.integers(18, 80, ROWS).tolist()),
        "price": with_gaps(generator.exponential(20, ROWS).round(2).tolist()),
        "user": with_gaps(2**64 - 1 - n for n in generator.integers(9, size=ROWS).tolist()),
        "shop": with_gaps(generator.integers(-3, 4, ROWS).tolist()),
        "city": with_gaps(generator.choice(["007", "7", 'a "b"', "Zürich"], ROWS).tolist()),
        "seen": with_gaps(
            (10**18 + generator.integers(20, size=count)).tolist()
            for count in generator.integers(7, size=ROWS)
        ),
        "clicked": (generator.random(ROWS) < 0.4).tolist(),
    }


TABLE = table_rows()
TYPES = {"user": pa.uint64(), "shop": pa.int8(), "seen": pa.list_(pa.int64())}
OTHER_TYPES = {
    "age": pa.decimal128(5, 0),
    "user": pa.decimal128(20, 0),
    "shop": pa.float32(),
    "city": pa.large_string(),
    "seen": pa.large_list(pa.uint64()),
}


def arrow_table(types=TYPES, encode=()):
    columns = {name: pa.array(values, types.get(name)) for name, values in TABLE.items()}
    columns |= {name: columns[name].dictionary_encode() for name in encode}
    return pa.table({"unused": [{"a": 1, "b": "c"}] * ROWS} | columns)


def json_lines(rows=slice(None), line_end="\n", keep_nulls=True):
    records = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]
    if not keep_nulls:
        records = [{k: v for k, v in reversed(r.items()) if v is not None} for r in records]
    return "".join(json.dumps(record) + line_end for record in records[rows]).encode()


def write_table_csv(path, rows=slice(None)):
    text = TABLE | {"seen": ["|".join(map(str, items or [])) for items in TABLE["seen"]]}
    return write_csv(path, **{name: values[rows] for name, values in text.items()})


def write_feather(table, path, compression=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(path, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=64)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=70)


def table_job(folder, train, **seen):
    inputs = {
        "x": {"columns": ["age", "price"], "transform": "standardize"},
        "ids": {"columns": ["user", "shop", "city"], "transform": "hash"},
        "seen": {"transform": "hash"} | seen,
    }
    model = save_model(folder / "model.onnx", [2], ids=3, seen=4)
    return job_of(model, train=train, holdout=0.2, label="clicked", inputs=inputs)


@pytest.fixture(scope="module")
def from_csv(tmp_path_factory):
    """The run, its tensors and its scores."""
    shoal = Shoal(tmp_path_factory.mktemp("csv"))
    rows = write_table_csv(shoal.folder / "rows.csv")
    run = shoal.train(table_job(shoal.folder, rows, split="|"))
    return run, shoal.features(run, rows), scores(shoal.predict(run, rows), "out")


def test_every_table_format_gives_the_tensors_of_the_csv(shoal, from_csv):
    run, expected, _ = from_csv
    folder = shoal.folder / "all"
    folder.mkdir()
    for codec in ("snappy", "gzip", "zstd", "lz4", "brotli", "none"):
        pq.write_table(arrow_table(), folder / f"{codec}.parquet", 37, compression=codec)
    encoded = arrow_table(encode=("user", "city"))
    pq.write_table(encoded, folder / "part-00000", 50)
    pq.write_table(arrow_table(OTHER_TYPES), folder / "rows.parquet.gz", compression="gzip")
    seen = [items and list(map(str, items)) for items in TABLE["seen"]]
    words = pa.array(seen, pa.list_(pa.dictionary(pa.int32(), pa.string())))
    pq.write_table(encoded.drop_columns("seen").append_column("seen", words), folder / "w.pq", 50)
    write_feather(encoded, folder / "rows.feather", "lz4")
    write_feather(arrow_table(OTHER_TYPES), folder / "rows.arrow", "zstd")
    write_stream(encoded, folder / "rows.arrows")
    write_stream(arrow_table(TYPES | {"city": pa.string_view()}), folder / "stream")
    (folder / "rows.jsonl").write_bytes(b"\xef\xbb\xbf" + json_lines(line_end="\r\n\r\n").strip())
    compressed(folder / "rows.json.gz", json_lines(keep_nulls=False))
    compressed(folder / "day_0.zst", json_lines())

    copies = len(list(folder.iterdir()))
    repeated = {name: np.tile(tensor, (copies, 1)) for name, tensor in expected.items()}
    assert_same_tensors(shoal.features(run, folder), repeated)


def test_a_folder_of_mixed_parts_trains_the_model_of_the_csv(shoal, from_csv):
    folder = shoal.folder / "parts"
    folder.mkdir()
    table = arrow_table(encode=["city"])
    pq.write_table(table[:90], folder / "part-0.snappy.parquet", 40)
    pq.write_table(table[:0], folder / "part-1.snappy.parquet")
    compressed(folder / "part-2.jsonl.gz", json_lines(slice(90, 150)))
    write_table_csv(folder / "part-3.csv", slice(150, 200))
    write_feather(table[200:250], folder / "part-4.arrow")
    (folder / "part-5").write_bytes(json_lines(slice(250, None), "\n\n"))
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.snappy.parquet.crc").write_bytes(b"crc")
    run = shoal.train(table_job(shoal.folder, folder, split="|"))
    assert_close(scores(shoal.predict(run, folder), "out"), from_csv[2], 1e-6)


def test_a_list_column_needs_no_split(shoal, from_csv):
    pq.write_table(arrow_table(), shoal.folder / "rows.parquet")
    run = shoal.train(table_job(shoal.folder, "rows.parquet"))
    assert_same_tensors(shoal.features(run, "rows.parquet"), from_csv[1])
    write_table_csv(shoal.folder / "rows.csv")
    assert_error(shoal.attempt("predict", run, "rows.csv"), "rows.csv line", "'seen'", "`split`")


def test_bad_rows_of_any_format_can_be_left_out(shoal, from_csv):
    (shoal.folder / "0.jsonl").write_bytes(b'{"age": 3, "pr\n' + json_lines(slice(100)) + b"[]\n")
    bad = arrow_table()[:1].drop_columns("clicked").append_column("clicked", pa.nulls(1, "bool"))
    table = pa.concat_tables([arrow_table()[100:200], bad, arrow_table()[200:]])
    pq.write_table(table.rename_columns({"age": " Age"}), shoal.folder / "1.parquet")
    job = table_job(shoal.folder, ["0.jsonl", "1.parquet"], split="|")
    result = shoal.attempt_training(changed(job, data={"max_bad_rows": 2}), run="refused")
    assert_error(result, "1.parquet row 100", "'clicked'")
    run = shoal.train(changed(job, data={"max_bad_rows": 3}))
    rows = write_table_csv(shoal.folder / "rows.csv")
    assert_close(scores(shoal.predict(run, rows), "out"), from_csv[2], 1e-6)


def test_lists_of_numbers_are_vectors(shoal):
    model = save_model(shoal.folder / "model.onnx", [3])
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    for kind in (pa.list_(pa.float32(), 3), pa.list_(pa.float16()), pa.large_list(pa.int16())):
        column = pa.array(x.tolist()).cast(kind)
        pq.write_table(pa.table({"x": column}), shoal.folder / "x.parquet")
        assert_same_tensors(shoal.features(model, "x.parquet"), {"x": x}, kind)
    pq.write_table(pa.table({"x": [[1, 2, 3], [4, 5]]}), shoal.folder / "x.parquet")
    result = shoal.attempt("predict", model, "x.parquet")
    assert_error(result, "x.parquet row 1", "'x'", "2 items, not 3", "`length`")


def test_keep_writes_values_as_text(shoal):
    model = save_model(shoal.folder / "model.onnx", [1])
    key = uuid.UUID(int=2**100 + 5)
    kept = {
        "big": (pa.array([2**63 + 1, None], pa.uint64()), "9223372036854775809"),
        "small": ([7, None], "7"),
        "flag": ([True, None], "true"),
        "day": ([datetime.date(2024, 2, 29), None], "2024-02-29"),
        "time": (pa.array([86461, None], pa.timestamp("s", "Asia/Tokyo")), "1970-01-02 00:01:01"),
        "whole": (pa.array([10**10, None], pa.timestamp("ns")), "1970-01-01 00:00:10"),
        "part": (pa.array([1500, None], pa.timestamp("ms")), "1970-01-01 00:00:01.500"),
        "cost": ([decimal.Decimal("1.50"), None], "1.50"),
        "key": (pa.array([key.bytes, None], pa.uuid()), str(key)),
        "tags": ([["a", "b"], None], "a b"),
        "nothing": ([None, None], ""),
    }
    table = pa.table({"x": [1, 2]} | {name: values for name, (values, _) in kept.items()})
    write_feather(table, shoal.folder / "rows.arrow")
    written = shoal.predict(model, "rows.arrow", *(f"--keep={name}" for name in kept))
    assert {name: written[name] for name in kept} == {k: [v[1], ""] for k, v in kept.items()}


def test_an_id_that_two_files_spell_differently_gets_a_warning(shoal):
    write_csv(shoal.folder / "a.csv", x=[1, 2], flag=[True, False], label=[0, 1])
    (shoal.folder / "b.parquet").write_bytes(parquet_bytes(x=[1], flag=[True], label=[0]))
    model = save_model(shoal.folder / "model.onnx", [1], flag=1)
    inputs = {"flag": {"transform": "hash"}}
    job = job_of(model, train="a.csv", eval="b.parquet", label="label", inputs=inputs)
    assert (
        "'true'. Ids are text, so that is not the id 'True' of"
        in shoal.attempt_training(job).stderr
    )


def parquet_bytes(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "mentions"),
    [
        ("a.parquet", parquet_bytes(x=[{"a": 1}]), ["'x'", "struct<a: int64>", "not supported"]),
        ("a.parquet", parquet_bytes(z=[1]), ["no column 'x'", "'z'"]),
        ("a.parquet", parquet_bytes(x=[1, None]), ["row 1", "'x'", "missing"]),
        ("a.parquet", parquet_bytes(x=[1])[:-9], ["cannot be read as Parquet"]),
        ("a.parquet", b"x\n1\n", ["cannot be read as Parquet"]),
        ("a.parquet.gz", gzip.compress(parquet_bytes(x=[1])), ["compressed Parquet"]),
        ("a.jsonl", b'{"x": 1}\n\n{"x": 2\n', ["line 3", "not valid JSON"]),
        ("a.jsonl", b'{"x": 1}\n{"x": 2} {"x": 3}\n', ["line 2"]),
        ("a.jsonl", b'{"x": 1}\n{"x": 2, "x": 3}\n', ["line 2", "'x'", "twice"]),
        ("a.jsonl", b'{"x": 1}\n{"x": [2]}\n', ["line 2", "'x'", "list"]),
        ("a.jsonl", b'{"x": 1}\n{"X": 2}\n', ["line 2", "'X' here"]),
        ("a.jsonl", b'{"x": 1}\n{"x": 1z}\n', ["line 2", "'1z'"]),
        ("a.jsonl", b'{"x": 1}\n{"x": NaN}\n', ["line 2", "missing"]),
        ("a.jsonl", b'{"x": {"a": 1}}\n', ["'x'", "objects"]),
        ("a.jsonl", b'{"z": 1}\n', ["no column 'x'", "'z'"]),
        ("a.json", b'[{"x": 1}]', ["one JSON array", "JSON Lines"]),
        ("a.json", b'{\n"x": 1\n}', ["line 1", "one whole object a line"]),
        ("a.svm", b"1 1:2\n", ["no column 'x'", "features"]),
        ("a.npy", b"x\n1\n", ["neither an npy nor an IDX"]),
        ("a.idx", b"\0\0\x08\x01\0\0\0\x03\x01\x02", ["truncated"]),
        ("a.idx", b"\0\0\x08\x01\0\0\0\x01\x01\x02", ["more bytes"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_explained(shoal, name, content, mentions):
    (shoal.folder / name).write_bytes(content)
    model = save_model(shoal.folder / "model.onnx", [1])
    assert_error(shoal.attempt("predict", model, name), name, *mentions)


def libsvm_text(x, labels, first_index):
    lines = (
        " ".join(
            [f"{label:+}", "qid:4", *(f"{i + first_index}:{row[i]}" for i in row.nonzero()[0])]
        )
        for row, label in zip(x, labels, strict=True)
    )
    return ("# a comment\n" + "".join(f"{line} # 0:1\r\n" for line in lines)).encode()


@pytest.mark.parametrize("first_index", [0, 1])
def test_libsvm_counts_all_files_from_the_same_index(shoal, first_index):
    generator = np.random.default_rng(2)
    x = generator.integers(1, 9, (100, 5)) * (generator.random((100, 5)) < 0.5)
    x[:50, 0] = 0  # So the first file alone does not show where the indices start.
    labels = generator.choice([-1, 1], 100)
    (shoal.folder / "part0").write_bytes(libsvm_text(x[:50], labels[:50], first_index))
    compressed(shoal.folder / "part1.gz", libsvm_text(x[50:], labels[50:], first_index))
    inputs = {"x": {"columns": ["features"], "transform": "standardize"}}
    model = save_model(shoal.folder / "model.onnx", [5])
    run = shoal.train(job_of(model, train="part*", label="label", positive="1", inputs=inputs))
    assert_close(shoal.features(run, "part0")["x"], ((x - x.mean(0)) / x.std(0))[:50], 1e-6)

    later = job_of(model, train="part0", label="label", positive="1", inputs=inputs)
    warm = shoal.train(later, "--warm-start", run, run="warm")
    assert_same_tensors(shoal.features(warm, "part0"), shoal.features(run, "part0"))

    outside = 5 if first_index == 0 else 0
    for line, cause in (
        (f"{outside}:1", f"index {outside}"),
        ("1 2:1 2:3", "twice"),
        ("1 2", "'2'"),
    ):
        (shoal.folder / "bad.svm").write_text(f"1 1:1\n\n{line}\n")
        assert_error(shoal.attempt("predict", run, "bad.svm"), "bad.svm line 3", cause)


def test_libsvm_files_that_count_differently_are_refused(shoal):
    (shoal.folder / "a.svm").write_text("1 3:1\n")
    (shoal.folder / "b.svm").write_text("0 0:1\n")
    model, inputs = save_model(shoal.folder / "model.onnx", [3]), {"x": {"columns": ["features"]}}
    result = shoal.attempt_training(job_of(model, train="*.svm", label="label", inputs=inputs))
    assert_error(result, "b.svm", "index 3", "first_index")


def test_libsvm_indices_and_values_are_lists(shoal):
    (shoal.folder / "rows.txt").write_text(f"0\n1 3:0.5 {2**64 - 1}:2\n0 1:1 2:2 3:3 4:4\n")
    inputs = {
        "x": {"columns": ["values"], "length": 3},
        "ids": {"columns": ["indices"], "transform": "hash"},
    }
    model = save_model(shoal.folder / "model.onnx", [3], ids=3)
    run = shoal.train(job_of(model, train="rows.txt", label="label", inputs=inputs))
    tensors = shoal.features(run, "rows.txt")
    assert tensors["x"].tolist() == [[0, 0, 0], [0.5, 2, 0], [2, 3, 4]]
    lists = {
        "indices": [[], ["3", str(2**64 - 1)], ["2", "3", "4"]],
        "values": tensors["x"].tolist(),
    }
    pq.write_table(pa.table(lists), shoal.folder / "rows.parquet")
    assert_same_tensors(shoal.features(run, "rows.parquet"), tensors)


@pytest.mark.skipif(not A9A.exists(), reason="the a9a sample is not on this machine")
def test_logistic_regression_learns_a9a(shoal):
    job = job_of(save_model(shoal.folder / "model.onnx", [123]), label="label", positive="+1")
    data = {"train": A9A / "a9a", "eval": A9A / "a9a.t", "inputs": {"x": {"columns": ["features"]}}}
    train = {"optimizer": {"name": "adagrad", "lr": 0.1}, "batch_size": 256, "epochs": 2}
    last = metrics(shoal.train(changed(job, data=data, train=train)), "eval")[-1]
    assert last["samples"] == 16281
    assert last["auc"] > 0.89


def idx_bytes(array):
    code = {"uint8": 0x08, "int32": 0x0C}[array.dtype.name]
    header = struct.pack(f">xxBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def test_pairs_of_arrays_train_the_model_of_the_npz(shoal):
    generator = np.random.default_rng(3)
    x = generator.integers(256, size=(200, 4, 4), dtype=np.uint8)
    y = generator.integers(3, size=200, dtype=np.int32)
    folder = shoal.folder / "pairs"
    folder.mkdir()
    np.savez(shoal.folder / "all.npz", x=x, label=y)
    np.save(folder / "X_0.npy", np.asfortranarray(x[:80]))
    np.save(folder / "y_0.npy", y[:80])
    compressed(folder / "train-images-idx3-ubyte.gz", idx_bytes(x[80:]))
    compressed(folder / "train-labels-idx1-ubyte.gz", idx_bytes(y[80:]))
    job = job_of(
        save_model(shoal.folder / "model.onnx", [1, 4, 4], outputs=3),
        "cross_entropy",
        train="all.npz",
        label="label",
        inputs={"x": {"transform": "scale", "factor": 1 / 255}},
    )
    expected = shoal.weights(shoal.train(job, run="npz"))
    job = changed(job, data={"train": sorted(folder.iterdir())})
    run = shoal.train(job)
    assert_same_tensors(shoal.weights(run), expected)
    assert shoal.predict(run, folder, "--keep", "label")["label"] == list(map(str, y))

    np.save(folder / "y_0.npy", y[:79])
    assert_error(shoal.attempt_training(job, "--resume"), "X_0.npy has different content")
    assert_error(shoal.attempt_training(job, run="short"), "y_0.npy has 79 rows", "has 80")
    (folder / "train-images-idx3-ubyte").write_bytes(idx_bytes(x[80:]))
    assert_error(shoal.attempt("predict", run, folder), "both compressed and not")


def test_names_are_the_columns_of_one_array(shoal):
    table = np.random.default_rng(4).normal(size=(50, 3)).astype(np.float32)
    np.save(shoal.folder / "table.npy", table)
    np.save(shoal.folder / "unlabelled.npy", table[:, 1:])
    model = save_model(shoal.folder / "model.onnx", [2])
    job = job_of(model, "mse", train="table.npy", label="height")
    assert_error(shoal.attempt_training(job), "table.npy", "'height'", "data.names")
    named = {"names": ["height", "a", "b"], "inputs": {"x": {"columns": ["b", "a"]}}}
    run = shoal.train(changed(job, data=named), run="named")
    for name in ("table.npy", "unlabelled.npy"):
        assert_same_tensors(shoal.features(run, name), {"x": table[:, [2, 1]]}, name)
