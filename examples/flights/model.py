"""Defines a DeepFM for late arrivals and writes it, untrained, to model.onnx. Needs PyTorch."""

from pathlib import Path

import torch
from torch import nn

NUMBERS, FIELDS, WIDTH = 3, 8, 16


class DeepFm(nn.Module):
    # Shoal makes a row for each hashed id it meets, drawn like the rows in the file.
    # So `rows` sets no limit: these only show the distribution.
    def __init__(self, rows: int = 256) -> None:
        super().__init__()
        self.linear = nn.Embedding(rows, 1)
        self.embedding = nn.Embedding(rows, WIDTH)
        nn.init.normal_(self.linear.weight, std=0.01)
        nn.init.normal_(self.embedding.weight, std=0.01)
        self.deep = nn.Sequential(
            nn.Linear(FIELDS * WIDTH + NUMBERS, 128),
            nn.ReLU(),
            nn.Linear(128, 64),
            nn.ReLU(),
            nn.Linear(64, 1),
        )

    def forward(self, numbers: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.embedding(ids)
        pairs = 0.5 * (vectors.sum(1) ** 2 - (vectors**2).sum(1)).sum(1, keepdim=True)
        deep = self.deep(torch.cat([vectors.flatten(1), numbers], dim=1))
        return (self.linear(ids).sum(1) + pairs + deep).squeeze(1)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.onnx.export(
        DeepFm(),
        (torch.zeros(2, NUMBERS), torch.zeros(2, FIELDS, dtype=torch.int64)),
        Path(__file__).with_name("model.onnx"),
        input_names=["numbers", "ids"],
        output_names=["logit"],
        dynamic_axes={name: {0: "batch"} for name in ("numbers", "ids", "logit")},
        # These three keep every parameter apart, under its own name.
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
