"""A bitmap index of a block's worth of boxes, in shared memory.

Each axis is cut into 32 bins. For each bin, one table has a bit for every box that starts in it or
before, and another for every box that ends in it or after. So a few lookups tell which of 32 boxes
a given one might overlap, whatever their sizes. The real IoU then decides each pair, so the bins
change only the speed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.geometry import (
    Box,
    overlap,
    scatter,
    score_key,
    widen,
    working_type,
)
from tvm_vision_ops.ops.detection.greedy import Problem, is_suppressor

from ..block import Block
from ..intrinsics import all_ones, bit, lowest_bit
from ..sort import sort_warp
from ..warp import LANE_BITS, LANES, Warp

EDGES = 4  # tables for a box's edges. One for its class may follow.
_INSET_MARGIN = 0.999  # covers the rounding in the IoU
_TINY = 1e-30  # a tinier area may be denormal, and its IoU far from the true one


class Item(NamedTuple):
    box: Box
    label: Value | None
    suppresses: Value

    @staticmethod
    def read(problem: Problem, candidate: Value, present: Value) -> Item:
        """A thread that has no candidate gets a box that overlaps nothing."""
        corners = [ir.var(0, working_type(problem.box_dtype)) for _ in range(problem.box_numbers)]
        classes, suppresses = problem.classes, ir.var(False, "bool")
        label = None if classes is None else ir.var(0, classes.dtype)
        with ir.when(present):
            coordinates = problem.coordinates(candidate)
            for i, corner in enumerate(corners):
                corner.set(widen(coordinates[i]))
            if classes is not None and label is not None:
                label.set(classes.of(candidate))
            suppresses.set(is_suppressor(problem, candidate))
        return Item(problem.box(list(corners)), label, suppresses)


class Bins:
    """Cuts at the centres of 32 sample boxes, which outliers cannot skew. A lane holds one each."""

    def __init__(self, warp: Warp, sample: Box) -> None:
        self.warp = warp
        centres = sample.x1 * 0.5 + sample.x2 * 0.5, sample.y1 * 0.5 + sample.y2 * 0.5
        self.cuts = [sort_warp(warp, [_ordinal(centre)])[0] for centre in centres]

    def of(self, item: Item, edges: Sequence[Value]) -> list[Value]:
        """A bin for each table: of two left or top edges, counted up, and two others, down."""
        up = [self._search(self.cuts[i % 2], _ordinal(edge)) for i, edge in enumerate(edges)]
        bins = [*up[:2], *(ir.let(LANES - 1 - place) for place in up[2:])]
        if item.label is not None:
            bins.append(ir.let((scatter(item.label) >> (32 - LANE_BITS)).astype("int32")))
        return bins

    def sought_by(self, item: Item, iou_threshold: Value) -> list[Value]:
        """A box with an IoU above t overlaps this one by more than t of its width and height."""
        box, share = item.box, ir.let(ir.clamp(iou_threshold, 0, 1) * _INSET_MARGIN)
        width, height = ir.let(box.x2 - box.x1), ir.let(box.y2 - box.y1)
        is_sound = ir.let(ir.minimum(ir.minimum(width, height), box.area) * share > _TINY)
        x, y = (ir.let(ir.select(is_sound, side * share, 0)) for side in (width, height))
        return self.of(item, [box.x2 - x, box.y2 - y, box.x1 + x, box.y1 + y])

    def _search(self, cuts: Value, ordinal: Value) -> Value:
        """Never decreases as the coordinate grows, which is all that exactness needs."""
        place = ir.constant(0, "int32")
        for level in reversed(range(LANE_BITS)):
            further = ir.let(place + (1 << level))
            place = ir.let(ir.select(self.warp.read(cuts, further) <= ordinal, further, place))
        return place


def _ordinal(coordinate: Value) -> Value:
    return ir.let(score_key(coordinate.astype("float32")))


class BoxIndex:
    """Thread i owns entry i. A barrier must come between writing entries and searching them."""

    def __init__(self, block: Block, problem: Problem) -> None:
        self.block, self.problem, size = block, problem, block.threads
        self.boxes = [block.shared(size, dtype) for dtype in problem.field_types]
        self.labels = None if problem.classes is None else block.shared(size, problem.classes.dtype)
        tables = EDGES + (self.labels is not None)
        self.tables = block.shared(size * tables, "uint32").reshape(block.warps, tables, LANES)

    def box(self, entry: Value) -> Box:
        return Box.of([ir.let(array[entry]) for array in self.boxes])

    def store(self, item: Item) -> None:
        for array, value in zip(self.boxes, item.box.fields, strict=True):
            array[self.block.thread] = value
        if self.labels is not None and item.label is not None:
            self.labels[self.block.thread] = item.label

    def file(self, item: Item, bins: Bins, present: Value) -> None:
        """Lane b fills in bin b, by comparing all 32 boxes' bins with b at once, bit by bit."""
        warp = self.block.warp
        suppressors = warp.ballot(item.suppresses & (item.box.area > 0))
        for table, own in enumerate(bins.of(item, item.box.fields[:EDGES])):
            matches = ir.let(all_ones("uint32"))
            for level in range(LANE_BITS):
                zeros, is_one = warp.ballot(own >> level & 1 == 0), warp.lane >> level & 1 == 1
                if_one = (
                    matches | zeros if table < EDGES else matches & (zeros ^ all_ones("uint32"))
                )
                matches = ir.let(ir.select(is_one, if_one, matches & zeros))
            members = suppressors if table < EDGES else warp.ballot(present)
            self.tables[warp.index, table, warp.lane] = matches & members

    def suppressors(self, item: Item, sought: Sequence[Value], end: Value) -> Search:
        """Of the entries before `end`, those that would suppress `item`."""
        threshold = self.problem.iou_threshold

        def suppresses(entry: Value) -> Value:
            iou = overlap(self.box(entry), item.box, threshold)
            return (iou > threshold) & self._is_of_class(entry, item)

        can_overlap = (item.box.area > 0) & (threshold < 1)  # rounding never takes an IoU past 1
        return Search(
            self.tables, dict(enumerate(sought)), ir.select(can_overlap, end, 0), suppresses
        )

    def classmates(self, item: Item, sought: Sequence[Value], end: Value) -> Search:
        is_classmate = functools.partial(self._is_of_class, item=item)
        return Search(self.tables, {EDGES: sought[EDGES]}, end, is_classmate)

    def _is_of_class(self, entry: Value, item: Item) -> Value:
        if self.labels is None or item.label is None:
            return ir.TRUE
        return self.labels[entry] == item.label


