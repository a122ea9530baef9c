"""Converters that stand in for those of Relay's ONNX importer. One that returns None declines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from tvm import relay
from tvm.relay.frontend.common import fold_constant, infer_shape, infer_type, shape_of

from .... import ir, ops
from ....importers import onnx as shared
from ....importers.plain.guards import CHECKED, IS_CHECKED
from ....ir.compat import Expr
from ..nodes import make_node
from .dynamic import channels_last, kept, sliced


def _number(tensor: Expr) -> Any:
    return tensor.data.numpy().item() if isinstance(tensor, relay.Constant) else tensor


def _constants(name: str, tensor: Expr) -> list[int]:
    if not isinstance(tensor, relay.Constant):
        raise ValueError(f"{name} must be a constant")
    return list(map(int, tensor.data.numpy()))


def _elements(vector: Expr) -> list[Any]:
    if isinstance(vector, relay.Constant):
        return _constants("", vector)
    return [relay.take(vector, relay.const(i)) for i in range(infer_shape(vector)[0])]


def _is_static(inputs: Any) -> bool:
    """Whether the first input's shape and the other inputs' values are constants."""
    x, *rest = inputs
    has_shape = all(isinstance(extent, int) for extent in infer_shape(x))
    return has_shape and all(
        tensor is None or isinstance(tensor, relay.Constant) for tensor in rest
    )


def _cumsum(inputs: Any, attributes: Any) -> Expr:
    x, axis, tensor = inputs[0], _number(inputs[1]), infer_type(inputs[0]).checked_type
    if isinstance(axis, int):
        return make_node(shared.cumsum(x, axis, tensor.dtype, attributes))
    each = [
        make_node(shared.cumsum(x, n, tensor.dtype, attributes)) for n in range(len(tensor.shape))
    ]
    return make_node(ops.gather(relay.stack(each, 0), relay.reshape(axis, [])))


def _shape(inputs: Any, attributes: Any) -> Expr:
    """Relay's own overlooks an `end` that has no `start`."""
    axes = range(len(infer_shape(inputs[0])))[attributes.get("start") : attributes.get("end")]
    return relay.take(shape_of(inputs[0]), relay.const(list(axes), ir.INDEX))


def _slice(inputs: Any, attributes: Any) -> Expr:
    x, shape = inputs[0], infer_shape(inputs[0])
    if _is_static(inputs):
        return None
    starts, ends = (
        attributes.get(n) or _elements(inputs[i]) for i, n in ((1, "starts"), (2, "ends"))
    )
    axes = (
        attributes.get("axes", range(len(starts)))
        if inputs[3] is None
        else _constants("axes", inputs[3])
    )
    steps = [1] * len(starts) if inputs[4] is None else _constants("steps", inputs[4])
    for axis, *cut in zip(axes, starts, ends, steps, strict=True):
        if all(isinstance(n, int) for n in (shape[axis], *cut)):  # so that the extent stays known
            x = relay.take(x, relay.const(list(range(shape[axis])[slice(*cut)]), ir.INDEX), axis)
        else:
            x = sliced(x, axis, *cut)
    return x


def _top_k(inputs: Any, attributes: Any) -> Any:
    """To Relay, a count of 0 means all."""
    count, axis = (
        attributes["k"] if "k" in attributes else _number(inputs[1]),
        attributes.get("axis", -1),
    )
    axis %= len(infer_shape(inputs[0]))
    is_ascending = not attributes.get("largest", 1)
    if _is_static(inputs) and count:
        return relay.topk(inputs[0], count, axis, is_ascend=is_ascending, dtype=ir.INDEX)
    if isinstance(count, int):
        return make_node(ops.topk(inputs[0], count, axis, largest=not is_ascending))
    indices = sliced(relay.argsort(inputs[0], axis, is_ascending, ir.INDEX), axis, 0, count)
    return relay.TupleWrapper(relay.Tuple([relay.gather(inputs[0], axis, indices), indices]), 2)


def _pad(inputs: Any, attributes: Any) -> Expr:
    """Relay's own overlooks `axes`, and the value too if an input follows it."""
    if inputs[1] is None or attributes.get("mode", b"constant") != b"constant":
        if inputs[3] is not None:
            raise NotImplementedError("axes is supported only in the constant mode")
        return None
    tensor, amounts = infer_type(inputs[0]).checked_type, relay.reshape(inputs[1], [2, -1])
    if inputs[3] is not None:
        axes = [axis % len(tensor.shape) for axis in _constants("axes", inputs[3])]
        places = [axes.index(n) if n in axes else len(axes) for n in range(len(tensor.shape))]
        amounts = relay.take(relay.nn.pad(amounts, [(0, 0), (0, 1)]), relay.const(places), 1)
    filler = relay.const(0, tensor.dtype) if inputs[2] is None else relay.reshape(inputs[2], [])
    return relay.nn.pad(inputs[0], fold_constant(relay.transpose(amounts)), fold_constant(filler))


