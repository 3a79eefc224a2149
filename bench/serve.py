"""Measures `shoal serve` on the ctr model. Exits with 1 if a target is missed."""

import argparse
import contextlib
import functools
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from contenders import SHOAL_BINARY
from processes import Command, CommandError
from report import hardware, note, print_table, spread
from serve_clients import Arrays, run_tool, running, score, serving, write_requests
from verdicts import parse_with_pairs
from workloads import ROOT, WORKLOADS

FOLDER = WORKLOADS["ctr"].folder
MODEL = FOLDER / "model.onnx"
CORES = len(os.sched_getaffinity(0))
CONNECTIONS = 32
BATCH = 256
SECONDS = 4
LIVE_SECONDS = 8
PUBLISH_EVERY = 5

Results = list[dict[str, Any]]
Row = tuple[str, str, str, str, str, bool]


def shoal(source: Path, *flags: str) -> Command:
    ports = ["--http-port", "PORT", "--grpc-port=0"]
    return [SHOAL_BINARY, "serve", source, "--name=ctr", *ports, *flags]


def peer(name: str, setting: int) -> Command:
    python = ROOT / f".peers-{name}" / "bin" / "python"
    return [python, ROOT / "bench" / "serving" / f"{name}_peer.py", MODEL, "PORT", str(setting)]


def load(port: int, requests: Path, seconds: int = SECONDS) -> dict[str, Any]:
    return run_tool("load", port, requests, CONNECTIONS, seconds)[0]


def alternate(turns: dict[str, Callable[[], dict[str, Any]]], pairs: int) -> dict[str, Results]:
    rounds: dict[str, Results] = {name: [] for name in turns}
    for _ in range(pairs):
        for name, turn in turns.items():
            rounds[name].append(turn())
        note(", ".join(f"{name} {runs[-1]['rate']:,.0f}/s" for name, runs in rounds.items()))
    return rounds


def median(runs: Results, key: str) -> float:
    return float(statistics.median(run[key] for run in runs))


def compare(
    measure: str, key: str, scale: float, ours: Results, theirs: Results, bound: float
) -> Row:
    """A rate must reach `bound` times the other's, and a latency must stay within it."""
    ratios = [own[key] / other[key] for own, other in zip(ours, theirs, strict=True)]
    ratio, is_rate = statistics.median(ratios), key == "rate"
    own, other = (f"{median(it, key) * scale:,.{0 if is_rate else 1}f}" for it in (ours, theirs))
    target = f"at {'least' if is_rate else 'most'} {bound}"
    return (
        measure,
        own,
        other,
        spread(ratios),
        target,
        ratio >= bound if is_rate else ratio <= bound,
    )


def first_rows(arrays: Arrays, count: int) -> Arrays:
    return {name: array[:count] for name, array in arrays.items()}


def single_rows(arrays: Arrays, scratch: Path, pairs: int) -> list[Row]:
    some, sample = first_rows(arrays, 100_000), first_rows(arrays, 8)
    text = write_requests(scratch / "text", some, 1, is_binary=False)
    binary = write_requests(scratch / "binary", some, 1, is_binary=True)
    servers = {
        "Shoal": (shoal(MODEL), text),
        "Triton, 1 instance": (peer("triton", 1), binary),
        "Triton, 2 instances": (peer("triton", 2), binary),
        "MLServer": (peer("mlserver", 0), text),
        "MLServer, batching": (peer("mlserver", CONNECTIONS), text),
    }
    with contextlib.ExitStack() as stack:
        turns: dict[str, Callable[[], dict[str, Any]]] = {}
        scores = []
        for name, (command, requests) in servers.items():
            port = stack.enter_context(serving(command, sample))
            answer = score(port, sample)
            if answer is None:
                raise CommandError(f"{name} does not answer")
            scores.append(answer)
            if np.abs(answer - scores[0]).max() > 1e-5:
                raise CommandError(f"{name} and Shoal give different scores")
            turns[name] = functools.partial(load, port, requests)
        rounds = alternate(turns, pairs)
    ours = rounds.pop("Shoal")
    best = max(rounds, key=lambda name: median(rounds[name], "rate"))
    return [
        compare(f"1 row, requests/s, against {best}", "rate", 1, ours, rounds[best], 3),
        compare("1 row, p99 in ms", "p99", 1000, ours, rounds[best], 1),
    ]


