"""Converters that stand in for those of Relax's ONNX importer. One that returns None declines."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
from tvm import relax

from .... import ir, ops
from ....importers import onnx as shared
from ....importers.plain.guards import CHECKED
from ....ir import Index
from ....ir.compat import Expr
from ..nodes import make_node
from .dynamic import Dynamic
from .shapes import dtype_of, is_constant


def _number(tensor: Expr) -> Any:
    return tensor.value.numpy().item() if is_constant(tensor) else tensor


def _constants(graph: Dynamic, name: str, tensor: Expr) -> list[int]:
    numbers = graph.integers(tensor)
    if not all(isinstance(number, int) for number in numbers):
        raise ValueError(f"{name} must be a constant")
    return numbers  # type: ignore[return-value]


def _is_static(graph: Dynamic, inputs: Any) -> bool:
    """Whether the first input's shape and the other inputs' values are constants."""
    x, *rest = inputs
    has_shape = all(isinstance(extent, int) for extent in graph.of(x))
    return has_shape and all(tensor is None or is_constant(tensor) for tensor in rest)


def _nms(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    return graph.kept(shared.non_max_suppression(list(inputs), attributes, _number))


def _cumsum(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    x, axis = inputs[0], _number(inputs[1])
    if isinstance(axis, int):
        return make_node(shared.cumsum(x, axis, dtype_of(x), attributes))
    each = [make_node(shared.cumsum(x, n, dtype_of(x), attributes)) for n in range(x.ty.ndim)]
    return make_node(ops.gather(relax.op.stack(each), graph.reshape(axis, [])))


def _reshape(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    own, wanted = graph.of(inputs[0]), graph.integers(inputs[1])
    is_from_data = graph.formulas(inputs[1]) is None
    if not attributes.get("allowzero"):
        for axis, (length, extent) in enumerate(zip(own, wanted, strict=False)):
            if is_from_data:
                wanted[axis] = ir.select(ir.as_value(extent) == 0, length, extent)
            elif graph.is_same(extent, 0):
                wanted[axis] = length
    return graph.reshape(inputs[0], wanted, is_from_data=is_from_data)


def _flatten(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    shape, axis = graph.of(inputs[0]), attributes.get("axis", 1)
    return graph.reshape(inputs[0], [math.prod(shape[:axis]), math.prod(shape[axis:])])


def _squeeze(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    shape = graph.of(inputs[0])
    axes = attributes.get("axes") if inputs[1] is None else _constants(graph, "axes", inputs[1])
    if axes is None:
        if not _is_static(graph, inputs):
            raise ValueError("without axes, the rank of the result depends on the data")
        return None
    gone = {axis % len(shape) for axis in axes}
    return graph.reshape(inputs[0], [n for axis, n in enumerate(shape) if axis not in gone])


def _slice(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    starts, ends = (
        attributes.get(n) or graph.integers(inputs[i]) for i, n in ((1, "starts"), (2, "ends"))
    )
    axes, steps = attributes.get("axes", range(len(starts))), [1] * len(starts)
    axes = axes if inputs[3] is None else _constants(graph, "axes", inputs[3])
    steps = steps if inputs[4] is None else _constants(graph, "steps", inputs[4])
    return graph.slice(
        inputs[0], dict(zip(axes, zip(starts, ends, steps, strict=True), strict=True))
    )


def _split(graph: Dynamic, inputs: Any, attributes: Any) -> Any:
    x, axis, count = inputs[0], attributes.get("axis", 0), attributes["tvm_custom"]["num_outputs"]
    sizes = attributes.get("split") if inputs[1] is None else graph.integers(inputs[1])
    sizes = sizes or [ir.ceil_div(ir.as_value(graph.of(x)[axis]), count)] * count
    cuts = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    parts = [graph.slice(x, {axis: (start, end, 1)}) for start, end in cuts]
    return parts if count > 1 else parts[0]


def _pad(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    x, rank = inputs[0], inputs[0].ty.ndim
    if (mode := attributes.get("mode", b"constant").decode()) != "constant":
        if inputs[1] is not None and min(_constants(graph, "pads", inputs[1])) < 0:
            raise NotImplementedError("only the constant mode can crop")
        if mode != "reflect":
            return None
    amounts = attributes.get("pads") or graph.integers(inputs[1])
    axes = range(rank) if inputs[3] is None else _constants(graph, "axes", inputs[3])
    before: list[Index] = [0] * rank
    after = list(before)
    for i, axis in enumerate(axes):
        before[axis], after[axis] = amounts[i], amounts[len(axes) + i]
    filler = (
        relax.const(attributes.get("value", 0), dtype_of(x)) if inputs[2] is None else inputs[2]
    )
    widths = [n for pair in zip(before, after, strict=True) for n in pair]
    is_plain = is_constant(filler) and all(isinstance(n, int) and n >= 0 for n in widths)
    if is_plain and dtype_of(x) == "float32" and rank == 4:  # a layer may absorb this one
        return relax.op.nn.pad(graph.shaped(x), widths, mode, _number(filler))
    return graph.pad(x, before, after, filler) if mode == "constant" else None


def _top_k(graph: Dynamic, inputs: Any, attributes: Any) -> Any:
    (count,) = [attributes["k"]] if "k" in attributes else graph.integers(inputs[1])
    largest = bool(attributes.get("largest", 1))
    return graph.top(inputs[0], count, attributes.get("axis", -1), largest=largest)


def _fill(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    given = attributes.get("value")
    value = np.zeros(1, "float32") if given is None else onnx.numpy_helper.to_array(given)
    return graph.expand(relax.const(value.reshape(()), value.dtype.name), graph.integers(inputs[0]))


def _range(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    if "int" not in (dtype := dtype_of(inputs[0])) or not is_constant(inputs[2]):
        return None
    (start,), (stop,) = map(graph.integers, inputs[:2])
    return graph.arange(start, stop, _constants(graph, "delta", inputs[2])[0], dtype)


def _compress(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    if "axis" in attributes:
        return graph.compress(inputs[0], inputs[1], attributes["axis"] % inputs[0].ty.ndim)
    return graph.compress(graph.reshape(inputs[0], [-1]), inputs[1], 0)


def _extreme(find: Callable[..., Expr], graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    if attributes.get("select_last_index"):
        return None
    return find(inputs[0], attributes.get("axis", 0), bool(attributes.get("keepdims", 1)))


def _einsum(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    """As an operator, where Relax's own emits a kernel, so that `finish` sees what it sums."""
    return relax.op.einsum(list(inputs), attributes["equation"].decode())


