"""Measures what replicas cost and how long failover takes. Exits with 1 if a target is missed."""

import contextlib
import os
import signal
import statistics
import sys
import time
from collections.abc import Iterator

from contenders import run_shoal
from processes import CommandError
from report import note, spread
from verdicts import Verdict, run_benchmark
from watched_job import ENDLESS, WatchedJob, watched_job
from workloads import WORKLOADS, Workload

PLAIN = ["--servers=2"]
REPLICATED = [*PLAIN, "--replicas=2"]
LEAST_SPEED_RATIO = 0.75
LONGEST_FAILOVER_SECONDS = 2
GREATEST_TRAFFIC_RATIO = 1.1
POLL_SECONDS = 0.01


@contextlib.contextmanager
def endless_job(workload: Workload) -> Iterator[WatchedJob]:
    with watched_job(workload.folder / "job.toml", [*REPLICATED, ENDLESS]) as job:
        job.wait_for_step(workload.warm_up_steps, POLL_SECONDS)
        yield job


def fail_over(job: WatchedJob, rank: int) -> tuple[float, float]:
    """The seconds from a kill until a step has begun and ended, and until backups are whole."""
    processes = job.status()["processes"]
    (pid,) = (it["pid"] for it in processes if (it["role"], it["rank"]) == ("server", rank))
    start = time.monotonic()
    os.kill(pid, signal.SIGKILL)
    time.sleep(0.05)  # A step that was already decided may still be logged.
    job.wait_for_step(job.step() + 1, POLL_SECONDS)
    failover = time.monotonic() - start

    def is_backed_up() -> bool:
        status = job.status()
        return bool(status["phase"] == "training" and status["replicas"] == 2)

    job.wait_until(is_backed_up, 0.5)
    refill = time.monotonic() - start
    if job.status()["rollbacks"] > 0:
        raise CommandError("the job went back despite its backups")
    job.wait_for_step(job.step() + 20, POLL_SECONDS)
    note(f"server {rank}: failover in {failover:.2f} s, backed up after {refill:.1f} s")
    return failover, refill


def coordinator_bytes_per_second(job: WatchedJob) -> float:
    def reading() -> tuple[float, int]:
        coordinator = job.status()["members"][0]
        return time.monotonic(), coordinator["bytes_sent"] + coordinator["bytes_received"]

    start, before = reading()
    time.sleep(10)
    end, after = reading()
    return (after - before) / (end - start)


def measure(pairs: int) -> list[Verdict]:
    ctr = WORKLOADS["ctr"]
    ratios = []
    for _ in range(pairs):
        speeds = []
        for flags in (REPLICATED, PLAIN):
            os.sync()  # One run's write-back must not slow the next.
            speeds.append(run_shoal(ctr, flags=flags).samples_per_second)
        note(f"ctr: {speeds[0]:,.0f} samples/s with replicas, {speeds[1]:,.0f} without")
        ratios.append(speeds[0] / speeds[1])
    with endless_job(WORKLOADS["cnn"]) as job:
        small = coordinator_bytes_per_second(job)
    with endless_job(ctr) as job:
        large = coordinator_bytes_per_second(job)
        failovers, refills = zip(*(fail_over(job, turn % 2) for turn in range(pairs)), strict=True)
    return [
        Verdict(
            "ctr with replicas over without",
            spread(ratios),
            f"at least {LEAST_SPEED_RATIO}",
            statistics.median(ratios) >= LEAST_SPEED_RATIO,
        ),
        Verdict(
            "Failover, s",
            spread(list(failovers)),
            f"under {LONGEST_FAILOVER_SECONDS}",
            max(failovers) < LONGEST_FAILOVER_SECONDS,
        ),
        Verdict("Until every shard has a backup again, s", spread(list(refills))),
        Verdict(
            "Coordinator's bytes/s, ctr over cnn",
            f"{large:,.0f} / {small:,.0f} = {large / small:.2f}",
            f"at most {GREATEST_TRAFFIC_RATIO}",
            large <= GREATEST_TRAFFIC_RATIO * small,
        ),
    ]


if __name__ == "__main__":
    sys.exit(run_benchmark(__doc__, measure))
