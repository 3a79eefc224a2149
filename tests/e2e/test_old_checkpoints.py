"""Checkpoints of every format that Shoal has written keep opening."""

import shutil

import pytest
from harness import ROOT, assert_close, parse_csv, scores

STORED = sorted((ROOT / "tests" / "fixtures" / "checkpoints").glob("format-*/*/job.toml"))


@pytest.mark.parametrize("job", STORED, ids=lambda job: "-".join(job.parts[-3:-1]))
def test_a_stored_checkpoint_predicts_and_resumes(shoal, job):
    run = shutil.copytree(job.parent / "run", shoal.folder / "run")

    def assert_scores(name):
        expected = scores(parse_csv((job.parent / name).read_text()), "logit")
        actual = scores(shoal.predict(run, job.parents[1] / "clicks.csv"), "logit")
        assert_close(actual, expected, 1e-4)

    assert_scores("saved.csv")
    shoal("train", job, "--output", run, "--resume", "--servers", 3)
    assert_scores("finished.csv")
