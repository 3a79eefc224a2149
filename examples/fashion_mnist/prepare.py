"""Writes data/train.npz and data/test.npz from Fashion-MNIST's four IDX files. Needs NumPy."""

import argparse
import gzip
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

DATA = Path(__file__).with_name("data")
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")


def read_idx(path: Path) -> NDArray[np.uint8]:
    if not path.exists():
        sys.exit(f"error: {path} is missing: install dataset-fashion-mnist, or name a folder")
    content = gzip.decompress(path.read_bytes())
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, default=DEBIAN_FOLDER)
    source = parser.parse_args().source
    DATA.mkdir(exist_ok=True)
    for split, prefix in (("train", "train"), ("test", "t10k")):
        images = read_idx(source / f"{prefix}-images-idx3-ubyte.gz")
        labels = read_idx(source / f"{prefix}-labels-idx1-ubyte.gz")
        np.savez(DATA / f"{split}.npz", image=images[:, np.newaxis], label=labels)
        print(f"{DATA / split}.npz: {len(labels):,} images")


if __name__ == "__main__":
    main()
