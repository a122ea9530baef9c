"""A spatial hash of box centres, which bounds where the boxes that overlap a given one can be.

The plane is cut into tall rows of narrow cells, so that a neighbourhood is a run of cells in one
or two rows. Cells, offset by class, wrap around a table of slots: outliers and empty space cost
nothing. Any cell size gives the right answer; a sample of the boxes picks one that is fast.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.geometry import Box

from ..llvm import bit_length, popcount
from ..simd import Simd, reduce

BOXES_PER_SLOT = 2
# A square as tall as a row holds this many boxes: about what a query scans in the time that it
# takes to start on another row.
BOXES_PER_SQUARE = 64
# The largest cell, in mean box sizes. It applies where the boxes only seem to be spread thinly.
ROW_HEIGHT_MOST, CELL_WIDTH_MOST = 8, 1
SAMPLE_VECTORS = 8

# Under this IoU threshold a much larger box can matter, so boxes are filed by size as well. Each
# level holds boxes up to 8 times larger than the one before, in cells 8 times larger; the last
# takes all the rest, in one cell.
LEVELS_BELOW_IOU = 0.15
FIRST_LEVEL_SIZE, LEVEL_BITS, LAST_LEVEL = 4, 3, 2

_CELL_RANGE = 2**29
_GOLDEN = 0x9E3779B1  # 2^32 over the golden ratio: multiplying by it scatters integers
# Margins that cover float32 rounding in the IoU, and in the centres.
_IOU_MARGIN, _REACH_MARGIN, _CENTRE_MARGIN = 1 - 1e-5, 1.001, 2.0**-20
_TINY = 1e-30  # below this an area may be denormal, and an IoU far from its true value

# The boxes from a place on, a vector of them, and their classes.
Reader = Callable[[Value], tuple[Box, Value | None]]


class _Axis:
    """How one coordinate maps to cells, and how large the boxes are along it."""

    def __init__(self, dtype: str) -> None:
        self.origin, self.scale, self.first_level, self.largest = (ir.var(0, dtype) for _ in range(4))

    def cell(self, coordinate: Value, level: Value) -> Value:
        """Never decreases as the coordinate grows, which is all that exactness needs."""
        scaled = ir.clamp(ir.let(coordinate - self.origin) * self.scale, -_CELL_RANGE, _CELL_RANGE)
        shift = ir.select(level < LAST_LEVEL, level * LEVEL_BITS, 31)
        return ir.let((scaled.astype("int32") + _CELL_RANGE) >> shift)

    def level(self, size: Value) -> Value:
        level = ir.constant(0, "int32")
        for lower in range(LAST_LEVEL):
            level = ir.select(size > self.first_level * 2 ** (lower * LEVEL_BITS), lower + 1, level)
        return ir.let(level)

    def largest_at(self, level: Value) -> Value:
        bound = self.first_level * (1 << (level * LEVEL_BITS)).astype(self.largest.dtype)
        return ir.select(level < LAST_LEVEL, ir.minimum(bound, self.largest), self.largest)


class _Spread(NamedTuple):
    """A sample's lowest centre, the extent of its centres, and its mean size, along one axis."""

    low: Value
    extent: Value
    size: Value


