"""Runs the shoal command as a user would, and reads what it leaves."""

import copy
import csv
import io
import itertools
import json
import os
import subprocess
import sys
import textwrap
import time
import tomllib
from pathlib import Path

import numpy as np
import psutil
import safetensors.numpy

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests" / "fixtures" / "models"
EXPORTS = ROOT / "tests" / "fixtures" / "exports"
SAMPLES = ROOT.parent / "shared" / "samples"  # Not part of the project, so it may be absent.
BINARY = Path(os.environ.get("SHOAL_BINARY", ROOT / "build" / "bin" / "shoal")).resolve()
FAULT_LIBRARY = ROOT / "build" / "lib" / "libshoal_disk_fault.so"
MPIRUN = [
    ROOT / ".deps" / "bin" / "mpirun",
    *("--oversubscribe", "--allow-run-as-root"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,sm"),
]
DEADLINE_SECONDS = 60


def toml_value(value):
    if isinstance(value, dict):
        entries = (f"{json.dumps(key)} = {toml_value(item)}" for key, item in value.items())
        return "{ " + ", ".join(entries) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value)


def changed(job, **tables):
    """A copy of the job with some keys of some tables replaced. None removes a key."""
    job = copy.deepcopy(job)
    for name, changes in tables.items():
        merged = job.get(name, {}) | changes
        job[name] = {key: value for key, value in merged.items() if value is not None}
    return job


def fixture_job(name, **tables):
    job = tomllib.loads((MODELS / name / "job.toml").read_text())
    job["model"]["path"] = (MODELS / name / job["model"]["path"]).resolve()
    job["data"]["train"] = MODELS / name / job["data"]["train"]
    return changed(job, **tables)


def write_csv(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
    return path


def parse_csv(text):
    header, *rows = csv.reader(io.StringIO(text))
    return {name: [row[i] for row in rows] for i, name in enumerate(header)}


def scores(table, output):
    """[rows] from the column OUTPUT, or [rows, width] from OUTPUT_0, OUTPUT_1..."""
    if output in table:
        return np.array(table[output], np.float32)
    names = itertools.takewhile(table.__contains__, (f"{output}_{i}" for i in itertools.count()))
    return np.array([table[name] for name in names], np.float32).T


def run_onnxruntime(model, tensors):
    import onnxruntime  # Here, because the GPU checks run on machines without it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    results = session.run(None, {value.name: tensors[value.name] for value in session.get_inputs()})
    return dict(zip((value.name for value in session.get_outputs()), results, strict=True))


def assert_close(actual, expected, tolerance, what=""):
    assert np.shape(actual) == np.shape(expected), what
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance, equal_nan=False, err_msg=what
    )


def lines_starting(prefix, result):
    return [line for line in result.stderr.splitlines() if line.startswith(prefix)]


def assert_error(result, *mentions, code=2):
    """One message, which holds every mention. Returns it."""
    assert result.returncode == code, result.stderr
    assert len(lines_starting("error:", result)) == 1, result.stderr
    message = result.stderr[result.stderr.index("error:") :]
    for mention in mentions:
        assert str(mention) in message, message
    return message


def wait_until(condition, what, seconds=DEADLINE_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)


def descendants():
    """Live processes that the tests started, however indirectly. See conftest.adopt_orphans."""

    def is_live(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_live, psutil.Process().children(recursive=True)))


def metrics(run, split):
    # A running job may be in the middle of its last line.
    lines = map(json.loads, (run / "metrics.jsonl").read_text().split("\n")[:-1])
    return [line for line in lines if line["split"] == split]


def pid_of(run, role, rank):
    processes = json.loads((run / "cluster.json").read_text())["processes"]
    (pid,) = (p["pid"] for p in processes if (p["role"], p["rank"]) == (role, rank))
    assert pid in {process.pid for process in descendants()}
    return pid


def checkpoint_steps(run):
    """Fails on anything but step-N folders, such as the remains of a failed save."""
    return sorted(int(path.name.removeprefix("step-")) for path in run.glob("checkpoints/*"))


def steps_saved_so_far(run):
    """For a job that may be within a save: it is running, or was killed with its launcher."""
    return sorted(int(path.name.removeprefix("step-")) for path in run.glob("checkpoints/step-*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finish(process, seconds=DEADLINE_SECONDS):
    stdout, stderr = process.communicate(timeout=seconds)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def start_python(script, **environment):
    """Runs a file, or indented source text, with the built package on its path."""
    arguments = [script] if isinstance(script, Path) else ["-c", textwrap.dedent(script)]
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": str(ROOT / "build" / "python")} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def run_python(script, seconds=DEADLINE_SECONDS):
    result = finish(start_python(script), seconds)
    assert result.returncode == 0, result.stderr
    return result


class Shoal:
    """The command, working in one folder."""

    def __init__(self, folder, binary=BINARY, launcher=()):
        self.folder = folder
        self.binary = binary
        self.launcher = launcher

    def start(self, *arguments, ranks=None, **options):
        launcher = [*MPIRUN, "-n", ranks] if ranks else self.launcher
        return subprocess.Popen(
            [str(word) for word in (*launcher, self.binary, *arguments)],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **{"stderr": subprocess.PIPE} | options,
        )

    def attempt(self, *arguments, **options):
        return finish(self.start(*arguments, **options))

    def __call__(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def write_job(self, job):
        path = self.folder / "job.toml"
        with path.open("w") as file:
            for name, table in job.items():
                file.write(f"[{name}]\n")
                file.writelines(f"{json.dumps(k)} = {toml_value(v)}\n" for k, v in table.items())
        return path

    def start_training(self, job, *flags, run="run", **options):
        return self.start("train", self.write_job(job), "--output", run, *flags, **options)

    def attempt_training(self, job, *flags, **options):
        return finish(self.start_training(job, *flags, **options))

    def train(self, job, *flags, run="run", **options):
        """Returns the run folder."""
        result = self.attempt_training(job, *flags, run=run, **options)
        assert result.returncode == 0, result.stderr
        return self.folder / run

    def predict(self, source, data, *flags):
        return parse_csv(self("predict", source, data, *flags).stdout)

    def features(self, source, data):
        self("predict", source, data, "--features", "features.npz")
        return dict(np.load(self.folder / "features.npz"))

    def run(self, model, inputs, *flags):
        np.savez(self.folder / "inputs.npz", **inputs)
        self("run", model, "--inputs", "inputs.npz", "-o", "outputs.npz", *flags)
        return dict(np.load(self.folder / "outputs.npz"))

    def weights(self, source):
        path = self.folder / "weights.safetensors"
        path.unlink(missing_ok=True)
        self("export", source, "-o", path)
        return safetensors.numpy.load(path.read_bytes())

    def inspect(self, source):
        return json.loads(self("inspect", source, "--json").stdout)


def fault(call, path, after, **more):
    """See tests/ps/disk/preload/disk_fault.cc."""
    assert FAULT_LIBRARY.exists()
    settings = {"FAULT_CALL": call, "FAULT_PATH": path, "FAULT_AFTER": str(after)}
    return os.environ | {"LD_PRELOAD": str(FAULT_LIBRARY)} | settings | more
