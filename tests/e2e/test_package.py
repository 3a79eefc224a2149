"""The archive, the wheel and `pip install`, each used away from the build environment."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BINARY,
    MPIRUN,
    ROOT,
    Shoal,
    assert_close,
    finish,
    metrics,
    scores,
    wait_until,
    write_csv,
)

BUILD = BINARY.parents[1]
ENVIRONMENT = (ROOT / ".deps").resolve()
TOOLS = ENVIRONMENT / "bin"
OTHER_PYTHON = ROOT / ".torch" / "bin" / "python"
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|nss_\w+))\.so")
NUMBERS = ["departure_minute", "arrival_minute", "distance"]
IDS = ["date", "weekday", "hour", "date_hour", "carrier", "flight", "origin", "dest"]


def run(*arguments, seconds=600, **options):
    words = list(map(str, arguments))
    result = subprocess.run(words, capture_output=True, text=True, timeout=seconds, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def bare(folder):
    """Starts a command with no variables but those that log what it loads into `folder`. Where the
    system allows a mount namespace, the build and its environment also look empty."""
    hide = 'mount -t tmpfs none "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
    hiding = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, ENVIRONMENT, BUILD]
    can_hide = subprocess.run(["env", *hiding, "true"], capture_output=True).returncode == 0
    logging = ["LD_DEBUG=files", f"LD_DEBUG_OUTPUT={folder}/loaded"]
    return [*(hiding if can_hide else []), "env", "-i", *logging]


def assert_loaded_only_from(prefix, folder):
    logs = [log.read_text() for log in folder.glob("loaded.*")]
    # The last program of each process: the wheel's command starts as Python.
    programs = map(last_program, logs)
    loaded = {
        Path(path).resolve()
        for log in programs
        if "libarrow" in log
        for path in re.findall(r"calling init: (.*)", log)
    }
    assert prefix / "lib" / "libshoal_serve.so" in loaded
    assert [it for it in loaded if not (it.is_relative_to(prefix) or GLIBC.match(it.name))] == []


def last_program(log):
    return re.split(r"calling init: \S*ld-linux.*", log)[-1]


def write_demo(folder):
    """The demo's job and model. Its data would need a network, so carriers decide who is late."""
    for name in ("job.toml", "model.onnx"):
        shutil.copy(ROOT / "examples" / "flights" / name, folder)
    (folder / "data").mkdir()
    generator = np.random.default_rng(0)
    for name, rows in (("train", 8192), ("test", 512)):
        columns = {column: generator.integers(10, size=rows) for column in NUMBERS + IDS}
        write_csv(folder / "data" / f"{name}.csv", late=columns["carrier"] % 2, **columns)


def served_scores(shoal, model, columns):
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [len(values)], "data": values}
        for name, values in columns.items()
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server = shoal.start("serve", model, "--name=flights", "--http-port=0", "--grpc-port=0")
    try:
        url = server.stdout.readline().strip() + "/v2/models/flights"

        def is_ready():
            with contextlib.suppress(urllib.error.HTTPError), opener.open(f"{url}/ready"):
                return True

        wait_until(is_ready, "the model to be ready")
        with opener.open(f"{url}/infer", json.dumps({"inputs": inputs}).encode()) as reply:
            return json.load(reply)["outputs"][0]["data"]
    finally:
        server.terminate()
        print(finish(server).stderr)


def assert_trains_and_serves(shoal):
    shoal("train", "job.toml")
    assert metrics(shoal.folder / "runs" / "flights", "eval")[-1]["auc"] > 0.95
    keep = [f"--keep={column}" for column in NUMBERS + IDS]
    table = shoal.predict("runs/flights", "data/test.csv", *keep)
    served = served_scores(shoal, "runs/flights", {name: table[name] for name in NUMBERS + IDS})
    assert_close(served, scores(table, "logit"), 1e-5)


@pytest.fixture
def folder(shoal):
    write_demo(shoal.folder)
    return shoal.folder


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    output = tmp_path_factory.mktemp("packages")
    printed = run(TOOLS / "python", ROOT / "packaging" / "package.py", BUILD, output, "--quick")
    yield [Path(line) for line in printed.splitlines()]
    shutil.rmtree(output)


@pytest.fixture(scope="module")
def unpacked(packages):
    archive = packages[0]
    run("tar", "--extract", "--file", archive, cwd=archive.parent)
    first = archive.with_name(archive.name.removesuffix(".tar.gz"))
    return first.rename(archive.with_name("moved here"))


@pytest.fixture(scope="module")
def venv(packages):
    if not OTHER_PYTHON.exists():
        pytest.skip("it needs a Python other than the build's, which ./dev test puts in .torch/")
    wheel = packages[1]
    path = wheel.with_name("venv")
    run(OTHER_PYTHON, "-m", "venv", "--system-site-packages", "--without-pip", path)
    run(TOOLS / "pip", "--python", path, "install", "--no-index", wheel)
    return path


