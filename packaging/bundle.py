"""Makes an installed Shoal independent of the environment that built it.

The libraries that it needs go to PREFIX/lib/shoal/, which is laid out as the environment is, and
every program finds them by its own place. `cmake --install --component bundle` runs this.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from notices import write_notices

PRIVATE = Path("lib/shoal")
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util))\.so")
# They must suit the host's driver, and are several times the size of all the rest.
NVIDIA = re.compile(r"lib(cuda|cublas|cudnn|nccl|nv)")
# Where pip puts them, as seen from lib/ of the wheel's package.
NVIDIA_WHEELS = [f"$ORIGIN/../../nvidia/{name}/lib" for name in ("cu13", "cudnn", "nccl")]
# A process can have only one of each, so the client shares them with its host.
CXX_RUNTIME = {"libstdc++.so.6", "libgcc_s.so.1"}
# What Open MPI opens while it runs. Its other plug-ins are for GPUs and InfiniBand.
MPI_FILES = [
    "lib/pmix/*.so",
    "etc/openmpi-mca-params.conf",
    "share/openmpi/help-*",
    "share/pmix/help-*",
]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def binaries_in(folder: Path) -> list[Path]:
    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(filter(is_binary, files))


def libraries_of(binaries: Iterable[Path], environment: Path, prefix: Path) -> dict[str, Path]:
    """What the binaries load from the environment, however indirectly, by the name they ask for."""
    libraries = {}
    listing = output_of("env", "--unset=LD_LIBRARY_PATH", "ldd", *binaries)
    for name, found in re.findall(r"(\S+) => (.+?)(?: \(0x\w+\))?$", listing, re.MULTILINE):
        file = Path(found).resolve()
        if GLIBC.match(name) or NVIDIA.match(name) or file.is_relative_to(prefix):
            continue
        if not file.is_relative_to(environment):
            sys.exit(f"error: {name} is not from {environment}, but: {found}")
        libraries[name] = file
    return libraries


def private_name(library: str) -> str:
    return library.replace(".so", "-shoal.so", 1)


def forget_folder(binary: Path, environment: Path) -> None:
    """Libraries hold the folder that they were installed in, and look for plug-ins and settings
    there. On another host it could be anyone's, so it becomes a path that nobody can create."""
    folder = os.fsencode(environment)
    nowhere = b"/dev/null".ljust(len(folder), b"/")[: len(folder)]
    binary.write_bytes(binary.read_bytes().replace(folder + b"/", nowhere + b"/"))


def link_privately(binary: Path, prefix: Path, renamed: set[str], patchelf: Path) -> None:
    needed = output_of(patchelf, "--print-needed", binary).split()
    changes = [
        word
        for name in renamed.intersection(needed)
        for word in ("--replace-needed", name, private_name(name))
    ]
    if binary.name in map(private_name, renamed):
        changes += ["--set-soname", binary.name]
    if changes:
        output_of(patchelf, *changes, binary)
    folders = [prefix / PRIVATE / "lib"]
    if any(name.startswith("libshoal.") for name in needed):
        folders.append(prefix / "lib")
    search = [f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders]
    if any(map(NVIDIA.match, needed)):
        search += NVIDIA_WHEELS
    # Unlike a RUNPATH, an RPATH wins over LD_LIBRARY_PATH, which may name another MPI or Arrow.
    output_of(patchelf, "--force-rpath", "--set-rpath", ":".join(search), binary)


def bundle(prefix: Path, environment: Path, build: Path, strip: Path) -> None:
    own = binaries_in(prefix)
    mpi_files = [file for pattern in MPI_FILES for file in environment.glob(pattern)]
    plug_ins = [file for file in mpi_files if file.suffix == ".so"]
    libraries = libraries_of(own + plug_ins, environment, prefix)
    # The client is loaded into other programs. Under their usual names, its libraries would stand
    # in for those that Python or PyTorch loads later, such as OpenSSL, or the other way round.
    client = prefix.glob("lib/libshoal.so.*")
    renamed = libraries_of(client, environment, prefix).keys() - CXX_RUNTIME

    sources = {file.relative_to(environment): file for file in mpi_files}
    for name, file in libraries.items():
        sources[Path("lib", private_name(name) if name in renamed else name)] = file
    for place, source in sources.items():
        (prefix / PRIVATE / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, prefix / PRIVATE / place)
    copies = binaries_in(prefix / PRIVATE)
    output_of(strip, "--strip-unneeded", *copies)
    for binary in copies:
        forget_folder(binary, environment)
    for binary in own + copies:
        link_privately(binary, prefix, renamed, environment / "bin" / "patchelf")
    write_notices(prefix / "share/doc/shoal/third-party", environment, build, sources.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Shoal is installed, with nothing else")
    parser.add_argument("--environment", type=Path, required=True)
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--strip", type=Path, required=True, help="the program of that name")
    given = parser.parse_args()
    bundle(given.prefix.resolve(), given.environment.resolve(), given.build, given.strip)


if __name__ == "__main__":
    main()
