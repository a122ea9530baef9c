"""Pools, with `auto_pad` and `ceil_mode` made explicit padding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .tensors import Call, Rule, Tensor
from .windows import SINCE_PADS_ARE_INPUTS, Window


def _pool(call: Call) -> list[Tensor] | None:
    window, given = Window(call), call.attributes
    if (pads := window.explicit()) is None:
        return _same_pool(call, window)
    before, after = pads[: window.rank], pads[window.rank :]
    wider = after
    if given.get("ceil_mode") and not window.auto.startswith("SAME"):
        # Room for a window that runs over the end, but none for one that starts beyond it.
        triples = zip(after, window.strides, window.spans, strict=True)
        wider = [max(pad, min(pad + stride, span) - 1) for pad, stride, span in triples]
    if not given.get("count_include_pad") or wider == after:
        call.set(auto_pad=None, ceil_mode=None, pads=before + wider)
        return None
    # The padding counts, but that room does not.
    x, amounts = call[0], [0, 0, *before, 0, 0, *after]
    if call.opset < SINCE_PADS_ARE_INPUTS:
        x = x.apply("Pad", pads=amounts)
    else:
        x = x.apply("Pad", call.constant(amounts, "int64"))
    room = [0] * window.rank + [a - b for a, b in zip(wider, after, strict=True)]
    kept = {name: given[name] for name in ("kernel_shape", "strides", "dilations") if name in given}
    return [x.apply("AveragePool", pads=room, **kept)]


def _same_pool(call: Call, window: Window) -> list[Tensor]:
    x, given = call[0], call.attributes | {"auto_pad": None, "ceil_mode": None}
    if call.kind == "MaxPool":
        lowest = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return [window.padded(x, x.like(lowest)).apply("MaxPool", **given)]
    means = window.padded(x, x.like(0)).apply("AveragePool", **given)
    if given.get("count_include_pad"):
        return [means]
    ones = x.like(1).apply("Expand", x.extents())
    return [means / window.padded(ones, x.like(0)).apply("AveragePool", **given)]


def _norm_pool(call: Call) -> list[Tensor]:
    x, given = call[0], dict(call.attributes)
    p, taps = given.pop("p", 2), math.prod(given["kernel_shape"])
    if given.get("ceil_mode"):
        raise NotImplementedError("ceil_mode is supported only in MaxPool and AveragePool")
    means = (
        x.apply("Abs").apply("Pow", x.like(p)).apply("AveragePool", count_include_pad=1, **given)
    )
    return [(means * taps).apply("Pow", x.like(1 / p))]


def _max_pool(call: Call) -> list[Tensor] | None:
    """With the place of each maximum, if that is asked for: the first of equal ones."""
    results = _pool(call)
    if len(call.node.outputs) == 1 or not call.node.outputs[1].name:
        return results
    if results:
        raise NotImplementedError("the indices need static extents, or explicit pads")
    x, window, given = call[0], Window(call), call.attributes
    is_column_major, rank = given.pop("storage_order", 0), window.rank
    largest, sides = x.apply("MaxPool", **given), [x.extent(2 + n) for n in range(rank)]
    taps, place, is_outside = x, call.constant(0, "int64"), call.constant(False, bool)
    for n, side in enumerate(sides):  # each axis becomes two: the windows, and their taps
        within = np.arange(0, window.spans[n], given.get("dilations", [1] * rank)[n])
        starts = largest.extent(2 + n).arange() * window.strides[n] - window.pads[n]
        at = starts.reshape([-1, 1]) + within
        taps = taps.take(at.clip(0, side - 1), 2 + 2 * n)
        at = at.reshape([0, 0] + [1, 1] * (rank - 1 - n))
        place, is_outside = place * side + at, is_outside | (at < 0) | (at > side - 1)
    sizes: list[Any] = [size for n in range(rank) for size in (largest.extent(2 + n), 1)]
    area = math.prod(sides[1:], start=sides[0])
    is_passed = is_outside | (taps < largest.reshape([0, 0, *sizes]))
    first = place.where(is_passed, area - 1).reduce("Min", *range(3, 2 + 2 * rank, 2))
    if is_column_major:
        rest, first = first, first.like(0)
        for side in reversed(sides):
            rest, first = rest / side, first * side + (rest - rest / side * side)
    planes = (x.extent(0) * x.extent(1)).arange().reshape([x.extent(0), -1, *[1] * rank])
    return [largest, first + planes * area]


def _unpool(call: Call) -> list[Tensor]:
    x, window = call[0], Window(call)
    shape = [x.extent(0), x.extent(1)]
    for n, (stride, span) in enumerate(zip(window.strides, window.spans, strict=True)):
        shape.append((x.extent(2 + n) - 1) * stride + span - sum(window.pads[n :: window.rank]))
    if (wanted := call.optional(2)) is not None:
        shape = [wanted.take(axis) for axis in range(x.rank)]
    zeros = x.like(0).apply("Expand", math.prod(shape[1:], start=shape[0]).reshape([1]))
    return [zeros.apply("ScatterElements", call[1].reshape([-1]), x.reshape([-1])).reshape(shape)]


RULES: dict[str, Rule] = {
    "AveragePool": _pool,
    "LpPool": _norm_pool,
    "MaxPool": _max_pool,
    "MaxUnpool": _unpool,
}