def in_process(threads: int) -> dict[str, Any]:
    arguments = ("session", MODEL, FOLDER / "data.npz", BATCH, threads, SECONDS)
    return {"rate": sum(it["rate"] for it in run_tool(*arguments, copies=CORES // threads))}


def batches(arrays: Arrays, scratch: Path, pairs: int) -> list[Row]:
    requests = write_requests(scratch / "batches", arrays, BATCH, is_binary=True)
    with serving(shoal(MODEL, f"--workers={CORES}"), first_rows(arrays, 1)) as port:
        turns: dict[str, Callable[[], dict[str, Any]]] = {
            "Shoal": lambda: load(port, requests),
            "one process": lambda: in_process(CORES),
            "a process a core": lambda: in_process(1),
        }
        rounds = alternate(turns, pairs)
    ours = rounds.pop("Shoal")
    return [
        compare(f"{BATCH} rows, rows/s, against {name}", "rate", BATCH, ours, runs, 0.8)
        for name, runs in rounds.items()
    ]


def load_while_training(sample: Arrays, requests: Path, publish_every: int) -> dict[str, Any]:
    """A version's delay runs from the job's line about its step to the first reply from it."""
    with tempfile.TemporaryDirectory(dir=FOLDER) as run, ThreadPoolExecutor() as pool:
        settings = {
            "train.steps": 10**6,
            "output.log_every": 1,
            "output.publish_every": publish_every,
        }
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        train: Command = [SHOAL_BINARY, "train", FOLDER / "job.toml", "--output", run, *flags]
        with (
            running(train) as job,
            serving(shoal(Path(run)), sample) as port,
            Path(run, "metrics.jsonl").open() as metrics,
        ):
            loading = pool.submit(load, port, requests, LIVE_SECONDS)
            time.sleep(1)
            metrics.read()
            reached: dict[int, float] = {}
            while not loading.done():
                reached |= {json.loads(line)["step"]: time.monotonic() for line in metrics}
                time.sleep(0.01)
            job.kill()  # It would write a checkpoint.
    result = loading.result()
    seen = {int(version): when for version, when in result["first_seen"].items()}
    end = max(reached.values())
    # A version that is overtaken counts as answered by the next. The last second's may not be.
    delays = [
        min((when for version, when in seen.items() if version >= step), default=math.inf) - at
        for step, at in reached.items()
        if step % publish_every == 0 and at < end - 1
    ]
    return result | {"delays": delays}


def live(arrays: Arrays, scratch: Path, pairs: int) -> list[Row]:
    requests = write_requests(scratch / "live", arrays, 1, is_binary=True)
    turn = functools.partial(load_while_training, first_rows(arrays, 1), requests)
    rounds = alternate({"with": lambda: turn(PUBLISH_EVERY), "without": lambda: turn(10**6)}, pairs)
    delays = [delay * 1000 for run in rounds["with"] for delay in run["delays"]]
    shown = f"{max(delays):.0f} (median {statistics.median(delays):.0f})"
    return [
        (
            f"Longest delay of {len(delays)} versions, ms",
            shown,
            "",
            "",
            "at most 1000",
            max(delays) <= 1000,
        ),
        compare(
            "p99 in ms, with versions and without",
            "p99",
            1000,
            rounds["with"],
            rounds["without"],
            1.5,
        ),
    ]


def main() -> int:
    parts = {"rows": single_rows, "batches": batches, "live": live}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: all")
    options = parse_with_pairs(parser)
    with np.load(FOLDER / "data.npz") as data:
        arrays = {name: data[name] for name in ("dense", "ids")}
    rows: list[Row] = []
    try:
        for name in [options.part] if options.part else parts:
            with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                rows += parts[name](arrays, Path(scratch), options.pairs)
    except CommandError as error:
        note(f"error: {error}")
        return 1
    lines = [[*row[:-1], "yes" if row[-1] else "NO"] for row in rows]
    print_table([["Measure", "Shoal", "Beside", "Ratio", "Target", "Met"], *lines])
    print(f"\n{hardware()}. Medians of {options.pairs} alternated runs.")
    return 0 if all(row[-1] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
