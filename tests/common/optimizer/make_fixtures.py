"""Writes torch_steps.json: what torch.optim makes of fixed weights and gradients.

In the lazy runs, rows absent from a step get their weights and state back after it.
"""

import json
from pathlib import Path
from typing import Any

import torch

ROWS, WIDTH, STEPS = 5, 19, 6
CLASSES = {
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}
CASES: list[tuple[str, dict[str, Any]]] = [
    *((name, {}) for name in CLASSES),
    ("sgd", {"lr": 0.1, "weight_decay": 0.05}),
    ("sgd", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("sgd", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.05}),
    ("adagrad", {"lr": 0.2, "lr_decay": 0.1, "weight_decay": 0.05, "eps": 0.01}),
    ("adagrad", {"lr": 0.2, "initial_accumulator_value": 0.5}),
    ("adam", {"lr": 0.1, "betas": [0.3, 0.6], "eps": 0.01, "weight_decay": 0.05}),
    ("adam", {"lr": 0.1, "betas": [0.9, 0.5], "amsgrad": True}),
    ("adamw", {"lr": 0.1, "betas": [0.8, 0.5], "weight_decay": 0.2, "amsgrad": True}),
]


def numbers(tensor: torch.Tensor) -> list[float]:
    return [round(value, 7) for value in tensor.flatten().tolist()]


def train(
    name: str,
    options: dict[str, Any],
    start: torch.Tensor,
    gradients: torch.Tensor,
    present: torch.Tensor,
) -> list[float]:
    weight = torch.nn.Parameter(start.clone())
    optimizer = CLASSES[name]([weight], **options)
    for gradient, rows in zip(gradients, present, strict=True):
        before = {key: value.clone() for key, value in optimizer.state[weight].items()}
        old_weight = weight.detach().clone()
        weight.grad = gradient.clone()
        optimizer.step()
        weight.data[~rows] = old_weight[~rows]
        for key, value in optimizer.state[weight].items():
            if key != "step":
                value[~rows] = before[key][~rows] if key in before else 0
    return numbers(weight)


def main() -> None:
    torch.manual_seed(0)
    start = torch.randint(-128, 128, (ROWS, WIDTH)) / 64
    gradients = torch.randint(-128, 128, (STEPS, ROWS, WIDTH)) / 64
    # Row 0 is in every step, row 1 in none, and row 2 starts late.
    present = torch.rand(STEPS, ROWS) < 0.6
    present[:, 0], present[:, 1], present[0, 2], present[2, 2] = True, False, False, True
    fixture = {
        "width": WIDTH,
        "start": numbers(start),
        "gradients": [numbers(gradient) for gradient in gradients],
        "rows": [rows.nonzero().flatten().tolist() for rows in present],
        "cases": [
            {
                "name": name,
                "options": options,
                "dense": train(name, options, start, gradients, torch.ones_like(present)),
                "lazy": train(name, options, start, gradients, present),
            }
            for name, options in CASES
        ],
    }
    text = json.dumps(fixture, separators=(",", ":"))
    Path(__file__).with_name("torch_steps.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
