"""A spatial hash of box centres, which bounds where the boxes that overlap a given one can be.

The plane is cut into tall rows of narrow cells, so that a neighbourhood is a run of cells in one
or two rows. Each shape of box (a level of widths, and one of heights) has cells of its own size.
Cells, offset by class and shape, wrap around a table of slots: outliers and empty space cost
nothing. Any cell size gives the right answer; a stats of the boxes picks one that is fast.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.geometry import Box, scatter

from ..llvm import bit_length
from ..simd import Simd, reduce, set_lanes
from .boxes import Columns, Item
from .size_classes import HUGE, LEVELS, TINY, USUAL, SizeClasses
from .statistics import BoxStats, Spread, centre

BOXES_PER_SLOT = Knob("cpu.nms.boxes_per_slot", 2, 1, 8)
# A square as tall as a row holds this many boxes, which balances the cost of starting on another
# row against that of testing boxes too far above or below.
BOXES_PER_SQUARE = Knob("cpu.nms.boxes_per_square", 24, 6, 96)
# The largest cell, in mean box sizes. It applies where the boxes only seem to be spread thinly.
MAX_ROW_HEIGHT, MAX_CELL_WIDTH = 8, 1
# The smallest, in reaches. It applies where they only seem to be crowded.
MIN_ROW_HEIGHT, MIN_CELL_WIDTH = 1 / 2, 1 / 8
# The stats says little of unusual shapes. Their cell is this large, in their own typical sizes.
UNUSUAL_ROW_HEIGHT, UNUSUAL_CELL_WIDTH = 4, 1 / 2
# Every shape costs a search, so at first they are square, and none is smaller than the usual one.
# That changes if, in a sample, small boxes waste more than so many tests for each box.
SAMPLE, MAX_WASTE = 64, 48
REFINED_FROM_IOU = 0.02  # under this, a large box would search too many small cells

_USUAL_SHAPE = USUAL * LEVELS + USUAL
_CELL_RANGE = 2**29
# Margins that cover rounding in the IoU, and in the centres.
_IOU_MARGIN, _REACH_MARGIN = 1 - 1e-5, 1.001
_CENTRE_MARGINS = {"float32": 2.0**-20, "float64": 2.0**-49}


class _Cells(NamedTuple):
    """One shape's cells, along one axis."""

    origin: Value
    scale: Value
    largest: Value  # of the boxes in them

    def at(self, coordinate: Value) -> Value:
        """Never decreases as the coordinate grows, which is all that exactness needs."""
        offset = ir.let(ir.clamp(coordinate - self.origin, -HUGE, HUGE))
        return ir.let(ir.clamp(offset * self.scale, -_CELL_RANGE, _CELL_RANGE).astype("int32"))

    def near(self, low: Value, high: Value, iou: Value) -> tuple[Value, Value]:
        """The first cell in which an overlapping box can have its centre, and how many there are.

        An IoU above t needs as much along each axis. For sizes a and b, that puts b under a / t,
        and the centres within (a + b) / 2 * (1 - t) / (1 + t) of each other.
        """
        size, middle = ir.let(high - low), centre(low, high)
        other = ir.minimum(size / iou, self.largest)
        gap = ir.let(size + other) * ir.let(_reach(iou) * (_REACH_MARGIN / 2))
        reach = ir.let(gap + (ir.absolute(middle) * _CENTRE_MARGINS[middle.dtype] + TINY))
        first = self.at(ir.let(middle - reach))
        return first, ir.let(self.at(ir.let(middle + reach)) - first + 1)


def _reach(iou: Value) -> Value:
    """How far apart equal boxes can be, in their own size."""
    return ir.let((1 - iou) / (1 + iou))


class _Axis:
    def __init__(
        self, simd: Simd, spread: Spread, iou: Value, usual_cell: Value, unusual_cell: float
    ) -> None:
        self.size_classes = SizeClasses(simd, spread.size, iou)
        self.origin = ir.let(ir.clamp(spread.low, -HUGE, HUGE))
        self.usual_cell, self.unusual_cell = usual_cell, unusual_cell
        self.largest = ir.var(0, iou.dtype)

    def cells(self, level: Value, is_usual: Value) -> _Cells:
        """The last level has no top, so it has one cell."""
        cell = self.size_classes.typical(level) * ir.select(
            is_usual, self.usual_cell, self.unusual_cell
        )
        largest = ir.let(ir.minimum(self.size_classes.top(level), self.largest))
        return _Cells(self.origin, ir.let(ir.clamp(1 / ir.let(cell), 0, HUGE)), largest)


class _Layer(NamedTuple):
    """The cells of one shape."""

    shape: Value
    x: _Cells
    y: _Cells
    row_stride: Value