class Grid:
    """Until `plan` is called it has one slot, which holds every box."""

    def __init__(self, simd: Simd, dtype: str, iou_threshold: Value) -> None:
        self.simd, self.dtype = simd, dtype
        self.x, self.y = _Axis(dtype), _Axis(dtype)
        self.slots, self.levels = ir.var(1), ir.var(1)
        self.row_stride = ir.var(0, "uint32")
        self.threshold = ir.let(ir.clamp(iou_threshold, 0, 1) * _IOU_MARGIN)

    @staticmethod
    def slots_for(boxes: Value) -> Value:
        return ir.let(1 << bit_length(boxes // BOXES_PER_SLOT))

    def plan(self, sample: Reader, boxes: Value) -> None:
        """Sizes the cells for so many `boxes`, from `SAMPLE_VECTORS` vectors of them."""
        across, down = self._measure(sample)
        # From here on, lengths are in mean box sizes.
        width, height = (ir.let(ir.maximum(s.extent / s.size, 1)) for s in (across, down))
        area_per_box = ir.let(width * height * self._classes(sample) / boxes.astype(self.dtype))
        tallest = ir.minimum(height, ROW_HEIGHT_MOST)
        row_height = ir.let(ir.minimum(ir.sqrt(area_per_box * BOXES_PER_SQUARE), tallest))
        cell_width = ir.let(ir.minimum(area_per_box * BOXES_PER_SLOT / row_height, CELL_WIDTH_MOST))

        self.slots.set(self.slots_for(boxes))
        # Rows that do not fit in the table start at scattered slots.
        longest_row = (self.slots * 49 // 128).astype(self.dtype)
        self.row_stride.set(ir.clamp(width / cell_width, 1, longest_row).astype("uint32") | 1)
        for axis, spread, cell in ((self.x, across, cell_width), (self.y, down, row_height)):
            axis.origin.set(ir.clamp(spread.low, -1 / _TINY, 1 / _TINY))
            axis.scale.set(ir.clamp(1 / (spread.size * cell), _TINY, 1 / _TINY))
            by_size = self.threshold < LEVELS_BELOW_IOU
            first_level = ir.maximum(spread.size * FIRST_LEVEL_SIZE, _TINY)
            axis.first_level.set(ir.select(by_size, first_level, float("inf")))

    def file(self, read: Reader, boxes: Value, slots: Memory) -> None:
        """Writes each box's slot. Boxes that overlap nothing get the one past the last."""
        zeros = ir.constant(0, self.dtype).broadcast(self.simd.lanes)
        widest, tallest = ir.var(zeros), ir.var(zeros)
        for start in ir.loop(0, boxes, self.simd.lanes):
            box, label = read(start)
            width, height = ir.let(box.x2 - box.x1), ir.let(box.y2 - box.y1)
            widest.set(ir.maximum(ir.select(box.area > 0, width, 0), widest))
            tallest.set(ir.maximum(ir.select(box.area > 0, height, 0), tallest))
            level = ir.let(ir.maximum(self.x.level(width), self.y.level(height)))
            column = self.x.cell(_centre(box.x1, box.x2), level)
            row = self.y.cell(_centre(box.y1, box.y2), level)
            slot = self._slot(_plane(label, level), row, column)
            slots[start] = ir.select(box.area > 0, slot, self.slots.astype("uint32"))
        self.x.largest.set(reduce(ir.maximum, widest))
        self.y.largest.set(reduce(ir.maximum, tallest))
        self.levels.set(ir.maximum(self.x.level(self.x.largest), self.y.level(self.y.largest)) + 1)

    def runs_near(self, box: Box, label: Value | None) -> Iterator[tuple[Value, Value]]:
        """A loop over runs of slots that hold every box of its class whose IoU is above the threshold.

        Runs may overlap.
        """
        for counter in ir.loop(self.levels):
            level = counter.astype("int32")
            rows, columns, corner = ir.var(1), ir.var(self.slots), ir.var(0, "uint32")
            with ir.when(self.slots > 1):
                threshold = ir.let(ir.select(box.area * self.threshold > _TINY, self.threshold, 0))
                left, right = _cells_near(self.x, box.x1, box.x2, threshold, level)
                top, bottom = _cells_near(self.y, box.y1, box.y2, threshold, level)
                wide, tall = (ir.let(n.astype(ir.INDEX) + 1) for n in (right - left, bottom - top))
                # Past this, going row by row costs more than one run over everything.
                with ir.when(tall * (wide + self.simd.lanes) < self.slots):
                    rows.set(tall)
                    columns.set(wide)
                    corner.set(self._slot(_plane(label, level), top, left))
            for row in ir.loop(rows):
                wrapped = (corner + row.astype("uint32") * self.row_stride).astype(ir.INDEX)
                first = ir.let(wrapped & (self.slots - 1))
                fits = ir.let(first + columns <= self.slots)
                yield ir.select(fits, first, 0), ir.select(fits, first + columns, self.slots)

    def _slot(self, plane: Value, row: Value, column: Value) -> Value:
        unwrapped = plane + row.view("uint32") * self.row_stride + column.view("uint32")
        return unwrapped & (self.slots - 1).astype("uint32")

    def _measure(self, sample: Reader) -> tuple[_Spread, _Spread]:
        """Each lane measures a part of the sample, and the median lane is believed."""

        def lanes_of(number: float) -> ir.Variable:
            return ir.var(ir.constant(number, self.dtype).broadcast(self.simd.lanes))

        count = lanes_of(0)
        axes = [(lanes_of(1 / _TINY), lanes_of(-1 / _TINY), lanes_of(0)) for _ in "xy"]
        for start in ir.loop(0, SAMPLE_VECTORS * self.simd.lanes, self.simd.lanes):
            box, _ = sample(start)
            real = box.area > 0
            count.set(ir.select(real, count + 1, count))
            for (low, high, total), ends in zip(axes, ((box.x1, box.x2), (box.y1, box.y2)), strict=True):
                low.set(ir.select(real, ir.minimum(_centre(*ends), low), low))
                high.set(ir.select(real, ir.maximum(_centre(*ends), high), high))
                total.set(ir.select(real, total + (ends[1] - ends[0]), total))
        # On average, k samples span (k - 1) / (k + 1) of their range.
        widening = (SAMPLE_VECTORS + 1) / (SAMPLE_VECTORS - 1)
        across, down = (
            _Spread(*map(self._median, (low, (high - low) * widening, total / count)))
            for low, high, total in axes
        )
        return across, down

    def _median(self, vector: Value) -> Value:
        """Of the lanes that are not NaN."""
        simd, values = self.simd, ir.local(self.simd.lanes, vector.dtype)
        values[0] = vector = ir.let(vector)
        numbers = ir.let(popcount(simd.bits(vector <= float("inf"))))
        below = ir.var(ir.constant(0, "int32").broadcast(simd.lanes))
        for lane in ir.loop(simd.lanes):
            below.set(ir.select(vector > values[lane], below + 1, below))
        in_lower_half = (below <= (numbers // 2).astype("int32")) & (vector <= float("inf"))
        return reduce(ir.maximum, ir.select(in_lower_half, vector, -1 / _TINY))

    def _classes(self, sample: Reader) -> Value:
        """How many equally common classes would match as seldom as the sample's do."""
        simd = self.simd
        _, labels = sample(ir.constant(0))
        if labels is None:
            return ir.constant(1, self.dtype)
        size = SAMPLE_VECTORS * simd.lanes
        seen = ir.local(size, labels.dtype)
        for start in ir.loop(0, size, simd.lanes):
            seen[start] = sample(start)[1]  # type: ignore[assignment]
        matches = ir.var(ir.constant(0, "int32").broadcast(simd.lanes))
        for probe in ir.loop(0, size, SAMPLE_VECTORS - 1):
            for start in ir.loop(0, size, simd.lanes):
                matches.set(ir.select(seen.load(start, simd.lanes) == seen[probe], matches + 1, matches))
        pairs = size * len(range(0, size, SAMPLE_VECTORS - 1))
        return pairs / ir.maximum(reduce(operator.add, matches), 1).astype(self.dtype)


def _centre(low: Value, high: Value) -> Value:
    return ir.let(low * 0.5 + high * 0.5)


def _cells_near(
    axis: _Axis, low: Value, high: Value, threshold: Value, level: Value
) -> tuple[Value, Value]:
    """The first and the last cell in which an overlapping box can have its centre.

    An IoU above t needs as much along each axis. For sizes a and b, that puts b under a / t, and
    the centres within (a + b) / 2 * (1 - t) / (1 + t) of each other.
    """
    size, centre = ir.let(high - low), _centre(low, high)
    other = ir.minimum(size / threshold, axis.largest_at(level))
    gap = ir.let(size + other) * ((1 - threshold) / (1 + threshold) * (_REACH_MARGIN / 2))
    reach = ir.let(gap + (ir.absolute(centre) * _CENTRE_MARGIN + _TINY))
    return axis.cell(ir.let(centre - reach), level), axis.cell(ir.let(centre + reach), level)


def _plane(label: Value | None, level: Value) -> Value:
    """A scattered first slot for the cells of one class and level."""
    golden = ir.constant(_GOLDEN, "uint32")
    code = level.view("uint32")
    if label is not None:
        if label.dtype.startswith("float"):  # equal floats have equal bits, but for the two zeros
            label = ir.select(label == 0, 0, label).astype("float32").view("uint32")
        code = code + label.astype("uint32") * (LAST_LEVEL + 1)
    mixed = ir.let(code * golden)
    return ir.let(mixed ^ (mixed >> 15))
