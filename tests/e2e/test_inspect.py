"""What gets trained is never a surprise."""

import pytest
from harness import EXPORTS, MODELS, ROOT, assert_error, fixture_job, lines_starting
from jobs import SGD

UNSUPPORTED = ["Det", "GridSample", "NonZero"]
DEEPFM_TRAINED = {"linear.weight": "table", "embedding.weight": "table", "bias": "dense"} | {
    f"deep.{layer}.{part}": "dense" for layer in (0, 2, 4) for part in ("weight", "bias")
}


def export_job(name):
    return {
        "model": {"path": EXPORTS / name},
        "data": {"train": EXPORTS / "data.npz", "label": "label"},
        "train": {"loss": "binary_cross_entropy", "optimizer": SGD, "batch_size": 16, "steps": 2},
    }


def trained_kinds(report):
    kinds = {parameter["name"]: parameter["kind"] for parameter in report["parameters"]}
    return {name: kind for name, kind in kinds.items() if kind != "frozen"}


def test_json_describes_the_model(shoal):
    report = shoal.inspect(MODELS / "deepfm" / "model.onnx")
    assert [(value["name"], value["dtype"], value["shape"][1:]) for value in report["inputs"]] == [
        ("dense", "float32", [3]),
        ("ids", "int64", [4]),
    ]
    assert [(value["name"], len(value["shape"])) for value in report["outputs"]] == [("logit", 1)]
    assert (report["ops"]["Gemm"], report["ops"]["Relu"]) == (3, 2)
    assert trained_kinds(report) == DEEPFM_TRAINED
    shapes = {parameter["name"]: parameter["shape"] for parameter in report["parameters"]}
    assert shapes["embedding.weight"] == [150, 8]
    assert report["unsupported"] == []
    assert report["warnings"] == []


def test_exporter_constants_are_not_trained(shoal):
    assert trained_kinds(shoal.inspect(MODELS / "deepfm" / "model_dynamo.onnx")) == DEEPFM_TRAINED


def test_a_learned_scalar_is_trained_and_running_statistics_are_not(shoal):
    kinds = trained_kinds(shoal.inspect(MODELS / "mlp" / "model.onnx"))
    assert kinds["gain"] == kinds["batch_norm.weight"] == "dense"
    assert not [name for name in kinds if "running" in name]


def test_inspect_reads_a_run(shoal, click_run):
    assert [value["name"] for value in shoal.inspect(click_run)["inputs"]] == ["dense", "ids"]
    assert "embedding.weight" in shoal("inspect", click_run).stdout


def test_training_lists_dense_table_and_frozen_tensors(shoal):
    job = fixture_job("deepfm", train={"steps": 1}, parameters={"deep.0.*": {"kind": "frozen"}})
    result = shoal("train", shoal.write_job(job))
    kinds = DEEPFM_TRAINED | {"deep.0.weight": "frozen", "deep.0.bias": "frozen"}
    for name, kind in kinds.items():
        assert any(name in line and kind in line for line in result.stderr.splitlines()), name


def test_training_says_when_batch_norm_sees_only_a_slice(shoal):
    job = shoal.write_job(fixture_job("resnet", train={"steps": 1}))
    assert "slice" in shoal("train", job, "--workers", 2).stderr


def test_all_unsupported_ops_are_listed(shoal):
    model = EXPORTS / "unsupported.onnx"
    assert sorted(shoal.inspect(model)["unsupported"]) == UNSUPPORTED
    assert_error(shoal.attempt_training(export_job(model.name)), model.name, *UNSUPPORTED)
    result = shoal.attempt("run", model, "--inputs", EXPORTS / "data.npz", "-o", "out.npz")
    assert_error(result, *UNSUPPORTED)


@pytest.mark.parametrize("name", ["lossy_traced.onnx", "lossy_dynamo.onnx"])
def test_a_lossy_export_trains_with_a_warning_that_gives_the_better_call(shoal, name):
    assert "norm1.weight" in " ".join(shoal.inspect(EXPORTS / name)["warnings"])
    result = shoal.attempt_training(export_job(name))
    assert result.returncode == 0, result.stderr
    assert lines_starting("warning:", result)
    for word in ("torch.onnx.export", "dynamo=False", "TRAINING", "do_constant_folding=False"):
        assert word in result.stderr


@pytest.mark.parametrize(
    "model",
    [EXPORTS / "lossless.onnx", *sorted(ROOT.glob("examples/*/model.onnx"))],
    ids=lambda path: path.parent.name,
)
def test_an_export_for_training_gets_no_warning(shoal, model):
    report = shoal.inspect(model)
    assert report["warnings"] == report["unsupported"] == []


def test_a_fixed_batch_size_is_refused_with_the_remedy(shoal):
    assert_error(shoal.attempt_training(export_job("fixed_batch.onnx")), "dynamic_axes")
