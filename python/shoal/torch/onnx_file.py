"""Puts named and marked weights into a traced graph, and writes the file."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import onnx

from shoal.errors import InvalidArgumentError
from shoal.torch.weights import Weight

_KIND_KEY = "pkg.torch.export.graph_signature.InputSpec.kind"
_MOST_BYTES_INSIDE = 64 << 20
# Shape inference cannot read tensors that are outside the file.
_LEAST_BYTES_OUTSIDE = 1024


def write_model(traced: bytes, weights: dict[str, Weight], path: Path) -> None:
    """The graph has weights among its inputs, under the keys of `weights`."""
    model = onnx.load_from_string(traced)
    model.producer_name = "shoal.torch"
    used = {value.name: weights[value.name] for value in model.graph.input if value.name in weights}
    inputs = [value for value in model.graph.input if value.name not in used]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    names = {value.name for value in (*model.graph.input, *model.graph.output)}
    for weight in used.values():
        if weight.name in names:
            raise InvalidArgumentError(
                f"{weight.name!r} names a weight and an input or output: set input_names or "
                "output_names"
            )
    _rename_inputs(model.graph, {name: weight.name for name, weight in used.items()})

    data_path = path.with_name(f"{path.name}.data")
    with contextlib.ExitStack() as files:
        model_file = files.enter_context(_replacing(path))
        is_large = sum(map(_byte_size, used.values())) > _MOST_BYTES_INSIDE
        data_file = files.enter_context(_replacing(data_path)) if is_large else None
        for weight in used.values():
            tensor = _add_initializer(model.graph, weight)
            if data_file is None or _byte_size(weight) < _LEAST_BYTES_OUTSIDE:
                tensor.raw_data = b"".join(piece.tobytes() for piece in weight.pieces())
                continue
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=data_path.name)
            tensor.external_data.add(key="offset", value=str(data_file.tell()))
            tensor.external_data.add(key="length", value=str(_byte_size(weight)))
            data_file.writelines(piece.data for piece in weight.pieces())
        model_file.write(model.SerializeToString())


def _byte_size(weight: Weight) -> int:
    return math.prod(weight.shape) * weight.dtype.itemsize


def _rename_inputs(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename_inputs(attribute.g, names)


def _add_initializer(graph: onnx.GraphProto, weight: Weight) -> onnx.TensorProto:
    data_type = onnx.helper.np_dtype_to_tensor_dtype(weight.dtype)
    tensor: onnx.TensorProto = graph.initializer.add(
        name=weight.name, dims=weight.shape, data_type=data_type
    )
    tensor.metadata_props.add(key=_KIND_KEY, value="PARAMETER" if weight.is_trained else "BUFFER")
    if weight.declared_rows == -1:
        return tensor
    if weight.padding_idx is not None:
        tensor.metadata_props.add(key="shoal.padding_idx", value=str(weight.padding_idx))
    if weight.declared_rows is not None:
        tensor.metadata_props.add(key="shoal.rows", value=str(weight.declared_rows))
        tensor.metadata_props.add(key="shoal.init", value="normal 0 1")
    return tensor


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` whole, or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
