"""A table's gradient, kept where PyTorch's tools find it."""

from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal._arguments import Floats, Integers
from shoal.errors import InvalidArgumentError
from shoal.parameter import Gradient


class TableGradient(nn.Module):
    """Stands for a table among a module's parameters, but not in its `state_dict()`.

    `rows.grad` has the summed gradient of each key that a backward pass has reached, so whatever
    clears, clips or scales gradients acts on the table's too. `rows` itself has no values.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(0, dim, dtype=torch.float32))
        self.rows.register_hook(_refuse_use)
        self._keys: Integers = np.zeros(0, np.int64)
        self._was_nonzero = False
        # Pooled lookups are fewer bytes to push, but hold only while `rows.grad` equals their sum.
        self._pooled: tuple[Gradient, Floats] | None = None

    def add(self, lookup: Gradient) -> None:
        if not self.rows.requires_grad:
            return
        earlier = self.pending()
        total = lookup if earlier is None else _merge(earlier, lookup)
        self._keys, summed = _sum_by_key(total)
        self._was_nonzero = bool(summed.any())
        self._pooled = (total, summed.copy()) if _bytes(total) < summed.nbytes else None
        self.rows.grad = None
        self.rows.data = self.rows.new_zeros(()).expand(summed.shape)
        self.rows.grad = torch.from_numpy(summed).to(self.rows)

    def pending(self) -> Gradient | None:
        """What a step would push now."""
        if self.rows.grad is None:
            return None
        values = self.rows.grad.float().numpy(force=True)
        if self._was_nonzero and not values.any():  # As after zero_grad(set_to_none=False).
            return None
        if self._pooled is not None and np.array_equal(values, self._pooled[1]):
            return self._pooled[0]
        return Gradient(values, self._keys)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # A copied tensor has no hooks, and a frozen one takes none.
        is_trained = self.rows.requires_grad
        self.rows.requires_grad_().register_hook(_refuse_use)
        self.rows.requires_grad_(is_trained)

    def _save_to_state_dict(self, *arguments: Any) -> None:
        pass

    def _load_from_state_dict(self, *arguments: Any) -> None:
        pass


def _refuse_use(gradient: Tensor) -> NoReturn:
    raise InvalidArgumentError(
        "the loss uses a table's entry in parameters(), which has no values: leave it out"
    )


def _bytes(gradient: Gradient) -> int:
    return np.asarray(gradient.values).nbytes + np.asarray(gradient.keys).nbytes


def _bags(gradient: Gradient) -> tuple[Integers, Floats]:
    """The size of each bag, and each key's share of its bag's row. A plain row is a bag of one."""
    count = np.size(np.asarray(gradient.keys))
    sizes = np.diff(
        np.arange(count) if gradient.offsets is None else gradient.offsets, append=count
    )
    shares = np.ones(count) if gradient.weights is None else np.asarray(gradient.weights)
    if gradient.mode == "mean":
        shares = shares / np.repeat(sizes, sizes)
    return sizes, shares.astype(np.float32)


def _sum_by_key(gradient: Gradient) -> tuple[Integers, Floats]:
    keys = np.asarray(gradient.keys)
    sizes, shares = _bags(gradient)
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    summed = functional.embedding_bag(
        torch.from_numpy(np.repeat(np.arange(sizes.size), sizes)[order]),
        torch.from_numpy(np.asarray(gradient.values)),
        torch.from_numpy(starts),
        mode="sum",
        per_sample_weights=torch.from_numpy(shares[order]),
    )
    return distinct, summed.numpy()


def _merge(first: Gradient, second: Gradient) -> Gradient:
    values = np.concatenate([np.asarray(first.values), np.asarray(second.values)])
    keys = np.concatenate([np.asarray(first.keys), np.asarray(second.keys)])
    bags = _bags(first), _bags(second)
    sizes = np.concatenate([its_sizes for its_sizes, _ in bags])
    shares = np.concatenate([its_shares for _, its_shares in bags])
    return Gradient(values, keys, mode="sum", offsets=np.cumsum(sizes) - sizes, weights=shares)
