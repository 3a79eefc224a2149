"""The examples in full. They fetch data and take minutes: run them with `pytest -m examples`."""

import subprocess
import sys

import pytest
from harness import ROOT, finish, metrics, scores

pytestmark = pytest.mark.examples

PYTORCH_FLIGHTS_AUC = 0.7841  # The mean of `examples/flights/reference.py --seeds 8`.


def train_example(shoal, name):
    folder = ROOT / "examples" / name
    subprocess.run([sys.executable, folder / "prepare.py"], check=True, timeout=600)
    result = finish(shoal.start("train", folder / "job.toml", "--output", "run"), seconds=1200)
    assert result.returncode == 0, result.stderr
    return metrics(shoal.folder / "run", "eval")[-1]


def test_flights_reaches_the_auc_of_pytorch(shoal):
    evaluation = train_example(shoal, "flights")
    assert evaluation["auc"] == pytest.approx(PYTORCH_FLIGHTS_AUC, abs=0.005)
    table = shoal.predict("run", ROOT / "examples" / "flights" / "data" / "test.csv")
    assert len(scores(table, "logit")) == evaluation["samples"] == 67_355


def test_fashion_mnist_reaches_ninety_percent(shoal):
    assert train_example(shoal, "fashion_mnist")["accuracy"] >= 0.9
