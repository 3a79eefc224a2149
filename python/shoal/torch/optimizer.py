"""An optimizer whose state and arithmetic are on the servers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shoal._arguments import Choice
from shoal.client import Client
from shoal.errors import InvalidArgumentError
from shoal.parameter import Gradient, Parameter, Table
from shoal.torch.embedding import TableModule, merge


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
        self._dense: dict[Parameter, Tensor] = {
            client.create(
                prefix + name, value.numpy(force=True), optimizer, schedule=schedule
            ): value
            for name, value in module.named_parameters()
            if value.requires_grad
        }
        self._lookups: dict[Table, list[TableModule]] = {}
        for part in module.modules():
            if isinstance(part, TableModule):
                self._lookups.setdefault(client.table(part.table.name), []).append(part)
        if not self._dense and not self._lookups:
            raise InvalidArgumentError("the module has nothing to train")

        dense_lr = next((handle.config.optimizer["lr"] for handle in self._dense), 0.0)
        groups: list[dict[str, Any]] = [{"params": list(self._dense.values()), "lr": dense_lr}]
        for table in self._lookups:
            groups.append({"params": [], "table": table.name, "lr": table.config.optimizer["lr"]})
        super().__init__(groups, {})
        self.pull()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Pushes every gradient as one update, then pulls the new values.

        A parameter with no gradient is left alone; in a group, it has one of zeros.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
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
            taken = [gradient for lookup in lookups for gradient in lookup.take_gradients()]
            if taken or pushes_all:
                gradients[table] = replace(merge(table, taken), lr=float(group["lr"]))
        if gradients:
            self.client.push(gradients, clip_norm=self.clip_norm)
        self.pull()
        return loss

    def pull(self) -> None:
        """Gives the module the servers' latest dense values, all of one instant."""
        for value, array in zip(self._dense.values(), self.client.pull(self._dense), strict=True):
            # PyTorch has no read-only tensors, so NumPy makes the copy where it can.
            if value.is_cpu:
                np.copyto(value.detach().numpy(), array)
                torch.autograd.graph.increment_version(value)
            else:
                value.detach().copy_(torch.tensor(array))

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        for lookups in self._lookups.values():
            for lookup in lookups:
                lookup.zero_grad()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if len(self.param_groups) > len(self._lookups):
            raise InvalidArgumentError("make another Optimizer for further parameters")
        super().add_param_group(param_group)
