"""Writes torch_steps.json: what torch.optim makes of fixed gradients.

FTRL comes from Keras, row-wise Adagrad from TorchRec and LAMB from timm. In the lazy runs, rows
absent from a step get their weights and state back after it.
Needs those four packages: KERAS_BACKEND=torch python make_fixtures.py
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import keras
import torch
from torch.optim import lr_scheduler

ROWS, WIDTH, STEPS = 5, 19, 6
CLASSES = {
    "sgd": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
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
    ("rmsprop", {"lr": 0.1, "alpha": 0.8, "momentum": 0.5, "weight_decay": 0.05}),
    ("rmsprop", {"lr": 0.1, "alpha": 0.7, "centered": True, "eps": 0.01}),
    ("rmsprop", {"lr": 0.1, "alpha": 0.9, "centered": True, "momentum": 0.9}),
    ("ftrl", {}),
    ("ftrl", {"lr": 0.5, "l1": 0.7, "l2": 0.3, "beta": 1.0, "initial_accumulator_value": 0.2}),
]
# Rules that take norms, each with a limit for the gradient's norm, or 0.
NORM_CASES: list[tuple[str, dict[str, Any], float]] = [
    ("rowwise_adagrad", {}, 0),
    ("rowwise_adagrad", {"lr": 0.2, "lr_decay": 0.1, "weight_decay": 0.05, "eps": 0.01}, 0),
    ("rowwise_adagrad", {"lr": 0.2, "initial_accumulator_value": 0.5}, 9),
    ("lamb", {}, 0),
    ("lamb", {"lr": 0.1, "betas": [0.5, 0.8], "eps": 0.1, "weight_decay": 0.2}, 0),
    ("lamb", {"lr": 0.1, "eps": 0.5}, 3),
    ("sgd", {"lr": 0.1}, 9),
]
KERAS_NAMES = {
    "lr": "learning_rate",
    "l1": "l1_regularization_strength",
    "l2": "l2_regularization_strength",
}
SCHEDULE = {
    "warmup_steps": 2,
    "total_steps": STEPS,
    "end_factor": 0.25,
    "step_size": 2,
    "gamma": 0.5,
}
# In the order of RateSchedule::Decay.
DECAYS = [
    lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1.0),
    lambda optimizer: lr_scheduler.LinearLR(optimizer, 1.0, 0.25, STEPS - 2),
    lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, STEPS - 2, 0.25 * 0.1),
    lambda optimizer: lr_scheduler.StepLR(optimizer, 2, 0.5),
]


def numbers(tensor: torch.Tensor) -> list[float]:
    return [round(value, 7) for value in tensor.flatten().tolist()]


def train_ftrl(
    options: dict[str, Any], start: torch.Tensor, gradients: torch.Tensor, present: torch.Tensor
) -> list[float]:
    weight = keras.Variable(start.clone())
    optimizer = keras.optimizers.Ftrl(**{KERAS_NAMES.get(k, k): v for k, v in options.items()})
    optimizer.build([weight])
    state = [weight, *(it for it in optimizer.variables if it.shape == weight.shape)]
    for gradient, rows in zip(gradients, present, strict=True):
        before = [it.value.detach().clone() for it in state]
        optimizer.apply([gradient], [weight])
        for variable, old in zip(state, before, strict=True):
            variable.assign(torch.where(rows[:, None], variable.value, old))
    return numbers(weight.value)


def train(
    name: str,
    options: dict[str, Any],
    start: torch.Tensor,
    gradients: torch.Tensor,
    present: torch.Tensor,
    decay: int | None,
) -> list[float]:
    if name == "ftrl":
        return train_ftrl(options, start, gradients, present)
    weight = torch.nn.Parameter(start.clone())
    optimizer = CLASSES[name]([weight], **options)
    if decay is not None:
        phases = [lr_scheduler.LinearLR(optimizer, 0.5, 1.0, 1), DECAYS[decay](optimizer)]
        schedule = lr_scheduler.SequentialLR(optimizer, phases, [2])
    for gradient, rows in zip(gradients, present, strict=True):
        before = {key: value.clone() for key, value in optimizer.state[weight].items()}
        old_weight = weight.detach().clone()
        weight.grad = gradient.clone()
        optimizer.step()
        if decay is not None:
            schedule.step()
        weight.data[~rows] = old_weight[~rows]
        for key, value in optimizer.state[weight].items():
            if key != "step":
                value[~rows] = before[key][~rows] if key in before else 0
    return numbers(weight)


def import_alone(name: str) -> Any:
    """Skips the packages' __init__ files, which need far more than an optimizer does."""
    parts = name.split(".")
    for count in range(1, len(parts)):
        package = ".".join(parts[:count])
        if package not in sys.modules and (spec := importlib.util.find_spec(package)):
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(name)


