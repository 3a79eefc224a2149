"""Requests that are wrong, too large, too slow or too many."""

import gzip
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import Shoal, assert_close, wait_until
from served import Load, Served, as_json, output_of, triton_inputs, write_model
from tritonclient.utils import InferenceServerException

INFER = "/v2/models/model/infer"
QUEUE = 10
LOOKUP = """g (float[N, 2] x, int64[N] id) => (float[N, 2] y) <float[2, 2] t = {1, 2, 3, 4}> {
    row = Gather (t, id)
    y = Add (x, row)
}"""
GOOD = as_json(x=np.float32([[1, 1]]), id=[1])


def with_x(**changes):
    return {"inputs": [GOOD["inputs"][0] | changes, GOOD["inputs"][1]]}


def with_id(value):
    return {"inputs": [GOOD["inputs"][0], GOOD["inputs"][1] | {"data": [value]}]}


def binary_x(size, content):
    entry = with_x(data=None, parameters={"binary_data_size": size})
    text = json.dumps(entry).encode()
    return text + content, {"Inference-Header-Content-Length": len(text)}


WRONG_BODIES = [
    (b"", "JSON"),
    (b"{", "JSON"),
    (b"[1]", "JSON"),
    (b"[" * 100_000, "JSON"),
    (b'{"inputs": [], "id": "\xff"}', "UTF-8"),
    ({}, '"inputs" is missing'),
    ({"inputs": [3]}, "list of objects"),
    (GOOD | {"id": 5}, '"id" must be a string'),
    (GOOD | {"outputs": [{"name": "z"}]}, "no output 'z'"),
    (GOOD | {"parameters": {"timeout": -1}}, "timeout"),
    ({"inputs": GOOD["inputs"][:1]}, "lacks the input 'id'"),
    ({"inputs": GOOD["inputs"] * 2}, "twice"),
    (with_x(name="z"), "no input 'z'"),
    (with_x(datatype="FLOAT"), "not a datatype"),
    (with_x(datatype="FP64"), "takes FP32"),
    (with_x(data=["a", "b"]), 'cannot hold "a"'),
    (with_x(data=[1, True]), "cannot hold true"),
    (with_x(data=[1, 1e39]), "cannot hold"),
    (with_x(data=[1, 7e4], datatype="FP16"), "cannot hold"),
    (with_x(data=[1, np.nan]), "write null"),
    (with_x(data=[1, np.inf]), "no Infinity"),
    (b"// a note\n" + json.dumps(GOOD).encode(), "no comment"),
    (json.dumps(GOOD).encode("utf-16"), "UTF-16"),
    (with_id(2.0**53), "cannot hold"),
    (with_x(data=[1, 2, 3]), "3 items"),
    (with_x(data=[[1], [2]]), "items"),
    (with_x(data=[[1, 2], 3]), "cannot hold"),
    (with_x(shape=[2, 1], data=[1, 2]), "takes FP32"),
    (with_x(shape=[2, 2], data=[1, 2, 3, 4]), "rows"),
    (with_x(shape=[-1, 2]), "cannot have shape"),
    (with_x(shape=[2**40, 2**40]), "cannot have shape"),
    (with_id(1.5), "cannot hold 1.5"),
    (with_id(2**63), "cannot hold"),
    (with_id(2), "2"),
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    shoal = Shoal(tmp_path_factory.mktemp("served"))
    write_model(shoal.folder / "model.onnx", LOOKUP)
    with Served(shoal, "model.onnx", "--max-request-mb=1", f"--max-queue={QUEUE}") as running:
        yield running


@pytest.fixture
def bystanders(served):
    """Good requests meanwhile must all succeed, on the same worker."""
    workers = served.workers()
    with Load(served, "model", GOOD, threads=2) as load:
        yield
    assert {tuple(output_of(it).ravel()) for it in load.successes()} == {(4, 5)}
    assert served.workers() == workers


def assert_refused(result, status, cause):
    assert (result[0], cause in result[1]["error"]) == (status, True), result


@pytest.mark.usefixtures("bystanders")
def test_a_wrong_body_gets_400_and_its_cause(served):
    for body, cause in WRONG_BODIES:
        assert_refused(served.call(INFER, body), 400, cause)
    assert served.call(INFER, *binary_x(8, bytes(8)))[0] == 200
    assert_refused(served.call(INFER, *binary_x(7, bytes(7))), 400, "7 bytes")
    assert_refused(served.call(INFER, *binary_x(8, bytes(4))), 400, "only 4")
    assert_refused(served.call(INFER, *binary_x(8, bytes(9))), 400, "follow")
    for length in ("999", "-1", "x"):
        headers = {"Inference-Header-Content-Length": length}
        assert_refused(served.call(INFER, GOOD, headers), 400, "Inference-Header")
    cut = gzip.compress(json.dumps(GOOD).encode())[:-12]
    assert_refused(served.call(INFER, cut, {"Content-Encoding": "gzip"}), 400, "inflate")


@pytest.mark.usefixtures("bystanders")
def test_other_refusals_have_their_own_status(served):
    assert_refused(served.call("/v2/models/other/infer", GOOD), 404, "other")
    assert_refused(served.call("/v2/models/model/versions/2/infer", GOOD), 404, "version")
    assert_refused(served.call("/v3"), 404, "/v3")
    assert_refused(served.call(INFER), 405, "POST")
    assert_refused(served.call(INFER, GOOD, {"Content-Encoding": "br"}), 415, "gzip")
    assert_refused(served.call("/v2/repository/models/model/load", {}), 403, "--allow-load")
    top = GOOD | {"outputs": [{"name": "y", "parameters": {"classification": 1}}]}
    assert_refused(served.call(INFER, top), 501, "classification")
    assert_refused(served.call(INFER, bytes(9 << 20)), 413, "limit")
    assert_refused(served.call(INFER, iter([bytes(1 << 16)] * 40)), 413, "limit")
    bomb = gzip.compress(bytes(200 << 20), 1)
    assert_refused(served.call(INFER, bomb, {"Content-Encoding": "gzip"}), 413, "inflates")
    client = served.client("grpc")
    for rows, id_type, code in [(1, "i4", "INVALID_ARGUMENT"), (1 << 18, "i8", "RESOURCE_EXH")]:
        inputs = triton_inputs("grpc", x=np.ones((rows, 2), "f4"), id=np.ones(rows, id_type))
        with pytest.raises(InferenceServerException, match=code):
            client.infer("model", inputs)


@pytest.mark.usefixtures("bystanders")
def test_clients_that_stall_vanish_or_talk_nonsense(served):
    host, port = served.addresses["http"].split(":")
    start = f"POST {INFER} HTTP/1.1\r\nContent-Length: 900000\r\n\r\n{{".encode()
    stalled = [socket.create_connection((host, port), 10) for _ in range(200)]
    for i, connection in enumerate(stalled):
        connection.sendall(start[: 20 + i % 60])
    assert served.call(INFER, GOOD)[0] == 200
    for connection in stalled:
        connection.close()
    with socket.create_connection((host, port), 10) as connection:
        connection.sendall(b"\x00\x01 nonsense\r\n\r\n")
        head, body = connection.makefile("rb").read().split(b"\r\n\r\n")
        assert head.startswith((b"HTTP/1.1 400", b"HTTP/1.1 501")) and "error" in json.loads(body)


@pytest.mark.parametrize("ending", ["HTTP/1.0", "HTTP/1.1\r\nConnection: Close"])
def test_a_client_may_read_to_the_end_of_its_connection(served, ending):
    with socket.create_connection(served.addresses["http"].split(":"), 10) as connection:
        connection.sendall(f"GET /v2/health/live {ending}\r\n\r\n".encode())
        assert connection.makefile("rb").read().endswith(b'{"live":true}')


def test_a_bad_request_does_not_fail_its_batch(served):
    """The worker stands still until all have come, so they are one batch."""
    (worker,) = served.workers()
    before = served.metric("batches_total")
    for bodies in ([GOOD] * 8, [GOOD, with_id(9), GOOD, with_x(datatype="FP64"), GOOD]):
        with ThreadPoolExecutor(8) as pool:
            worker.send_signal(signal.SIGSTOP)
            results = pool.map(lambda body: served.call(INFER, body), bodies)
            wait_until(lambda: served.metric("pending") == len(bodies), "the requests")  # noqa: B023
            worker.send_signal(signal.SIGCONT)
            assert [it[0] for it in results] == [200 if it is GOOD else 400 for it in bodies]
        if len(bodies) == 8:
            assert served.metric("batches_total") == before + 1


def test_overload_and_deadlines_get_503(served):
    (worker,) = served.workers()
    with ThreadPoolExecutor(QUEUE) as pool:
        worker.send_signal(signal.SIGSTOP)
        hasty = GOOD | {"parameters": {"timeout": 50_000}}
        assert_refused(served.call(INFER, hasty), 503, "time ran out")
        patient = [pool.submit(served.call, INFER, GOOD) for _ in range(QUEUE - 1)]
        wait_until(lambda: served.metric("pending") == QUEUE, "the queue to fill")
        assert_refused(served.call(INFER, GOOD), 503, "overloaded")
        worker.send_signal(signal.SIGCONT)
        for future in patient:
            assert_close(output_of(future.result()[1]), [[4, 5]], 0)
