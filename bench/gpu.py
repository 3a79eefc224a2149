"""Measures Shoal beside PyTorch on one GPU. Exits with 1 if a run fails or a target is missed."""

import argparse
import dataclasses
import functools
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

import torch
from contenders import SHOAL_BINARY, summarize_metrics
from generate import generate
from gpu_peer import Peer
from processes import DEADLINE_SECONDS, CommandError
from verdicts import parse_with_pairs
from workloads import WORKLOADS, Workload

Run = tuple[float, float]  # Samples a second, and mean loss.

SYNC_MODES = ("ps", "allreduce")
# Steps are short here, so runs are longer, and pass over the data several times.
GPU_WORKLOADS = {
    "ctr": dataclasses.replace(
        WORKLOADS["ctr"], steps=400, warm_up_steps=100, least_speed_ratio=1.5
    ),
    "cnn": dataclasses.replace(
        WORKLOADS["cnn"], steps=1200, warm_up_steps=200, least_speed_ratio=1.5
    ),
    "resnet50": Workload("resnet50", "cross_entropy", "sgd", 0.001, 64, 40, 10, 1.0),
}
BATCHES_OF_DATA = {"ctr": 100, "cnn": 120, "resnet50": 10}


def run_shoal(workload: Workload, device: str, settings: list[str]) -> Run:
    with tempfile.TemporaryDirectory(dir=workload.folder) as output:
        command = [str(SHOAL_BINARY), "train", str(workload.folder / "job.toml")]
        command += ["--output", output, "--device", device, "--workers", "1"]
        command += [f"--set={setting}" for setting in settings]
        result = subprocess.run(
            command, capture_output=True, text=True, check=False, timeout=DEADLINE_SECONDS
        )
        if result.returncode != 0:
            raise CommandError(result.stderr[-2000:])
        for line in result.stderr.splitlines():
            if line.startswith("warning:"):
                print(line, flush=True)
        return summarize_metrics(Path(output, "metrics.jsonl"), workload.warm_up_steps)


def take_turns(contenders: dict[str, Callable[[], Run]], rounds: int) -> dict[str, list[Run]]:
    """One that fails is reported and left out, so that the others are still measured."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in list(runs):
            try:
                runs[name].append(contenders[name]())
            except Exception:
                print(f"FAILED: {name}\n{traceback.format_exc(limit=-3)}", flush=True)
                del runs[name]
    return runs


def report(runs: dict[str, list[Run]]) -> dict[str, float]:
    """Returns each contender's speed as a multiple of eager PyTorch's."""
    medians = {}
    for name, results in runs.items():
        speeds = [speed for speed, _ in results]
        line = f"  {name:<17}{statistics.median(speeds):>12,.0f} samples/s"
        line += f", mean loss {results[0][1]:.4f}"
        if name != "eager" and "eager" in runs:
            ratios = [ours / eager for ours, (eager, _) in zip(speeds, runs["eager"], strict=True)]
            medians[name] = statistics.median(ratios)
            line += f", {medians[name]:.2f} of eager ({min(ratios):.2f} to {max(ratios):.2f})"
        print(line, flush=True)
    return medians


def measure(workload: Workload, precision: str, options: argparse.Namespace) -> bool:
    """The target is for Shoal's faster mode."""
    target = 0 if options.quick else workload.least_speed_ratio
    print(f"{workload.name} {precision}, target {target or 'none'}", flush=True)
    contenders: dict[str, Callable[[], Run]] = {}
    for sync in SYNC_MODES:
        settings = [f"train.precision={precision}", f"train.sync={sync}", *options.set]
        contenders[f"Shoal {sync}"] = functools.partial(
            run_shoal, workload, options.device, settings
        )
    contenders["eager"] = Peer(workload, options.device, precision, compiled=False).train
    if not options.eager_only:
        contenders["compiled"] = Peer(workload, options.device, precision, compiled=True).train
    runs = take_turns(contenders, 1 if options.quick else options.pairs)
    ratios = report(runs)
    return len(runs) == len(contenders) and any(
        ratios[f"Shoal {sync}"] >= target for sync in SYNC_MODES
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=GPU_WORKLOADS, help="default: all")
    parser.add_argument(
        "--precision", nargs="+", choices=["fp32", "tf32", "bf16"], default=["fp32"]
    )
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    parser.add_argument("--set", action="append", default=[], help="a key of Shoal's job file")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--quick", action="store_true", help="rehearse with a few tiny steps")
    options = parse_with_pairs(parser)
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    hardware = torch.cuda.get_device_name() if options.device == "cuda" else "CPU"
    print(f"{hardware}, PyTorch {torch.__version__}", flush=True)
    met = []
    for name in [options.workload] if options.workload else GPU_WORKLOADS:
        workload = GPU_WORKLOADS[name]
        if options.quick:
            workload = dataclasses.replace(workload, batch_size=2, steps=4, warm_up_steps=2)
        generate(workload, BATCHES_OF_DATA[name])
        met += [measure(workload, precision, options) for precision in options.precision]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
