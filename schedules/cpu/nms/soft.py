"""Soft-NMS: the best candidate left decays its neighbours' scores, so the order keeps changing.

Each block knows its leader, and only blocks whose scores changed look for a new one.
"""

from __future__ import annotations

import math

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.geometry import key_score, working_type
from tvm_vision_ops.ops.greedy import Problem, is_suppressor

from ..simd import Simd, reduce, set_lanes
from .batch import Keeper
from .boxes import Columns
from .index import BoxIndex
from .shortlist import Shortlist

_GONE = -math.inf  # a live score is above the threshold, so it is never this
_NOBODY = 2**31 - 1


def suppress(simd: Simd, problem: Problem, shortlist: Shortlist, keeper: Keeper) -> None:
    _Search(simd, problem, shortlist, keeper).run()


class _Search:
    def __init__(self, simd: Simd, problem: Problem, shortlist: Shortlist, keeper: Keeper) -> None:
        self.simd, self.problem, self.shortlist = simd, problem, shortlist
        any_overlap = ir.constant(0, problem.iou_threshold.dtype)
        self.index = index = BoxIndex(simd, problem, shortlist, any_overlap)
        dtype, blocks = working_type(problem.scores.dtype), index.blocks
        self.blocks = simd.round_up(blocks)
        self.scores, self.entries, self.tops, self.leaders, self.visitor = ir.scratch(
            (index.size, dtype),  # by place: the score now,
            (index.size, "int32"),  # and the entry of the shortlist
            (self.blocks, dtype),  # by block: the best score,
            (self.blocks, "int32"),  # the first entry that has it,
            (blocks, "int32"),  # and the last entry that decayed it
        )
        self.total, self.kept = keeper.total, keeper.selection

        for array, blank in ((self.scores, _GONE), (self.tops, _GONE), (self.visitor, _NOBODY)):
            array.fill(blank)
        for entry in ir.loop(index.count):
            place = ir.let(index.places[entry])
            self.scores[place] = key_score(ir.let(shortlist.keys[entry]))
            self.entries[place] = entry
        for block in ir.loop(blocks):
            self._elect(block)

    def run(self) -> None:
        searching = ir.var(1)
        with ir.while_((searching == 1) & (self.total < self.problem.limit)):
            score, entry = self._best(self.tops, self.leaders, 0, self.blocks)
            with ir.when(score > _GONE):
                self._keep(score, entry)
            with ir.otherwise():
                searching.set(0)

    def _keep(self, score: Value, entry: Value) -> None:
        candidate = ir.let(self.shortlist.candidates[entry])
        self.kept.candidates[self.total], self.kept.scores[self.total] = candidate, score
        self.total += 1
        place = ir.let(self.index.places[entry])
        self.scores[place] = _GONE
        self._elect(place // self.simd.lanes)
        with ir.when(is_suppressor(self.problem, candidate)):
            alone = self.index.items[place].broadcast(self.simd.lanes)
            first_lane = ir.constant(1, "uint32")
            for block, overlap in self.index.overlaps(alone, Columns.spill(alone), first_lane):
                live = self.scores.load(block * self.simd.lanes, self.simd.lanes) > _GONE
                touched = ir.let(self.simd.bits(live & (overlap > 0)))
                with ir.when((touched != 0) & (self.visitor[block] != entry)):
                    self.visitor[block] = entry
                    self._decay(block, touched, overlap)
                    self._elect(block)

    def _decay(self, block: Value, touched: Value, overlap: Value) -> None:
        problem, overlaps = self.problem, ir.local(self.simd.lanes, overlap.dtype)
        overlaps[0] = overlap
        for lane in set_lanes(touched):
            place = block * self.simd.lanes + lane
            score = ir.let(problem.decayed(self.scores[place], overlaps[lane]))
            self.scores[place] = ir.select(problem.outlasts(score, overlaps[lane]), score, _GONE)

    def _elect(self, block: Value) -> None:
        start = block * self.simd.lanes
        best = self._best(self.scores, self.entries, start, start + self.simd.lanes)
        self.tops[block], self.leaders[block] = best

    def _best(
        self, scores: ir.Memory, entries: ir.Memory, begin: ir.Index, end: Value
    ) -> tuple[Value, Value]:
        """The highest score in a range of whole vectors, and the lowest entry that has it."""
        lanes = self.simd.lanes
        highest = ir.var(ir.constant(_GONE, scores.dtype).broadcast(lanes))
        for start in ir.loop(begin, end, lanes):
            highest.set(ir.maximum(scores.load(start, lanes), highest))
        best = reduce(ir.maximum, highest)
        lowest = ir.var(ir.constant(_NOBODY, "int32").broadcast(lanes))
        for start in ir.loop(begin, end, lanes):
            holders = ir.select(
                scores.load(start, lanes) == best, entries.load(start, lanes), _NOBODY
            )
            lowest.set(ir.minimum(holders, lowest))
        return best, reduce(ir.minimum, lowest)
