"""Crosses, and what is refused of weights and losses. pytorch/test_losses.py has their values."""

import numpy as np
import pytest
from harness import assert_error, changed, write_csv
from jobs import click_columns, click_job

AGE = {"column": "age", "boundaries": [30, 50]}


def with_ids(job, **ids):
    return changed(job, data={"inputs": job["data"]["inputs"] | {"ids": ids}})


def test_a_cross_is_the_id_that_its_parts_spell(shoal):
    columns = click_columns(200)
    columns["age"] = ["" if i == 7 else age for i, age in enumerate(columns["age"])]
    buckets = ["" if age == "" else np.digitize(age, [30, 50]) for age in columns["age"]]
    spelled = {
        "user*city": [f"{u}\x1f{c}" for u, c in zip(columns["user"], columns["city"], strict=True)],
        "city*age": [f"{c}\x1f{b}" for c, b in zip(columns["city"], buckets, strict=True)],
    }
    write_csv(shoal.folder / "plain.csv", **columns)
    job = click_job(shoal.folder, columns | spelled, train={"steps": 3})
    by_hand = shoal.train(with_ids(job, columns=list(spelled), transform="hash"), run="hand")
    expected = shoal.features(by_hand, "clicks.csv")["ids"]

    job = changed(job, data={"train": "plain.csv"})
    run = shoal.train(with_ids(job, crosses=[["user", "city"], ["city", AGE]], transform="hash"))
    np.testing.assert_array_equal(shoal.features(run / "model.onnx", "plain.csv")["ids"], expected)
    assert shoal.predict(run, "plain.csv") == shoal.predict(by_hand, "clicks.csv")

    mixed = with_ids(job, columns=["user"], crosses=[["city", AGE]], transform="hash")
    ids = shoal.features(shoal.train(mixed, run="mixed"), "plain.csv")["ids"]
    np.testing.assert_array_equal(ids[:, 1], expected[:, 1])


@pytest.mark.parametrize(
    ("ids", "mentions"),
    [
        ({"crosses": ["user", "city"]}, ['[["user", "city"]]']),
        ({"crosses": [["user"]]}, ["two columns"]),
        ({"crosses": [["user", "town"]]}, ["clicks.csv", "'town'"]),
        ({"crosses": [["user", "city"]], "split": "|"}, ["lists"]),
        ({"crosses": [["user", "city"]], "transform": "none"}, ["hash and vocabulary"]),
        ({"crosses": [["city", AGE | {"column": "user"}]]}, ["line 2", "'user'", "not a number"]),
        ({"crosses": [["city", AGE | {"boundaries": [2, 1]}]]}, ["increasing"]),
    ],
)
def test_a_wrong_cross_is_refused(shoal, ids, mentions):
    job = with_ids(click_job(shoal.folder), **{"columns": ["user"], "transform": "hash"} | ids)
    assert_error(shoal.attempt_training(job), *mentions)


@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "0 or more"), ("", "weight is missing"), ("inf", "finite")]
)
def test_a_bad_weight_is_named(shoal, weight, cause):
    columns = click_columns(40) | {"w": [1] * 5 + [weight] + [2] * 34}
    job = click_job(shoal.folder, columns, data={"weight_column": "w"})
    assert_error(shoal.attempt_training(job), "clicks.csv line 7", "column 'w'", cause)


def test_weights_that_are_all_zero_are_refused(shoal):
    job = click_job(shoal.folder, click_columns(9) | {"w": [0] * 9}, data={"weight_column": "w"})
    assert_error(shoal.attempt_training(job), "clicks.csv", "every weight in column 'w'")


CLICK = {"output": "logit", "label": "clicked"}


@pytest.mark.parametrize(
    ("losses", "mentions"),
    [
        ([], ["at least one"]),
        ([CLICK, CLICK], ["second loss", "`name`"]),
        ([CLICK, {"label": "clicked"}], ["output is required"]),
        ([CLICK, CLICK | {"output": "other"}], ["'other'"]),
        ([CLICK | {"wieght": 2}], ["did you mean 'weight'"]),
        ([CLICK | {"weight": 0}], ["above 0"]),
        ([CLICK | {"label": "age"}], ["data.label", "read by none"]),
        ([CLICK | {"loss": "mse", "positive": 1}], ["positive", "binary"]),
        ([CLICK | {"classes": ["a", "b"]}], ["classes", "cross_entropy"]),
    ],
)
def test_wrong_losses_are_refused(shoal, losses, mentions):
    job = click_job(shoal.folder, train={"losses": losses})
    assert_error(shoal.attempt_training(job), *mentions)
