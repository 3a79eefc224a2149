"""Runs an archive of TensorFlow graphs through `shoal run`: by default, the samples' corpus.

A case is a folder of graph.pb, expected.npz and perhaps inputs.npz. It passes, is refused by name,
gives a wrong answer or crashes.
"""

import argparse
import re
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from checks import SAMPLES, SHOAL, Arrays, Check, report, without_samples
from onnx_nodes import Outcome, failure_of

CORPUS = SAMPLES / "tensorflow" / "corpus" / "cases.tar.xz"
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-4, 1e-5
# A node's op is field 2 of its message: a tag, a length and the text.
LOOP_OP = b"\x12\x08LoopCond"


def unpack(archive: Path, folder: Path) -> dict[str, Path]:
    with tarfile.open(archive) as file:
        file.extractall(folder, filter="data")
    cases = sorted(graph.parent for graph in folder.rglob("graph.pb"))
    return {str(case.relative_to(folder)): case for case in cases}


def arrays(path: Path) -> dict[str, np.ndarray]:
    if not path.exists():
        return {}
    with np.load(path) as archive:
        return dict(archive)


def differences(found: Arrays, expected: Arrays) -> Iterator[str]:
    for name, wanted in expected.items():
        given = found[name]
        if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
            yield f"'{name}' is {given.dtype} {given.shape}, not {wanted.dtype} {wanted.shape}"
            continue
        same = given == wanted
        if wanted.dtype.kind == "f":
            same = np.isclose(given, wanted, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
        if not same.all():
            yield f"'{name}' has {given[~same][:3]} for {wanted[~same][:3]}"


def attempt(case: Path, binary: Path = SHOAL) -> Outcome:
    expected = arrays(case / "expected.npz")
    given, written = case / "inputs.npz", case / "found.npz"
    if not given.exists():
        np.savez(given)
    command = [binary, "run", case / "graph.pb", "--inputs", given, "-o", written]
    command += [f"--fetch={name}" for name in expected]
    if failure := failure_of(command, case):
        return failure
    problems = "\n        ".join(differences(arrays(written), expected))
    return Outcome("wrong" if problems else "passed", problems)


def tally(name: str, outcomes: list[Outcome], least_share: float) -> Check:
    counts = Counter(outcome.verdict for outcome in outcomes)
    share = counts["passed"] / len(outcomes) if outcomes else 1
    summary = (
        f"{counts['passed']} of {len(outcomes)} pass ({share:.1%}), {counts['refused']} are "
        f"refused by name, {counts['wrong']} are wrong, {counts['crashed']} crash"
    )
    return Check(name, summary, share >= least_share and counts["wrong"] + counts["crashed"] == 0)


def check_archive(archive: Path, pattern: str, jobs: int, list_refusals: bool) -> list[Check]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        cases = {k: v for k, v in unpack(archive, Path(folder)).items() if re.search(pattern, k)}
        outcomes = dict(zip(cases, pool.map(attempt, cases.values()), strict=True))
        loops = [k for k, case in cases.items() if LOOP_OP in (case / "graph.pb").read_bytes()]
    for name, outcome in outcomes.items():
        if outcome.verdict != "passed" and (list_refusals or outcome.verdict != "refused"):
            print(f"{outcome.verdict:<8}{name}: {outcome.detail}")
    return [
        tally("TensorFlow corpus", list(outcomes.values()), 0.85),
        tally("TensorFlow corpus, loop cases", [outcomes[name] for name in loops], 1),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex that selects cases by name")
    parser.add_argument("--archive", type=Path, default=CORPUS)
    parser.add_argument("--failures", action="store_true", help="list the refused cases too")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if options.archive == CORPUS and not CORPUS.exists():
        report([without_samples("TensorFlow corpus")])
    report(check_archive(options.archive, options.pattern, options.jobs, options.failures))


if __name__ == "__main__":
    main()