def _expand(inputs: Any, attributes: Any) -> Expr:
    """Relay's own takes the larger of two extents, so that a 1 does not become 0."""
    if _is_static(inputs):
        return None
    shapes = shape_of(inputs[0]), inputs[1]
    lengths = [infer_shape(shape)[0] for shape in shapes]
    own, wanted = (
        relay.nn.pad(shape, [(max(lengths) - n, 0)], 1)
        for shape, n in zip(shapes, lengths, strict=True)
    )
    shape = relay.where(relay.equal(own, relay.const(1, ir.INDEX)), wanted, own)
    return relay.broadcast_to(inputs[0], fold_constant(shape))


def _clip(inputs: Any, attributes: Any) -> Expr:
    """Relay's own overlooks a constant bound, unless both are, and is wrong if they cross."""
    x, bounds = inputs[0], (inputs[1], inputs[2])
    known = [bound.data.numpy() for bound in bounds if isinstance(bound, relay.Constant)]
    if attributes.keys() & {"min", "max"} or (len(known) == 2 and known[0] <= known[1]):
        return None
    for limit, bound in zip((relay.maximum, relay.minimum), bounds, strict=True):
        x = x if bound is None else limit(x, relay.reshape(bound, []))
    return x


def _cast(inputs: Any, attributes: Any) -> Expr:
    """From float64 straight to float16, TVM's runtime gives wrong results."""
    is_to_half = attributes["to"] == onnx.TensorProto.FLOAT16
    if is_to_half and infer_type(inputs[0]).checked_type.dtype == "float64":
        return relay.cast(relay.cast(inputs[0], "float32"), "float16")
    return None


def _constant(inputs: Any, attributes: Any) -> Expr:
    value = shared.constant(attributes)
    return None if value is None else relay.const(value, value.dtype.name)


def _gather_nd(inputs: Any, attributes: Any) -> Expr:
    """Relay's own reads stray memory for a negative index."""
    x, indices, first = inputs[0], relay.cast(inputs[1], ir.INDEX), attributes.get("batch_dims", 0)
    *others, depth = infer_shape(indices)
    extents = relay.take(shape_of(x), relay.const(list(range(first, first + depth))))
    wrapped = indices + relay.cast(indices < relay.const(0, ir.INDEX), ir.INDEX) * extents
    return relay.gather_nd(x, relay.transpose(wrapped, [-1, *range(len(others))]), first, depth)


def _split(inputs: Any, attributes: Any) -> Any:
    """Relay's own has no shorter last part."""
    axis, count = attributes.get("axis", 0), attributes.get("num_outputs", 1)
    size = infer_shape(inputs[0])[axis]
    if not isinstance(size, int) or size % count == 0:
        return None
    step = -(-size // count)
    return relay.split(inputs[0], [step * n for n in range(1, count)], axis)


def _matmul(inputs: Any, attributes: Any) -> Expr:
    """Relay's own builds a kernel for each step of its shape arithmetic, and for each weight."""
    shapes = list(map(infer_shape, inputs))
    if not all(len(s) >= 2 and all(isinstance(n, int) and n for n in s) for s in shapes):
        return None
    (a, b), batch = inputs, np.broadcast_shapes(*(shape[:-2] for shape in shapes))

    def stacked(x: Expr, shape: tuple[int, ...]) -> Expr:
        whole = x if shape[:-2] == batch else relay.broadcast_to(x, [*batch, *shape[-2:]])
        return relay.reshape(whole, [-1, *shape[-2:]])

    if len(shapes[1]) == 2:
        is_weight = isinstance(b, relay.Constant)
        b = relay.const(b.data.numpy().T.copy(), b.data.dtype) if is_weight else relay.transpose(b)
        product = relay.nn.dense(relay.reshape(a, [-1, shapes[0][-1]]) if batch else a, b)
    else:
        a, b = map(stacked, inputs, shapes)
        product = relay.nn.batch_matmul(a, relay.transpose(b, [0, 2, 1]))
    return relay.reshape(product, [*batch, shapes[0][-2], shapes[1][-1]]) if batch else product


CONVERTERS: dict[str, Callable[[Any, Any], Any]] = {
    "Cast": _cast,
    CHECKED: lambda inputs, attributes: make_node(shared.checked(inputs, attributes)),
    "Clip": _clip,
    "Constant": _constant,
    "CumSum": _cumsum,
    "Expand": _expand,
    "DeformConv": lambda inputs, attributes: make_node(shared.deform_conv(inputs, attributes)),
    "Gather": lambda x, a: relay.take(x[0], x[1], a.get("axis", 0)) if IS_CHECKED in a else None,
    "GatherND": _gather_nd,
    "GridSample": lambda inputs, attributes: make_node(shared.grid_sample(inputs, attributes)),
    "MatMul": _matmul,
    "NonMaxSuppression": lambda x, a: kept(shared.non_max_suppression(list(x), a, _number)),
    "Pad": _pad,
    "Resize": lambda x, a: (call := shared.resize(x[0], a)) and make_node(call),
    "RoiAlign": lambda inputs, attributes: channels_last(shared.roi_align(attributes), *inputs),
    "Shape": _shape,
    "Slice": _slice,
    "Split": _split,
    "TopK": _top_k,
}