def _roi_align(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    count = graph.of(inputs[1])[0]
    boxes, images = graph.assume(inputs[1], [count, 4]), graph.assume(inputs[2], [count])
    return graph.channels_last(shared.roi_align(attributes), inputs[0], boxes, images)


def _shaped(graph: Dynamic, inputs: Any) -> list[Expr | None]:
    return [x if x is None else graph.shaped(x) for x in inputs]


def _constant(graph: Dynamic, inputs: Any, attributes: Any) -> Expr:
    value = shared.constant(attributes)
    return None if value is None else relax.const(value, value.dtype.name)


def _settle_size(graph: Dynamic, inputs: Any, attributes: Any) -> None:
    """Relax wants a constant, though it ignores the batch, which is all that is usually unknown."""
    if inputs[3] is not None:
        inputs[2] = None  # opset 11 has empty scales there
    if inputs[3] is not None and not is_constant(inputs[3]):
        sides = graph.integers(inputs[3])[2:]
        if not all(isinstance(side, int) for side in sides):
            raise NotImplementedError("the height and the width must be constants")
        inputs[3] = relax.const([0, 0, *sides], ir.INDEX)


def _widen_indices(graph: Dynamic, inputs: Any, attributes: Any) -> None:
    if dtype_of(inputs[1]) != ir.INDEX:
        inputs[1] = graph.shaped(relax.op.astype(inputs[1], ir.INDEX))


def _name_updates(graph: Dynamic, inputs: Any, attributes: Any) -> None:
    """Relax must be able to prove that their extents are those of the others."""
    shape, (*leading, depth) = graph.of(inputs[0]), graph.of(inputs[1])
    assert isinstance(depth, int)
    pairs = zip(shape[depth:], graph.of(inputs[2])[len(leading) :], strict=True)
    shape[depth:] = [own if isinstance(own, int) else other for own, other in pairs]
    inputs[0] = graph.assume(inputs[0], shape)
    inputs[2] = graph.assume(inputs[2], leading + shape[depth:])


def _name_batches(graph: Dynamic, inputs: Any, attributes: Any) -> None:
    """Relax finds no shape for a product where a dynamic extent of the batch meets a static one."""
    shapes = [graph.of(x) for x in inputs]
    for place, (own, other) in enumerate((shapes, shapes[::-1])):
        for axis in range(-min(map(len, shapes)), -2):
            if not isinstance(own[axis], int) and isinstance(other[axis], int) and other[axis] != 1:
                own[axis] = other[axis]
                inputs[place] = graph.assume(inputs[place], own)


# These change the inputs, for Relax's own converter.
PREPARERS = {
    "GatherND": _widen_indices,
    "MatMul": _name_batches,
    "Resize": _settle_size,
    "ScatterND": _name_updates,
}
CONVERTERS: dict[str, Callable[[Dynamic, Any, Any], Any]] = {
    "ArgMax": partial(_extreme, relax.op.argmax),
    "ArgMin": partial(_extreme, relax.op.argmin),
    CHECKED: lambda graph, inputs, given: make_node(shared.checked(inputs, given)),
    "Compress": _compress,
    "Constant": _constant,
    "ConstantOfShape": _fill,
    "CumSum": _cumsum,
    "DeformConv": lambda graph, inputs, given: make_node(
        shared.deform_conv(_shaped(graph, inputs), given)
    ),
    "GridSample": lambda graph, inputs, given: make_node(
        shared.grid_sample(_shaped(graph, inputs), given)
    ),
    "Resize": lambda graph, x, given: (call := shared.resize(x[0], given)) and make_node(call),
    "Einsum": _einsum,
    "Expand": lambda graph, inputs, _: graph.expand(inputs[0], graph.integers(inputs[1])),
    "Flatten": _flatten,
    "Gather": lambda graph, inputs, given: graph.take(inputs[0], inputs[1], given.get("axis", 0)),
    "Max": lambda graph, inputs, _: reduce(relax.op.maximum, inputs),
    "Min": lambda graph, inputs, _: reduce(relax.op.minimum, inputs),
    "NonMaxSuppression": _nms,
    "NonZero": lambda graph, inputs, _: graph.nonzero(inputs[0]),
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "RoiAlign": _roi_align,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda graph, inputs, _: graph.tile(inputs[0], graph.integers(inputs[1])),
    "TopK": _top_k,
}
