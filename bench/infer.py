"""Measures inference in one process beside ONNX Runtime. Exits with 1 if a target is missed."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
from comparisons import Comparison, save_comparisons
from contenders import SHOAL_BINARY
from report import hardware, note, print_table, spread
from verdicts import parse_with_pairs
from workloads import BENCH_FOLDER, ROOT, WORKLOADS

FOLDER = BENCH_FOLDER / "infer"
THREADS = len(os.sched_getaffinity(0))
SECONDS = 3

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    make: Callable[[], tuple[Path, Arrays]]  # The model, and several batches.
    rows: int
    least_ratio: float | None = None
    tolerance: float = 1e-3
    precision: str = "fp32"  # Shoal's. ONNX Runtime has no other on x86-64.


def ctr() -> tuple[Path, Arrays]:
    subprocess.run([sys.executable, ROOT / "bench" / "generate.py", "ctr"], check=True)
    folder = WORKLOADS["ctr"].folder
    data = np.load(folder / "data.npz")
    return folder / "model.onnx", {name: data[name] for name in ("dense", "ids")}


def minilm(file: str = "onnx/model.onnx") -> tuple[Path, Arrays]:
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(1000, 30000, (8, 128))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file)), inputs


def resnet50() -> tuple[Path, Arrays]:
    import torch
    from resnet import IMAGE_SHAPE, make_resnet50

    torch.manual_seed(0)
    path, images = FOLDER / "resnet50.onnx", torch.rand(4, *IMAGE_SHAPE)
    with warnings.catch_warnings(action="ignore"):
        model = make_resnet50().eval()
        torch.onnx.export(model, (images[:1],), path, input_names=["image"], dynamo=False)
    return path, {"image": images.numpy()}


def resnet50_int8() -> tuple[Path, Arrays]:
    """As ONNX Runtime advises for x86-64: QDQ nodes, uint8 activations and int8 weights."""
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

    source, inputs = resnet50()
    batches = iter([{"image": image[None]} for image in inputs["image"]])
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    path = FOLDER / "resnet50-int8.onnx"
    # Without this, ONNX Runtime would leave a third of the convolutions in float32.
    quant_pre_process(source, path, skip_symbolic_shape=True)
    quantize_static(path, path, reader, per_channel=True, activation_type=QuantType.QUInt8)
    return path, inputs


CASES = {
    "ctr": Case(ctr, 256, 1.3),
    "minilm": Case(minilm, 1, 1.1),
    "resnet50": Case(resnet50, 1, 0.97),
    "ctr-bf16": Case(ctr, 256, tolerance=2e-2, precision="bf16"),
    "minilm-bf16": Case(minilm, 1, tolerance=2e-2, precision="bf16"),
    "resnet50-bf16": Case(resnet50, 1, tolerance=2e-2, precision="bf16"),
    # A value that rounds the other way is a whole step off, and later layers pass that on.
    "minilm-int8": Case(partial(minilm, "onnx/model_quantized.onnx"), 1, tolerance=0.1),
    "resnet50-int8": Case(resnet50_int8, 1, tolerance=0.1),
}


def onnxruntime_rate(session: onnxruntime.InferenceSession, batches: list[Arrays]) -> float:
    calls = 0
    for seconds in (1, SECONDS):  # The first turn warms up, as Shoal's does.
        first, end = calls, time.monotonic() + seconds
        while time.monotonic() < end:
            session.run(None, batches[calls % len(batches)])
            calls += 1
    return (calls - first) / SECONDS


def shoal_rate(model: Path, data: Path, case: Case) -> float:
    time.sleep(0.5)  # ONNX Runtime's threads spin for a while.
    settings = [case.rows, THREADS, SECONDS, case.precision]
    command = [SHOAL_BINARY.with_name("serve_bench"), "session", model, data, *settings]
    return float(json.loads(subprocess.check_output(list(map(str, command))))["rate"])


def largest_difference(
    model: Path, session: onnxruntime.InferenceSession, batch: Arrays, precision: str
) -> float:
    """Relative to the largest output, since an untrained model's outputs are all small."""
    with tempfile.TemporaryDirectory() as name:
        inputs, outputs = Path(name, "in.npz"), Path(name, "out.npz")
        np.savez(inputs, allow_pickle=False, **batch)
        flags = [f"--inputs={inputs}", f"--output={outputs}", f"--precision={precision}"]
        subprocess.run([SHOAL_BINARY, "run", model, *flags], check=True)
        found = np.load(outputs)[session.get_outputs()[0].name]
    expected = session.run(None, batch)[0]
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def measure(name: str, pairs: int) -> list[str]:
    case = CASES[name]
    model, arrays = case.make()
    data = FOLDER / f"{name}.npz"
    np.savez(data, allow_pickle=False, **arrays)
    firsts = range(0, len(next(iter(arrays.values()))), case.rows)
    batches = [{key: x[i : i + case.rows] for key, x in arrays.items()} for i in firsts]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    difference = largest_difference(model, session, batches[0], case.precision)
    rates = []
    for _ in range(pairs):
        rates.append((shoal_rate(model, data, case), onnxruntime_rate(session, batches)))
        note(f"{name}: Shoal {1000 / rates[-1][0]:.3f} ms, ONNX Runtime {1000 / rates[-1][1]:.3f}")
    ratios = [ours / theirs for ours, theirs in rates]
    if case.least_ratio:
        save_comparisons("infer", name, [Comparison("ONNX Runtime", ratios, case.least_ratio)])
    is_met = statistics.median(ratios) >= (case.least_ratio or 0) and difference <= case.tolerance
    return [
        f"{name}, batch of {case.rows}",
        *(f"{1000 / statistics.median(side):.3g}" for side in zip(*rates, strict=True)),
        spread(ratios),
        f"{difference:.0e}",
        f"at least {case.least_ratio}" if case.least_ratio else "none",
        "yes" if is_met else "NO",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", choices=CASES, help="default: all")
    options = parse_with_pairs(parser)
    FOLDER.mkdir(parents=True, exist_ok=True)
    rows = [measure(name, options.pairs) for name in ([options.model] if options.model else CASES)]
    header = ["Model", "Shoal, ms", "ONNX Runtime", "Speed ratio", "Difference", "Target", "Met"]
    print_table([header, *rows])
    print(f"\n{hardware()}. ONNX Runtime {onnxruntime.__version__}.")
    return 0 if all(row[-1] == "yes" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
