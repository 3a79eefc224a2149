"""Defines a two-tower retrieval model and writes it, untrained, to model.onnx. Needs PyTorch."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

FIELDS, WIDTH, TEMPERATURE = 3, 16, 0.1


class TwoTower(nn.Module):
    def __init__(self, rows: int = 64) -> None:
        super().__init__()
        self.queries = nn.Embedding(rows, WIDTH)
        self.query_layers = nn.Sequential(
            nn.Flatten(), nn.Linear(FIELDS * WIDTH, 64), nn.ReLU(), nn.Linear(64, WIDTH)
        )
        self.items = nn.Embedding(rows, WIDTH)

    def forward(self, query: torch.Tensor, item: torch.Tensor) -> tuple[torch.Tensor, ...]:
        query_vector = functional.normalize(self.query_layers(self.queries(query)))
        item_vector = functional.normalize(self.items(item))
        # Each row's own item is its positive, and the other rows' items are its negatives.
        logits = query_vector @ item_vector.T / TEMPERATURE
        loss = functional.cross_entropy(logits, torch.arange(logits.size(0)))
        return loss, query_vector, item_vector


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.onnx.export(
        TwoTower(),
        (torch.zeros(2, FIELDS, dtype=torch.int64), torch.zeros(2, dtype=torch.int64)),
        Path(__file__).with_name("model.onnx"),
        input_names=["query", "item"],
        output_names=["loss", "query_vector", "item_vector"],
        dynamic_axes={
            name: {0: "batch"} for name in ("query", "item", "query_vector", "item_vector")
        },
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
