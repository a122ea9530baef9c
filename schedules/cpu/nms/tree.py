"""A packed R-tree of boxes, for scenes that defeat a grid: sizes far apart, or one shared centre.

The boxes are put in k-d order, by class, size and centre. A leaf is one vector of them, and a node
one vector of its children's bounds. The nodes come first, numbered as in a heap.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.detection.geometry import scatter
from tvm_vision_ops.ops.detection.greedy import Problem

from ..simd import Simd, reduce, set_lanes
from .boxes import Columns, Item, fields_of
from .size_classes import HUGE, TINY
from .statistics import centre

MAX_SIZE_RATIO = 16  # boxes that differ more are parted by size before they are by place
MAX_DEPTH = 11  # for 2^30 boxes, with eight children to a node
_IOU_MARGIN = 1 - 1e-4  # covers rounding


class _Bounds(NamedTuple):
    """Upper bounds for some boxes. A lower bound is kept negated."""

    minus_x1: Value
    minus_y1: Value
    x2: Value
    y2: Value
    width: Value
    height: Value
    minus_area: Value
    label: Value
    minus_label: Value

    @classmethod
    def of(cls, item: Item) -> _Bounds:
        (x1, y1, x2, y2, area, _), label = item.box, _hashed_label(item)
        return cls(*map(ir.let, (-x1, -y1, x2, y2, x2 - x1, y2 - y1, -area, label, -label)))

    def may_overlap(self, item: Item, iou: Value) -> Value:
        box, label = item.box, _hashed_label(item)
        width = ir.let(ir.minimum(self.x2, box.x2) + ir.minimum(self.minus_x1, -box.x1))
        height = ir.let(ir.minimum(self.y2, box.y2) + ir.minimum(self.minus_y1, -box.y1))
        shared = ir.let(ir.minimum(width, self.width) * ir.minimum(height, self.height))
        union = box.area + ir.maximum(-self.minus_area - shared, 0)
        is_enough = (width > 0) & (height > 0) & (shared + TINY >= union * iou)
        return (is_enough | (iou < 0)) & (self.label >= label) & (self.minus_label >= -label)


def _hashed_label(item: Item) -> Value:
    """Short enough to be exact as a float."""
    dtype, lanes = item.box.area.dtype, item.box.area.lanes
    if item.label is None:
        return ir.constant(0, dtype).broadcast(lanes)
    return ir.let((scatter(item.label) >> 8).astype("int32").astype(dtype))


def _features(item: Item) -> list[Value]:
    x1, y1, x2, y2, *_ = item.box
    sizes = ir.let(x2 - x1), ir.let(y2 - y1)
    return [*sizes, centre(x1, x2), centre(y1, y2), _hashed_label(item)]


class BoxTree:
    """It has room for `capacity` boxes, which stays untouched until `build`."""

    def __init__(self, simd: Simd, problem: Problem, capacity: Value) -> None:
        self.simd, self.threshold, lanes = simd, problem.iou_threshold, simd.lanes
        self.dtype, room = self.threshold.dtype, ir.let(simd.round_up(capacity) + lanes)
        dtypes, groups = [*Columns.dtypes(problem), "int32"], ir.let(2 * (room // lanes + lanes))
        self._live, bounds, self._ends, *columns = ir.scratch(
            (groups, "uint32"),  # for each node and leaf, a bit for each lane that still has boxes
            (groups * len(_Bounds._fields), self.dtype),
            (room, "int32"),
            *((room, dtype) for dtype in dtypes * 2),
        )
        self._bounds = bounds.reshape(groups // lanes, len(_Bounds._fields), lanes)
        self._columns, self._spare = columns[: len(dtypes)], columns[len(dtypes) :]
        self._items, self._places = Columns(self._columns[:-1]), self._columns[-1]
        self._nodes, self._upright_threshold = ir.var(0), problem.upright_threshold

    @property
    def is_built(self) -> Value:
        return self._nodes > 0

    def build(self, items: Columns, size: Value, is_wanted: Callable[[Value], Value]) -> None:
        """Of those of the first `size` items whose places are wanted."""
        simd, count = self.simd, ir.var(0)
        for start in ir.loop(0, size, simd.lanes):
            item, places = items.load(start, simd.lanes), ir.let(simd.ids(start))
            wanted = simd.first(size - start) & (item.box.area > 0) & is_wanted(places)
            simd.append(count, wanted, *zip(self._columns, [*fields_of(item), places], strict=True))
        self._order(ir.let(count))
        self._summarise(ir.let(count))

    def _order(self, count: Value) -> None:
        """Splits ranges, from left to right, until each fits in half a leaf or is all alike."""
        start, depth = ir.var(0), ir.var(1)
        self._ends[0] = count
        with ir.while_(depth > 0):
            end = ir.let(self._ends[depth - 1].astype(ir.INDEX))
            middle = ir.var(end)
            with ir.when(end - start > self.simd.lanes // 2):
                middle.set(self._partition(start, end, *self._pivot(start, end)))
            with ir.when(middle < end):
                self._ends[depth] = middle
                depth += 1
            with ir.otherwise():
                start.set(end)
                depth += -1

    def _pivot(self, start: Value, end: Value) -> tuple[Value, Value]:
        """The number of the feature that varies most, in box sizes, and its middle."""
        simd = self.simd
        extremes = [[self._lowest() for _ in "-+"] for _ in range(5)]
        for first in ir.loop(start, end, simd.lanes):
            features = _features(self._items.load(first, simd.lanes))
            for feature, (minus_least, most) in zip(features, extremes, strict=True):
                self._raise(minus_least, -feature, end - first)
                self._raise(most, feature, end - first)
        ranges = [(-reduce(ir.maximum, a), reduce(ir.maximum, b)) for a, b in extremes]
        choice, pivot, best = ir.var(0), ir.var(math.inf, self.dtype), ir.var(0, self.dtype)
        for number, (low, high) in enumerate(ranges):
            spread, middle = ir.let((high - low) / ranges[number % 2][0]), centre(low, high)
            if number < 2:
                spread = ir.select(spread > MAX_SIZE_RATIO, spread * HUGE, spread)
                middle = ir.let(ir.sqrt(low) * ir.sqrt(high))
            with ir.when((low < high) & ((spread >= best) | (number == 4))):
                choice.set(number)
                best.set(spread)
                pivot.set(ir.select((low <= middle) & (middle < high), middle, low))
        return ir.let(choice), ir.let(pivot)

    def _partition(self, start: Value, end: Value, choice: Value, pivot: Value) -> Value:
        """Moves the boxes up to the pivot to the front. Returns where the others begin."""
        simd, left, right = self.simd, ir.var(start), ir.var(0)
        beyond = [ir.let(column.load(end, simd.lanes)) for column in self._columns]
        for first in ir.loop(start, end, simd.lanes):
            vectors = [ir.let(column.load(first, simd.lanes)) for column in self._columns]
            feature, *others = _features(self._items.load(first, simd.lanes))
            for number, other in enumerate(others, 1):
                feature = ir.let(ir.select(choice == number, other, feature))
            inside = simd.first(end - first)
            simd.append(
                left, inside & (feature <= pivot), *zip(self._columns, vectors, strict=True)
            )
            simd.append(right, inside & (feature > pivot), *zip(self._spare, vectors, strict=True))
        for first in ir.loop(0, right, simd.lanes):
            for column, spare in zip(self._columns, self._spare, strict=True):
                column[left + first] = spare.load(first, simd.lanes)
        for column, vector in zip(self._columns, beyond, strict=True):
            column[end] = vector  # whole vectors have been written past the end
        return left

    def _summarise(self, count: Value) -> None:
        """Group g is lane (g - 1) % lanes of node (g - 1) // lanes."""
        lanes, leaves = self.simd.lanes, ir.let(ir.ceil_div(count, self.simd.lanes))
        self._nodes.set(ir.maximum(ir.ceil_div(leaves - 1, lanes - 1), 1))
        groups = ir.let(self._nodes + leaves)
        for step in ir.loop(groups):
            group = ir.let(groups - 1 - step)
            size, bounds = (
                ir.var(groups - 1 - group * lanes),
                [self._lowest() for _ in _Bounds._fields],
            )
            with ir.when(group >= self._nodes):
                first = ir.let((group - self._nodes) * lanes)
                size.set(count - first)
                for bound, own in zip(
                    bounds, _Bounds.of(self._items.load(first, lanes)), strict=True
                ):
                    self._raise(bound, own, size)
            with ir.otherwise():
                for bound, own in zip(bounds, self._children(group), strict=True):
                    self._raise(bound, own, size)
            self._live[group] = (1 << ir.minimum(size, lanes)) - 1
            with ir.when(group > 0):
                for field, bound in enumerate(bounds):
                    place = (group - 1) // lanes, field, (group - 1) % lanes
                    self._bounds[place] = reduce(ir.maximum, bound)

    def take_overlapping(self, item: Item) -> Iterator[Value]:
        """A loop over the places of the boxes that `item` suppresses. They leave the tree."""
        simd, lanes = self.simd, self.simd.lanes
        pending, depth = ir.local(MAX_DEPTH * lanes, "int32"), ir.var(1)
        pending[0], iou = 0, ir.let(self._upright_threshold * _IOU_MARGIN)
        with ir.while_(depth > 0):
            depth += -1
            group = ir.let(pending[depth].astype(ir.INDEX))
            with ir.when(group < self._nodes):
                near = simd.bits(self._children(group).may_overlap(item, iou))
                for lane in set_lanes(near & self._live[group]):
                    pending[depth] = group * lanes + 1 + lane
                    depth += 1
            with ir.otherwise():
                first = ir.let((group - self._nodes) * lanes)
                overlaps = self._items.load(first, lanes).overlap(item, self.threshold)
                hits = ir.let(simd.bits(overlaps > self.threshold) & self._live[group])
                for lane in set_lanes(hits):
                    yield ir.let(self._places[first + lane].astype(ir.INDEX))
                self._remove(group, hits)

    def _remove(self, leaf: Value, hits: Value) -> None:
        group = ir.var(leaf)
        self._live[leaf] ^= hits
        with ir.while_((self._live[group] == 0) & (group > 0)):
            lane = ir.let(((group - 1) % self.simd.lanes).astype("uint32"))
            group.set((group - 1) // self.simd.lanes)
            self._live[group] ^= 1 << lane

    def _children(self, node: Value) -> _Bounds:
        fields = range(len(_Bounds._fields))
        return _Bounds(*(ir.let(self._bounds.load((node, n, 0), self.simd.lanes)) for n in fields))

    def _lowest(self) -> ir.Variable:
        return ir.var(ir.constant(-math.inf, self.dtype).broadcast(self.simd.lanes))

    def _raise(self, bound: ir.Variable, vector: Value, count: Value) -> None:
        """To the first `count` lanes of `vector`."""
        bound.set(ir.select(self.simd.first(count), ir.maximum(vector, bound), bound))
