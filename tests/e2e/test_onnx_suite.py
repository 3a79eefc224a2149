"""ONNX's own node tests, for every op that the manual lists."""

import collections
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from harness import ROOT, Shoal
from onnx.backend.test.case import node as node_cases

DTYPES = {
    np.dtype(name) for name in ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
}
# The suite feeds these operands at run time. Models hold them as constants, as Shoal requires.
FIRST_CONSTANT_INPUT = {"ConstantOfShape": 0, "Range": 0, "NonZero": 0, "If": 0} | dict.fromkeys(
    [
        "Reshape",
        "Expand",
        "Squeeze",
        "Unsqueeze",
        "Slice",
        "Split",
        "Tile",
        "Pad",
        "CumSum",
        "OneHot",
        "Dropout",
    ],
    1,
)
# What the manual says is missing from a listed op.
DOCUMENTED_REFUSALS = re.compile(
    "uint64|optional output|reduction = '(mul|max|min)'|element type|padding must be smaller"
    "|expected float32|oldest supported"
)


def listed_ops():
    manual = (ROOT / "docs" / "models.md").read_text()
    table = manual[manual.index("## Ops") : manual.index("### Limits")]
    return set(re.findall(r"`([A-Z]\w+)`", table))


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype in DTYPES


def single_op_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node_cases.collect_testcases(None)
    ops = listed_ops()
    for case in cases:
        inputs, outputs = case.data_sets[0]
        nodes = case.model.graph.node
        # Training-mode dropout is compared with NumPy's own random numbers.
        is_random = "training_dropout" in case.name and "zero_ratio" not in case.name
        is_listed = len(nodes) == 1 and nodes[0].op_type in ops
        if is_listed and not is_random and all(map(is_plain, (*inputs, *outputs))):
            yield case


def attempt(case, folder):
    """Returns None if Shoal gives the expected outputs, otherwise what happened."""
    folder.mkdir()
    graph, (inputs, wanted) = case.model.graph, case.data_sets[0]
    arrays = {value.name: np.asarray(x) for value, x in zip(graph.input, inputs, strict=True)}
    op = graph.node[0].op_type
    first = 1 if op.startswith("Reduce") else FIRST_CONSTANT_INPUT.get(op)
    for name in filter(None, graph.node[0].input[first:] if first is not None else []):
        graph.initializer.append(onnx.numpy_helper.from_array(arrays[name], name))
    onnx.save(case.model, folder / "model.onnx")
    np.savez(folder / "in.npz", **arrays)
    result = Shoal(folder).attempt("run", "model.onnx", "--inputs", "in.npz", "-o", "out.npz")
    if result.returncode != 0:
        return f"exit {result.returncode}: {result.stderr}"
    found = np.load(folder / "out.npz")
    for value, expected in zip(graph.output, wanted, strict=True):
        actual = found[value.name]
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape) or not np.allclose(
            actual, expected, rtol=case.rtol, atol=max(case.atol, 1e-6), equal_nan=True
        ):
            return f"wrong {value.name}"
    return None


def test_listed_ops_pass_or_are_refused_as_documented(tmp_path):
    cases = list(single_op_cases())
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda case: attempt(case, tmp_path / case.name), cases))
    passed, unexplained = collections.Counter(), {}
    for case, outcome in zip(cases, outcomes, strict=True):
        if outcome is None:
            passed[case.model.graph.node[0].op_type] += 1
        elif not (outcome.startswith("exit 2") and DOCUMENTED_REFUSALS.search(outcome)):
            unexplained[case.name] = outcome
    print(f"{passed.total()} of {len(cases)} cases pass")
    assert unexplained == {}
    # The suite's cases of Not have opset 1.
    assert {*passed, "Not"} == {case.model.graph.node[0].op_type for case in cases}
    assert passed.total() > 0.9 * len(cases)
