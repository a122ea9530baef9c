"""Relax's operators, as nodes of a network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tvm_ffi
from tvm import s_tir

from ....core.operands import Shape
from ....ir import compat
from ....ir.compat import tir
from ....network import arithmetic, movement, operators
from ....network.arithmetic import apply, multiply, scaled
from ....network.graph import Node, UnplannableError, constant
from ....network.movement import reshape, static
from ...layers import calls
from ...layers.calls import Translation, affine, integers, plain


def _expand_dims(attrs: Any, x: Node) -> Node:
    rank, extents = x.rank + len(attrs.axis), iter(x.shape)
    added = {axis % rank for axis in integers(attrs.axis)}
    return reshape(x, [1 if axis in added else next(extents) for axis in range(rank)])


def _strided_slice(attrs: Any, x: Node, axes: Shape, *bounds: Shape) -> Node:
    for axis, *cut in zip(axes, *bounds, strict=True):
        x = movement.sliced(x, static(axis), *map(static, cut))
    return x


def _view(attrs: Any, x: Node, shape: Shape | None, dtype: None, offset: int | None) -> Node:
    """A window on the memory of `x`, if it is a slice."""
    whole, wanted = (list(map(static, extents)) for extents in (x.shape, shape or ()))
    starts = np.unravel_index(min(static(offset or 0) // 4, math.prod(whole) - 1), whole)
    axis = next((i for i, n in enumerate(wanted) if n != 1), 0)
    is_slice = len(wanted) == x.rank and wanted[axis + 1 :] == whole[axis + 1 :]
    if not is_slice or any(starts[axis + 1 :]) or static(offset or 0) % 4:
        raise UnplannableError("it is no slice")
    for i, start in enumerate(integers(starts)):
        x = movement.sliced(x, i, start, start + wanted[i])
    return x


def _pad(attrs: Any, x: Node) -> Node:
    amounts = np.reshape(integers(attrs.pad_width), (-1, 2)).tolist()
    return calls.pad(x, amounts, str(attrs.pad_mode), float(attrs.pad_value))


def _layer_norm(attrs: Any, x: Node, scale: Node, shift: Node) -> Node:
    axes = [axis % x.rank for axis in integers(attrs.axes)]
    if axes != sorted(axes):
        raise UnplannableError("its axes are out of order")
    shape = [n if axis in axes else 1 for axis, n in enumerate(x.shape)]
    weights = affine(attrs, reshape(scale, shape), reshape(shift, shape))
    return scaled(arithmetic.normalize(x, axes, float(attrs.epsilon)), None, *weights)


def _group_norm(attrs: Any, x: Node, scale: Node, shift: Node) -> Node:
    axis = int(attrs.channel_axis) % x.rank
    if {axis, *(n % x.rank for n in integers(attrs.axes))} != set(range(1, x.rank)):
        raise UnplannableError("it does not reduce all spatial axes")
    groups = int(getattr(attrs, "num_groups", 0)) or static(x.shape[axis])
    normal = arithmetic.group_norm(x, axis, groups, float(attrs.epsilon))
    return scaled(normal, axis, *affine(attrs, scale, shift))


def _attention(attrs: Any, *tensors: Node) -> Node:
    """On [batch, sequence, heads, depth]."""
    query, key, value = (movement.permute(x, [0, 2, 1, 3]) for x in tensors[:3])
    if attrs.causal_mask or attrs.window_size or query.shape[1] != key.shape[1]:
        raise UnplannableError("it has a mask, or shares its keys between heads")
    scale = static(query.shape[3]) ** -0.5 if attrs.scale is None else float(attrs.scale)
    scores = multiply(operators.matmul(query, movement.permute(key, [0, 1, 3, 2])), scale)
    scores = arithmetic.add(scores, *tensors[3:]) if tensors[3:] else scores
    return movement.permute(operators.matmul(arithmetic.softmax(scores, -1), value), [0, 2, 1, 3])


def _pixel_shuffle(attrs: Any, x: Node) -> Node:
    side = int(attrs.upscale_factor)
    if x.rank != 4:
        raise UnplannableError("its input is no batch of images")
    return calls.channels_last(x, "NCHW", "", lambda x: operators.depth_to_space(x, side, False))


def _take(attrs: Any, x: Node, indices: Any) -> Node:
    if not isinstance(indices, np.ndarray) or attrs.axis is None:
        raise UnplannableError("its indices are no slice")
    return movement.take(x, indices, int(attrs.axis))


def _where(attrs: Any, condition: Any, a: Node, b: Node) -> Node:
    if condition is None:
        raise UnplannableError("its condition is no constant")
    return apply("where_positive", constant(condition), a, b)


def bounding(function: Any) -> str:
    """Whether a kernel is the "maximum" or the "minimum" of a tensor and a scalar. Relax's ONNX
    importer lowers Clip to those at once.
    """
    statement = getattr(function, "body", None)
    while isinstance(statement, (s_tir.SBlockRealize, tir.For)):
        statement = getattr(statement, "block", statement).body
    if not isinstance(statement, tir.BufferStore) or len(function.params) != 3:
        return ""
    name = {tir.Max: "maximum", tir.Min: "minimum"}.get(type(value := statement.value), "")
    loads = [x for x in ((value.a, value.b) if name else ()) if isinstance(x, compat.Load)]
    found = [(load.source, list(load.indices)) for load in loads]
    wanted = [(function.params[0], list(statement.indices)), (function.params[1], [])]
    return name if tvm_ffi.structural_equal(found, wanted) else ""


def _concat(attrs: Any, parts: Sequence[Node]) -> Node:
    if attrs.axis is None:
        raise UnplannableError("it has no axis")
    return movement.concat(parts, int(attrs.axis))


TRANSLATIONS: dict[str, Translation] = calls.TRANSLATIONS | {
    "astype": lambda _, x: x,
    "clip": plain(arithmetic.clip),
    "concat": _concat,
    "expand_dims": _expand_dims,
    "flatten": lambda _, x: reshape(x, [-1]),
    "image.resize2d": calls.resize2d,
    "matmul": plain(operators.matmul),
    "memory.ensure_zero_offset": lambda _, x: x,
    "memory.view": _view,
    "nn.attention": _attention,
    "nn.attention_bias": _attention,
    "nn.gelu": plain(arithmetic.gelu),
    "nn.gelu_tanh": plain(arithmetic.gelu_tanh),
    "nn.group_norm": _group_norm,
    "nn.instance_norm": _group_norm,
    "nn.layer_norm": _layer_norm,
    "nn.leakyrelu": calls.leaky_relu,
    "nn.pad": _pad,
    "nn.pixel_shuffle": _pixel_shuffle,
    "nn.silu": lambda _, x: multiply(x, apply("sigmoid", x)),
    "permute_dims": calls.transpose,
    "reshape": plain(reshape),
    "square": lambda _, x: multiply(x, x),
    "strided_slice": _strided_slice,
    "take": _take,
    "where": _where,
    "variance": lambda a, x: arithmetic.variance(x, calls.reduced_axes(a, x), bool(a.keepdims)),
}