def test_the_archive_trains_and_serves(unpacked, folder):
    assert_trains_and_serves(Shoal(folder, unpacked / "bin" / "shoal", bare(folder)))
    assert_loaded_only_from(unpacked, folder)


def test_the_archive_has_its_own_mpi(unpacked, folder):
    shoal = Shoal(folder, unpacked / "bin" / "shoal", bare(folder))
    summed = shoal("train", "job.toml", "--set=train.sync=allreduce", "--output=summed")
    assert "PMIx" not in summed.stderr
    # As a host's mpirun would, this one names its own folders.
    ranks = [*MPIRUN, "-x", f"OPAL_PREFIX={ENVIRONMENT}", "-n", 3]
    Shoal(folder, shoal.binary, ranks)("train", "job.toml", "--servers=1", "--output=ranks")
    aucs = [metrics(folder / name, "eval")[-1]["auc"] for name in ("summed", "ranks")]
    assert min(aucs) > 0.95


def test_the_archive_has_every_module_and_all_that_they_need(unpacked, folder):
    built = {path.name for path in BUILD.glob("lib/libshoal_*.so")} - {"libshoal_disk_fault.so"}
    modules = list(unpacked.glob("lib/libshoal_*.so"))
    assert {path.name for path in modules} == built
    on_cpu = [path for path in modules if path.stem not in ("libshoal_cuda", "libshoal_nccl")]
    for name, path in re.findall(r"(\S+) => (.*)", run(*bare(folder), "/usr/bin/ldd", *on_cpu)):
        assert GLIBC.match(name) or path.startswith(str(unpacked)), name
    for library in unpacked.rglob("*.so*"):
        assert os.fsencode(ENVIRONMENT / "lib") not in library.read_bytes(), library


def test_the_archive_has_licences_and_completions(unpacked, shoal):
    notices = unpacked / "share" / "doc" / "shoal" / "third-party"
    for name in ("onednn", "libarrow", "zeromq", "openmpi", "cli11", "nlohmann_json"):
        assert f"\n{name} " in (notices / "README.txt").read_text()
    assert "gtest" not in (notices / "README.txt").read_text()
    completion = unpacked / "share" / "bash-completion" / "completions" / "shoal"
    assert completion.read_text() == shoal("completion", "bash").stdout


def test_the_cpp_example_builds_against_the_archive(unpacked, cluster, tmp_path):
    compiler = shutil.which("g++", path=os.defpath) or next(TOOLS.glob("*-conda-linux-gnu-g++"))
    settings = {"PREFIX_PATH": unpacked, "CXX_COMPILER": compiler, "MAKE_PROGRAM": TOOLS / "ninja"}
    flags = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    run(TOOLS / "cmake", "-S", ROOT / "examples" / "cpp_client", "-B", tmp_path, "-GNinja", *flags)
    run(TOOLS / "cmake", "--build", tmp_path)
    assert run(*bare(tmp_path), tmp_path / "fit_line", cluster.address).startswith("slope 3.000")


def test_the_wheel_trains_and_serves(venv, folder):
    assert_trains_and_serves(Shoal(folder, venv / "bin" / "shoal", bare(folder)))
    assert_loaded_only_from(next(venv.glob("lib/*/site-packages/shoal")), folder)


@pytest.mark.parametrize("imports", ["torch, ssl, shoal", "shoal, ssl, torch"])
def test_the_wheel_works_beside_pytorch(venv, folder, imports):
    script = f"""import {imports}
with shoal.Cluster(threads=1) as cluster:
    w = cluster.connect().create("w", torch.ones(2).numpy(), optimizer={{"name": "sgd", "lr": 0.5}})
    w.push(torch.full((2,), 4.0).numpy())
    print(w.pull().tolist(), ssl.OPENSSL_VERSION, ssl.get_default_verify_paths())"""
    alone = "import ssl; print(ssl.OPENSSL_VERSION, ssl.get_default_verify_paths())"
    python = [*bare(folder), venv / "bin" / "python", "-c"]
    assert run(*python, script) == "[-1.0, -1.0] " + run(*python, alone)


def test_all_have_one_version(packages, venv, shoal):
    version = shoal("--version").stdout.split()[1]
    assert [path.name.split("-")[1] for path in packages] == [version, version]
    python = venv / "bin" / "python"
    assert run(python, "-I", "-c", "import shoal; print(shoal.__version__)") == f"{version}\n"
    assert run(python, "-I", "-m", "shoal", "--version") == f"shoal {version}\n"


@pytest.mark.from_source
def test_pip_installs_from_git(folder):
    target = folder / "installed"
    pip = [TOOLS / "pip", "install", "--no-deps", "--target", target]
    run("env", f"PATH={os.defpath}", *pip, f"git+{ROOT.as_uri()}", seconds=7200)
    launcher = ["env", "-i", f"PYTHONPATH={target}"]
    assert_trains_and_serves(Shoal(folder, target / "bin" / "shoal", launcher))
    run(*launcher, sys.executable, "-c", "import shoal; shoal.Cluster().connect()")
