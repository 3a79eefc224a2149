"""An optimizer whose state and arithmetic are on the servers."""

import gc
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch
from torch import Tensor, nn

from shoal._arguments import Choice, Floats
from shoal.client import Client
from shoal.errors import InvalidArgumentError
from shoal.parameter import Gradient, Parameter, Table
from shoal.torch.embedding import TableModule

# The tensor that each client keeps under each name.
_bound: WeakKeyDictionary[Client, WeakValueDictionary[str, Tensor]] = WeakKeyDictionary()


class Optimizer(torch.optim.Optimizer):
    """Keeps a module's trainable parameters on the servers, each under `prefix` and its name.

    One that is there already keeps the servers' value, which the module gets at once. The module's
    tables keep the optimizers that they were created with. `param_groups` has one group for the
    dense parameters, then one for each table; a scheduler may change their "lr".
    """

    def __init__(
        self,
        client: Client,
        module: nn.Module,
        optimizer: Choice = "sgd",
        *,
        schedule: Choice | None = None,
        clip_norm: float | None = None,
        prefix: str = "",
    ) -> None:
        self.client = client
        self.clip_norm = clip_norm
        self._lookups: dict[Table, list[TableModule]] = {}
        for part in module.modules():
            if isinstance(part, TableModule):
                self._lookups.setdefault(client.table(part.table.name), []).append(part)
        of_tables = {part.gradient.rows for parts in self._lookups.values() for part in parts}
        named = {
            prefix + name: value
            for name, value in module.named_parameters()
            if value.requires_grad and value not in of_tables
        }
        self._frozen = {
            name: value
            for name, value in module.named_parameters()
            if not value.requires_grad and value not in of_tables
        }
        bound = _bound.setdefault(client, WeakValueDictionary())
        _check_unbound(bound, named)
        self._dense: dict[Parameter, Tensor] = {
            client.create(name, value.numpy(force=True), optimizer, schedule=schedule): value
            for name, value in named.items()
        }
        bound.update(named)
        if not self._dense and not self._lookups:
            raise InvalidArgumentError("the module has nothing to train")

        dense_lr = next((handle.config.optimizer["lr"] for handle in self._dense), 0.0)
        groups: list[dict[str, Any]] = [{"params": list(self._dense.values()), "lr": dense_lr}]
        for table, lookups in self._lookups.items():
            _tie(lookups)
            lr = table.config.optimizer["lr"]
            groups.append({"params": [lookups[0].gradient.rows], "table": table.name, "lr": lr})
        super().__init__(groups, {})
        self.pull()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Pushes every gradient as one update, then pulls the new values.

        A parameter with no gradient is left alone; in a group, it has one of zeros. Raises,
        and pushes nothing, if the module has values that the pull would overwrite.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self._check_unchanged()
        for name, value in self._frozen.items():
            if value.grad is not None:
                raise InvalidArgumentError(f"{name!r} has been unfrozen: make a new Optimizer")
        # The workers of a group must push the same parameters.
        pushes_all = self.client.workers is not None
        dense_group, *table_groups = self.param_groups
        gradients: dict[Parameter, Gradient] = {}
        for handle, value in self._dense.items():
            if value.grad is not None:
                array = value.grad.to_dense().numpy(force=True)
                gradients[handle] = Gradient(array, lr=float(dense_group["lr"]))
            elif pushes_all:
                zeros = np.zeros(handle.shape, np.float32)
                gradients[handle] = Gradient(zeros, lr=float(dense_group["lr"]))
        for (table, lookups), group in zip(self._lookups.items(), table_groups, strict=True):
            if any(lookup.gradient.rows is not group["params"][0] for lookup in lookups):
                raise InvalidArgumentError(f"a newer Optimizer has taken over {table.name!r}")
            pending = lookups[0].gradient.pending()
            if pending is None and pushes_all:
                pending = Gradient(np.zeros((0, table.dim), np.float32), np.zeros(0, np.int64))
            if pending is not None:
                gradients[table] = replace(pending, lr=float(group["lr"]))
        if gradients:
            self.client.push(gradients, clip_norm=self.clip_norm)
        self.pull()
        return loss

    def pull(self) -> None:
        """Gives the module the servers' latest dense values, all of one instant."""
        self._pulled = self.client.pull(self._dense)
        for value, array in zip(self._dense.values(), self._pulled, strict=True):
            # PyTorch has no read-only tensors, so NumPy makes the copy where it can.
            if value.is_cpu:
                np.copyto(value.detach().numpy(), array)
                torch.autograd.graph.increment_version(value)
            else:
                value.detach().copy_(torch.tensor(array))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if len(self.param_groups) > len(self._lookups):
            raise InvalidArgumentError("make another Optimizer for further parameters")
        super().add_param_group(param_group)

    def _check_unchanged(self) -> None:
        # By value, because a write through `.data` leaves a tensor's version as it was.
        for (handle, value), pulled in zip(self._dense.items(), self._pulled, strict=True):
            if not _holds(value, pulled) and not _holds(value, handle.pull()):
                raise InvalidArgumentError(
                    f"{handle.name!r} was changed in the module, and a step would lose that. "
                    "Load weights before making the Optimizer, send them to the servers with "
                    "set_buffer and set_value_updated, or drop the change with pull()"
                )


def _holds(value: Tensor, array: Floats) -> bool:
    own = value.numpy(force=True)
    return np.array_equal(own, array.astype(own.dtype, copy=False))


def _check_unbound(bound: WeakValueDictionary[str, Tensor], named: dict[str, Tensor]) -> None:
    for name, value in named.items():
        if bound.get(name, value) is not value:
            gc.collect()  # A dropped model may live on in a cycle.
        if bound.get(name, value) is not value:
            raise InvalidArgumentError(
                f"this client keeps another tensor under {name!r}: give each model its own prefix="
            )


def _tie(lookups: list[TableModule]) -> None:
    """Gives the modules of one table one gradient, as tied weights have, so its norm is right."""
    shared = lookups[0].gradient
    if any(one.gradient.rows.requires_grad != shared.rows.requires_grad for one in lookups):
        raise InvalidArgumentError(f"freeze all the modules of {lookups[0].table.name!r}, or none")
    for lookup in lookups:
        if lookup.gradient is not shared and (pending := lookup.gradient.pending()) is not None:
            shared.add(pending)
            lookup.gradient.zero_grad()
        lookup.gradient = shared
