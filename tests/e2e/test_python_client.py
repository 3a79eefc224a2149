"""The Python package: parameters, buffers, versions and tables."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_close, wait_until

import shoal

SGD = {"name": "sgd", "lr": 1}


def full(shape, value=1.0):
    return np.full(shape, value, np.float32)


def test_the_tour_of_the_interface(command):
    with shoal.Cluster(servers=2) as cluster:
        client = cluster.connect()
        client.create("w", np.zeros((4, 3), "float32"), optimizer={"name": "sgd", "lr": 0.1})
        w = client.parameter("w")
        assert (w.name, w.id, w.version, w.lod, w.dims, w.dtype) == ("w", 0, 0, [], (4, 3), "f4")
        assert w.config["optimizer"]["lr"] == w.config.optimizer["lr"] == 0.1
        assert json.loads(json.dumps(w.config))["dims"] == [4, 3]
        w.push(full((4, 3)))
        assert_close(w.pull(), full((4, 3), -0.1), 1e-7)
        assert_close(w.get_buffer("momentum"), full((4, 3), 0), 0)
        seen = w.version
        w.set_buffer("value", full((4, 3), 5))
        w.set_value_updated()
        assert w.wait_for_update(seen, timeout=5.0) == seen + 1 == 2

        users = client.create_table("users", dim=16, optimizer={"name": "adagrad", "lr": 0.05})
        keys = np.arange(5)
        first = users.pull(keys)
        assert len(users) == 0
        users.push(keys, full((5, 16), 2))
        assert len(users) == 5
        assert_close(users.pull(keys), first - 0.05, 1e-7)


def test_a_pulled_array_is_fixed_and_an_unchanged_one_does_not_travel(client):
    w = client.create("w", full(1000), SGD)
    first = w.pull()
    received = client.traffic().tensor_bytes_received
    assert np.shares_memory(first, w.pull())
    assert client.traffic().tensor_bytes_received == received == 4000
    with pytest.raises(ValueError, match="read-only"):
        first[0] = 7
    w.get_buffer("value")[:] = 7
    assert (w.pull() == 1).all()
    w.push(full(1000))
    assert (w.pull() == 0).all()
    client.close()
    assert (first == 1).all()


def test_staged_buffers_become_one_version(cluster, client):
    w = client.create("w", full(3, 0), {"name": "sgd", "lr": 1, "momentum": 0.5})
    other = cluster.connect().parameter("w")
    values = full(3, 10)
    w.set_buffer("value", values)
    values[:] = -1
    w.set_buffer("momentum", full(3, 4))
    w.set_buffer("gradient", full(3, 6))
    assert (w.get_buffer("value")[0], w.pull()[0], other.get_buffer("value")[0]) == (10, 0, 0)
    assert w.set_value_updated() == other.version == 1
    assert [other.get_buffer(name)[0] for name in other.buffer_names] == [10, 6, 4]
    w.set_buffer("value", values)
    w.discard_staged()
    assert w.set_value_updated() == 2
    assert other.pull()[0] == 10


def test_optimizer_slots_have_the_names_of_torch(client):
    w = client.create("w", full(2), {"name": "adam", "betas": (0.5, 0.75)})
    w.push([2, 4])
    assert_close(w.get_buffer("exp_avg"), [1, 2], 1e-6)
    assert_close(w.get_buffer("exp_avg_sq"), [1, 4], 1e-6)
    assert_close(w.get_buffer("gradient"), [2, 4], 0)


def test_scalars_empty_arrays_strides_levels_and_schedules(client):
    scalar = client.create("scalar", np.float32(3), SGD)
    scalar.push(1.0)
    assert scalar.pull().shape == ()
    assert scalar.pull() == 2
    assert client.create("empty", full((0, 3))).pull().shape == (0, 3)
    strided = np.arange(12, dtype=np.float32).reshape(3, 4).T
    lod = [[0, 1, 2], [0, 3, 4]]
    w = client.create("w", strided, SGD, lod=lod, schedule={"name": "constant", "warmup_steps": 4})
    assert client.parameter("w").lod == lod
    w.push(strided)
    assert_close(w.pull(), strided * 0.75, 0)


def test_create_returns_what_exists(cluster, client):
    w = client.create("w", full(2), SGD)
    again = cluster.connect().create("w", full(2, 9), SGD)
    assert (again.id, again.config, again.pull()[0]) == (w.id, w.config, 1)
    table = client.create_table("t", 2)
    assert client.parameters() == [w, table]
    assert isinstance(client.parameter("t"), shoal.Table)


def test_mistakes_are_typed_errors_that_change_nothing(client):
    w = client.create("w", full((4, 3)), SGD)
    table = client.create_table("t", 2)
    static = client.create_table("s", value=full((3, 2)))
    mistakes = [
        (KeyError, "nobody", lambda: client.parameter("nobody")),
        (KeyError, "velocity", lambda: w.get_buffer("velocity")),
        (KeyError, "velocity", lambda: w.set_buffer("velocity", full((4, 3)))),
        (shoal.ShapeError, r"\[4, 3\]", lambda: w.push(full((3, 4)))),
        (shoal.ShapeError, "'w'", lambda: w.set_buffer("value", full(12))),
        (shoal.ShapeError, "'t'", lambda: table.push([1, 2], full((2, 3)))),
        (shoal.ShapeError, "'t'", lambda: table.push([1, 2], full((3, 2)))),
        (shoal.ShapeError, "'t'", lambda: client.pull([table])),
        (shoal.ShapeError, "'t'", lambda: client.push({w: full((4, 3)), table: full((1, 2))})),
        (shoal.ShapeError, "offsets", lambda: table.pull_pooled([1, 2], [0, 3])),
        (ValueError, "'s'", lambda: static.pull([3])),
        (TypeError, "float64", lambda: w.push(np.ones((4, 3)))),
        (TypeError, "int32", lambda: client.create("i", np.ones(2, np.int32))),
        (TypeError, "keys", lambda: table.pull([1.5])),
        (TypeError, "lr", lambda: client.create("x", [1], {"name": "sgd", "lr": "fast"})),
        (shoal.ConflictError, "'w'", lambda: client.create("w", full((3, 4)), SGD)),
        (shoal.ConflictError, "'w'", lambda: client.create("w", full((4, 3)), "adam")),
        (shoal.ConflictError, "'t'", lambda: client.create_table("t", 3)),
        (shoal.NonFiniteError, "'w'", lambda: w.push(full((4, 3), np.inf))),
        (ValueError, "momentum", lambda: w.set_buffer("momentum", full((4, 3)))),
        (ValueError, "lion", lambda: client.create("x", [1], "lion")),
        (ValueError, "LoD", lambda: client.create("x", [1], lod=[[0, 2]])),
        (ValueError, "total_steps", lambda: client.create("x", [1], schedule="cosine")),
        (
            ValueError,
            "sigma",
            lambda: client.create_table("x", 1, init={"name": "normal", "sigma": 1}),
        ),
        (ValueError, "max_rows", lambda: client.create_table("x", 1, max_rows="many")),
        (ValueError, "'x'", lambda: client.create_table("x", 0)),
        (ValueError, "dense", lambda: client.table("w")),
        (ValueError, "timeout", lambda: w.wait_for_update(0, -1)),
        (ValueError, "nowhere", lambda: client.load("nowhere")),
    ]
    for expected, mention, mistake in mistakes:
        with pytest.raises(expected, match=mention) as caught:
            mistake()
        assert isinstance(caught.value, shoal.Error)
    assert (w.pull() == 1).all()
    assert [handle.name for handle in client.parameters()] == ["w", "t", "s"]


def test_table_rows_and_buffers(client):
    table = client.create_table("t", 2, {"name": "adagrad", "lr": 1}, init={"name": "constant"})
    keys = np.array([[5, 2**64 - 1], [5, 0]], np.uint64)
    table.push(keys, full((2, 2, 2), 1.5))
    assert table.keys().tolist() == [-1, 0, 5]
    assert table.pull(keys).shape == (2, 2, 2)
    assert table.pull([2**64 - 1, 0]).tolist() == [[-1, -1]] * 2
    assert table.pull([]).shape == (0, 2)
    assert table.get_buffer("sum")[:, 0].tolist() == [2.25, 2.25, 9]
    table.set_buffer("value", [[1, 2], [3, 4]], keys=[5, 6])
    assert table.get_buffer("value", [6, 0]).tolist() == [[3, 4], [-1, -1]]
    assert len(table) == 3
    table.set_value_updated()
    assert table.pull([6, 5]).tolist() == [[3, 4], [1, 2]]


def test_table_options_reach_the_servers(client):
    def push(table, keys):
        table.push(keys, full((len(keys), 1)))
        return table.keys().tolist()

    admitting = client.create_table("admitting", 1, admit_after=2, padding_idx=9)
    assert (push(admitting, [1, 9]), push(admitting, [1, 2, 9])) == ([], [1])
    assert admitting.pull([9, 3], read_only=True).tolist() == [[0], [0]]
    refusing = client.create_table("refusing", 1, max_rows=2)
    with pytest.raises(shoal.TableFullError, match="refusing"):
        push(refusing, [1, 2, 3])
    evicting = client.create_table("evicting", 1, max_rows=2, evict="oldest")
    assert [push(evicting, [key]) for key in (1, 2, 3)][-1][-1] == 3
    assert len(evicting) <= 2
    half = client.create_table("half", value=[[0.1]], storage="float16")
    assert half.pull(0)[0] == np.float16(0.1)
    assert (half.config.storage, evicting.config.max_rows) == ("float16", 2)


def test_pooled_lookups_equal_numpy(client):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(50, 4)).astype(np.float32)
    table = client.create_table("t", value=rows, optimizer=SGD)
    keys, weights = generator.integers(50, size=(3, 20)), generator.random((3, 20), np.float32)
    assert_close(table.pull_pooled(keys, mode="mean"), rows[keys].mean(1), 1e-5)
    weighted = (rows[keys] * weights[..., None]).sum(1)
    assert_close(table.pull_pooled(keys, weights=weights), weighted, 1e-5)
    assert_close(
        table.pull_pooled([1, 2, 3], [0, 0, 2]), [[0] * 4, rows[1] + rows[2], rows[3]], 1e-6
    )
    gradients = generator.normal(size=(3, 4)).astype(np.float32)
    table.push_pooled(keys, gradients, mode="mean")
    np.subtract.at(rows, keys, gradients[:, None] / 20)
    assert_close(table.pull(), rows, 1e-5)


def test_one_push_of_several_parameters_is_clipped_as_a_whole(client):
    w = client.create("w", [0], SGD)
    table = client.create_table("t", 1, SGD, init="constant")
    result = client.push({w: [3], table: shoal.Gradient([[4]], keys=[8], lr=10)}, clip_norm=1)
    assert result.versions == [1, 1]
    assert_close([w.pull()[0], table.pull(8)[0]], [-0.6, -8], 1e-4)


@pytest.mark.parametrize(
    ("compression", "share"),
    [("fp16", 0.55), ("bf16", 0.55), ({"name": "topk", "ratio": 0.1}, 0.3)],
)
def test_compression_shrinks_pushes(cluster, compression, share):
    client = cluster.connect(compression=compression, transport="tcp")
    w = client.create("w", full(10_000, 0), SGD)
    gradient = full(10_000, 0)
    gradient[::10] = 3
    before = client.traffic().tensor_bytes_sent
    w.push(gradient)
    assert client.traffic().tensor_bytes_sent - before < share * gradient.nbytes
    assert_close(w.pull(), -gradient, 0)


def test_a_checkpoint_loads_on_another_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    w, table = client.create("w", full(3), "adam"), client.create_table("t", 2, "adagrad")
    client.push({w: full(3), table: shoal.Gradient(full((40, 2)), np.arange(40))})
    saved = client.save("saves")
    assert saved.parent == tmp_path / "saves"
    with shoal.Cluster(servers=3, threads=1) as other:
        loader = other.connect()
        loader.load("saves")
        for ours, theirs in zip((w, table), loader.parameters(), strict=True):
            assert theirs.config == ours.config
            for buffer in set(ours.buffer_names) - {"gradient"}:
                assert_close(theirs.get_buffer(buffer), ours.get_buffer(buffer), 0, buffer)
    before = w.pull()
    w.push(full(3))
    assert (w.pull() != before).all()
    client.load(saved)
    assert_close(w.pull(), before, 0)


def test_waiting_holds_up_no_other_thread(client):
    w = client.create("w", full(2), SGD)
    with pytest.raises(TimeoutError, match="'w'"):
        w.wait_for_update(0, timeout=0.05)
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(w.wait_for_update, seen) for seen in (0, 0, 1, 99)]
        w.push(full(2))
        assert [wait.result(30) for wait in waits[:2]] == [1, 1]
        w.push(full(2))
        assert waits[2].result(30) == w.wait_for_update(0, timeout=0) == 2
        client.close()
        assert isinstance(waits[3].exception(30), ConnectionError)
    with pytest.raises(ConnectionError, match="closed"):
        w.pull()


def test_a_subscription_hears_of_updates_until_it_is_cancelled(cluster, client, caplog):
    w = client.create("w", full(1, 0), SGD)
    follower = cluster.connect().parameter("w")
    heard = queue.Queue()
    follower.subscribe(lambda version: 1 / 0)
    with follower.subscribe(lambda version: heard.put((version, follower.pull()[0]))) as following:
        for version in (1, 2):
            w.push([-1])
            assert heard.get(timeout=30) == (version, version)
    w.push([-1])
    follower.wait_for_update(2)
    assert heard.empty()
    assert (following.active, following.error) == (False, None)
    wait_until(lambda: "ZeroDivisionError" in caplog.text, "the failing callback to be logged")


def test_readers_racing_a_writer_see_whole_versions(command):
    with shoal.Cluster(servers=3, threads=1) as cluster:
        writer = cluster.connect()
        a, b = (writer.create(name, full(300_000, 0), SGD) for name in "ab")
        done = threading.Event()

        def read():
            reader, seen = cluster.connect(), set()
            while not done.is_set():
                values = np.concatenate(reader.pull(["a", "b"]))
                assert values.min() == values.max()
                seen.add(values[0])
            return seen

        with ThreadPoolExecutor() as pool:
            readers = [pool.submit(read) for _ in range(2)]
            try:
                for _ in range(100):
                    writer.push({a: full(300_000), b: full(300_000)})
            finally:
                done.set()
        assert all(len(reader.result()) > 1 for reader in readers)


def test_a_synchronous_group_applies_the_mean_once(cluster):
    first, second = (
        cluster.connect(workers=2, rank=rank).create("w", full(1, 0), SGD) for rank in (0, 1)
    )
    first.push([1])
    second.push([3])
    assert first.pull_with_version() == second.pull_with_version() == ([-2], 1)


def test_a_stale_group_waits_only_at_the_bound(cluster):
    options = {"workers": 2, "staleness": 1}
    fast = cluster.connect(rank=0, timeout=2, **options).create("w", full(1, 0), SGD)
    slow = cluster.connect(rank=1, **options).parameter("w")
    fast.push([1])
    assert fast.pull() == -1
    fast.push([1])
    with pytest.raises(TimeoutError):
        fast.pull()
    slow.push([10])
    assert fast.pull() == -12


def test_backup_workers_drop_a_late_push(cluster):
    clients = [cluster.connect(workers=2, rank=rank, backup_workers=1) for rank in (0, 1)]
    early, late = (client.create("w", full(1, 0), SGD) for client in clients)
    early.push([1])
    assert early.pull() == -1
    assert clients[1].push({late: [5]}, rows=32).dropped
    assert late.pull() == -1
    assert clients[0].status()["dropped_rows"] == 32


def test_a_rank_that_returns_starts_a_run_that_waits_for_all(cluster):
    first, second = (cluster.connect(workers=2, rank=rank) for rank in range(2))
    first.create("w", full(2, 0), SGD)
    first.close()
    again = cluster.connect(workers=2, rank=0, timeout=0.3).parameter("w")
    second.close()
    again.push(full(2, 1))
    with pytest.raises(TimeoutError, match="worker 1"):
        again.pull()


def test_ranks_that_disagree_about_their_group_are_refused(cluster):
    with cluster.connect(workers=2, rank=0):
        for options in ({"workers": 2, "staleness": "unbounded"}, {"workers": 3}):
            with pytest.raises(ValueError, match="same workers, staleness"):
                cluster.connect(rank=1, **options)


def test_saves_that_race_get_a_checkpoint_each(cluster, client, tmp_path):
    client.create("w", full(2, 1), SGD)

    def save_ten(_):
        with cluster.connect() as own:
            return [own.save(tmp_path / "saves") for _ in range(10)]

    with ThreadPoolExecutor(2) as pool:
        assert len({path for paths in pool.map(save_ten, range(2)) for path in paths}) == 20
    assert len(list((tmp_path / "saves").glob("step-*/manifest.bin"))) == 20


def test_a_load_that_a_padding_key_forbids_leaves_the_table_whole(client, tmp_path):
    client.create_table("t", dim=2).push([0, 1], full((2, 2), 1))
    saved = client.save(tmp_path / "saves")
    with shoal.Cluster() as other:
        own = other.connect()
        table = own.create_table("t", dim=2, padding_idx=0)
        table.push([5, 6, 7], full((3, 2), 1))
        with pytest.raises(shoal.ConflictError, match="pads key 0"):
            own.load(saved)
        assert len(table) == 3


def test_what_top_k_held_back_does_not_outlive_a_load(cluster, tmp_path):
    client = cluster.connect(compression={"name": "topk", "ratio": 0.25})
    w = client.create("w", full(4, 0), SGD)
    saved = client.save(tmp_path / "saves")
    w.push(full(4, 1e6))
    client.load(saved)
    w.push(full(4, 0))
    assert w.pull().tolist() == [0, 0, 0, 0]