class Grid:
    def __init__(self, simd: Simd, stats: BoxStats, boxes: Value, iou_threshold: Value) -> None:
        self.simd, self.dtype = simd, iou_threshold.dtype
        self.threshold = ir.let(ir.clamp(iou_threshold, 0, 1) * _IOU_MARGIN)
        self.can_be_exceeded = ir.let(iou_threshold < 1)  # rounding never takes an IoU past 1
        self.is_refined = ir.var(False, "bool")
        self.slots = self.slots_for(boxes)
        self.shapes = ir.var(0)  # a bit for each that has boxes

        # Lengths here are in mean box sizes.
        width, height = (ir.let(ir.maximum(s.extent / s.size, 1)) for s in (stats.x, stats.y))
        area_per_box = ir.let(width * height * stats.classes / boxes.astype(self.dtype))
        reach, tallest = _reach(self.threshold), ir.minimum(height, MAX_ROW_HEIGHT)
        row_height = ir.sqrt(area_per_box * BOXES_PER_SQUARE())
        row_height = ir.let(ir.clamp(row_height, reach * MIN_ROW_HEIGHT, tallest))
        cell_width = area_per_box * BOXES_PER_SLOT() / row_height
        cell_width = ir.let(ir.clamp(cell_width, reach * MIN_CELL_WIDTH, MAX_CELL_WIDTH))
        # Rows too long for the table start at scattered slots.
        self.longest_row = ir.let((self.slots * 49 // 128).astype(self.dtype))
        self.usual_row = ir.let(ir.clamp(width / cell_width, 1, self.longest_row))

        self.x = _Axis(simd, stats.x, self.threshold, cell_width, UNUSUAL_CELL_WIDTH)
        self.y = _Axis(simd, stats.y, self.threshold, row_height, UNUSUAL_ROW_HEIGHT)
        self.usual = self._layer(ir.constant(_USUAL_SHAPE))

    @staticmethod
    def slots_for(boxes: Value) -> Value:
        return ir.let(1 << bit_length(boxes // BOXES_PER_SLOT()))

    def file(self, read: Callable[[Value], Item], count: Value, slots: Memory) -> None:
        """Writes each box's slot. Boxes that overlap nothing get the one past the last."""
        zeros = ir.constant(0, self.dtype).broadcast(self.simd.lanes)
        widest, tallest = ir.var(zeros), ir.var(zeros)
        self.shapes.set(1 << _USUAL_SHAPE)
        for start in ir.loop(0, count, self.simd.lanes):
            batch = read(start)
            (width, height), is_real = _sizes(batch.box), batch.box.area > 0
            widest.set(ir.maximum(ir.select(is_real, width, 0), widest))
            tallest.set(ir.maximum(ir.select(is_real, height, 0), tallest))
            nowhere = self.slots.astype("int32")
            slots[start] = ir.select(is_real, self._slot_of(batch, self.usual), nowhere)
            is_unusual = self.x.size_classes.is_unusual(width) | self.y.size_classes.is_unusual(
                height
            )
            unusual = ir.let(self.simd.bits(is_real & is_unusual))
            with ir.when(unusual != 0):
                lanes = Columns.spill(batch)
                for lane in set_lanes(unusual):
                    item = lanes[lane]
                    shape = self._shape_of(item.box)
                    self.shapes.set(self.shapes | 1 << shape)
                    slots[start + lane] = self._slot_of(item, self._layer(shape))
        self.x.largest.set(reduce(ir.maximum, widest))
        self.y.largest.set(reduce(ir.maximum, tallest))

    def refine(self, items: Columns, count: Value, starts: Memory) -> Value:
        """Gives small boxes cells of their own, if they need any. Returns whether to file again."""
        simd, step = self.simd, ir.let((count // SAMPLE).astype("int32"))
        waste = ir.var(ir.constant(0, self.dtype).broadcast(simd.lanes))
        for start in ir.loop(0, SAMPLE, simd.lanes):
            waste += self._waste(items[ir.let(simd.ids(start) * step)], starts)
        is_due = reduce(operator.add, waste) > SAMPLE * MAX_WASTE
        is_due &= self.threshold >= REFINED_FROM_IOU
        is_due = ir.let(is_due & ir.is_false(self.is_refined))
        with ir.when(is_due):
            self.is_refined.set(True)
            self.x.size_classes.extend()
            self.y.size_classes.extend()
        return is_due

    def _waste(self, batch: Item, starts: Memory) -> Value:
        """About how many a small box tests, up to as many as fit side by side where it looks."""
        (width, height), box, (_, x, y, _) = _sizes(batch.box), batch.box, self.usual
        _, columns = x.near(box.x1, box.x2, self.threshold)
        _, rows = y.near(box.y1, box.y2, self.threshold)
        slot = self._slot_of(batch, self.usual)
        crowd = (starts[slot + 1] - starts[slot]).astype(self.dtype)
        per_cell = ir.minimum(1 / ir.let(box.area * x.scale * y.scale), crowd)
        is_small = self.x.size_classes.is_small(width) | self.y.size_classes.is_small(height)
        cells = columns.astype(self.dtype) * rows.astype(self.dtype)
        return ir.select(is_small & (box.area > 0), per_cell * cells, 0)

    def runs_near(self, batch: Item, seekers: Value) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over (lanes that have a run, first slots, end slots). Runs may overlap.

        Between them, a lane's runs hold each box of its class whose IoU is above the threshold.
        """
        simd, box = self.simd, batch.box
        # A tinier area may be denormal, and its IoU far from the true one.
        threshold = ir.let(ir.select(box.area * self.threshold > TINY, self.threshold, 0))
        seekers = ir.let(seekers & simd.bits((box.area > 0) & self.can_be_exceeded))
        for shape in set_lanes(self.shapes):
            active = ir.var(seekers & simd.bits(self._may_match(box, shape, threshold)))
            with ir.when(active != 0):
                yield from self._runs_in(self._layer(shape), batch, threshold, active)

    def _may_match(self, box: Box, shape: Value, iou: Value) -> Value:
        """An IoU above t needs that share of the box's area, and sizes within a factor of t.

        In a square shape, though, a box may be as small as it likes along one of the axes.
        """
        x, y = self.x.size_classes, self.y.size_classes
        (width, height), (across, down) = _sizes(box), _levels(shape)
        shared = ir.minimum(width, x.top(across)) * ir.minimum(height, y.top(down))
        is_large_enough = (width >= x.bottom(across) * iou) | (height >= y.bottom(down) * iou)
        return is_large_enough & (shared >= box.area * iou)

    def _runs_in(
        self, layer: _Layer, batch: Item, threshold: Value, active: ir.Variable
    ) -> Iterator[tuple[Value, Value, Value]]:
        simd, (box, label), slots = self.simd, batch, ir.let(self.slots.astype("int32"))
        left, columns = layer.x.near(box.x1, box.x2, threshold)
        top, rows = layer.y.near(box.y1, box.y2, threshold)
        # Past this, going row by row costs more than one run over everything.
        cost = ir.let(rows.astype("float32") * (columns + simd.lanes).astype("float32"))
        everywhere = cost >= ir.let(slots.astype("float32"))
        rows = ir.let(ir.select(everywhere, 1, rows))
        columns = ir.let(ir.select(everywhere, slots, ir.clamp(columns, 0, slots)))
        row, column = (ir.var(ir.constant(0, "int32").broadcast(simd.lanes)) for _ in range(2))
        with ir.while_(active != 0):  # a row that wraps around the table takes two runs
            first = self._slot(layer, label, top + row, left + column)
            end = ir.let(ir.minimum(first + columns - column, slots))
            yield active, first, end
            reached = ir.let(column + end - first)
            row.set(ir.select(reached < columns, row, row + 1))
            column.set(ir.select(reached < columns, reached, 0))
            active.set(active & simd.bits(rows > row))

    def _shape_of(self, box: Box) -> Value:
        width, height = _sizes(box)
        across, down = self.x.size_classes.level_of(width), self.y.size_classes.level_of(height)
        square = ir.maximum(across, down) * (LEVELS + 1)
        return ir.let(ir.select(self.is_refined, across * LEVELS + down, square))

    def _layer(self, shape: Value) -> _Layer:
        (across, down), is_usual = _levels(shape), ir.let(shape == _USUAL_SHAPE)
        row = ir.let(ir.select(is_usual, self.usual_row, self.longest_row).astype("uint32") | 1)
        return _Layer(shape, self.x.cells(across, is_usual), self.y.cells(down, is_usual), row)

    def _slot_of(self, item: Item, layer: _Layer) -> Value:
        box = item.box
        column, row = layer.x.at(centre(box.x1, box.x2)), layer.y.at(centre(box.y1, box.y2))
        return self._slot(layer, item.label, row, column)

    def _slot(self, layer: _Layer, label: Value | None, row: Value, column: Value) -> Value:
        place = row.view("uint32") * layer.row_stride + column.view("uint32")
        unwrapped = _plane(label, layer.shape) + place
        return ir.let((unwrapped & (self.slots - 1).astype("uint32")).view("int32"))


def _sizes(box: Box) -> tuple[Value, Value]:
    return ir.let(box.x2 - box.x1), ir.let(box.y2 - box.y1)


def _levels(shape: Value) -> tuple[Value, Value]:
    return ir.let(shape // LEVELS), ir.let(shape % LEVELS)


def _plane(label: Value | None, shape: Value) -> Value:
    """A scattered first slot for the cells of one class and shape."""
    offset = ir.let((shape ^ _USUAL_SHAPE).astype("uint32"))
    code = scatter(offset if label is None else scatter(label) + offset)
    return ir.let(code ^ (code >> 15))
