"""Runs commands side by side, and can watch the memory of their process trees."""

import contextlib
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

Command = Sequence[str | Path]
DEADLINE_SECONDS = 900
SAMPLE_SECONDS = 0.02


class CommandError(Exception):
    pass


def children_pss_bytes() -> int:
    """Summed over all descendants. PSS divides a shared page among the processes that map it."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def run_together(commands: Sequence[Command], watch_memory: bool = False) -> int:
    """Waits for all commands. Returns their peak memory in bytes, or 0 if it is not watched."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    peak = 0
    with tempfile.TemporaryFile("w+") as log, contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
            stack.callback(processes[-1].terminate)
        while True:
            codes = [process.poll() for process in processes]
            if all(code == 0 for code in codes):
                return peak
            if any(codes) or time.monotonic() > deadline:
                log.seek(0)
                cause = "failed" if any(codes) else f"took over {DEADLINE_SECONDS} s"
                shown = shlex.join(map(str, commands[0]))
                raise CommandError(f"{shown} {cause}:\n{log.read()}")
            if watch_memory:
                peak = max(peak, children_pss_bytes())
            time.sleep(SAMPLE_SECONDS if watch_memory else 0.25)
