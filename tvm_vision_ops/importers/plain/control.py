"""If and Loop, whose results ONNX Script leaves without types."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir

from .tensors import Call, Rule


def _annotate(call: Call, result: Any, like: Any, added_axes: int = 0) -> None:
    """With the dtype and the rank alone, since the extents may change."""
    if result.shape is None and like.shape is not None:
        result.type, result.shape = (
            like.type,
            onnx_ir.Shape([None] * (added_axes + len(like.shape))),
        )
        call.has_changed = True


def _if(call: Call) -> None:
    first, second = (call.attributes[f"{name}_branch"].outputs for name in ("then", "else"))
    for result, a, b in zip(call.node.outputs, first, second, strict=False):
        if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
            _annotate(call, result, a)


def _loop(call: Call) -> None:
    """The limit and the condition become scalars, and the condition covers a limit of zero."""
    node, defaults = call.node, ((np.iinfo("int64").max, "int64"), (True, "bool"))
    limit, holds = (
        call.constant(*default) if given is None else given.reshape([1]).take(0)
        for given, default in zip(map(call.optional, (0, 1)), defaults, strict=True)
    )
    call.substitute({0: limit, 1: holds & (limit > 0)})
    call.finish()
    carried = node.inputs[2:]
    for result, like in zip(node.outputs, carried, strict=False):
        _annotate(call, result, like)
    items = call.attributes["body"].outputs[1 + len(carried) :]
    for result, like in zip(node.outputs[len(carried) :], items, strict=False):
        _annotate(call, result, like, 1)


RULES: dict[str, Rule] = {"If": _if, "Loop": _loop}
