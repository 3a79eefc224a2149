"""Writes a module as an ONNX file that trains as the module would."""

import copy
import inspect
import io
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from shoal.errors import InvalidArgumentError
from shoal.torch.stand_ins import StandIn, stand_in_for
from shoal.torch.weights import Weight, weight_of

_OPSET = 20


def export(
    module: nn.Module,
    example_inputs: Tensor | Sequence[Tensor] | Mapping[str, Tensor],
    path: str | os.PathLike[str],
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> Path:
    """Traces the module in training mode, and leaves it as it was. It needs the `onnx` package.

    The first dimension of every input and output is the batch. Inputs are by default named like the
    arguments of `forward`. Outputs are named like the keys of a returned dict, or else "output", or
    "output_0", "output_1" and so on. Weights past 64 MiB go to `path` + ".data".
    """
    from shoal.torch.onnx_file import write_model  # The rest of shoal.torch needs no `onnx`.

    call, inputs = _named_inputs(module, example_inputs)
    traced = _Traced(_traceable_copy(module), call)
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        # What PyTorch says about its own code is nothing that the user could act on.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"torch\.")
        warnings.filterwarnings("ignore", message=".*num_batches_tracked")
        with _DetachWarning():
            outputs = _named_outputs(call(traced.module, *inputs.values()))
        inputs, outputs = _renamed(inputs, input_names), _renamed(outputs, output_names)
        graph = io.BytesIO()
        # Weights stay out of the exporter's reach, so that it can merge, fold and copy none.
        torch.onnx.export(
            traced,
            tuple(inputs.values()),
            graph,
            dynamo=False,
            opset_version=_OPSET,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            export_params=False,
            keep_initializers_as_inputs=True,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={
                name: {0: "batch"} for name, value in (inputs | outputs).items() if value.dim() > 0
            },
        )
    write_model(graph.getvalue(), _weights(module, traced.module), Path(path))
    return Path(path)


class _Traced(nn.Module):
    """Takes and returns plain tensors, whatever the module does."""

    def __init__(self, module: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.module = module
        self._call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(_named_outputs(self._call(self.module, *inputs)).values())


class _DetachWarning(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.detach, torch.detach) and args[0].requires_grad:
            warnings.warn("ONNX has no detach(): gradients will flow through it", stacklevel=2)
        return func(*args, **(kwargs or {}))


def _named_inputs(
    module: nn.Module, examples: Tensor | Sequence[Tensor] | Mapping[str, Tensor]
) -> tuple[Callable[..., Any], dict[str, Tensor]]:
    """How to call a module with the inputs in order, and the inputs."""
    if isinstance(examples, Tensor):
        examples = [examples]
    values = list(examples.values() if isinstance(examples, Mapping) else examples)
    if not all(isinstance(value, Tensor) for value in values):
        raise InvalidArgumentError("example_inputs must be a tensor, or a tuple or dict of tensors")
    # The tracer would take one tensor given twice for one input, and batch norm needs two rows.
    has_one_row = all(value.shape[:1] == (1,) for value in values)
    values = [torch.cat([value, value]) if has_one_row else value.clone() for value in values]
    if isinstance(examples, Mapping):
        return (
            lambda target, *inputs: target(**dict(zip(examples, inputs, strict=True))),
            dict(zip(examples, values, strict=True)),
        )
    arguments = inspect.signature(module.forward).parameters.values()
    names = [one.name for one in arguments if one.kind <= one.POSITIONAL_OR_KEYWORD]
    names += [f"input_{i}" for i in range(len(names), len(values))]
    return lambda target, *inputs: target(*inputs), dict(zip(names, values, strict=False))


def _named_outputs(result: Any) -> dict[str, Tensor]:
    if isinstance(result, Tensor):
        return {"output": result}
    if isinstance(result, tuple | list):
        names = getattr(result, "_fields", [f"output_{i}" for i in range(len(result))])
        result = dict(zip(names, result, strict=True))
    if not isinstance(result, Mapping) or not all(isinstance(v, Tensor) for v in result.values()):
        raise InvalidArgumentError("the module must return a tensor, or a tuple or dict of tensors")
    return dict(result)


def _renamed(tensors: dict[str, Tensor], names: Sequence[str] | None) -> dict[str, Tensor]:
    if names is None:
        return tensors
    if len(set(names)) != len(tensors) or len(names) != len(tensors):
        raise InvalidArgumentError(f"{list(tensors)} need as many distinct names, got {names}")
    return dict(zip(names, tensors.values(), strict=True))


def _traceable_copy(module: nn.Module) -> nn.Module:
    """Shares the parameters, has buffers of its own, and has stand-ins for the embeddings."""
    replaced: dict[int, Any] = {id(value): value for value in module.parameters()}
    placeholders: dict[object, nn.Parameter] = {}
    for part in module.modules():
        if (stand_in := stand_in_for(part, placeholders)) is not None:
            replaced[id(part)] = stand_in
    traceable: nn.Module = copy.deepcopy(module, replaced)
    for name, value in traceable.state_dict().items():
        if isinstance(value, Tensor) and value.is_meta:
            raise InvalidArgumentError(
                f"{name!r} is on the meta device, as only an embedding may be"
            )
    # A module in training mode may have parts that were put in evaluation mode on purpose.
    return traceable if module.training else traceable.train()


def _weights(module: nn.Module, traceable: nn.Module) -> dict[str, Weight]:
    """By the names that the tracer knows, which include each alias of a shared tensor."""
    # Tracing has moved the copy's running statistics.
    tensors = dict(module.named_parameters(remove_duplicate=False))
    tensors |= dict(module.named_buffers(remove_duplicate=False))
    weights = {name: weight_of(name, tensor) for name, tensor in tensors.items()}
    paddings: dict[int, set[int | None]] = {}
    lookups = {
        f"{path}.weight".removeprefix("."): part
        for path, part in traceable.named_modules(remove_duplicate=False)
        if isinstance(part, StandIn | nn.Embedding)
    }
    for name, part in lookups.items():
        if isinstance(part, StandIn):
            weights[name] = weight_of(name, part.source)
            weights[name].is_trained = part.is_trained
        paddings.setdefault(id(part.weight), set()).add(part.padding_idx)
    for name, part in lookups.items():
        if name in weights and len(paddings[id(part.weight)]) == 1:
            weights[name].padding_idx = part.padding_idx
    return {f"module.{name}": weight for name, weight in weights.items()}
