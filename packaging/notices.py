"""Collects the licences of the libraries that a package holds."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

INTRODUCTION = """\
This package holds the following software, as shared libraries in lib/shoal/ or compiled into
Shoal's own files. Each is conda-forge's build of that version, whose recipe names its source code.
The shared libraries are stripped, and the names and paths that they search have been changed. You
may replace them. The folders beside this file have the licence texts that came with each.

"""


def included_headers(environment: Path, build: Path) -> set[Path]:
    """Those of the environment's libraries that the compiler read, other than for tests."""
    listing = subprocess.check_output(
        [environment / "bin" / "ninja", "-C", build, "-t", "deps"], text=True
    )
    names: set[str] = set()
    for entry in listing.split("\n\n"):
        target, *headers = entry.split("\n")
        if not target.startswith(("tests/", "bench/")):
            names.update(headers)
    files = {Path(os.path.realpath(build / name.strip())) for name in names}
    return {
        file for file in files if file.is_relative_to(environment) and "sysroot" not in file.parts
    }


def copy_licences(package: dict[str, Any], environment: Path, folder: Path) -> None:
    # Most are not installed, and stay in conda's cache of packages.
    cached = Path(package["extracted_package_dir"], "info")
    if not cached.exists():
        print(f"warning: no licence text for {package['name']}: {cached} is gone", file=sys.stderr)
    if (cached / "licenses").exists():
        shutil.copytree(cached / "licenses", folder, copy_function=shutil.copyfile)
    for name in package["files"]:
        if name.startswith("share/licenses/"):
            folder.mkdir(exist_ok=True)
            shutil.copyfile(environment / name, folder / Path(name).name)


def write_notices(folder: Path, environment: Path, build: Path, bundled: Iterable[Path]) -> None:
    used = {*bundled, *included_headers(environment, build)}
    names = {str(file.relative_to(environment)) for file in used}
    folder.mkdir(parents=True)
    lines = []
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if not names.isdisjoint(package["files"]):
            copy_licences(package, environment, folder / package["name"])
            lines.append("{name} {version} ({build}): {license}\n".format_map(package))
    (folder / "README.txt").write_text(INTRODUCTION + "".join(lines))
