"""Embeddings whose rows live in a table on the servers."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal import _arguments
from shoal._arguments import Floats, Integers, Mode
from shoal.errors import DTypeError, InvalidArgumentError, ShapeError
from shoal.parameter import Gradient, Table
from shoal.torch.table_gradient import TableGradient


class TableModule(nn.Module):
    """Pulls rows going forward, and keeps their gradients for `Optimizer.step` to push.

    In evaluation mode, a key that the table lacks reads as zeros. `padding_idx` is by default the
    table's. Another key given here reads as zeros and gets no gradient.
    """

    def __init__(self, table: Table, padding_idx: int | None = None) -> None:
        super().__init__()
        if not isinstance(table, Table) or len(table.shape) != 2:
            raise DTypeError(f"an embedding needs a shoal.Table of vectors, got {table!r}")
        self.table = table
        self.embedding_dim = table.dim
        table_padding: int | None = table.config.padding_idx
        if padding_idx is not None and padding_idx < 0 and table.shape[0] > 0:
            padding_idx += table.shape[0]
        if padding_idx is not None and table_padding not in (None, padding_idx):
            raise InvalidArgumentError(f"{table.name!r} has padding_idx {table_padding} already")
        self.padding_idx = table_padding if padding_idx is None else padding_idx
        # The servers take care of the table's own.
        self.masks_padding = self.padding_idx != table_padding
        self.gradient = TableGradient(table.dim)

    def extra_repr(self) -> str:
        return f"{self.table.name!r}, {self.embedding_dim}, padding_idx={self.padding_idx}"

    def _pull_distinct(self, keys: Integers, device: torch.device) -> tuple[Tensor, Tensor]:
        """The rows of the distinct keys, and where each key's is among them."""
        distinct, places = np.unique(keys.ravel(), return_inverse=True)
        if self.masks_padding:
            is_padding = distinct == self.padding_idx
            places = (np.cumsum(~is_padding) * ~is_padding)[places]
            distinct = distinct[~is_padding]
        pulled = self.table.pull(distinct, read_only=not self.training)
        rows = self._track(pulled, Gradient((), distinct)).to(device)
        if self.masks_padding:
            rows = functional.pad(rows, (0, 0, 1, 0))
        return rows, torch.from_numpy(places.reshape(keys.shape)).to(device)

    def _track(self, pulled: Floats, lookup: Gradient) -> Tensor:
        def keep(rows: Tensor) -> None:
            assert rows.grad is not None
            found = replace(lookup, values=rows.grad.numpy())
            if lookup.mode is None and self.padding_idx is not None:
                # The servers would ignore the padding row, but it must not count in a norm.
                keys = np.asarray(lookup.keys)
                is_real = keys != self.padding_idx
                found = Gradient(rows.grad.numpy()[is_real], keys[is_real])
            self.gradient.add(found)
            rows.grad = None

        leaf = torch.from_numpy(pulled)
        if not (torch.is_grad_enabled() and self.gradient.rows.requires_grad):
            return leaf
        leaf.requires_grad_().register_post_accumulate_grad_hook(keep)
        return leaf


def _integers(values: Tensor, what: str) -> Integers:
    # A copy, because the caller may refill its tensor before the step.
    return _arguments.integers(values.numpy(force=True), what).copy()


class Embedding(TableModule):
    """Like `nn.Embedding`. Only the distinct rows of a batch travel."""

    def forward(self, input: Tensor) -> Tensor:
        rows, places = self._pull_distinct(_integers(input, "ids"), input.device)
        return functional.embedding(places, rows)


class EmbeddingBag(TableModule):
    """Like `nn.EmbeddingBag`. The servers pool the bags when that moves fewer bytes."""

    def __init__(
        self,
        table: Table,
        mode: Mode = "mean",
        padding_idx: int | None = None,
        include_last_offset: bool = False,
    ) -> None:
        super().__init__(table, padding_idx)
        if mode not in ("sum", "mean"):
            raise InvalidArgumentError(f"mode must be 'sum' or 'mean', got {mode!r}")
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        if per_sample_weights is not None and self.mode != "sum":
            raise InvalidArgumentError("per_sample_weights need mode='sum'")
        keys, starts, weights = self._flatten(input, offsets, per_sample_weights)
        needs_rows = weights is not None and weights.requires_grad and torch.is_grad_enabled()
        if needs_rows or not self._pooling_saves(keys, starts):
            rows, places = self._pull_distinct(keys, input.device)
            first_keys = torch.from_numpy(starts).to(input.device)
            return functional.embedding_bag(
                places, rows, first_keys, mode=self.mode, per_sample_weights=weights
            )
        factors = None if weights is None else weights.numpy(force=True).copy()
        pooled = self.table.pull_pooled(
            keys, starts, mode=self.mode, weights=factors, read_only=not self.training
        )
        lookup = Gradient((), keys, mode=self.mode, offsets=starts, weights=factors)
        # A leaf could not be changed in place, as by ReLU(inplace=True).
        return self._track(pooled, lookup).to(input.device, copy=True)

    def _flatten(
        self, input: Tensor, offsets: Tensor | None, weights: Tensor | None
    ) -> tuple[Integers, Integers, Tensor | None]:
        """The keys without padding, where each bag starts among them, and their weights."""
        keys = _integers(input, "ids")
        if weights is not None and weights.shape != input.shape:
            raise ShapeError(f"per_sample_weights must have the ids' shape {keys.shape}")
        given = None if offsets is None else _integers(offsets, "offsets")
        starts = _arguments.bags(keys, given, self.mode, None)[0]
        has_end = self.include_last_offset and given is not None
        bounds = starts if has_end else np.append(starts, keys.size)
        if bounds.size == 0 or bounds[0] != 0 or (np.diff(bounds, append=keys.size) < 0).any():
            raise ShapeError(f"offsets must rise from 0 to at most the {keys.size} ids")
        kept = np.arange(bounds[-1])
        if self.padding_idx is not None:
            kept = kept[keys.ravel()[kept] != self.padding_idx]
        if weights is not None:
            weights = weights.flatten()[torch.from_numpy(kept)]
        return keys.ravel()[kept], np.searchsorted(kept, bounds[:-1]), weights

    def _pooling_saves(self, keys: Integers, starts: Integers) -> bool:
        """Each server answers for every bag, and pooled keys travel with their repeats."""
        row_bytes, key_bytes = 4 * self.embedding_dim, 8
        pooled = self.table.servers * len(starts) * (row_bytes + key_bytes) + keys.size * key_bytes
        return bool(pooled < np.unique(keys).size * (row_bytes + key_bytes))

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
