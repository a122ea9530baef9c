"""`from_onnx`: reads and checks a model, simplifies it, and hands it to the host."""

from __future__ import annotations

import copy
import gc
import math
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from . import hosts
from .core import weights
from .core.interrupts import interruptible
from .importers.simplifying import simplified

MAX_CHECKED_BYTES = 1 << 30  # the checker takes a serialised copy, which must be under 2 GiB
MIN_LARGE_ELEMENTS = 1 << 22  # of weights whose copies are worth a garbage collection
_FLOATS = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE
_importing = threading.Lock()  # ONNX Script's rules and TVM's importers keep global state


@interruptible()
def from_onnx(model: Any, shapes: Mapping[str, Sequence[int | str | None]] | None = None) -> Any:
    """An IRModule, with its weights bound, for an ONNX model or the path of one.

    `shapes` replaces the shapes of inputs, by name. An extent that is None or a name is dynamic.
    The model that is passed in stays as it is.
    """
    model = _read(model)
    _reshape_inputs(model.graph, shapes or {})
    matrices = (t for t in model.graph.initializer if len(t.dims) > 1 and t.data_type in _FLOATS)
    names = weights.entries((t.name, onnx.numpy_helper.to_array(t)) for t in matrices)
    is_large = sum(math.prod(t.dims) for t in model.graph.initializer) >= MIN_LARGE_ELEMENTS
    with _importing:
        for stage in (simplified, hosts.current().convert_onnx):
            model = stage(model)
            if is_large:
                gc.collect()  # each stage leaves its input's weights in a reference cycle
    if names:
        model["main"] = model["main"].with_attr(weights.ATTRIBUTE, names)
    return model


def outline(source: Any) -> onnx.ModelProto:
    """A model without its external data. An unsound one is empty: `from_onnx` reports it."""
    if isinstance(source, onnx.ModelProto):
        return source
    try:
        return onnx.load(source, "protobuf", load_external_data=False)
    except DecodeError:
        return onnx.ModelProto()


def weight_files(source: Any) -> set[Path]:
    """The files of a model's external data."""
    is_loaded, model = isinstance(source, onnx.ModelProto), outline(source)
    tensors = onnx.external_data_helper._get_all_tensors(model)
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    folder = Path() if is_loaded else Path(source).parent
    return {folder / entry.value for entry in entries if entry.key == "location"}


def _read(source: Any) -> Any:
    if not isinstance(source, (onnx.ModelProto, str, os.PathLike)):
        raise TypeError(f"model must be an onnx.ModelProto or a path: {type(source)}")
    is_loaded = isinstance(source, onnx.ModelProto)
    try:
        model: Any = copy.deepcopy(source) if is_loaded else onnx.load(source, "protobuf")
        for node in model.graph.node:
            node.name = node.name or next(iter(node.output), "")
        _check(model)
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        name, cause = "the model" if is_loaded else source, " ".join(str(error).split())
        raise ValueError(f"{name} is not a sound ONNX model: {cause}") from None
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    del model.graph.input[:]  # a weight that is also an input could not be folded
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # the first that allows this
    return model


def _check(model: onnx.ModelProto) -> None:
    """The checker asks for the rank of each input and output, which runtimes do not."""
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > MAX_CHECKED_BYTES:
        return
    values = (v.type for v in (*model.graph.input, *model.graph.output))
    tensors = (value.tensor_type for value in values if value.HasField("tensor_type"))
    unranked = [tensor for tensor in tensors if not tensor.HasField("shape")]
    for tensor in unranked:
        tensor.shape.SetInParent()
    onnx.checker.check_model(model)
    for tensor in unranked:
        tensor.ClearField("shape")


def _reshape_inputs(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[Any]]) -> None:
    inputs = {value.name: value.type.tensor_type for value in graph.input}
    if unknown := sorted(shapes.keys() - inputs.keys()):
        raise ValueError(f"shapes has {unknown}, but the model's inputs are {list(inputs)}")
    for name, shape in shapes.items():
        if inputs[name].HasField("shape") and len(shape) != len(inputs[name].shape.dim):
            raise ValueError(f"{name} has {len(inputs[name].shape.dim)} axes, not {len(shape)}")
        extents = [n if n is None or isinstance(n, str) else int(n) for n in shape]
        inputs[name].CopyFrom(
            onnx.helper.make_tensor_type_proto(inputs[name].elem_type, extents).tensor_type
        )
    for name, tensor in inputs.items():
        if not tensor.HasField("shape"):
            raise ValueError(f"the model does not tell the rank of {name}: give its shape")
        for axis, extent in enumerate(tensor.shape.dim):
            if extent.dim_value < 0 or not (extent.HasField("dim_value") or extent.dim_param):
                extent.dim_param = f"{name}_{axis}"
    _forget_shapes(graph)


def _forget_shapes(graph: onnx.GraphProto) -> None:
    """A tracer notes what it saw, even where that depends on the data, or on the old inputs."""
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            for value in attribute.g.input[2:]:  # what a loop carries may change its shape
                for extent in value.type.tensor_type.shape.dim:
                    extent.Clear()
            _forget_shapes(attribute.g)
