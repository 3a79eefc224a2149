"""The README's commands, run as they are written, and the links between the pages."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request

import psutil
import pytest
from harness import ROOT, finish, metrics, parse_csv, wait_until

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]
READY = "http://127.0.0.1:8000/v2/health/ready"


@pytest.fixture
def checkout(tmp_path):
    """A folder that `./dev` takes for a checkout in which it has already set up and built."""
    for name in ("dev", "environment.yml"):
        shutil.copy(ROOT / name, tmp_path)
    litter = shutil.ignore_patterns("data", "runs")
    shutil.copytree(ROOT / "examples" / "flights", tmp_path / "examples/flights", ignore=litter)
    (tmp_path / "build").symlink_to(ROOT / "build")
    (tmp_path / ".deps").mkdir()
    (tmp_path / ".deps" / "bin").symlink_to(ROOT / ".deps" / "bin")
    stamp = f"{tmp_path.resolve()}\n{(ROOT / 'environment.yml').read_text()}"
    (tmp_path / ".deps" / ".stamp").write_text(stamp)
    return tmp_path


def terminal(script, folder):
    return subprocess.Popen(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def typed(script, folder):
    result = finish(terminal(script, folder), seconds=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


def is_ready():
    try:
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(READY).status == 200
        )
    except OSError:
        return False


def test_the_readme_works_word_for_word(shoal, checkout):
    if any(
        it.laddr.port in (8000, 8001) and it.status == "LISTEN" for it in psutil.net_connections()
    ):
        pytest.skip("the README's ports, 8000 and 8001, are in use")
    blocks = re.findall(r"^```\w*\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    set_up, three_commands, request, more, client = blocks
    # `./dev test` is what runs this.
    assert "logit" in typed(re.sub(r"^\./dev test.*", "", set_up, flags=re.M), checkout)

    *preparation, serve = three_commands.strip().splitlines()
    typed("\n".join(preparation), checkout)
    run = checkout / "examples/flights/data/runs/job"
    assert max(line["auc"] for line in metrics(run, "eval")) > 0.77
    assert (run / "report.html").exists()
    place = "".join(f"{line}\n" for line in preparation if not line.startswith("shoal"))
    server = terminal(f"{place}exec {serve}", checkout)
    try:
        wait_until(is_ready, "the server to be ready")
        reply = json.loads(typed(request, checkout))
    finally:
        server.send_signal(signal.SIGINT)
        finish(server)
    (probability,) = next(it for it in reply["outputs"] if it["name"] == "probability")["data"]
    assert 0.5 < probability < 1  # Most flights of that evening were late.

    typed(place + more, checkout)
    assert len(parse_csv((run.parents[1] / "scores.csv").read_text())["flight"]) == 67_355
    assert typed(client, checkout).startswith("[[")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere_and_every_page_is_linked():
    found = [(page.name, *link) for page in PAGES for link in links(page)]
    assert [
        (source, target.name, anchor)
        for source, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
    assert set(PAGES[1:]) - {target for _, target, _ in found} == set()
