"""The examples in full. They fetch data and take minutes: run them with `pytest -m examples`."""

import subprocess
import sys

import pytest
from harness import ROOT, assert_close, finish, metrics, scores

pytestmark = pytest.mark.examples

PYTORCH_FLIGHTS_AUC = 0.7841  # The mean of `examples/flights/reference.py --seeds 8`.


@pytest.fixture(scope="module")
def flights():
    folder = ROOT / "examples" / "flights"
    subprocess.run([sys.executable, folder / "prepare.py"], check=True, timeout=600)
    return folder


def train_example(shoal, name):
    folder = ROOT / "examples" / name
    result = finish(shoal.start("train", folder / "job.toml", "--output", "run"), seconds=1200)
    assert result.returncode == 0, result.stderr
    return metrics(shoal.folder / "run", "eval")[-1]


def test_flights_reaches_the_auc_of_pytorch(shoal, flights):
    evaluation = train_example(shoal, "flights")
    assert evaluation["auc"] == pytest.approx(PYTORCH_FLIGHTS_AUC, abs=0.005)
    table = shoal.predict("run", flights / "data" / "test.csv")
    assert len(scores(table, "logit")) == evaluation["samples"] == 67_355


def test_two_tower_gives_the_same_item_vectors_on_one_worker_and_four(shoal, flights):
    vectors = []
    for workers in (1, 4):
        run = shoal.folder / f"run{workers}"
        shoal("train", ROOT / "examples/two_tower/job.toml", "--workers", workers, "--output", run)
        assert metrics(run, "eval")[-1]["loss"] < 3.6
        fetch = ("--fetch", "item_vector", "--keep", "dest")
        vectors.append(scores(shoal.predict(run, flights / "data/test.csv", *fetch), "item_vector"))
    assert_close(*vectors, 0.02)


def test_mmoe_stops_early_with_its_best_model(shoal, flights):
    shoal("train", ROOT / "examples/mmoe/job.toml", "--output", "run")
    evaluations = metrics(shoal.folder / "run", "eval")
    best = max(evaluations, key=lambda line: line["late/auc"])
    assert evaluations.index(best) == len(evaluations) - 3
    assert best["late/auc"] > 0.78 and best["cancelled/auc"] > 0.9


def test_fashion_mnist_reaches_ninety_percent(shoal):
    assert train_example(shoal, "fashion_mnist")["accuracy"] >= 0.9
