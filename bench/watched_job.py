"""A job that is measured while it trains, and ended when the measuring is done."""

import contextlib
import json
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from contenders import SHOAL_BINARY
from job_files import scratch_folder
from processes import Command, CommandError

ENDLESS = "--set=train.steps=100000000"
DEADLINE_SECONDS = 120
POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Span:
    name: str
    begin: float  # As from time.time().
    end: float


class WatchedJob:
    def __init__(self, command: Command, run: Path) -> None:
        self.run = run
        self.started = time.monotonic()
        with run.with_name("log").open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def status(self) -> Any:
        return json.loads(subprocess.check_output([SHOAL_BINARY, "status", self.run, "--json"]))

    def step(self) -> int:
        with contextlib.suppress(FileNotFoundError, IndexError):
            return int(json.loads((self.run / "metrics.jsonl").read_text().split("\n")[-2])["step"])
        return 0

    def wait_until(self, condition: Callable[[], bool], interval: float) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise CommandError(f"the job has stalled:\n{self.run.with_name('log').read_text()}")
            time.sleep(interval)

    def wait_for_step(self, step: int, interval: float = POLL_SECONDS) -> None:
        self.wait_until(lambda: self.step() >= step, interval)

    def processes(self, role: str) -> list[psutil.Process]:
        """In order of rank."""
        listed = json.loads((self.run / "cluster.json").read_text())["processes"]
        listed.sort(key=lambda entry: entry["rank"])
        return [psutil.Process(entry["pid"]) for entry in listed if entry["role"] == role]

    def stop_for_trace(self, request: signal.Signals = signal.SIGTERM) -> dict[str, list[Span]]:
        """The spans of each process, by its name."""
        self.process.send_signal(request)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(DEADLINE_SECONDS)
        trace = self.run.with_name("trace.json")
        if not trace.exists():
            raise CommandError(f"the job left no trace:\n{self.run.with_name('log').read_text()}")
        events = json.loads(trace.read_text())["traceEvents"]
        names = {it["pid"]: it["args"]["name"] for it in events if it["name"] == "process_name"}
        spans = defaultdict(list)
        for event in events:
            if event["ph"] == "X":
                begin, end = event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6
                spans[names[event["pid"]]].append(Span(event["name"], begin, end))
        return dict(spans)

    def kill(self) -> None:
        """Waits for its processes to follow it, so that they do not slow the next run."""
        if self.process.poll() is not None:
            return
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        psutil.wait_procs(children, timeout=3)


@contextlib.contextmanager
def watched_job(
    job: Path, flags: Sequence[str], launcher: Command = (), traced: bool = False
) -> Iterator[WatchedJob]:
    with scratch_folder() as folder:
        command: Command = [*launcher, SHOAL_BINARY, "train", job, f"--output={folder / 'run'}"]
        tracing = [f"--trace={folder / 'trace.json'}"] if traced else []
        watched = WatchedJob(
            [*command, "--set=output.log_every=1", *tracing, *flags], folder / "run"
        )
        try:
            yield watched
        finally:
            watched.kill()
