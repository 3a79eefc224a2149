"""Several losses and weighted rows, beside PyTorch."""

import numpy as np
import pytest
import torch
from harness import assert_close, metrics, scores, write_csv
from torch import nn
from torch.nn import functional

ROWS, BATCH, STEPS, RATE = 90, 32, 9, 0.1
SIZES = ["small", "NA", "x, large"]
OUTPUTS = ["click", "size", "spend", "penalty"]


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(12, 4)
        self.shared = nn.Linear(6, 8)
        self.click, self.size, self.spend = nn.Linear(8, 1), nn.Linear(8, 3), nn.Linear(8, 2)

    def forward(self, x, item):
        hidden = self.shared(torch.cat([x, self.items(item)], 1)).tanh()
        penalty = hidden.square().sum() * 0.01
        return self.click(hidden)[:, 0], self.size(hidden), self.spend(hidden), penalty


def make_rows():
    draw = torch.Generator().manual_seed(1)
    return {
        "x": torch.randn(ROWS, 2, generator=draw),
        "item": torch.randint(12, (ROWS,), generator=draw),
        "clicked": torch.randint(2, (ROWS,), generator=draw).float(),
        "size": torch.randint(3, (ROWS,), generator=draw),
        "spend": torch.randn(ROWS, 2, generator=draw),
        "weight": torch.randint(4, (ROWS,), generator=draw) / 2,
    }


def losses_of(model, rows):
    click, size, spend, penalty = model(rows["x"], rows["item"])
    weight = rows["weight"]
    return {
        "click": functional.binary_cross_entropy_with_logits(click, rows["clicked"], weight),
        "size": (functional.cross_entropy(size, rows["size"], reduction="none") * weight).mean(),
        "money": ((spend - rows["spend"]).square().mean(1) * rows["clicked"]).mean(),
        "penalty": penalty,
    }


def weighted_auc(logits, labels, weights):
    above = np.sign(logits[:, None] - logits[None, :]) / 2 + 0.5
    pairs = np.outer(weights * labels, weights * (1 - labels))
    return (above * pairs).sum() / pairs.sum()


def write_job(folder, model, rows, losses):
    torch.onnx.export(
        model,
        (rows["x"], rows["item"]),
        folder / "model.onnx",
        input_names=["x", "item"],
        output_names=OUTPUTS,
        dynamic_axes={name: {0: "batch"} for name in ("x", "item", *OUTPUTS[:3])},
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
    )
    columns = {f"{n}{i}": rows[n][:, i].tolist() for n in ("x", "spend") for i in (0, 1)}
    columns |= {name: rows[name].tolist() for name in ("item", "clicked", "weight")}
    write_csv(folder / "rows.csv", **columns, size=[SIZES[i] for i in rows["size"]])
    return {
        "model": {"path": "model.onnx"},
        "data": {
            "train": "rows.csv",
            "eval": "rows.csv",
            "shuffle": False,
            "inputs": {"x": {"columns": ["x0", "x1"]}},
        },
        "train": {
            "losses": losses,
            "optimizer": {"name": "sgd", "lr": RATE},
            "batch_size": BATCH,
            "steps": STEPS,
        },
    }


LOSSES = [
    {
        "output": "click",
        "loss": "binary_cross_entropy",
        "label": "clicked",
        "weight_column": "weight",
    },
    {
        "output": "size",
        "loss": "cross_entropy",
        "label": "size",
        "classes": SIZES,
        "weight": 0.5,
        "weight_column": "weight",
    },
    {
        "name": "money",
        "output": "spend",
        "loss": "mse",
        "label": "spend{0..1}",
        "weight": 2,
        "weight_column": "clicked",
    },
    {"output": "penalty", "loss": "graph", "weight": 0.25},
]
WEIGHTS = {"click": 1, "size": 0.5, "money": 2, "penalty": 0.25}


def train_in_pytorch(model, rows, weights):
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for step in range(STEPS):
        start = step % 3 * BATCH
        losses = losses_of(model, {name: it[start : start + BATCH] for name, it in rows.items()})
        optimizer.zero_grad()
        sum(weight * losses[name] for name, weight in weights.items()).backward()
        optimizer.step()


@pytest.mark.parametrize("workers", [1, 3])
def test_several_weighted_losses_train_and_score_as_in_pytorch(shoal, workers):
    torch.manual_seed(0)
    model, rows = Heads(), make_rows()
    run = shoal.train(write_job(shoal.folder, model, rows, LOSSES), "--workers", workers)
    train_in_pytorch(model, rows, WEIGHTS)
    trained = shoal.weights(run)
    for name, value in model.state_dict().items():
        assert_close(trained[name], value.numpy(), 1e-5, name)

    with torch.no_grad():
        losses = losses_of(model, rows)
        click, size, spend = (it.numpy() for it in model(rows["x"], rows["item"])[:3])
    clicked, weight = rows["clicked"].numpy(), rows["weight"].numpy()
    errors = np.square(spend - rows["spend"].numpy()).mean(1)
    expected = {f"{name}/loss": losses[name].item() for name in ("click", "size", "money")} | {
        "click/auc": weighted_auc(click, clicked, weight),
        "click/accuracy": np.average((click > 0) == clicked, weights=weight),
        "size/accuracy": np.average(size.argmax(1) == rows["size"].numpy(), weights=weight),
        "money/rmse": np.sqrt(np.average(errors, weights=clicked)),
    }
    line = metrics(run, "eval")[-1]
    assert {name: line[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert line["loss"] == pytest.approx(sum(w * line[f"{n}/loss"] for n, w in WEIGHTS.items()))
    assert "are 'small', 'NA', 'x, large'" in shoal("predict", run, "rows.csv").stderr
    table = shoal.predict(run, "rows.csv")
    assert_close(scores(table, "click"), click, 1e-5)
    assert_close(scores(table, "size"), size, 1e-5)


def test_one_loss_takes_its_weights_from_the_data_table(shoal):
    torch.manual_seed(0)
    model, rows = Heads(), make_rows()
    job = write_job(shoal.folder, model, rows, [])
    del job["train"]["losses"]
    job["train"]["loss"] = "binary_cross_entropy"
    job["model"]["output"] = "click"
    job["data"] |= {"label": "clicked", "weight_column": "weight"}
    run = shoal.train(job, "--workers", 2)
    train_in_pytorch(model, rows, {"click": 1})
    trained = shoal.weights(run)
    for name, value in model.state_dict().items():
        assert_close(trained[name], value.numpy(), 1e-5, name)
    assert "auc" in metrics(run, "eval")[-1]
