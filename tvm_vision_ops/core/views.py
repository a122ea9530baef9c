"""Strided views, through which a layer reads a tensor that is transposed, sliced or upsampled.

A view remembers the steps that made it. A graph's node stores that recipe, and its kernel replays
it on the extents that it is given at run time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .. import ir
from ..ir import Index, Value
from . import extents
from .extents import same

# The name of a method of `View`, followed by its arguments, for each step.
type Recipe = Sequence[Sequence[Any]]
# A reshape: (how many neighbouring axes merge, the extents that they split into), from the first
# axis to the last. In each group, one extent may be -1.
type Groups = Sequence[tuple[int, Sequence[int]]]


class Axis(NamedTuple):
    extent: Index
    stride: Index  # in elements
    repeat: int = 1  # how many neighbouring indices share each element

    def offset(self, index: Value) -> Index:
        return 0 if same(self.extent, 1) else index // self.repeat * self.stride

    def encloses(self, inner: Axis) -> bool:
        """Whether this axis and the one after it can be walked as one."""
        return self.repeat == inner.repeat == 1 and same(self.stride, inner.extent * inner.stride)


@dataclass(frozen=True, eq=False)
class View:
    axes: tuple[Axis, ...]
    start: Index = 0
    recipe: Recipe = ()
    conditions: tuple[bool | Value, ...] = ()  # under which its reshapes keep the size

    @classmethod
    def of(cls, shape: Sequence[Index], recipe: Recipe = ()) -> View:
        """A view of a row-major tensor."""
        view = cls(_row_major([extents.folded(n) for n in shape], 1))
        for method, *args in recipe:
            view = getattr(view, method)(*args)
        return view

    @property
    def shape(self) -> tuple[Index, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def is_unit_stride(self) -> bool:
        """Whether neighbours along the last axis are neighbours in memory."""
        last = self.axes[-1]
        return same(last.extent, 1) or (same(last.stride, 1) and last.repeat == 1)

    def permute(self, order: Sequence[int]) -> View:
        if list(order) == sorted(order):
            return self
        return self._then("permute", list(order), axes=tuple(self.axes[i] for i in order))

    def slice(self, axis: int, start: int, stop: int | None, step: int) -> View:
        """Slices as Python does, with a positive step. The axis must not be repeated."""
        extent, stride, _ = self.axes[axis]
        first, count = sliced(extent, start, stop, step)
        axes = self._with(axis, Axis(count, stride * step))
        return self._then(
            "slice", axis, start, stop, step, axes=axes, start=self.start + first * stride
        )

    def repeat(self, axis: int, times: int) -> View:
        """Nearest-neighbour upsampling along one axis."""
        extent, stride, repeat = self.axes[axis]
        axes = self._with(axis, Axis(extent * times, stride, repeat * times))
        return self._then("repeat", axis, times, axes=axes)

    def can_reshape(self, groups: Groups) -> bool:
        for old, shape in partition(self.axes, groups):
            axes = merged(old)
            splits = sum(n != 1 for n in shape) > 1
            if len(axes) > 1 or (splits and any(axis.repeat > 1 for axis in axes)):
                return False
        return True

    def reshape(self, groups: Groups) -> View:
        axes: list[Axis] = []
        conditions = list(self.conditions)
        for old, shape in partition(self.axes, groups):
            size = math.prod(axis.extent for axis in old)
            new = resolved(shape, size)
            conditions.append(math.prod(new) == size)
            if len(old) == len(new) == 1:
                axes.append(old[0]._replace(extent=new[0]))
                continue
            inner = next((a for a in reversed(old) if not same(a.extent, 1)), Axis(1, 1))
            axes += (a._replace(repeat=inner.repeat) for a in _row_major(new, inner.stride))
        return self._then("reshape", groups, axes=tuple(axes), conditions=tuple(conditions))

    def _with(self, place: int, axis: Axis) -> tuple[Axis, ...]:
        return *self.axes[:place], axis, *self.axes[place + 1 :]

    def _then(self, *step: Any, **changes: Any) -> View:
        return replace(self, recipe=(*self.recipe, step), **changes)


def _row_major(shape: Sequence[Index], stride: Index) -> tuple[Axis, ...]:
    return tuple(Axis(n, math.prod(shape[i + 1 :], start=stride)) for i, n in enumerate(shape))


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes that walk the same elements in the same order."""
    result: list[Axis] = []
    for axis in (axis for axis in axes if not same(axis.extent, 1)):
        if result and result[-1].encloses(axis):
            result[-1] = Axis(result[-1].extent * axis.extent, axis.stride)
        else:
            result.append(axis)
    return result


def partition(items: Sequence[Any], groups: Groups) -> list[tuple[Sequence[Any], Sequence[int]]]:
    """Each group's share of `items`, of which there is one for each axis, and its new extents."""
    rest = iter(items)
    return [([next(rest) for _ in range(count)], shape) for count, shape in groups]


def resolved(shape: Sequence[int], size: Index) -> list[Index]:
    """`shape`, with the extent that gives it `size` elements in the place of a -1."""
    return [extents.floor_div(size, -math.prod(shape)) if n == -1 else n for n in shape]


def sliced(extent: Index, start: int, stop: int | None, step: int) -> tuple[Index, Index]:
    """The first index of a slice, and how many it takes."""
    if isinstance(extent, int):
        indices = range(extent)[start:stop:step]
        return indices.start, len(indices)

    def place(index: int) -> Index:
        return ir.maximum(extent + index, 0) if index < 0 else index and ir.minimum(extent, index)

    first, end = place(start), extent if stop is None else place(stop)
    length = end if start == 0 else ir.maximum(end - first, 0)
    return first, extents.floor_div(length + (step - 1), step)


def groups_between(old: Sequence[Index], new: Sequence[Index]) -> Groups | None:
    """The finest groups that reshape `old` to `new`, or None if one has two dynamic extents."""
    front, old, new = _leading_groups(list(old), list(new))
    back, old, new = _leading_groups(old[::-1], new[::-1])
    middle = [(len(old), new[::-1])] if old or new else []
    pairs = [*front, *middle, *((count, shape[::-1]) for count, shape in reversed(back))]
    groups = [(count, [n if isinstance(n, int) else -1 for n in shape]) for count, shape in pairs]
    return groups if all(shape.count(-1) <= 1 for _, shape in groups) else None


def _leading_groups(
    old: list[Index], new: list[Index]
) -> tuple[list[tuple[int, list[Index]]], list[Index], list[Index]]:
    """The groups at the front whose sizes provably agree, and what is left of both shapes."""
    groups: list[tuple[int, list[Index]]] = []
    while True:
        counts = [(i, j) for i in range(len(old) + 1) for j in range(len(new) + 1) if i or j]
        counts.sort(key=lambda pair: (0 in pair and not (old and new), pair != (1, 1), sum(pair)))
        agreeing = ((i, j) for i, j in counts if same(math.prod(old[:i]), math.prod(new[:j])))
        if (found := next(agreeing, None)) is None:
            return groups, old, new
        groups.append((found[0], new[: found[1]]))
        old, new = old[found[0] :], new[found[1] :]
