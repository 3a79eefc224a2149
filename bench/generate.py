"""Writes a workload's data, model and job file under build/bench/: generate.py NAME"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from networks import DENSE_FILE, TABLE_FILE, Ctr, make_cnn
from torch import Tensor, nn
from workloads import CTR_FIELDS, CTR_IDS_PER_FIELD, CTR_NUMBERS, CTR_WIDTH, WORKLOADS, Workload

JOB = """\
[model]
path = "model.onnx"

[data]
train = "data.npz"
label = "label"
shuffle = false

[train]
loss = "{0.loss}"
optimizer = {{ name = "{0.optimizer}", lr = {0.lr} }}
batch_size = {0.batch_size}
steps = {0.steps}

[cluster]
workers = 2
servers = 1

[output]
dir = "run"
log_every = {0.warm_up_steps}
"""


def export(model: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["logit"],
            dynamic_axes={name: {0: "batch"} for name in [*inputs, "logit"]},
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
        )


def attach_table(path: Path, generator: np.random.Generator) -> None:
    """Replaces the exported stand-in by the whole table, as external data."""
    table_path = path.with_name(TABLE_FILE)
    with table_path.open("wb") as file:
        for _ in range(CTR_FIELDS):
            rows = generator.standard_normal((CTR_IDS_PER_FIELD, CTR_WIDTH), dtype=np.float32)
            file.write((0.01 * rows).tobytes())
    proto = onnx.load(path)
    table = next(tensor for tensor in proto.graph.initializer if tensor.name == "embedding.weight")
    table.dims[0] = CTR_FIELDS * CTR_IDS_PER_FIELD
    onnx.external_data_helper.set_external_data(table, TABLE_FILE, 0, table_path.stat().st_size)
    table.ClearField("raw_data")
    path.write_bytes(proto.SerializeToString())


def generate_ctr(folder: Path, rows: int, generator: np.random.Generator) -> None:
    dense = generator.standard_normal((rows, CTR_NUMBERS), dtype=np.float32)
    ranks = np.floor(CTR_IDS_PER_FIELD ** generator.random((rows, CTR_FIELDS))).astype(np.int64) - 1
    ids = np.arange(CTR_FIELDS) * CTR_IDS_PER_FIELD + ranks
    # Labels depend on numbers and on ids, so the loss shows whether both kinds of weight learn.
    logit = dense[:, 0] - dense[:, 1] + 2 * (ranks[:, :4] % 2 - 0.5).sum(axis=1)
    label = (generator.logistic(logit) > 0).astype(np.float32)
    np.savez(folder / "data.npz", dense=dense, ids=ids, label=label)

    model = Ctr(torch.zeros(2, CTR_WIDTH))
    model.embedding.sparse = False
    inputs = {"dense": torch.zeros(2, CTR_NUMBERS), "ids": torch.zeros(2, CTR_FIELDS).long()}
    export(model, inputs, folder / "model.onnx")
    attach_table(folder / "model.onnx", generator)
    torch.save(model.mlp.state_dict(), folder / DENSE_FILE)


def generate_cnn(folder: Path, rows: int, generator: np.random.Generator) -> None:
    kind = generator.integers(10, size=rows)
    patterns = generator.random((10, 1, 28, 28), dtype=np.float32)
    image = 0.5 * (patterns[kind] + generator.random((rows, 1, 28, 28), dtype=np.float32))
    # Some labels are noise. A loss near zero would bring denormal gradients, which distort timing.
    label = np.where(generator.random(rows) < 0.2, generator.integers(10, size=rows), kind)
    np.savez(folder / "data.npz", image=image, label=label)

    model = make_cnn()
    export(model, {"image": torch.zeros(2, 1, 28, 28)}, folder / "model.onnx")
    torch.save(model.state_dict(), folder / DENSE_FILE)


def generate(workload: Workload) -> None:
    torch.manual_seed(0)
    workload.folder.mkdir(parents=True, exist_ok=True)
    write = {"ctr": generate_ctr, "cnn": generate_cnn}[workload.name]
    write(workload.folder, workload.steps * workload.batch_size, np.random.default_rng(0))
    (workload.folder / "job.toml").write_text(JOB.format(workload))


if __name__ == "__main__":
    generate(WORKLOADS[sys.argv[1]])
