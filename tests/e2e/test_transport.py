"""Shared memory between the processes of a job on one host."""

import psutil
import pytest
from harness import changed
from jobs import assert_same_click_model, click_job
from test_processes import EndlessJob


def segments(process):
    return [m for m in process.memory_maps() if m.path.startswith("/memfd:shoal")]


@pytest.mark.parametrize(("transport", "shares"), [("auto", True), ("tcp", False)])
def test_workers_share_memory_unless_told_not_to(shoal, transport, shares):
    endless = EndlessJob(shoal, cluster={"transport": transport, "servers": 1})
    worker = psutil.Process(endless.pid("worker", 1))
    assert bool(segments(worker)) == shares
    endless.stop()


def test_the_transport_does_not_change_the_weights(shoal, click_run):
    job = changed(click_job(shoal.folder), cluster={"transport": "tcp"})
    assert_same_click_model(shoal, shoal.train(job), click_run)