class Search:
    """One thread's walk, in order, through the entries that the tables cannot rule out.

    It first notes which words have any, in step with its warp, and then visits those alone.
    """

    def __init__(
        self, tables: Memory, bins: dict[int, Value], end: Value, accepts: Callable[[Value], Value]
    ) -> None:
        self.tables, self.bins, self.accepts = tables, bins, accepts
        self.end = ir.let(end.astype("int32"))
        self.words, self.word, self.bits = (
            ir.var(0, "uint32"),
            ir.var(0, "int32"),
            ir.var(0, "uint32"),
        )
        for word in ir.loop(ir.ceil_div(self.end, LANES)):
            self.words.set(self.words | ir.select(self._lookup(word) != 0, bit(word), 0))

    def _lookup(self, word: Value) -> Value:
        found = (self.tables[word, table, place] for table, place in self.bins.items())
        return functools.reduce(Value.__and__, found)

    def next(self, among: Memory | None = None) -> Value:
        """The next entry that it accepts, of those with a bit in `among`, or -1."""
        found, words, word, bits = ir.var(-1, "int32"), self.words, self.word, self.bits
        with ir.while_((found < 0) & ((words | bits) != 0)):
            with ir.when(bits == 0):
                word.set(lowest_bit(words))
                words.set(words & (words - 1))
                room = ir.let(self.end - word * LANES)
                bits.set(self._lookup(word))
                with ir.when(room < LANES):
                    bits.set(bits & (bit(room) - 1))
            if among is not None:
                bits.set(bits & among[word])
            with ir.when(bits != 0):
                entry = ir.let(word * LANES + lowest_bit(bits))
                bits.set(bits & (bits - 1))
                found.set(ir.select(ir.let(self.accepts(entry)), entry, -1))
        return found