def make_norm_optimizer(name: str, weights: list[torch.Tensor], options: dict[str, Any]) -> Any:
    if name == "lamb":
        paper = {"max_grad_norm": None, "always_adapt": True, "weight_decay": 0}
        return import_alone("timm.optim.lamb").Lamb(weights, **(paper | options))
    if name == "rowwise_adagrad":
        return import_alone("torchrec.optim.rowwise_adagrad").RowWiseAdagrad(weights, **options)
    return CLASSES[name](weights, **options)


def train_pieces(
    case: tuple[str, dict[str, Any], float],
    start: torch.Tensor,
    gradients: torch.Tensor,
    present: torch.Tensor,
) -> list[float]:
    """Each entry of the first dimension is a tensor of its own, absent or present as a whole."""
    name, options, clip_norm = case
    weights = [piece.clone().requires_grad_() for piece in start]
    optimizer = make_norm_optimizer(name, weights, options)
    for step, (gradient, pieces) in enumerate(zip(gradients, present, strict=True)):
        for weight, piece, is_present in zip(weights, gradient, pieces, strict=True):
            weight.grad = piece.clone() if is_present else None
            if name == "rowwise_adagrad":
                optimizer.state[weight]["step"].fill_(step)
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(weights, clip_norm)
        optimizer.step()
    return numbers(torch.stack(weights))


def main() -> None:
    torch.manual_seed(0)
    start = torch.randint(-128, 128, (ROWS, WIDTH)) / 64
    gradients = torch.randint(-128, 128, (STEPS, ROWS, WIDTH)) / 64
    # Row 0 is in every step, row 1 in none, and row 2 starts late.
    present = torch.rand(STEPS, ROWS) < 0.6
    present[:, 0], present[:, 1], present[0, 2], present[2, 2] = True, False, False, True
    runs: list[tuple[str, dict[str, Any], int | None]] = [(*case, None) for case in CASES]
    runs += [(name, {"lr": 0.1}, i) for i, name in enumerate(["sgd", "adagrad", "adamw", "adam"])]
    fixture = {
        "width": WIDTH,
        "start": numbers(start),
        "gradients": [numbers(gradient) for gradient in gradients],
        "rows": [rows.nonzero().flatten().tolist() for rows in present],
        "cases": [
            {
                "name": name,
                "options": options,
                "schedule": None if decay is None else SCHEDULE | {"decay": decay},
                "dense": train(name, options, start, gradients, torch.ones_like(present), decay),
                "lazy": train(name, options, start, gradients, present, decay),
            }
            for name, options, decay in runs
        ],
        "norm_cases": [
            {
                "name": case[0],
                "options": case[1],
                "clip_norm": case[2],
                "dense": train_pieces(
                    case, start.view(1, -1, 1), gradients.view(STEPS, 1, -1, 1), present[:, :1]
                ),
                "lazy": train_pieces(case, start[:, None], gradients[:, :, None], present),
            }
            for case in NORM_CASES
        ],
    }
    text = json.dumps(fixture, separators=(",", ":"))
    Path(__file__).with_name("torch_steps.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
