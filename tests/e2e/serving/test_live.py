"""Serving a run while its job trains."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from endless import EndlessJob
from harness import (
    ROOT,
    assert_close,
    assert_error,
    changed,
    checkpoint_steps,
    finish,
    pid_of,
    scores,
    steps_saved_so_far,
    wait_until,
    write_csv,
)
from jobs import click_columns, click_job, line_data, line_job, write_line_csv
from served import Load, Served, as_json, output_of

EVERY = 25


def probe(shoal):
    """Rows with ids that training meets at all sorts of steps."""
    columns = {name: np.array(it[::40]) for name, it in click_columns(8000, users=3000).items()}
    del columns["clicked"]
    write_csv(shoal.folder / "probe.csv", **columns)
    return as_json(**columns)


def start_job(shoal, train=None, **output):
    job = click_job(shoal.folder, click_columns(8000, users=3000), train=train or {}, output=output)
    process = shoal.start_training(changed(job, train={"steps": 10**8}))
    wait_until((shoal.folder / "run" / "graph.onnx").exists, "the job to start")
    return job, process


def wait_for_versions(load, count):
    wait_until(lambda: len({it["model_version"] for it in load.successes()}) >= count, "versions")


def assert_each_is_its_checkpoint(shoal, replies, also=()):
    """Of a few versions, from the first to the last, and of those of the replies in `also`."""
    by_version = {}
    for reply in replies:
        by_version.setdefault(int(reply["model_version"]), []).append(output_of(reply).ravel())
    saved = sorted(by_version.keys() & steps_saved_so_far(shoal.folder / "run"))
    assert len(saved) >= 3
    chosen = {int(it["model_version"]) for it in also}.intersection(saved)
    for version in {*saved[:: len(saved) // 3], saved[-1], *chosen}:
        expected = scores(shoal.predict(f"run/checkpoints/step-{version}", "probe.csv"), "logit")
        for found in by_version[version]:
            assert_close(found, expected, 1e-5, f"version {version}")


@pytest.mark.parametrize("sync", ["ps", "allreduce"])
def test_each_reply_is_one_whole_version_and_serving_outlives_the_job(shoal, sync):
    _, job = start_job(shoal, {"sync": sync}, publish_every=EVERY, checkpoint_every=EVERY)
    with (
        Served(shoal, "run", "--workers=2", "--servers=2") as served,
        Load(served, "run", probe(shoal), threads=2) as load,
    ):
        wait_for_versions(load, 8)
        assert served.children("server") == []
        job.send_signal(signal.SIGTERM)
        assert finish(job).returncode == 143
        last = checkpoint_steps(shoal.folder / "run")[-1]
        wait_until(lambda: len(served.children("server")) == 2, "servers of its own")
        wait_until(lambda: served.version("run") == last, "the final checkpoint")
        load.wait_for_more()
        served.children("server")[0].kill()
        # Ids that no cache holds.
        served.infer("run", age=[1], price=[1], user=["stranger"], city=["nowhere"])
    replies = load.successes()
    assert {int(it["model_version"]) % EVERY for it in replies} <= {0, last % EVERY}
    assert_each_is_its_checkpoint(shoal, replies)


@pytest.mark.parametrize("encryption", [True, False])
def test_serving_finds_the_secret_of_a_job_on_tcp(shoal, encryption):
    cluster = {"interface": "127.0.0.1", "transport": "tcp", "encryption": encryption}
    job = click_job(shoal.folder, cluster=cluster, output={"publish_every": EVERY})
    process = shoal.start_training(changed(job, train={"steps": 10**8}))
    wait_until((shoal.folder / "run" / "graph.onnx").exists, "the job to start")
    with (
        Served(shoal, "run", ranks=2) as served,
        Load(served, "run", probe(shoal), threads=1) as load,
    ):
        wait_for_versions(load, 3)
        process.terminate()
        finish(process)
        last = checkpoint_steps(shoal.folder / "run")[-1]
        wait_until(lambda: served.children("server"), "servers of its own")
        wait_until(lambda: served.version("run") == last, "the final checkpoint")
        (server,) = served.children("server")
        coordinator = server.cmdline()[server.cmdline().index("--join") + 1]
        assert_error(shoal.attempt("status", coordinator), "needs a secret", code=1)


def test_a_job_that_does_not_publish_is_followed_by_its_checkpoints(shoal):
    _, job = start_job(shoal, checkpoint_every=200)
    with Served(shoal, "run") as served, Load(served, "run", probe(shoal), threads=1) as load:
        wait_for_versions(load, 3)
        job.kill()
        finish(job)
    assert_each_is_its_checkpoint(shoal, load.successes())


def test_serving_takes_up_a_job_that_is_killed_and_resumed(shoal):
    config, job = start_job(shoal, publish_every=EVERY, checkpoint_every=EVERY)
    with Served(shoal, "run") as served, Load(served, "run", probe(shoal), threads=1) as load:
        wait_for_versions(load, 4)
        job.kill()
        finish(job)
        wait_until(lambda: served.children("server"), "servers of its own")
        load.wait_for_more()
        before = served.version("run")
        job = shoal.start_training(changed(config, train={"steps": 10**8}), "--resume")
        wait_until(lambda: served.version("run") > before + EVERY, "the resumed job's versions")
        wait_until(lambda: not served.children("server"), "its own servers to go")
        job.terminate()
        finish(job)
    assert_each_is_its_checkpoint(shoal, load.successes())


def test_serving_goes_on_while_the_jobs_processes_die_and_join(shoal):
    endless = EndlessJob(shoal, publish_every=EVERY, checkpoint_every=EVERY)
    with Served(shoal, "run") as served, Load(served, "run", probe(shoal), threads=1) as load:
        checked = []

        def wait_for_later_version(text, times):
            endless.wait_for_log(text, times)
            beyond = endless.step() + EVERY
            endless.wait_until(lambda: int(load.successes()[-1]["model_version"]) > beyond, text)
            checked.append(load.successes()[-1])

        for times, role in enumerate(["worker", "server", "coordinator"], start=1):
            os.kill(endless.pid(role, 0), signal.SIGKILL)
            wait_for_later_version("going ", times)
        guest = endless.join("server")
        wait_for_later_version("2 workers and 3 servers", 2)
        # The versions are the job's, and not its checkpoints.
        endless.wait_until(lambda: not served.children("server"), "no servers of its own")
        endless.process.terminate()
        assert [finish(it).returncode for it in (endless.process, guest)] == [143, 0]
    assert_each_is_its_checkpoint(shoal, load.successes(), also=checked)


def test_a_version_that_comes_again_after_a_rollback_has_its_new_weights(shoal):
    def add_file(name, first):
        rows = {column: values[first : first + 320] for column, values in columns.items()}
        return write_csv(shoal.folder / "days" / name, **rows)

    def epoch():
        return json.loads(shoal("status", "run", "--json").stdout)["epoch"]

    def ask_at(version, request):
        wait_until(lambda: served.version("run") == version, f"version {version}")
        status, reply = served.call("/v2/models/run/infer", request)
        assert (status, reply.get("model_version")) == (200, str(version)), reply
        return output_of(reply).ravel()

    (shoal.folder / "days").mkdir()
    columns, request = click_columns(960, users=3000), probe(shoal)
    add_file("a.csv", 0)
    job = shoal.start_training(click_job(shoal.folder, data={"train": "days", "follow": True}))
    run = shoal.folder / "run"
    wait_until((run / "cluster.json").exists, "the job to start")
    with Served(shoal, "run") as served:
        second = add_file("b.csv", 320)
        lost = ask_at(20, request)
        # The job goes back to the start, and its second file is then another.
        second.unlink()
        os.kill(pid_of(run, "server", 1), signal.SIGKILL)
        wait_until(lambda: served.version("run") == 10, "the version to go down")
        add_file("c.csv", 640)
        found = ask_at(20, request)
        # No step is due, and no cache holds these ids.
        before = epoch()
        os.kill(pid_of(run, "worker", 0), signal.SIGKILL)
        wait_until(lambda: epoch() > before, "the next epoch")
        ask_at(20, as_json(age=[1], price=[1], user=["stranger"], city=["nowhere"]))
        job.terminate()
        assert "going back to the start" in finish(job).stderr
    expected = scores(shoal.predict("run/checkpoints/step-20", "probe.csv"), "logit")
    assert_close(found, expected, 1e-5)
    assert np.abs(lost - expected).max() > 1e-3


@pytest.mark.parametrize("has_tables", [True, False])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_served(shoal, has_tables):
    rows = write_line_csv(shoal.folder / "rows.csv", *line_data(320))
    job = click_job(shoal.folder) if has_tables else line_job(rows)
    run = shoal.train(changed(job, output={"checkpoint_every": 30}), "--servers", 1)
    file = run / "checkpoints/step-40/server-0.bin"
    content = bytearray(file.read_bytes())
    content[24] ^= 1
    file.write_bytes(content)
    with Served(shoal, "run") as served:
        assert served.version("run") == 30
        assert "step-40/server-0.bin is damaged" in served.log.read_text()
    assert checkpoint_steps(run) == [30, 40]


def test_a_job_that_dies_before_its_first_checkpoint_is_not_ready(shoal):
    _, job = start_job(shoal, publish_every=EVERY)
    with Served(shoal, "run") as served:
        job.kill()
        finish(job)
        wait_until(lambda: served.call("/v2/health/ready")[0] == 503, "the server to say so")


def test_a_new_worker_does_not_pair_old_weights_with_another_jobs_graph(shoal):
    run = shoal.train(click_job(shoal.folder))
    with Served(shoal, run) as served:
        shutil.rmtree(run)
        _, job = start_job(shoal)
        wait_until((run / "graph.onnx").exists, "the new graph")
        served.workers()[0].kill()
        status, reply = served.call(
            "/v2/models/run/infer", probe(shoal) | {"parameters": {"timeout": 10**6}}
        )
        assert status == 503, reply
        wait_until(lambda: "another job" in served.log.read_text(), "the reason")
        job.kill()
        finish(job)


def test_the_online_example_learns_a_new_item(shoal):
    example = ROOT / "examples" / "online" / "run.py"
    text = subprocess.check_output([sys.executable, example, shoal.folder], text=True, timeout=120)
    before, after = map(float, re.findall(r"chance (\S+)", text))
    assert before < 0.6 and after > 0.8


def test_a_job_that_stops_early_ends_up_served_at_its_best_step(shoal):
    rows = probe(shoal)
    job = click_job(
        shoal.folder,
        click_columns(2000, users=3000),
        data={"holdout": 0.2},
        train={"steps": 10**8, "eval_every": EVERY, "early_stopping": {"patience": 60}},
        output={"publish_every": EVERY},
    )
    crosses = [["user", "city"], ["city", {"column": "age", "boundaries": [40]}]]
    job["data"]["inputs"]["ids"] = {"crosses": crosses, "transform": "hash"}
    process = shoal.start_training(job)
    wait_until((shoal.folder / "run" / "graph.onnx").exists, "the job to start")
    with Served(shoal, "run") as served:
        assert finish(process).returncode == 0
        best, _ = checkpoint_steps(shoal.folder / "run")
        wait_until(lambda: served.version("run") == best, "the best checkpoint")
        reply = served.call("/v2/models/run/infer", rows)[1]
    expected = scores(shoal.predict("run/model.onnx", "probe.csv"), "logit")
    assert_close(output_of(reply).ravel(), expected, 1e-5)
