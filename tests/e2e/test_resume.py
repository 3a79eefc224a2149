"""Runs repeat bit for bit, also across a restart."""

import pytest
from harness import assert_error, changed, checkpoint_steps, contents, metrics, write_csv
from jobs import assert_same_click_model, click_columns, click_job


def test_the_same_job_gives_the_same_bits(shoal, click_run):
    run = shoal.train(click_job(shoal.folder))
    assert (run / "model.onnx").read_bytes() == (click_run / "model.onnx").read_bytes()


def test_two_hundred_steps_equal_one_hundred_twice(shoal):
    job = click_job(shoal.folder, train={"steps": 200}, output={"log_every": 50})
    whole = shoal.train(job, run="whole")
    shoal.train(job, "--set", "train.steps=100", run="halves")
    halves = shoal.train(job, "--resume", run="halves")
    assert_same_click_model(shoal, whole, halves)

    def history(run):
        return [(line["step"], line["samples"], line["loss"]) for line in metrics(run, "train")]

    assert history(halves) == history(whole)


@pytest.mark.parametrize("servers", [1, 5])
def test_resume_on_another_number_of_servers(shoal, click_run, servers):
    job = click_job(shoal.folder)
    shoal.train(changed(job, train={"steps": 22}), "--servers", 3)
    run = shoal.train(job, "--resume", "--servers", servers)
    assert_same_click_model(shoal, run, click_run)


def test_resume_starts_fresh_in_an_empty_folder_and_leaves_a_finished_run_alone(shoal, click_run):
    job = click_job(shoal.folder)
    (shoal.folder / "run").mkdir()
    run = shoal.train(job, "--resume")
    saved = contents(run / "checkpoints")
    shoal.train(job, "--resume")
    assert contents(run / "checkpoints") == saved
    assert_same_click_model(shoal, run, click_run)


def test_checkpoints_come_at_their_interval_and_at_the_end(shoal):
    run = shoal.train(click_job(shoal.folder, output={"checkpoint_every": 25}))
    assert checkpoint_steps(run) == [25, 40]


def test_resume_refuses_other_data(shoal):
    job = click_job(shoal.folder)
    run = shoal.train(changed(job, train={"steps": 5}))
    saved = contents(run / "checkpoints")
    write_csv(shoal.folder / "clicks.csv", **click_columns(470, seed=1))
    assert_error(shoal.attempt_training(job, "--resume"), "clicks.csv")
    assert contents(run / "checkpoints") == saved
