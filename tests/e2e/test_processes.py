"""Stopping, losing a process, and what a job opens and leaves behind."""

import contextlib
import ipaddress
import json
import os
import pty
import signal
import time
from pathlib import Path

import psutil
import pytest
from harness import (
    BINARY,
    assert_error,
    changed,
    checkpoint_steps,
    descendants,
    finish,
    metrics,
    pid_of,
    wait_until,
)
from jobs import assert_same_click_model, click_job

ENDING_SECONDS = 15


class EndlessJob:
    """A job on 2 workers and 2 servers that has taken some steps and is still training."""

    def __init__(self, shoal, ranks=None, cluster=None, **output):
        self.job = click_job(shoal.folder, cluster=cluster or {}, output={"log_every": 10} | output)
        self.run = shoal.folder / "run"
        self.process = shoal.start_training(changed(self.job, train={"steps": 10**8}), ranks=ranks)
        wait_until(self.is_training, "training to start")
        self.cluster = json.loads((self.run / "cluster.json").read_text())
        self.members = [process for process in descendants() if Path(process.exe()) == BINARY]
        self.files = {path for process in self.members for path in sockets_and_segments(process)}

    def is_training(self):
        assert self.process.poll() is None, finish(self.process).stderr
        return (self.run / "metrics.jsonl").exists() and len(metrics(self.run, "train")) >= 2

    def pid(self, role, rank):
        return pid_of(self.run, role, rank)

    def end(self):
        """Waits for the job to end, and checks that it leaves nothing behind."""
        result = finish(self.process, ENDING_SECONDS)
        wait_until(lambda: not descendants(), "every process to end", seconds=5)
        assert [path for path in self.files if path.exists()] == []
        assert not (self.run / "cluster.json").exists()
        return result

    def stop(self):
        self.process.send_signal(signal.SIGUSR1)
        return self.end()


def sockets_and_segments(process):
    sockets = [connection.laddr for connection in process.net_connections("unix")]
    segments = [m.path for m in process.memory_maps() if m.path.startswith("/dev/shm/")]
    return [Path(path) for path in sockets + segments if path.startswith("/")]


def assert_resumes_exactly(shoal, endless):
    job = changed(endless.job, train={"steps": checkpoint_steps(endless.run)[-1] + 10})
    assert_same_click_model(shoal, shoal.train(job, "--resume"), shoal.train(job, run="whole"))


def test_ctrl_c_saves_a_checkpoint(shoal):
    endless = EndlessJob(shoal)
    os.killpg(endless.process.pid, signal.SIGINT)
    result = endless.end()
    assert result.returncode == 130, result.stderr
    assert checkpoint_steps(endless.run)[-1] >= metrics(endless.run, "train")[-1]["step"]
    assert_resumes_exactly(shoal, endless)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["launcher", "group"])
def test_sigterm_saves_a_checkpoint(shoal, send):
    endless = EndlessJob(shoal)
    send(endless.process.pid, signal.SIGTERM)
    result = endless.end()
    assert result.returncode == 143, result.stderr
    assert checkpoint_steps(endless.run)[-1] >= metrics(endless.run, "train")[-1]["step"]


def test_sigusr1_saves_a_checkpoint_under_mpirun(shoal):
    endless = EndlessJob(shoal, ranks=4)
    result = endless.stop()
    assert result.returncode == 143, result.stderr
    assert_resumes_exactly(shoal, endless)


@pytest.mark.parametrize(
    ("role", "ranks"),
    [("worker", None), ("server", None), ("server", 4)],
    ids=["worker", "server", "server under mpirun"],
)
def test_a_killed_process_ends_the_job_and_is_named(shoal, role, ranks):
    endless = EndlessJob(shoal, ranks)
    os.kill(endless.pid(role, 1), signal.SIGKILL)
    assert_error(endless.end(), f"{role} 1", code=1)


