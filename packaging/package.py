"""Makes the archive and the wheel from a finished build, and prints their paths."""

import argparse
import contextlib
import platform
import re
import shutil
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from bundle import binaries_in, output_of
from scikit_build_core.build import build_wheel

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(sys.base_prefix, "bin")
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]
# The tag, and the newest versions of symbols that a system with that tag is sure to have.
PLATFORM = f"manylinux_2_35_{platform.machine()}"
NEWEST = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)}


def install(build: Path, prefix: Path, components: list[str]) -> None:
    for component in components:
        output_of(TOOLS / "cmake", "--install", build, "--prefix", prefix, "--component", component)


def check_platform(prefix: Path) -> None:
    """Everything uses the host's glibc. What is loaded into Python may also get its libstdc++."""
    objdump = TOOLS / f"{platform.machine()}-conda-linux-gnu-objdump"
    for binary in binaries_in(prefix):
        is_in_python = re.match(r"_native\.|libshoal\.|.*-shoal\.so", binary.name)
        needs = output_of(objdump, "--private-headers", binary).partition("Version References")[2]
        for family, version in re.findall(rf" ({'|'.join(NEWEST)})_([\d.]+)", needs):
            is_too_new = tuple(map(int, version.split("."))) > NEWEST[family]
            if is_too_new and (family == "GLIBC" or is_in_python):
                sys.exit(f"error: {binary.name} needs {family}_{version}, which {PLATFORM} lacks")


def make_archive(build: Path, scratch: Path, compression: int) -> Path:
    prefix = scratch / "archive"
    install(build, prefix, ["runtime", "development", "manual", "bundle"])
    version = output_of(prefix / "bin" / "shoal", "--version").split()[1]
    name = f"shoal-{version}-linux-{platform.machine()}"

    def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    path = scratch / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=compression) as archive:
        archive.add(prefix, name, filter=without_owner)
    return path


def make_wheel(build: Path, scratch: Path) -> Path:
    """The one that pip would build, without building again."""
    prefix = scratch / "shoal"
    install(build, prefix, SETTINGS["install"]["components"])
    check_platform(prefix)
    settings: dict[str, list[str] | str] = {
        "wheel.cmake": "false",
        "wheel.platlib": "true",
        "wheel.packages": [str(prefix), str(ROOT / "python" / "_shoal_command")],
        "wheel.tags": f"{SETTINGS['wheel']['py-api']}-abi3-{PLATFORM}",
    }
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(sys.stderr):
        return scratch / build_wheel(str(scratch), settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder with the target shoal_all built")
    parser.add_argument("output", type=Path, help="the folder to write them to")
    parser.add_argument("--quick", action="store_true", help="leave the archive uncompressed")
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        archive = make_archive(given.build, Path(scratch), 0 if given.quick else 9)
        for package in (archive, make_wheel(given.build, Path(scratch))):
            print(shutil.move(package, given.output / package.name))


if __name__ == "__main__":
    main()
