"""Defines a multi-gate mixture of experts and writes it, untrained, to model.onnx.

The design is that of Ma and others, KDD 2018. Needs PyTorch.
"""

from pathlib import Path

import torch
from torch import nn

NUMBERS, FIELDS, WIDTH, EXPERTS, HIDDEN = 3, 9, 8, 4, 32
TASKS = ["late", "cancelled", "delay"]


class Mmoe(nn.Module):
    def __init__(self, rows: int = 256) -> None:
        super().__init__()
        self.embedding = nn.Embedding(rows, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.01)
        inputs = FIELDS * WIDTH + NUMBERS
        # One product computes all the experts.
        self.experts = nn.Linear(inputs, EXPERTS * HIDDEN)
        self.gates = nn.ModuleList(nn.Linear(inputs, EXPERTS) for _ in TASKS)
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(HIDDEN, 16), nn.ReLU(), nn.Linear(16, 1)) for _ in TASKS
        )

    def forward(self, numbers: torch.Tensor, ids: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = torch.cat([self.embedding(ids).flatten(1), numbers], dim=1)
        experts = self.experts(features).relu().reshape(-1, EXPERTS, HIDDEN)
        return tuple(
            tower((gate(features).softmax(1).unsqueeze(2) * experts).sum(1)).squeeze(1)
            for gate, tower in zip(self.gates, self.towers, strict=True)
        )


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.onnx.export(
        Mmoe(),
        (torch.zeros(2, NUMBERS), torch.zeros(2, FIELDS, dtype=torch.int64)),
        Path(__file__).with_name("model.onnx"),
        input_names=["numbers", "ids"],
        output_names=TASKS,
        dynamic_axes={name: {0: "batch"} for name in ("numbers", "ids", *TASKS)},
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
