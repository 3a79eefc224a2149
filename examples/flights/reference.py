"""Trains job.toml's model in PyTorch, on the same split and settings, and prints the test AUC."""

import argparse
import csv
import tomllib
from pathlib import Path
from typing import Any

import onnx
import torch
from model import DeepFm
from sklearn.metrics import roc_auc_score
from torch import Tensor

HERE = Path(__file__).parent
UNSEEN = 0  # The row of zeros that stands for ids that training never met.


def read(
    job: dict[str, Any], split: str, table_rows: dict[tuple[str, str], int]
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns numbers, ids and labels. Training ids are added to `table_rows`."""
    with (HERE / job["data"][split]).open(newline="") as file:
        records = list(csv.DictReader(file))

    def row_of(column: str, text: str) -> int:
        if split == "train":
            return table_rows.setdefault((column, text), len(table_rows) + 1)
        return table_rows.get((column, text), UNSEEN)

    inputs = job["data"]["inputs"]
    numbers = [[float(record[c]) for c in inputs["numbers"]["columns"]] for record in records]
    ids = [[row_of(c, record[c]) for c in inputs["ids"]["columns"]] for record in records]
    labels = [float(record[job["data"]["label"]]) for record in records]
    return torch.tensor(numbers), torch.tensor(ids), torch.tensor(labels)


def initial_model(path: Path, rows: int) -> DeepFm:
    """The file's dense weights, and tables drawn with the mean and deviation of the file's rows."""
    model = DeepFm(rows)
    for tensor in onnx.load(path).graph.initializer:
        stored = torch.tensor(onnx.numpy_helper.to_array(tensor))
        parameter = model.get_parameter(tensor.name).data
        if tensor.name.startswith("deep."):
            parameter.copy_(stored)
        else:
            parameter.normal_(stored.mean().item(), stored.std().item())
            parameter[UNSEEN] = 0
    return model


def train(model: DeepFm, settings: dict[str, Any], data: tuple[Tensor, Tensor, Tensor]) -> None:
    numbers, ids, labels = data
    options = dict(settings["optimizer"])
    assert options.pop("name") == "adagrad", "other rules would also move rows absent from a batch"
    optimizer = torch.optim.Adagrad(model.parameters(), **options)
    for _ in range(settings["epochs"]):
        for batch in torch.randperm(len(labels)).split(settings["batch_size"]):
            optimizer.zero_grad()
            logits = model(numbers[batch], ids[batch])
            torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
            optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="runs, with other rows and orders")
    seeds = parser.parse_args().seeds

    job = tomllib.loads((HERE / "job.toml").read_text())
    table_rows: dict[tuple[str, str], int] = {}
    numbers, ids, labels = read(job, "train", table_rows)
    test_numbers, test_ids, test_labels = read(job, "eval", table_rows)
    mean, deviation = numbers.mean(0), numbers.std(0)
    for seed in range(seeds):
        torch.manual_seed(seed)
        model = initial_model(HERE / job["model"]["path"], len(table_rows) + 1)
        train(model, job["train"], ((numbers - mean) / deviation, ids, labels))
        with torch.no_grad():
            scores = model((test_numbers - mean) / deviation, test_ids)
        print(f"seed {seed}: held-out AUC {roc_auc_score(test_labels, scores):.4f}")


if __name__ == "__main__":
    main()
