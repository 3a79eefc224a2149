"""--help and its examples, misspelt commands, and completion in real shells."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import socket
import subprocess
import urllib.request

import numpy as np
import pytest
from endless import EndlessJob
from harness import BINARY, EXPORTS, ROOT, assert_error, finish, wait_until
from jobs import click_job

EXAMPLE_ADDRESS = "127.0.0.1:7000"


def help_of(*command):
    return subprocess.check_output([BINARY, *command, "--help"], text=True)


def commands():
    listing = help_of().partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def flags_of(command):
    return re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", help_of(command), re.MULTILINE)


def examples_of(*command):
    text = help_of(*command).partition("Examples:\n")[2]
    examples = [shlex.split(line) for line in re.findall(r"^  shoal (.*)", text, re.MULTILINE)]
    assert examples, f"shoal {command} has no examples"
    return examples


@contextlib.contextmanager
def running(shoal, *arguments):
    process = shoal.start(*arguments)
    try:
        yield process
    finally:
        process.terminate()
        result = finish(process)
    assert "error:" not in result.stderr


def assert_serves(shoal, example):
    on_any_port = re.sub(r" --\w+-port \d+", "", shlex.join(example))
    with running(shoal, *shlex.split(on_any_port), "--http-port=0", "--grpc-port=0") as server:
        ready = server.stdout.readline().strip() + "/v2/health/ready"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def is_ready():
            with contextlib.suppress(urllib.error.HTTPError), opener.open(ready):
                return True

        wait_until(is_ready, "the server to be ready")


def test_the_examples_that_work_on_files(shoal, click_run):
    shutil.copytree(click_run, shoal.folder / "runs" / "job")
    shutil.copy(EXPORTS / "hashed.onnx", shoal.folder / "model.onnx")
    shoal.write_job(click_job(shoal.folder, train={"steps": 3}, cluster={"workers": 1}))
    shutil.copy(shoal.folder / "clicks.csv", shoal.folder / "new.csv")
    np.savez(shoal.folder / "inputs.npz", dense=np.float32([[0.5, 1]]), ids=[[3, 7]])
    for command in [[], *([name] for name in commands())]:
        for example in examples_of(*command):
            if example[0] == "serve":
                assert_serves(shoal, example)
            elif not {EXAMPLE_ADDRESS, "runs/live"} & set(example):
                shoal(*example)


def test_the_examples_of_a_standing_cluster(shoal):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def example_of(command):
        (example,) = (words for words in examples_of(command) if EXAMPLE_ADDRESS in words)
        return [word.replace(EXAMPLE_ADDRESS, address) for word in example]

    with (
        running(shoal, *example_of("coordinator")),
        running(shoal, *example_of("server")) as server,
    ):
        assert server.stdout.readline().strip() in shoal(*example_of("status")).stdout


def test_the_examples_that_join_a_job(shoal):
    job = EndlessJob(shoal)
    (shoal.folder / "runs").mkdir()
    (shoal.folder / "runs" / "live").symlink_to(job.run)
    joined = []
    for role in ("worker", "server"):
        (example,) = (words for words in examples_of(role) if "runs/live" in words)
        joined.append(shoal.start(*example))
        job.wait_for_log(f" 3 {role}s")
    job.process.terminate()
    for process in (job.process, *joined):
        finish(process)


def test_help_is_the_same_by_either_name(shoal):
    assert shoal("help").stdout == help_of()
    for command in commands():
        assert shoal("help", command).stdout == help_of(command)


def test_the_manual_has_every_command_and_flag():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    reference = (ROOT / "docs" / "commands.md").read_text()
    assert {"train", "serve", "help"} <= set(commands())
    for command in commands():
        assert f"shoal {command}" in reference
        assert [flag for flag in flags_of(command) if flag not in manual] == []


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("trian job.toml", "unknown command 'trian': did you mean 'train'?"),
        ("Serve", "did you mean 'serve'?"),
        ("help predcit", "did you mean 'predict'?"),
        ("frobnicate", "see shoal --help"),
        ("--verison", "did you mean '--version'?"),
        ("train job.toml --wrokers=2", "unknown flag '--wrokers': did you mean '--workers'?"),
        ("train job.toml --zzzzzz", "see shoal train --help"),
        ("completion csh", "choose from bash, zsh, fish"),
    ],
)
def test_a_misspelling_gets_advice(shoal, typed, advice):
    assert_error(shoal.attempt(*typed.split()), advice)


# What is typed before Tab, and the line that it then becomes.
COMPLETIONS = {
    "pred": "predict",
    "--vers": "--version",
    "help coor": "help coordinator",
    "completion z": "completion zsh",
    "train jo": "train job.toml",
    "train my": "train 'my job.toml'",
    "train job.toml --resu": "train job.toml --resume",
    "train --resume jo": "train --resume job.toml",
    "train --device g": "train --device gpu",
    "train --workers jo": "train --workers jo",
    "train -o res": "train -o results",
    "predict --precision=b": "predict --precision=bf16",
    "predict --output=rest": "predict --output=rest.csv",
    "serve --worker": "serve --workers",
    "devices jo": "devices jo",
}


def complete_on_a_terminal(shell, start, folder):
    """Types each line, Tab and Enter, with a `shoal` that only records its arguments."""
    record = 'shoal() { printf "\'%s\' " "$@" >>.lines; echo >>.lines; }'
    keys = [start, record, *(f"shoal {typed}\t" for typed in COMPLETIONS), "exit", ""]
    terminal, device = pty.openpty()
    with subprocess.Popen(
        shell,
        cwd=folder,
        env={"PATH": f"{BINARY.parent}:{os.defpath}", "HOME": folder, "TERM": "dumb"},
        stdin=device,
        stdout=device,
        stderr=device,
        start_new_session=True,
    ):
        os.close(device)
        os.write(terminal, "\n".join(keys).encode())
        with contextlib.suppress(OSError):  # The terminal's way to say that the shell has left.
            while os.read(terminal, 4096):
                pass
    os.close(terminal)
    return (folder / ".lines").read_text().splitlines()


def complete_in_fish(fish, folder):
    for typed in COMPLETIONS:
        script = f"{BINARY} completion fish | source; complete --do-complete 'shoal {typed}'"
        offers = subprocess.check_output([fish, "--no-config", "-c", script], cwd=folder, text=True)
        *words, last = typed.split()
        fitting = [line.split("\t")[0] for line in offers.splitlines() if line.startswith(last)]
        yield shlex.join([*words, *(fitting or [last])])


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(shell, tmp_path):
    program = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    for name in ("job.toml", "my job.toml", "rest.csv"):
        (tmp_path / name).touch()
    (tmp_path / "results").mkdir()
    source = f"source <(shoal completion {shell})"
    if shell == "bash":
        lines = complete_on_a_terminal([program, "--norc", "-i"], source, tmp_path)
    elif shell == "zsh":
        start = f"autoload compinit; compinit -u; {source}"
        lines = complete_on_a_terminal([program, "-f", "-i"], start, tmp_path)
    else:
        lines = complete_in_fish(program, tmp_path)
    completed = [[word.rstrip("/") for word in shlex.split(line)] for line in lines]
    assert completed == [shlex.split(line) for line in COMPLETIONS.values()]


def test_bash_offers_every_flag_of_the_help():
    for command in commands():
        script = f"""source <("$0" completion bash)
            COMP_WORDS=(shoal {command} --) COMP_CWORD=2
            _shoal shoal -- {command}
            echo "${{COMPREPLY[@]}}" """
        offers = subprocess.check_output(["bash", "-c", script, BINARY], text=True)
        assert offers.split() == flags_of(command)
