"""The operators that move elements and compute nothing.

Each moves a permutation of its input to its result: f(permute(x)) is built as permute(f(x)). So do
those of `arithmetic`. The permutations around neighbouring channels-last layers then meet and
cancel, and the layout is carried through the graph.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import extents, views
from ..core.extents import same, same_shape
from ..core.views import View
from ..ir import Index, Value, compat
from .graph import Node, UnplannableError, constant, derive

Order = Sequence[int]


def inverse(order: Order) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def unpermuted(x: Node) -> tuple[Node, Order]:
    """The tensor that `x` is a permutation of, and that permutation."""
    return (x.inputs[0], x.args[0]) if x.kind == "permute" else (x, range(x.rank))


def permute(x: Node, order: Order) -> Node:
    if x.array is not None:
        return constant(x.array.transpose(order))
    inner, first = unpermuted(x)
    combined = [first[axis] for axis in order]
    return inner if combined == sorted(combined) else _view(inner, "permute", combined)


def move_last(x: Node, axes: Sequence[int]) -> list[int]:
    """A permutation of `x` that ends in `axes`, and keeps the others as they are in memory."""
    axes = [axis % x.rank for axis in axes]
    return [axis for axis in inverse(unpermuted(x)[1]) if axis not in axes] + axes


def reshape(x: Node, shape: Sequence[Index]) -> Node:
    """One extent may be -1."""
    if x.array is not None and all(isinstance(n, int) for n in shape):
        return constant(x.array.reshape(shape))
    shape = [_remainder(x, shape) if same(n, -1) else extents.folded(n) for n in shape]
    if same_shape(x.shape, shape):
        return x
    if x.kind == "reshape" and views.groups_between(x.inputs[0].shape, shape):
        return reshape(x.inputs[0], shape)
    if (groups := views.groups_between(x.shape, shape)) is None:
        raise UnplannableError("it splits an axis into several of dynamic extent")
    if x.kind != "permute":
        return _view(x, "reshape", groups)

    # The groups are put in the order in which they lie in memory, and reshaped there.
    def place(group: tuple[Sequence[int], Sequence[int], Any]) -> int:
        return max((x.args[0][axis] for axis in group[0] if not same(x.shape[axis], 1)), default=-1)

    new_axes = iter(range(len(shape)))
    parts = views.partition(range(x.rank), groups)
    moved = sorted(((old, [next(new_axes) for _ in new], new) for old, new in parts), key=place)
    ordered = permute(x, [axis for old, _, _ in moved for axis in old])
    reshaped = _view(ordered, "reshape", [(len(old), new) for old, _, new in moved])
    return permute(reshaped, inverse([axis for _, new, _ in moved for axis in new]))


def _remainder(x: Node, shape: Sequence[Index]) -> Index:
    """The extent for a -1. If it is dynamic, any name will do: the groups work it out."""
    size, others = math.prod(x.shape), -math.prod(shape)
    if isinstance(size, int) and isinstance(others, int):
        return size // others
    return Value(compat.tir.Var("n", "int64"))


def with_rank(x: Node, rank: int, axis: int | None = None) -> Node:
    """`x` with leading extents of 1, or else with them around a vector that goes along `axis`."""
    before = rank - x.rank if axis is None else axis % rank
    return reshape(x, [1] * before + [*x.shape] + [1] * (rank - x.rank - before))


def sliced(x: Node, axis: int, start: int, stop: int | None, step: int = 1) -> Node:
    axis %= x.rank
    if x.array is not None:
        return constant(x.array[(slice(None),) * axis + (slice(start, stop, step),)])
    if step < 0:
        raise UnplannableError("it slices backwards")
    if isinstance(extent := x.shape[axis], int):
        start, stop, _ = slice(start, stop).indices(extent)
        if stop <= start:
            raise UnplannableError("its result is empty")
    if (start, step) == (0, 1) and (stop is None or same(stop, extent)):
        return x
    if x.kind == "permute":
        return permute(sliced(x.inputs[0], x.args[0][axis], start, stop, step), x.args[0])
    if x.kind == "concat" and x.args[0] != axis:
        return concat([sliced(part, axis, start, stop, step) for part in x.inputs], x.args[0])
    if x.kind == "concat" and step == 1 and stop is not None and isinstance(extent, int):
        ends: list[Any] = [0, *itertools.accumulate(part.shape[axis] for part in x.inputs)]
        spans = zip(x.inputs, itertools.pairwise(ends), strict=True)
        within = [(part, first) for part, (first, end) in spans if first < stop and start < end]
        return concat([sliced(p, axis, max(start - at, 0), stop - at) for p, at in within], axis)
    return _view(x, "slice", axis, start, stop, step)


def split(x: Node, axis: int, cuts: int | Sequence[int]) -> list[Node]:
    """At the given places, or into so many parts."""
    if isinstance(cuts, int):
        step = extents.ceil_div(static(x.shape[axis]), cuts)
        cuts = range(step, step * cuts, step)
    return [sliced(x, axis, a, b) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def take(x: Node, indices: Any, axis: int) -> Node:
    """For indices that are a number, or a vector in even steps."""
    axis, places = axis % x.rank, indices.ravel().tolist()
    step = places[1] - places[0] if len(places) > 1 else 1
    is_slice = places and step > 0 and places == list(range(places[0], places[-1] + 1, step))
    if not is_slice or places[0] < 0 or places[-1] >= static(x.shape[axis]):
        raise UnplannableError("its indices are no slice")
    part = sliced(x, axis, places[0], places[-1] + 1, step)
    return reshape(part, [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])


def repeat(x: Node, axis: int, times: int) -> Node:
    if times == 1:
        return x
    if x.kind == "permute":
        return permute(repeat(x.inputs[0], x.args[0][axis], times), x.args[0])
    if x.kind == "concat":
        return concat([repeat(part, axis, times) for part in x.inputs], x.args[0])
    return _view(x, "repeat", axis, times)


def concat(parts: Sequence[Node], axis: int) -> Node:
    axis %= parts[0].rank
    if all(part.array is not None for part in parts):
        return constant(np.concatenate([part.array for part in parts], axis))
    order = unpermuted(max(parts, key=lambda part: (part.array is None, part.size)))[1]
    axis, inner = order[axis], list[Node]()
    for part in (permute(part, inverse(order)) for part in parts):
        joined = _joined_slices(inner[-1], part, axis) if inner else None
        inner = [*inner[:-1], joined] if joined else [*inner, part]
    return permute(_extended(inner, axis), order)


def _extended(parts: Sequence[Node], axis: int) -> Node:
    """A concatenation, from an earlier one of all but the last part if there is one."""
    if len(parts) == 1:
        return parts[0]
    known, shape = parts[0].derived, list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    inputs = [start, parts[-1]] if (start := known.get((axis, *parts[:-1]))) else parts
    return known.setdefault((axis, *parts), derive("concat", inputs, (axis,), shape))


def _joined_slices(a: Node, b: Node, axis: int) -> Node | None:
    """The one slice that two neighbouring ones make."""
    if not (a.kind == b.kind == "slice" and a.inputs == b.inputs):
        return None
    start, middle, stop = a.args[1], b.args[1], b.args[2]
    is_next = a.args == (axis, start, middle, 1) and b.args == (axis, middle, stop, 1)
    is_static = isinstance(a.inputs[0].shape[axis], int)
    return sliced(a.inputs[0], axis, start, stop) if is_next and is_static else None


def stack(parts: Sequence[Node], axis: int) -> Node:
    axis %= parts[0].rank + 1
    return concat([reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]]) for x in parts], axis)


def pad(x: Node, amounts: Sequence[Sequence[int]], filler: float | None) -> Node:
    """Pads by (before, after) on each axis. Without a `filler`, it reflects."""
    if x.array is not None and filler is not None:
        return constant(np.pad(x.array, amounts, constant_values=filler))
    x, order = unpermuted(x)
    for axis, (before, after) in zip(order, amounts, strict=True):
        if min(before, after) < 0:
            raise UnplannableError("it crops")
        if filler is None:
            places = [*range(before, 0, -1), *range(-2, -2 - after, -1)]
            lines = [sliced(x, axis, i, i + 1) for i in places]
            x = concat([*lines[:before], x, *lines[before:]], axis)
        elif before or after:
            shape = (n + before + after if i == axis else n for i, n in enumerate(x.shape))
            x = derive("pad", [x], (axis, before, after, filler), shape)
    return permute(x, order)


def flip(x: Node, axis: int) -> Node:
    """Reverses a short axis."""
    return concat([sliced(x, axis, i, i + 1) for i in range(static(x.shape[axis]))][::-1], axis)


def relaid(x: Node, old: str, new: str) -> Node:
    """Between layouts such as "NCHW" and "NHWC"."""
    if sorted(old) != sorted(new) or not old.isupper():
        raise UnplannableError(f"it has the layouts {old} and {new}")
    return permute(x, [old.index(letter) for letter in new])


def static(extent: Index) -> int:
    if not isinstance(extent, int):
        raise UnplannableError("an extent that it needs to know is dynamic")
    return extent


def _view(x: Node, method: str, *args: Any) -> Node:
    return derive(method, [x], args, getattr(View.of(x.shape), method)(*args).shape)
