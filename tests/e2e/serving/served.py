"""Starts `shoal serve`, and talks to it."""

import contextlib
import http.client
import json
import signal
import socket
import threading

import numpy as np
import onnx
import psutil
import tritonclient.grpc
import tritonclient.http
from harness import wait_until
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

PROTOCOLS = {"http": tritonclient.http, "grpc": tritonclient.grpc}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in held]


def write_model(path, text):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def write_scaler(path, factor):
    return write_model(
        path, f"g (float[N, 2] x) => (float[N, 2] y) <float k = {{{factor}}}> {{ y = Mul (x, k) }}"
    )


def as_json(**arrays):
    def entry(name, array):
        datatype = "BYTES" if array.dtype.kind in "OU" else np_to_triton_dtype(array.dtype)
        return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.tolist()}

    return {"inputs": [entry(name, np.asarray(array)) for name, array in arrays.items()]}


def output_of(reply):
    first = reply["outputs"][0]
    return np.array(first["data"], triton_to_np_dtype(first["datatype"])).reshape(first["shape"])


class Served:
    """Ends the server on leaving a `with` block."""

    def __init__(self, shoal, *arguments, waits=True, tls=None, **options):
        self.tls = tls
        self.log = shoal.folder / "serve.log"
        with self.log.open("w") as log:
            flags = ("--http-port=0", "--grpc-port=0")
            self.process = shoal.start("serve", *arguments, *flags, stderr=log, **options)
        lines = [self.process.stdout.readline().strip() for _ in PROTOCOLS]
        assert all(lines), self.log.read_text()
        self.addresses = dict(zip(PROTOCOLS, (it.split("//")[1] for it in lines), strict=True))
        if waits:
            self.wait_until_ready()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=15)
        if failure[0]:
            print(self.log.read_text())

    def wait_until_ready(self):
        wait_until(lambda: self.call("/v2/health/ready")[0] == 200, "the server to be ready")

    def connect(self):
        address = self.addresses["http"]
        if self.tls:
            return contextlib.closing(http.client.HTTPSConnection(address, context=self.tls))
        return contextlib.closing(http.client.HTTPConnection(address, timeout=40))

    def call(self, path, body=None, headers=None):
        """Returns the status and the JSON, or the text."""
        with self.connect() as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, text if path == "/metrics" else json.loads(text)

    def infer(self, model="model", **arrays):
        status, reply = self.call(f"/v2/models/{model}/infer", as_json(**arrays))
        assert status == 200, reply
        return reply

    def version(self, model):
        status, metadata = self.call(f"/v2/models/{model}")
        return int(metadata["versions"][0]) if status == 200 else -1

    def metric(self, name):
        lines = self.call("/metrics")[1].splitlines()
        return sum(float(it.split()[-1]) for it in lines if it.startswith(f"shoal_{name}"))

    def client(self, protocol, **options):
        return PROTOCOLS[protocol].InferenceServerClient(self.addresses[protocol], **options)

    def children(self, word):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [child] if word in child.cmdline() else []
        return found

    def workers(self):
        return self.children("--worker-rank")


def triton_inputs(protocol, **arrays):
    inputs = []
    for name, array in arrays.items():
        entry = PROTOCOLS[protocol].InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        inputs.append(entry.set_data_from_numpy(array))
    return inputs


class Load:
    """Sends requests from several threads within a `with` block, and keeps the replies."""

    def __init__(self, served, model, *bodies, threads=4):
        self.replies = []
        self.is_over = threading.Event()
        self.threads = [
            threading.Thread(target=self.send, args=(served, model, bodies, i % len(bodies)))
            for i in range(threads)
        ]

    def send(self, served, model, bodies, index):
        try:
            with served.connect() as connection:
                while not self.is_over.wait(0.001):
                    connection.request(
                        "POST", f"/v2/models/{model}/infer", json.dumps(bodies[index])
                    )
                    response = connection.getresponse()
                    self.replies.append((index, response.status, json.loads(response.read())))
        except (OSError, http.client.HTTPException) as error:
            self.replies.append((index, 0, error))

    def wait_for_more(self, count=50):
        wanted = len(self.replies) + count
        wait_until(lambda: len(self.replies) >= wanted, "more replies")

    def successes(self):
        """Fails unless all are."""
        failures = [it for it in self.replies if it[1] != 200]
        assert not failures, failures[:3]
        return [reply for _, _, reply in self.replies]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, *failure):
        self.is_over.set()
        for thread in self.threads:
            thread.join()
