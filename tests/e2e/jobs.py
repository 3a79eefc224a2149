"""Small jobs on generated data, shared by the tests."""

import numpy as np
from harness import EXPORTS, assert_close, changed, scores, write_csv

SGD = {"name": "sgd", "lr": 0.1}


def click_columns(rows, seed=0, users=60):
    generator = np.random.default_rng(seed)
    user, city = generator.integers(users, size=rows), generator.integers(8, size=rows)
    age, price = generator.integers(18, 80, size=rows), generator.exponential(20, rows).round(2)
    logit = 3 * (user % 2 - 0.5) + (age - 50) / 15
    return {
        "age": age,
        "price": price,
        "user": [f"u{value}" for value in user],
        "city": city,
        "clicked": (generator.logistic(logit) > 0).astype(int),
    }


def click_job(folder, columns=None, **tables):
    """Hashed ids, standardized numbers, dropout, shuffling and Adam. An epoch is 15 steps."""
    job = {
        "model": {"path": EXPORTS / "hashed.onnx"},
        "data": {
            "train": write_csv(folder / "clicks.csv", **(columns or click_columns(470))),
            "label": "clicked",
            "inputs": {
                "dense": {"columns": ["age", "price"], "transform": "standardize"},
                "ids": {"columns": ["user", "city"], "transform": "hash"},
            },
        },
        "train": {
            "loss": "binary_cross_entropy",
            "optimizer": {"name": "adam", "lr": 0.02},
            "batch_size": 32,
            "steps": 40,
        },
        "cluster": {"workers": 2, "servers": 2, "threads": 1},
    }
    return changed(job, **tables)


def assert_same_click_model(shoal, first, second, tolerance=0):
    """Table rows have no fixed order in an export, so they are compared through predictions."""
    weights = [shoal.weights(run) for run in (first, second)]
    for name in ("hidden.weight", "hidden.bias", "out.weight", "out.bias"):
        assert_close(weights[0][name], weights[1][name], tolerance, name)
    logits = [scores(shoal.predict(run, "clicks.csv"), "logit") for run in (first, second)]
    assert_close(*logits, tolerance, "predictions")


def line_data(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2)).astype(np.float32)
    return x, x @ np.float32([2, -3]) + 1


def write_line_csv(path, x, target):
    return write_csv(path, a=x[:, 0], b=x[:, 1], target=target)


def line_job(files, **tables):
    """Linear regression on files from write_line_csv, unshuffled, in batches of 8."""
    job = {
        "model": {"path": EXPORTS / "linear.onnx"},
        "data": {
            "train": files,
            "label": "target",
            "shuffle": False,
            "inputs": {"x": {"columns": ["a", "b"]}},
        },
        "train": {"loss": "mse", "optimizer": SGD, "batch_size": 8, "epochs": 1},
    }
    return changed(job, **tables)


def assert_line_trained(shoal, run, x, target, batches, slope=lambda error: 2 * error):
    """Compares with NumPy's SGD on the given batches. `slope` is the loss's derivative."""
    initial = shoal.weights(EXPORTS / "linear.onnx")
    weight, bias = initial["weight"][0].astype(float), initial["bias"].astype(float)
    for rows in batches:
        gradient = slope(x[rows] @ weight + bias - target[rows])
        weight -= SGD["lr"] * gradient @ x[rows] / len(gradient)
        bias -= SGD["lr"] * gradient.mean()
    trained = shoal.weights(run)
    assert_close(trained["weight"][0], weight, 1e-5)
    assert_close(trained["bias"], bias, 1e-5)


def batches_of(rows, size=8):
    return [slice(start, start + size) for start in range(0, rows, size)]
