"""The architectures of shoal init, written out in NumPy from their papers' formulas."""

import itertools

import numpy as np


def numbers(inputs):
    parts = [inputs[name] for name in ("numbers", "skewed_numbers") if name in inputs]
    rows = len(next(iter(inputs.values())))
    return np.concatenate([np.zeros((rows, 0)), *parts], axis=1)


def fields(weights, inputs, name):
    """One [rows, width] for each bucketed number, id and list."""
    found = []
    if "buckets" in inputs:
        tables = np.split(weights[f"{name}.buckets.table"], inputs["buckets"].shape[1])
        found += [table[rows] for table, rows in zip(tables, inputs["buckets"].T, strict=True)]
    if "ids" in inputs:
        found += [weights[f"{name}.ids.table"][ids] for ids in inputs["ids"].T]
    if "tags_items" in inputs:
        counts = np.count_nonzero(inputs["tags_items"], axis=1, keepdims=True)
        total = weights[f"{name}.tags_items.table"][inputs["tags_items"]].sum(axis=1)
        found.append(total / np.sqrt(np.maximum(counts, 1)))
    return found


def layer(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)


def perceptron(weights, name, x):
    for i in range(2):
        x = np.maximum(layer(weights, f"{name}.{i}", x), 0)
    return x


def logistic(weights, inputs):
    x = numbers(inputs)
    dense = layer(weights, "linear.numbers", x) if x.size else 0
    return weights["linear.bias"] + dense + sum(fields(weights, inputs, "linear"))


def deepfm(weights, inputs):
    x, embedded = numbers(inputs), fields(weights, inputs, "embedding")
    scaled = [np.outer(column, weights["embedding.numbers"][i]) for i, column in enumerate(x.T)]
    products = (a * b for a, b in itertools.combinations(embedded + scaled, 2))
    pairs = sum(products, np.zeros((len(x), 8)))
    second = layer(weights, "pairs", pairs) if "pairs.weight" in weights else pairs.sum(1)[:, None]
    deep = layer(weights, "head", perceptron(weights, "deep", np.hstack([*embedded, x])))
    return logistic(weights, inputs) + second + deep


def dcn(weights, inputs):
    x = first = np.hstack([*fields(weights, inputs, "embedding"), numbers(inputs)])
    for name in ("cross.0", "cross.1"):
        source = layer(weights, f"{name}.down", x) if f"{name}.down.weight" in weights else x
        x = first * layer(weights, name, source) + x
    return layer(weights, "head", np.hstack([x, perceptron(weights, "deep", first)]))


def dlrm(weights, inputs):
    x = numbers(inputs)
    if x.size:
        bottom = perceptron(weights, "bottom", x)
    else:
        bottom = np.tile(weights["bottom.bias"], (len(x), 1))
    vectors = [bottom, *fields(weights, inputs, "embedding")]
    dots = [(a * b).sum(1)[:, None] for i, a in enumerate(vectors) for b in vectors[:i]]
    return layer(weights, "head", perceptron(weights, "top", np.hstack([bottom, *dots])))


FORWARD = {"logistic": logistic, "deepfm": deepfm, "dcn": dcn, "dlrm": dlrm}
