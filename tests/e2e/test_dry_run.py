"""shoal train --dry-run: what it foresees, and that it fails as the run would."""

import os
import re
import shutil

import numpy as np
import pytest
from harness import (
    EXPORTS,
    MODELS,
    assert_error,
    changed,
    checkpoint_steps,
    contents,
    fixture_job,
    lines_starting,
)
from jobs import click_columns, click_job


def dry_run(shoal, job, *flags):
    """Also checks that nothing has changed, in the job's folder or the temporary one."""
    shoal.write_job(job)
    temporary = shoal.folder / "tmp"
    temporary.mkdir(exist_ok=True)
    before = contents(shoal.folder), set(shoal.folder.rglob("*"))
    environment = os.environ | {"TMPDIR": str(temporary)}
    result = shoal.attempt_training(job, "--dry-run", *flags, env=environment)
    assert (contents(shoal.folder), set(shoal.folder.rglob("*"))) == before
    return result


def mebibytes(result, part):
    size, unit = re.search(rf"([\d.]+) (MiB|GiB)  {part}", result.stdout).groups()
    return float(size) * (1024 if unit == "GiB" else 1)


def test_it_foresees_the_rows_the_steps_and_the_keys(shoal):
    columns = click_columns(500)
    columns["age"] = ["old", *columns["age"][1:]]
    job = click_job(shoal.folder, columns, data={"max_bad_rows": 1})
    job = changed(job, train={"steps": None, "epochs": 2})
    result = dry_run(shoal, job)
    assert result.returncode == 0, result.stderr
    assert "rows: 499 train, 0 eval, 1 bad\nsteps: 32, of 32 rows each\n" in result.stdout
    keys = len(set(columns["user"][1:])) + len(set(columns["city"][1:]))
    assert f"about {keys} rows" in result.stdout
    assert "each server (of 2)" in result.stdout
    assert checkpoint_steps(shoal.train(job)) == [32]


def test_memory_follows_the_keys_the_optimizer_and_the_replicas(shoal):
    rows = 150_000
    ids = np.arange(2 * rows).reshape(rows, 2)
    np.savez(shoal.folder / "many.npz", dense=np.zeros((rows, 2)), ids=ids, clicked=ids[:, 0] % 2)
    data = {"train": "many.npz", "inputs": {"ids": {"transform": "hash"}}}
    job = click_job(shoal.folder, data=data, train={"steps": None})
    result = dry_run(shoal, job, "--replicas", 2)
    tables = np.array(re.findall(r"about (\d+) rows of (\d+)", result.stdout), int)
    keys, widths = tables.T
    assert keys == pytest.approx(2 * rows, rel=0.02)
    # Adam has two slots, and docs/tables.md gives 27 bytes a key. Each of two servers has half.
    expected = sum(keys * (3 * 4 * widths + 27)) / 2 / 2**20
    assert mebibytes(result, "dynamic tables") == pytest.approx(expected, abs=0.1)
    assert mebibytes(result, "backups") == pytest.approx(expected, abs=0.1)

    few = dry_run(shoal, changed(job, train={"steps": 10}))
    assert "about 640 rows" in few.stdout


def test_a_steps_buffers_grow_with_the_batch(shoal):
    sizes = [
        mebibytes(dry_run(shoal, fixture_job("cnn", train={"batch_size": size})), "a step's")
        for size in (8, 32)
    ]
    assert sizes[1] > 1.5 * sizes[0]


def id_beyond_its_table(folder):
    arrays = dict(np.load(MODELS / "dlrm" / "data.npz"))
    arrays["ids"][-1, 0] = 10**6
    np.savez(folder / "beyond.npz", **arrays)
    return fixture_job("dlrm", data={"train": "beyond.npz"})


@pytest.mark.parametrize(
    "make_job",
    [
        lambda folder: click_job(folder, train={"batchsize": 3}),
        lambda folder: click_job(folder, model={"path": EXPORTS / "linear.onnx"}),
        lambda folder: click_job(folder, data={"label": "absent"}),
        lambda folder: click_job(folder, click_columns(3) | {"age": [1, 2, "x"]}),
        lambda folder: click_job(folder, train={"backup_workers": 2}),
        lambda folder: click_job(folder, cluster={"secret_file": "absent"}),
        id_beyond_its_table,
    ],
)
def test_it_fails_as_the_run_does(shoal, make_job):
    job = make_job(shoal.folder)
    assert assert_error(dry_run(shoal, job)) == assert_error(shoal.attempt_training(job))


def test_it_checks_a_resume_without_touching_the_run(shoal):
    job = click_job(shoal.folder, output={"checkpoint_every": 20})
    run = shoal.train(job)
    assert_error(dry_run(shoal, job), "already holds a run")
    longer = changed(job, train={"steps": 50})
    assert "resumes: at step 40" in dry_run(shoal, longer, "--resume").stdout
    assert_error(dry_run(shoal, changed(job, train={"seed": 1}), "--resume"), "the seed was 0")

    max((run / "checkpoints" / "step-40").iterdir(), key=os.path.getsize).write_text("damaged")
    result = dry_run(shoal, longer, "--resume")
    assert "resumes: at step 20" in result.stdout
    assert "would set it aside" in lines_starting("warning:", result)[0]


def test_it_checks_a_warm_start(shoal, click_run):
    source = shutil.copytree(click_run, shoal.folder / "source")
    columns = click_columns(20) | {"user": ["new"] * 20}
    result = dry_run(shoal, click_job(shoal.folder, columns), "--warm-start", source)
    assert "loaded with optimizer state" in result.stderr
    assert f"about {60 + 8 + 1} rows" in result.stdout
    result = dry_run(shoal, click_job(shoal.folder), "--warm-start", EXPORTS / "linear.onnx")
    assert_error(result, "no tensor matches")


def test_it_does_not_wait_for_data_to_follow(shoal):
    (shoal.folder / "incoming").mkdir()
    job = click_job(shoal.folder, data={"train": "incoming", "follow": True, "shuffle": None})
    assert_error(dry_run(shoal, job), "no rows to check yet")
