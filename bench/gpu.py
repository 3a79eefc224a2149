"""Measures Shoal beside PyTorch on one GPU. Exits with 1 if a target is missed."""

import argparse
import dataclasses
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from contenders import SHOAL_BINARY, summarize_metrics
from generate import JOB, export, generate
from gpu_peer import Peer
from networks import DENSE_FILE
from resnet import CLASSES, make_resnet50
from workloads import WORKLOADS, Workload

RESNET_BATCHES = 10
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


def generate_resnet50(workload: Workload) -> None:
    torch.manual_seed(0)
    workload.folder.mkdir(parents=True, exist_ok=True)
    rows, generator = RESNET_BATCHES * workload.batch_size, np.random.default_rng(0)
    image = generator.random((rows, 3, 224, 224), dtype=np.float32)
    np.savez(
        workload.folder / "data.npz", image=image, label=generator.integers(CLASSES, size=rows)
    )
    model = make_resnet50()
    torch.save(model.state_dict(), workload.folder / DENSE_FILE)
    export(model, {"image": torch.zeros(2, 3, 224, 224)}, workload.folder / "model.onnx")


def run_shoal(workload: Workload, settings: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(dir=workload.folder) as output:
        job = Path(output).with_suffix(".toml")
        job.write_text(JOB.format(workload))
        command = [str(SHOAL_BINARY), "train", str(job), "--output", output, "--device", "gpu"]
        command += [f"--set={setting}" for setting in ["cluster.workers=1", *settings]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        job.unlink()
        if result.returncode != 0:
            sys.exit(result.stderr)
        return summarize_metrics(Path(output, "metrics.jsonl"), workload.warm_up_steps)


def measure(workload: Workload, precision: str, options: argparse.Namespace) -> bool:
    peers = {"eager": Peer(workload, precision, compiled=False)}
    if not options.eager_only:
        peers["compiled"] = Peer(workload, precision, compiled=True)
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in ["Shoal", *peers]}
    for _ in range(options.pairs):
        runs["Shoal"].append(run_shoal(workload, [f"train.precision={precision}", *options.set]))
        for name, peer in peers.items():
            runs[name].append(peer.train())
    speeds = {name: [speed for speed, _ in results] for name, results in runs.items()}
    ratios = [ours / theirs for ours, theirs in zip(speeds["Shoal"], speeds["eager"], strict=True)]
    ratio = statistics.median(ratios)
    medians = ", ".join(f"{name} {statistics.median(all):,.0f}" for name, all in speeds.items())
    print(
        f"{workload.name} {precision}: {medians} samples/s; {ratio:.2f} of eager "
        f"({min(ratios):.2f} to {max(ratios):.2f}), target {workload.least_speed_ratio}; "
        f"mean loss {runs['Shoal'][0][1]:.4f}, eager {runs['eager'][0][1]:.4f}",
        flush=True,
    )
    return ratio >= workload.least_speed_ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=GPU_WORKLOADS, help="default: all")
    parser.add_argument(
        "--precision", nargs="+", choices=["fp32", "tf32", "bf16"], default=["fp32"]
    )
    parser.add_argument("--pairs", type=int, default=5, help="runs of each contender (default: 5)")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    parser.add_argument("--set", action="append", default=[], help="a key of Shoal's job file")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    met = []
    for name in [options.workload] if options.workload else GPU_WORKLOADS:
        workload = GPU_WORKLOADS[name]
        if name in WORKLOADS:
            generate(WORKLOADS[name])
        else:
            generate_resnet50(workload)
        met += [measure(workload, precision, options) for precision in options.precision]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
