"""A shortlist's boxes in the order of their grid slots, so that neighbours share a few vectors."""

from __future__ import annotations

from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.greedy import Problem

from .. import sort
from ..simd import Simd, set_lanes
from .boxes import Columns, Item, fetch
from .grid import Grid
from .shortlist import Shortlist
from .statistics import stats


class BoxIndex:
    """Entry i of the shortlist lies at `places[i]`, and `candidates[place]` says who lies there.

    The shortlist is not empty. A block is one vector of places. Pairs of boxes with an IoU up to
    `threshold` are of no interest.
    """

    def __init__(
        self, simd: Simd, problem: Problem, shortlist: Shortlist, threshold: Value
    ) -> None:
        self.simd, self.problem, self.count = simd, problem, ir.let(shortlist.count)
        self.size = simd.round_up(self.count)
        self.blocks = ir.let(self.size // simd.lanes)
        room = self.size + simd.lanes
        self._starts, self._pairs, self.places, self.candidates, *fields = ir.scratch(
            (sort.table_size(simd, Grid.slots_for(self.count) + 1), "int32"),
            *[(room, "int32")] * 3,
            *((room, dtype) for dtype in Columns.dtypes(problem)),
        )
        self.items = Columns(fields)
        self.work = ir.var(0)  # how many vectors the searches have gone through
        # The last vector is filled up with repeats, which nobody asks about.
        for listed in (shortlist.candidates, self.candidates):
            listed[self.count] = shortlist.candidates[0].broadcast(simd.lanes)

        given = shortlist.candidates.part(0, self.count)
        self._grid = Grid(simd, stats(simd, problem, given), self.count, threshold)
        is_filing = ir.var(True, "bool")
        with ir.while_(is_filing):
            self._file(given)
            is_filing.set(self._grid.refine(self.items, self.count, self._starts))

    def _file(self, given: Memory) -> None:
        simd, slots = self.simd, self.places  # each slot is overwritten by the place it leads to
        self._grid.file(
            lambda start: fetch(self.problem, given.part(start), simd.lanes), self.count, slots
        )
        buckets = self._grid.slots + 1
        for entry, place in sort.counting_sort(
            simd, self.count, slots.__getitem__, buckets, self._starts
        ):
            self.places[entry], self.candidates[place] = place, given[entry]
        for start in ir.loop(0, self.count, simd.lanes):
            self.items[start] = fetch(self.problem, self.candidates.part(start), simd.lanes)

    def overlaps(
        self, batch: Item, lanes: Columns, seekers: Value, struck: Memory | None = None
    ) -> Iterator[tuple[Value, Value]]:
        """A loop over (block, its overlaps with one of the lanes of `batch` that `seekers` names).

        It reaches every block that matters, some perhaps twice, but none whose bits are all set in
        `struck`. The pairs are listed first, so that testing them is one predictable loop.
        """
        width = self.simd.lanes
        begins, ends = (ir.local(width, "int32") for _ in range(2))
        for active, first, last in self._grid.runs_near(batch, seekers):
            begins[0] = self._starts[first] // width
            ends[0] = ir.ceil_div(self._starts[last], width)
            count = ir.var(0)
            for lane in set_lanes(active):
                self._list_pairs(count, lane, ir.let(begins[lane]), ir.let(ends[lane]), struck)
            self.work += count
            for i in ir.loop(count):
                pair = ir.let(self._pairs[i].view("uint32").astype(ir.INDEX))
                lane = ir.let(pair & (width - 1))
                block = self.items.load(pair - lane, width)
                overlaps = block.overlap(lanes[lane], self.problem.iou_threshold)
                yield pair >> (width.bit_length() - 1), overlaps

    def _list_pairs(
        self, count: ir.Variable, lane: Value, begin: Value, end: Value, struck: Memory | None
    ) -> None:
        """A pair is the block's first place plus the lane."""
        simd, start = self.simd, ir.var(begin)
        with ir.while_(start < end):
            blocks = ir.let(simd.ids(start))
            wanted = blocks < end
            if struck is not None:
                wanted = wanted & (struck.load(start, simd.lanes) != 2**simd.lanes - 1)
            simd.append(count, wanted, (self._pairs, blocks * simd.lanes + lane.astype("int32")))
            start += simd.lanes
            self.work += 1
