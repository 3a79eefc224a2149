"""What the tracer sees in place of embeddings: plain gathers that touch no rows."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shoal.errors import InvalidArgumentError, ShapeError
from shoal.parameter import Table
from shoal.torch.embedding import Embedding, EmbeddingBag
from shoal.torch.weights import exported_rows


class _Gather(torch.autograd.Function):
    """Takes any ids, because it does not look at them."""

    @staticmethod
    def forward(context: Any, weight: Tensor, ids: Tensor) -> Tensor:
        return torch.zeros(*ids.shape, weight.shape[1], dtype=weight.dtype, device=ids.device)

    @staticmethod
    def symbolic(graph: Any, weight: Any, ids: Any) -> Any:
        return graph.op("Gather", weight, ids)


class StandIn(nn.Module):
    def __init__(self, original: Any, source: Tensor | Table, weight: nn.Parameter) -> None:
        super().__init__()
        self.weight = weight
        self.embedding_dim = original.embedding_dim
        self.num_embeddings = source.shape[0]
        self.padding_idx: int | None = original.padding_idx
        self.mode: str | None = getattr(original, "mode", None)
        self._include_last_offset = getattr(original, "include_last_offset", False)
        self._masks_padding = getattr(original, "masks_padding", False)
        parameter = original.gradient.rows if isinstance(source, Table) else source
        self.is_trained: bool = parameter.requires_grad
        self._forward_pre_hooks = original._forward_pre_hooks
        self._forward_hooks = original._forward_hooks
        # Not as an attribute, which would make a tensor a second parameter.
        self._source = [source]

    @property
    def source(self) -> Tensor | Table:
        return self._source[0]

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        rows: Tensor = _Gather.apply(self.weight, input)
        if self.mode is None:
            return rows * (input != self.padding_idx).unsqueeze(-1) if self._masks_padding else rows
        if input.dim() != (2 if offsets is None else 1):
            raise ShapeError("bags are 2-D ids, or 1-D ids with offsets")
        if per_sample_weights is not None:
            rows = rows * per_sample_weights.unsqueeze(-1)
        if self.padding_idx is None:
            return self._pool(rows, offsets, self.mode)
        present = (input != self.padding_idx).unsqueeze(-1)
        mask = present.to(rows.dtype)
        if self.mode == "max":
            rows = torch.where(present, rows, torch.finfo(rows.dtype).min)
            return self._pool(rows, offsets, "max") * self._pool(mask, offsets, "max")
        total = self._pool(rows * mask, offsets, "sum")
        return (
            total if self.mode == "sum" else total / self._pool(mask, offsets, "sum").clamp(min=1)
        )

    def _pool(self, rows: Tensor, offsets: Tensor | None, mode: str) -> Tensor:
        if offsets is None:
            return {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[mode](rows, 1)
        if mode == "max":
            raise InvalidArgumentError("an exported EmbeddingBag with mode='max' needs 2-D ids")
        places = torch.arange(rows.size(0), device=rows.device)
        return functional.embedding_bag(
            places, rows, offsets, mode=mode, include_last_offset=self._include_last_offset
        )


def stand_in_for(module: nn.Module, placeholders: dict[object, nn.Parameter]) -> StandIn | None:
    """`placeholders` keeps one tensor for each source that has none that the tracer can use."""
    forward = type(module).forward
    source: Any
    if forward in (Embedding.forward, EmbeddingBag.forward):
        source = module.table
    elif forward in (nn.Embedding.forward, nn.EmbeddingBag.forward):
        source = module.weight
        if module.max_norm is not None or module.scale_grad_by_freq:
            raise InvalidArgumentError(
                f"{module}: max_norm and scale_grad_by_freq have no ONNX form"
            )
        if not isinstance(source, nn.Parameter):
            return None
        if not source.is_meta:
            return StandIn(module, source, source)
    else:
        return None
    if source not in placeholders:
        one_row = torch.zeros(1, source.shape[1])
        placeholders[source] = nn.Parameter(one_row.expand(exported_rows(source), -1))
    return StandIn(module, source, placeholders[source])
