"""Runs the onnx package's node tests, unchanged, through `shoal run`.

It takes every case whose inputs and outputs are numeric or bool tensors of 8 bits or more, 8-bit
floats aside. A case passes, is refused by name, gives a wrong answer or crashes.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from checks import SHOAL, Check, report
from onnx import TensorProto

SUITE = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
PLAIN_TYPES = {
    TensorProto.DataType.Value(name)
    for name in ["BOOL", "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}
# Those of ONNX's own runner. They hold for every type.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-7
NAMED_REFUSAL = re.compile(
    r"unsupported ops: |node '.*' \(\S+\): |is not supported|oldest supported"
)


@dataclass
class Case:
    name: str
    path: Path
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]
    expected: dict[str, np.ndarray]


@dataclass
class Outcome:
    verdict: str  # "passed", "refused", "wrong" or "crashed".
    detail: str = ""


def read_tensors(stem: Path, values: Iterable[onnx.ValueInfoProto]) -> dict[str, np.ndarray]:
    return {
        value.name: onnx.numpy_helper.to_array(onnx.load_tensor(f"{stem}_{i}.pb"))
        for i, value in enumerate(values)
    }


def plain_cases(pattern: str = "") -> Iterator[Case]:
    for path in sorted(SUITE.glob("*/model.onnx")):
        if not re.search(pattern, path.parent.name):
            continue
        model, data = onnx.load(path), path.parent / "test_data_set_0"
        values = (*model.graph.input, *model.graph.output)
        if all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in values):
            inputs = read_tensors(data / "input", model.graph.input)
            expected = read_tensors(data / "output", model.graph.output)
            yield Case(path.parent.name, path, model, inputs, expected)


def difference(found: np.ndarray, wanted: np.ndarray) -> str | None:
    if wanted.dtype.name == "bfloat16":  # NumPy's files have no such type.
        wanted = wanted.astype(np.float32)
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return f"is {found.dtype} {found.shape}, not {wanted.dtype} {wanted.shape}"
    same = found == wanted
    if wanted.dtype.kind == "f":
        same = np.isclose(found, wanted, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    if same.all():
        return None
    return f"has {found[~same][:3]} for {wanted[~same][:3]}; {(~same).sum()} of {same.size} differ"


def failure_of(command: Iterable[str | Path], folder: Path) -> Outcome | None:
    """Runs a case's command. Messages leave out `folder`, which holds its model."""
    try:
        result = subprocess.run(list(map(str, command)), capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        return Outcome("crashed", "it did not finish")
    message = result.stderr.decode(errors="replace").replace(f"{folder}/", "").strip()
    if result.returncode == 2 and NAMED_REFUSAL.search(message):
        return Outcome("refused", message)
    if result.returncode != 0:
        return Outcome("crashed", f"exit {result.returncode}: {message}")
    return None


def attempt(case: Case, binary: Path = SHOAL) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder) / "in.npz", Path(folder) / "out.npz"
        np.savez(given, allow_pickle=False, **case.inputs)
        command = [binary, "run", case.path, "--inputs", given, "-o", written]
        if failure := failure_of(command, case.path.parent):
            return failure
        with np.load(written) as archive:
            found = dict(archive)
    for name, wanted in case.expected.items():
        if problem := difference(found[name], wanted):
            return Outcome("wrong", f"'{name}' {problem}")
    return Outcome("passed")


def attempt_all(cases: list[Case], jobs: int, binary: Path = SHOAL) -> dict[str, Outcome]:
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = pool.map(lambda case: attempt(case, binary), cases)
        return {case.name: outcome for case, outcome in zip(cases, outcomes, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex that selects cases by name")
    parser.add_argument("--failures", action="store_true", help="list the refused cases too")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    outcomes = attempt_all(list(plain_cases(arguments.pattern)), arguments.jobs)
    for name, outcome in outcomes.items():
        if outcome.verdict != "passed" and (arguments.failures or outcome.verdict != "refused"):
            print(f"{outcome.verdict:<8}{name}: {outcome.detail}")
    counts = Counter(outcome.verdict for outcome in outcomes.values())
    share = counts["passed"] / max(len(outcomes), 1)
    summary = (
        f"{counts['passed']} of {len(outcomes)} pass ({share:.1%}), {counts['refused']} are "
        f"refused by name, {counts['wrong']} are wrong, {counts['crashed']} crash"
    )
    passed = share >= 0.85 and counts["wrong"] == counts["crashed"] == 0
    report([Check(f"ONNX {onnx.__version__} node tests", summary, passed)])


if __name__ == "__main__":
    main()