@pytest.mark.parametrize(
    ("role", "rank", "workers"),
    [("server", 1, 2), ("worker", 1, 2), ("worker", 0, 1)],
    ids=["server", "worker", "only worker"],
)
def test_a_frozen_process_ends_the_job_and_is_named(shoal, role, rank, workers):
    endless = EndlessJob(shoal, cluster={"workers": workers, "timeout": 4})
    os.kill(endless.pid(role, rank), signal.SIGSTOP)
    assert "server 0" not in assert_error(endless.end(), f"{role} {rank}", "4 s", code=1)


def test_a_job_suspended_as_a_whole_outlasts_its_timeout(shoal):
    endless = EndlessJob(shoal, cluster={"timeout": 4})
    os.killpg(endless.process.pid, signal.SIGSTOP)
    time.sleep(5.5)
    lines = len(metrics(endless.run, "train"))
    os.killpg(endless.process.pid, signal.SIGCONT)
    wait_until(
        lambda: endless.is_training() and len(metrics(endless.run, "train")) > lines + 2,
        "training to go on",
    )
    assert endless.stop().returncode == 143


def test_a_server_killed_among_checkpoints_costs_none(shoal):
    endless = EndlessJob(shoal, checkpoint_every=3)
    os.kill(endless.pid("server", 0), signal.SIGKILL)
    assert_error(endless.end(), "server 0", code=1)
    job = changed(endless.job, train={"steps": metrics(endless.run, "train")[-1]["step"] + 30})
    whole = shoal.train(changed(job, output={"checkpoint_every": None}), run="whole")
    assert_same_click_model(shoal, shoal.train(job, "--resume"), whole)


def test_a_killed_launcher_takes_its_processes_along(shoal):
    endless = EndlessJob(shoal)
    endless.process.kill()
    assert endless.end().returncode == -signal.SIGKILL


@pytest.mark.parametrize("ranks", [None, 4], ids=["local", "mpirun"])
def test_a_job_on_one_host_lists_its_processes_and_listens_only_locally(shoal, ranks):
    endless = EndlessJob(shoal, ranks)
    pids = {endless.pid(role, rank) for role in ("worker", "server") for rank in (0, 1)}
    addresses = [
        connection.laddr.ip
        for process in endless.members
        for connection in process.net_connections("inet")
        if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE) and connection.laddr
    ]
    endless.stop()
    assert len(pids) == 4
    assert [ip for ip in addresses if not ipaddress.ip_address(ip).is_loopback] == []


def test_jobs_run_side_by_side_but_not_in_one_folder(shoal, click_run):
    endless = EndlessJob(shoal)
    intruder = shoal.attempt_training(endless.job, "--resume")
    neighbour = shoal.train(endless.job, run="neighbour")
    assert endless.stop().returncode == 143
    assert_error(intruder, "run", "in use")
    assert_same_click_model(shoal, neighbour, click_run)


def test_progress_is_plain_lines_on_stderr_without_a_terminal(shoal):
    result = shoal.attempt_training(click_job(shoal.folder))
    assert result.returncode == 0, result.stderr
    assert "40/40" in result.stderr
    assert "\x1b" not in result.stderr
    assert "40/40" not in result.stdout
    assert not (shoal.folder / "run" / "cluster.json").exists()


def test_progress_is_a_bar_on_a_terminal(shoal):
    ours, theirs = pty.openpty()
    job = click_job(shoal.folder, train={"steps": 10**8})
    process = shoal.start_training(job, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows_time_left():
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return b" left" in screen

    try:
        wait_until(shows_time_left, "the progress bar")
    finally:
        process.terminate()
        finish(process, ENDING_SECONDS)
        os.close(ours)
    redrawn = [text for text in screen.replace(b"\r\n", b"\n").split(b"\r")[1:] if b"left" in text]
    assert b"loss" in redrawn[0]
    assert b"samples/s" in redrawn[0]
