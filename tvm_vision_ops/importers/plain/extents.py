"""Follows the small tensors in which exporters compute shapes, where only some extents are static.

What is static becomes a constant. ONNX's shape inference can then carry it further.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir

from .. import formulas
from .tensors import Call, Rule, Tensor


@dataclass(frozen=True)
class Dynamic:
    """An extent. Those of one name are equal."""

    name: object


def shape_of(value: Any) -> list[int | Dynamic]:
    return [
        n if isinstance(n, int) else Dynamic(n.value or (value, axis))
        for axis, n in enumerate(value.shape)
    ]


def _elements(value: Any, opset: int, known: dict[Any, Any]) -> Any:
    """An array of integers, `Dynamic` extents and Nones, or None if it is no such small tensor."""
    if value not in known:
        known[value] = _followed(value, opset, known)
    return known[value]


def _followed(value: Any, opset: int, known: dict[Any, Any]) -> Any:
    if (constant := onnx_ir.convenience.get_const_tensor(value)) is not None:
        is_small = (
            constant.dtype == onnx_ir.DataType.INT64
            and constant.size <= formulas.MAX_FOLLOWED_ELEMENTS
        )
        return constant.numpy().astype(object) if is_small else None
    node, shape = value.producer(), value.shape
    is_small = (
        shape is not None
        and shape.is_static()
        and math.prod(shape) <= formulas.MAX_FOLLOWED_ELEMENTS
    )
    if node is None or not is_small or value.dtype != onnx_ir.DataType.INT64:
        return None
    call, blank = Call(node, opset), np.full(shape.numpy(), None)
    if call.kind == "Shape" and node.inputs[0].shape is not None:
        cut = slice(call.attributes.get("start"), call.attributes.get("end"))
        return formulas.objects(shape_of(node.inputs[0])[cut])
    if call.kind not in (*formulas.MOVES, "Cast", "Identity"):
        return blank
    inputs = [x and _elements(x, opset, known) for x in node.inputs]
    if any(a is None and x is not None for a, x in zip(inputs, node.inputs, strict=True)):
        return blank
    if call.kind in ("Cast", "Identity"):
        return inputs[0]
    moved = formulas.move(call.kind, inputs, call.attributes)
    return blank if moved is None else np.reshape(np.asarray(moved, object), blank.shape)


def elements(call: Call, value: Any) -> Any:
    return _elements(value, call.opset, {})


def _fold(call: Call) -> list[Tensor] | None:
    found = elements(call, call.node.outputs[0])
    is_static = found is not None and all(isinstance(n, int) for n in found.flat)
    return [call.constant(found, "int64")] if is_static else None


def _equal(call: Call) -> list[Tensor] | None:
    """An extent is never negative. torch's `expand` compares its shape with -1."""
    a, b = elements(call, call[0].value), call[1].array
    if a is None or b is None or not all(isinstance(n, (int, Dynamic)) for n in a.flat):
        return None
    return [call.constant(a == b, bool)] if (b < 0).all() else None


def _where(call: Call) -> list[Tensor] | None:
    condition, result = call[0].array, call.node.outputs[0].shape
    if condition is None or not condition.size or condition.any() != condition.all():
        return None
    chosen = call[1 if condition.all() else 2]
    return (
        [chosen]
        if chosen.is_static and result is not None and chosen.shape == tuple(result)
        else None
    )


def _reshape(call: Call) -> list[Tensor] | None:
    """Where each dynamic extent stays on its axis, the shape becomes a constant."""
    if call[0].is_static and call[0].value.shape == call.node.outputs[0].shape:
        return [call[0]]
    wanted = None if call[1].array is not None else elements(call, call[1].value)
    if wanted is None or call[0].shape is None or None in wanted.tolist():
        return _fold(call)
    own, shape = shape_of(call[0].value), wanted.tolist()
    stays = [isinstance(n, Dynamic) and own[axis : axis + 1] == [n] for axis, n in enumerate(shape)]
    others = [n for n, is_same in zip(shape, stays, strict=True) if not is_same]
    if not all(isinstance(n, int) and n for n in others):
        return None
    rest: list[Any] = [n for axis, n in enumerate(own) if stays[axis : axis + 1] != [True]]
    if -1 in others and all(isinstance(n, int) and n for n in rest):
        shape[shape.index(-1)] = math.prod(rest) // -math.prod(others)
    return [call[0].reshape([0 if is_same else n for n, is_same in zip(shape, stays, strict=True)])]


RULES: dict[str, Rule] = dict.fromkeys(("Gather", "Slice"), _fold)
RULES |= {"Equal": _equal, "Reshape": _reshape, "Where": _where}
