"""The Python package among signals, forks, exits and lost servers."""

import os
import signal
import time

import pytest
from harness import descendants, finish, run_python, start_python, wait_until

import shoal

PRELUDE = """
        import os, threading, time, shoal
        cluster = shoal.Cluster(servers=2, threads=1)
        w = cluster.connect().create("w", [0.0])
"""


def test_importing_needs_no_torch():
    run_python("import shoal, sys; assert 'torch' not in sys.modules; assert shoal.__version__")


@pytest.mark.parametrize(
    "wait",
    [
        "w.wait_for_update(0, timeout=100)",
        "worker.pull()",
        "shoal.connect(cluster.address + '-absent')",
    ],
)
def test_ctrl_c_ends_a_wait_and_nothing_else(command, wait):
    script = f"""{PRELUDE}
        import signal
        # Tests that a shell runs in the background inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        worker = cluster.connect(workers=2).parameter("w")
        worker.push([1.0])
        try:
            print("waiting", flush=True)
            {wait}
        except KeyboardInterrupt:
            print("interrupted", w.pull(), worker.version)
    """
    process = start_python(script)
    assert process.stdout.readline() == "waiting\n"
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    result = finish(process, seconds=20)
    assert (result.returncode, result.stdout, result.stderr) == (0, "interrupted [0.] 0\n", "")


def test_python_exits_cleanly_with_live_subscriptions_and_threads(command):
    script = f"""{PRELUDE}
        def keep(call):
            while True:
                try:
                    call()
                except shoal.ConnectionError:
                    pass

        w.subscribe(lambda version: w.pull())
        w.subscribe(lambda version: w.wait_for_update(10**9))
        for call in (lambda: w.push([1.0]), lambda: w.wait_for_update(10**9)):
            threading.Thread(target=keep, args=[call], daemon=True).start()
        w.wait_for_update(20)
    """
    assert run_python(script).stderr == ""


def test_a_forked_process_must_connect_again(command):
    script = f"""{PRELUDE}
        import sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        w.subscribe(lambda version: None)
        if os.fork() == 0:
            try:
                w.pull()
            except shoal.ConnectionError as error:
                print(error)
            cluster.connect().parameter("w").push([-1000.0])
            sys.exit(0)
        assert os.wait()[1] == 0
        print(w.pull())
    """
    child, parent = run_python(script).stdout.splitlines()
    assert "fork" in child
    assert parent == "[1.]"


@pytest.mark.parametrize("ending", ["cluster.close()", "pass", "os.kill(os.getpid(), 9)"])
def test_a_cluster_leaves_nothing_behind(command, tmp_path_factory, ending):
    folder = tmp_path_factory.mktemp("t")
    script = f"""{PRELUDE}
        print(cluster.address, flush=True)
        {ending}
    """
    assert str(folder) in finish(start_python(script, TMPDIR=str(folder))).stdout
    wait_until(lambda: not descendants() and not list(folder.iterdir()), "the clean-up", seconds=20)


def test_a_lost_server_is_named(cluster):
    w = cluster.connect(timeout=1).create("w", [0.0] * 1_000_000)
    following = w.subscribe(print)
    os.kill(cluster.pids[2], signal.SIGKILL)
    with pytest.raises((shoal.TimeoutError, shoal.ConnectionError), match="server 1"):
        w.pull()
    following.cancel()


def test_a_subscription_ends_with_its_cluster(cluster):
    with shoal.connect(cluster.address, timeout=1) as client:
        w = client.create("w", [0.0])
        following = w.subscribe(print)
        cluster.close()
        wait_until(lambda: not following.active, "the subscription to end")
        assert isinstance(following.error, shoal.TimeoutError | shoal.ConnectionError)


def test_wrong_clusters_and_connections_are_refused(command, tmp_path):
    with pytest.raises(ValueError, match="servers"):
        shoal.Cluster(servers=0)
    absent = f"ipc://{tmp_path}/absent"
    with pytest.raises(TimeoutError, match="absent"):
        shoal.connect(absent, timeout=0.1)
    for address, options, mention in [
        ("no address", {}, "no address"),
        (absent, {"staleness": 2}, "workers"),
        (absent, {"workers": 2, "rank": 2}, "rank 2"),
        (absent, {"workers": 2, "staleness": "some"}, "staleness"),
        (absent, {"compression": "zip"}, "zip"),
        (absent, {"transport": "pigeon"}, "pigeon"),
    ]:
        with pytest.raises(shoal.InvalidArgumentError, match=mention):
            shoal.connect(address, **options)
