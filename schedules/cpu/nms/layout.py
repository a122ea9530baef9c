"""A shortlist's boxes, in blocks of one vector each, with neighbours in neighbouring blocks."""

from __future__ import annotations

from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.geometry import Box, iou, working_type
from tvm_vision_ops.ops.greedy import Problem

from .. import sort
from ..llvm import prefetch
from ..simd import Simd, deinterleave
from .grid import SAMPLE_VECTORS, Grid
from .shortlist import Shortlist

# With fewer boxes, or fewer to keep, testing every block is cheaper than filing them in a grid.
GRID_BOXES_LEAST, GRID_RESULTS_LEAST = 400, 40


class Layout:
    """Entry i of the shortlist lies at `places[i]`, and `candidates[place]` says who lies there.

    `overlap_above` is the IoU up to which a pair of boxes is of no interest.
    """

    def __init__(
        self, simd: Simd, problem: Problem, shortlist: Shortlist, overlap_above: Value
    ) -> None:
        self.simd, self.problem, self.count = simd, problem, ir.let(shortlist.count)
        dtype, classes = working_type(problem.box_dtype), problem.classes
        self.size = simd.round_up(self.count)
        # Each array has room for the boxes in their places, in shortlist order, and for a sample.
        room = self.size * 2 + SAMPLE_VECTORS * simd.lanes + simd.lanes
        self._corners, self._labels, self._areas, self._starts, self.places, self.candidates = (
            ir.scratch(
                (room * 4, dtype),
                (room, classes.dtype) if classes else (0, dtype),
                (self.size, dtype),
                (sort.table_size(simd, Grid.slots_for(self.count) + 1), "int32"),
                (self.size + simd.lanes, "int32"),
                (self.size, "int32"),
            )
        )
        self._grid = Grid(simd, dtype, overlap_above)
        gridded = ir.let((self.count >= GRID_BOXES_LEAST) & (problem.limit >= GRID_RESULTS_LEAST))
        self._gather(shortlist, ir.let(ir.select(gridded, self.size, 0)))
        with ir.when(gridded):
            self._place_by_grid(shortlist)
        with ir.otherwise():
            self._starts[0], self._starts[1] = 0, self.count
            for start in ir.loop(0, self.count, simd.lanes):
                self.places[start] = simd.ids(start)
                self.candidates[start] = shortlist.candidates.load(start, simd.lanes)
        self._transpose()

    def overlaps(self, place: Value) -> Iterator[tuple[Value, Value]]:
        """A loop over (block, IoU of its boxes with the one at `place`); NaN for other classes.

        It reaches every block that matters, some perhaps twice.
        """
        lanes = self.simd.lanes
        own = self._corners.part(place // lanes * lanes * 4 + place % lanes)
        box = Box(*(ir.let(own[i * lanes]) for i in range(4)), ir.let(self._areas[place]))
        label = ir.let(self._labels[place]) if self.problem.classes else None
        with ir.when(box.area > 0):
            for first, last in self._grid.runs_near(box, label):
                begin, end = self._starts[first], self._starts[last]
                for block in ir.loop(begin // lanes, ir.ceil_div(end, lanes)):
                    corners = (self._corners.load((block * 4 + i) * lanes, lanes) for i in range(4))
                    overlap = iou(Box(*corners, self._areas.load(block * lanes, lanes)), box)
                    if label is not None:
                        competes = self._labels.load(block * lanes, lanes) == label
                        overlap = ir.select(competes, overlap, float("nan"))
                    yield block, ir.let(overlap)

    def prefetch(self, place: Value) -> None:
        lanes = self.simd.lanes
        for corner in range(4):
            prefetch(self._corners, (place // lanes * 4 + corner) * lanes)
        prefetch(self._areas, place)

    def _gather(self, shortlist: Shortlist, start: Value) -> None:
        classes = self.problem.classes
        for i in ir.loop(self.count):
            candidate = ir.let(shortlist.candidates[i])
            self._corners[(start + i) * 4] = self.problem.coordinates(candidate).load(0, 4)
            if classes:
                self._labels[start + i] = classes.of(candidate)
        self._pad(start)

    def _pad(self, start: ir.Index) -> None:
        """Fills up the last block, with boxes that overlap nothing."""
        lanes = self.simd.lanes
        self._corners[(start + self.count) * 4] = ir.constant(0, self._corners.dtype).broadcast(4 * lanes)
        if self.problem.classes:
            self._labels[start + self.count] = ir.constant(0, self._labels.dtype).broadcast(lanes)

    def _move(self, source: Value, target: Value) -> None:
        self._corners[target * 4] = self._corners.load(source * 4, 4)
        if self.problem.classes:
            self._labels[target] = self._labels[source]

    def _read(self, start: Value) -> tuple[Box, Value | None]:
        """A vector of boxes that have not been transposed yet."""
        lanes = self.simd.lanes
        column = deinterleave(self._corners, start * 4, 4, lanes)
        labels = ir.let(self._labels.load(start, lanes)) if self.problem.classes else None
        return self.problem.box([column(i) for i in range(4)]), labels

    def _place_by_grid(self, shortlist: Shortlist) -> None:
        gathered, sample = self.size, self.size * 2
        samples = SAMPLE_VECTORS * self.simd.lanes
        for i in ir.loop(samples):
            self._move(gathered + i * self.count // samples, sample + i)
        self._grid.plan(lambda start: self._read(sample + start), self.count)

        slots = self.places  # each slot is overwritten by the place that it leads to
        self._grid.file(lambda start: self._read(gathered + start), self.count, slots)
        for i, place in sort.counting_sort(
            self.simd, self.count, slots.__getitem__, self._grid.slots + 1, self._starts
        ):
            self._move(gathered + i, place.astype(ir.INDEX))
            self.places[i], self.candidates[place] = place, shortlist.candidates[i]
        self._pad(0)

    def _transpose(self) -> None:
        """Turns each block from a row per box into a vector per corner."""
        lanes = self.simd.lanes
        for start in ir.loop(0, self.count, lanes):
            box, _ = self._read(start)
            for i, corner in enumerate(box[:4]):
                self._corners[start * 4 + i * lanes] = corner
            self._areas[start] = box.area
