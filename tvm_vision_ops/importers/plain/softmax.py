"""Softmax and its kin. Before opset 13 they run over all axes from `axis` on."""

from __future__ import annotations

import math

from .tensors import Call, Rule, Tensor

_SINCE_ONE_AXIS = 13


def _axes(call: Call) -> range:
    rank, is_old = call[0].rank, call.opset < _SINCE_ONE_AXIS
    first = call.attributes.get("axis", 1 if is_old else -1) % rank
    return range(first, rank if is_old else first + 1)


def _logarithms(call: Call) -> Tensor:
    shifted = call[0] - call[0].reduce("Max", *_axes(call), keepdims=True)
    return shifted - shifted.apply("Exp").reduce("Sum", *_axes(call), keepdims=True).apply("Log")


def _softmax(call: Call) -> list[Tensor] | None:
    if call.opset >= _SINCE_ONE_AXIS or call.attributes.get("axis") == -1 or len(_axes(call)) == 1:
        return None
    return [_logarithms(call).apply("Exp")]


def _hardmax(call: Call) -> list[Tensor]:
    x, axes = call[0], _axes(call)
    parts = range(axes.start), axes, range(axes.stop, x.rank)
    shape = [math.prod(map(x.extent, part), start=call.constant(1, "int64")) for part in parts]
    first = call.make("ArgMax", [x.reshape(shape)], "int64", axis=1)
    is_first = first.equals(shape[1].arange().reshape([-1, 1]))
    return [is_first.astype(x.dtype).apply("Reshape", x.extents())]


RULES: dict[str, Rule] = {
    "Hardmax": _hardmax,
    "LogSoftmax": lambda call: [_logarithms(call)],
    "Softmax": _softmax,
}
