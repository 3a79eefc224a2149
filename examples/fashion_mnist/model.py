"""Defines the Fashion-MNIST classifier and writes it, untrained, to model.onnx. Needs PyTorch."""

from pathlib import Path

import torch
from torch import nn


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 32, 3, padding=1)
        self.conv2 = nn.Conv2d(32, 64, 3, padding=1)
        self.hidden = nn.Linear(64 * 7 * 7, 128)
        self.out = nn.Linear(128, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = torch.max_pool2d(self.conv1(image).relu(), 2)
        x = torch.max_pool2d(self.conv2(x).relu(), 2)
        return self.out(self.hidden(x.flatten(1)).relu())


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.onnx.export(
        Cnn(),
        (torch.zeros(2, 1, 28, 28),),
        Path(__file__).with_name("model.onnx"),
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        # These three keep every parameter apart, under its own name.
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
