"""Paddle's programs, as ProgramDesc and PIR, against paddle_FORM.tar.xz."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from harness import ROOT, assert_close, assert_error, run_onnxruntime
from paddle_cases import problems_of
from tensorflow_corpus import arrays
from training import training_check

FORMS = ["pir", "program_desc"]


def open_archive(form):
    return tarfile.open(ROOT / "tests" / "fixtures" / f"paddle_{form}.tar.xz")


def cases_with(file):
    for form in FORMS:
        with open_archive(form) as archive:
            yield from (it.removesuffix(file) for it in archive.getnames() if it.endswith(file))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddle")
    for form in FORMS:
        with open_archive(form) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("case", list(cases_with("/expected.npz")))
def test_a_model_gives_what_paddle_gave(models, case):
    assert problems_of(models / case) == []


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["convolutional", "tagger", "encoder", "loops"])
def test_its_export_gives_the_same_in_onnxruntime(shoal, models, form, name):
    case = models / form / name
    shoal("export", case, "-o", "model.onnx")
    found = run_onnxruntime(shoal.folder / "model.onnx", arrays(case / "inputs.npz"))
    for value, wanted in zip(found.values(), arrays(case / "expected.npz").values(), strict=True):
        assert_close(value, wanted, 1e-4)


@pytest.mark.parametrize("case", list(cases_with("/job.toml")))
def test_ten_steps_match_paddle(shoal, models, case):
    check = training_check(case, models / case, "--workers=2", "--servers=2")
    assert check.passed, check.found
    kinds = {it["name"]: it["kind"] for it in shoal.inspect(models / case)["parameters"]}
    assert all((kind == "table") == ("embedding" in name) for name, kind in kinds.items())


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [(None, "has no LoD"), ([0, 9, 4], "must rise"), ([1, 2], "must rise"), ([0, 99], "must rise")],
)
def test_sequences_need_offsets_that_fit(shoal, models, offsets, cause):
    case = models / "program_desc" / "pooled_clicks"
    inputs = arrays(case / "inputs.npz")
    del inputs["history.lod"]
    np.savez(shoal.folder / "in.npz", **inputs, **({"history.lod": offsets} if offsets else {}))
    assert_error(shoal.attempt("run", case, "--inputs=in.npz", "-o", "out.npz"), "history", cause)


@pytest.mark.parametrize(
    ("form", "kind", "slot"),
    [("program_desc", "conv2d", "Filter"), ("pir", "pd_op.conv2d", "Filter")],
)
def test_inspect_lists_slots_and_attributes(shoal, models, form, kind, slot):
    listing = json.loads(
        shoal("inspect", models / form / "convolutional", "--ops", "--json").stdout
    )
    (op,) = (it for it in listing["source_ops"] if it["type"] == kind)
    assert op["inputs"][slot][0].endswith(".w_0")
    assert list(op["outputs"]) == ["Output"]
    assert op["attributes"]["strides"] == "[1, 1]"


@pytest.mark.parametrize("form", FORMS)
def test_parameters_that_do_not_belong_are_refused(shoal, models, form):
    folder = shutil.copytree(models / form / "perceptron", shoal.folder / "model")
    own = (folder / "model.pdiparams").read_bytes()
    other = (models / form / "convolutional" / "model.pdiparams").read_bytes()
    for content, cause in [(other, "does not belong"), (own[:-3], "byte"), (own * 2, "follow")]:
        (folder / "model.pdiparams").write_bytes(content)
        assert_error(shoal.attempt("export", folder, "-o", "out.onnx"), "model.pdiparams", cause)
    (folder / "model.pdiparams").unlink()
    (warning,) = shoal.inspect(folder)["warnings"]
    assert "weights are missing" in warning
    assert shoal.inspect(models / form / "perceptron")["warnings"] == []
    assert_error(shoal.attempt("export", folder, "-o", "out.onnx"), "weights are missing")
