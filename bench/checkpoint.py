"""Times checkpoints of a running `ctr` job, once `./dev bench ctr` has made its files."""

import itertools
import json
import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from contenders import SHOAL_BINARY
from processes import Command, run_together
from workloads import WORKLOADS

CTR = WORKLOADS["ctr"]
EVERY = 200
# The job's last checkpoint is not among these, because no training goes on beside it.
KINDS = {EVERY: "full", 2 * EVERY: "increment", 3 * EVERY: "full, then removing two"}
SETTINGS = [
    f"train.steps={4 * EVERY}",
    "output.log_every=1",
    f"output.checkpoint_every={EVERY}",
    "output.incremental_checkpoints=1",
    "output.keep_checkpoints=1",
]


@dataclass(frozen=True)
class Save:
    seconds: float
    written_bytes: int


def watch_saves(folder: Path, done: threading.Event) -> dict[int, Save]:
    """By step. A save lasts from when its hidden folder appears until that becomes step-N."""
    born: dict[int, float] = {}  # By inode, which renaming keeps.
    saves = {}
    while not done.wait(0.005):
        for entry in os.scandir(folder):
            step = int(entry.name.rpartition("-")[2])
            if entry.name.startswith(".partial-"):
                born[entry.inode()] = born.get(entry.inode(), time.monotonic())
            elif step not in saves:
                size = Path(entry.path, "server-0.bin").stat().st_size
                saves[step] = Save(time.monotonic() - born[entry.inode()], size)
    return saves


def plain_write_seconds(folder: Path, size: int) -> float:
    block = os.urandom(1 << 20)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start = time.monotonic()
        for _ in range(size // len(block)):
            file.write(block)
        os.fsync(file.fileno())
        return time.monotonic() - start


def step_seconds(run: Path) -> list[float]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [CTR.batch_size / line["samples_per_second"] for line in lines]


def train(run: Path) -> dict[int, Save]:
    (run / "checkpoints").mkdir()
    command: Command = [SHOAL_BINARY, "train", CTR.folder / "job.toml", "--output", run]
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        saves = pool.submit(watch_saves, run / "checkpoints", done)
        try:
            run_together([[*command, *(f"--set={setting}" for setting in SETTINGS)]])
        finally:
            done.set()
        return saves.result()


def main() -> None:
    with tempfile.TemporaryDirectory(dir=CTR.folder) as output:
        saves = train(Path(output))
        steps = step_seconds(Path(output))
    print(f"Median step without a save: {1000 * statistics.median(steps[:EVERY]):.0f} ms\n")
    print("| Checkpoint | Written | Time to save | Step that pins | Median step | Longest step |")
    print("|---|---|---|---|---|---|")
    for step, kind in KINDS.items():
        save, after = saves[step], steps[step : step + EVERY]
        count = sum(elapsed < save.seconds for elapsed in itertools.accumulate(after)) + 1
        times = (after[0], statistics.median(after[:count]), max(after[: count + 10]))
        shown = " | ".join(f"{1000 * seconds:.0f} ms" for seconds in times)
        print(f"| {kind} | {save.written_bytes / 1e6:.0f} MB | {save.seconds:.1f} s | {shown} |")
    plain = plain_write_seconds(CTR.folder, saves[EVERY].written_bytes)
    print(f"\nA plain write and sync of a full checkpoint's size: {plain:.1f} s")


if __name__ == "__main__":
    main()
