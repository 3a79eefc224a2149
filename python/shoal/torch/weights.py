"""The tensors of an exported model, read a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shoal.parameter import Table

_PIECE_ELEMENTS = 1 << 22
_PLACEHOLDER_ROWS = 64


@dataclass
class Weight:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_trained: bool
    read_rows: Callable[[int, int], NDArray[Any]]  # From one row up to another.
    padding_idx: int | None = None
    # Of a placeholder: how many rows it stands for, or -1 for a dynamic table.
    declared_rows: int | None = None

    def pieces(self) -> Iterator[NDArray[Any]]:
        rows = self.shape[0] if self.shape else 1
        step = max(1, _PIECE_ELEMENTS // max(1, int(np.prod(self.shape[1:]))))
        for first in range(0, rows, step):
            yield np.ascontiguousarray(self.read_rows(first, min(first + step, rows)))


def _has_values(source: Tensor | Table) -> bool:
    return source.shape[0] >= 0 if isinstance(source, Table) else not source.is_meta


def exported_rows(source: Tensor | Table) -> int:
    return int(source.shape[0]) if _has_values(source) else _PLACEHOLDER_ROWS


def weight_of(name: str, source: Tensor | Table) -> Weight:
    """A dynamic table, or an embedding on the meta device, gives a few rows as a placeholder."""
    is_trained = isinstance(source, Table) or source.requires_grad
    if not _has_values(source):
        init = source.config.init if isinstance(source, Table) else {"mean": 0.0, "std": 1.0}
        rows = _placeholder(tuple(source.shape[1:]), init)
        return Weight(
            name,
            rows.shape,
            rows.dtype,
            is_trained,
            lambda a, b: rows[a:b],
            declared_rows=source.shape[0],
        )
    if isinstance(source, Table):
        table = source
        return Weight(
            name, table.shape, table.dtype, True, lambda a, b: table.pull(np.arange(a, b))
        )
    tensor = torch.atleast_1d(source.detach())

    def read_rows(first: int, end: int) -> NDArray[Any]:
        array: NDArray[Any] = tensor[first:end].numpy(force=True)
        return array

    return Weight(name, tuple(source.shape), read_rows(0, 0).dtype, is_trained, read_rows)


def _placeholder(row_shape: tuple[int, ...], init: dict[str, Any]) -> NDArray[np.float32]:
    """Rows with just the mean and deviation of `init`, which `shoal train` gives to new rows."""
    if "low" in init:
        mean, std = (init["low"] + init["high"]) / 2, (init["high"] - init["low"]) / 12**0.5
    else:
        mean, std = init.get("mean", init.get("value")), init.get("std", 0.0)
    noise = np.random.default_rng(0).standard_normal((_PLACEHOLDER_ROWS, *row_shape))
    return np.asarray((noise - noise.mean()) / noise.std() * std + mean, np.float32)
