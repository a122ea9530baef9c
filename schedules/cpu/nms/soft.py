"""Soft-NMS: the best candidate left decays its neighbours' scores, so the order keeps changing."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.detection.geometry import key_score, working_type
from tvm_vision_ops.ops.detection.greedy import Problem, is_suppressor

from ..simd import Simd, set_lanes
from .batch import Keeper
from .boxes import Columns
from .index import BoxIndex
from .shortlist import Shortlist
from .tournament import GONE, NOBODY, Tournament


def suppress(simd: Simd, problem: Problem, shortlist: Shortlist, keeper: Keeper) -> None:
    _Search(simd, problem, shortlist, keeper).run()


class _Search:
    def __init__(self, simd: Simd, problem: Problem, shortlist: Shortlist, keeper: Keeper) -> None:
        self.simd, self.problem, self.shortlist = simd, problem, shortlist
        any_overlap = ir.constant(0, problem.iou_threshold.dtype)
        self.index = index = BoxIndex(simd, problem, shortlist, any_overlap)
        self.tournament = Tournament(simd, index.size, working_type(problem.scores.dtype))
        self.scores = self.tournament.scores  # by place
        (self.visitor,) = ir.scratch((index.blocks, "int32"))  # the last entry that decayed a block
        self.total, self.kept = keeper.total, keeper.selection

        self.visitor.fill(NOBODY)
        for entry in ir.loop(index.count):
            place = ir.let(index.places[entry])
            self.scores[place] = key_score(ir.let(shortlist.keys[entry]))
            self.tournament.names[place] = entry
        self.tournament.start()

    def run(self) -> None:
        searching = ir.var(1)
        with ir.while_((searching == 1) & (self.total < self.problem.limit)):
            score, entry = self.tournament.winner()
            with ir.when(score > GONE):
                self._keep(score, entry)
            with ir.otherwise():
                searching.set(0)

    def _keep(self, score: Value, entry: Value) -> None:
        candidate = ir.let(self.shortlist.candidates[entry])
        self.kept.candidates[self.total], self.kept.scores[self.total] = candidate, score
        self.total += 1
        place = ir.let(self.index.places[entry])
        self.scores[place] = GONE
        self.tournament.replay(place // self.simd.lanes)
        with ir.when(is_suppressor(self.problem, candidate)):
            alone = self.index.items[place].broadcast(self.simd.lanes)
            first_lane = ir.constant(1, "uint32")
            for block, overlap in self.index.overlaps(alone, Columns.spill(alone), first_lane):
                live = self.scores.load(block * self.simd.lanes, self.simd.lanes) > GONE
                touched = ir.let(self.simd.bits(live & (overlap > 0)))
                with ir.when((touched != 0) & (self.visitor[block] != entry)):
                    self.visitor[block] = entry
                    self._decay(block, touched, overlap)
                    self.tournament.replay(block)

    def _decay(self, block: Value, touched: Value, overlap: Value) -> None:
        problem, overlaps = self.problem, ir.local(self.simd.lanes, overlap.dtype)
        overlaps[0] = overlap
        for lane in set_lanes(touched):
            place = block * self.simd.lanes + lane
            score = ir.let(problem.decayed(self.scores[place], overlaps[lane]))
            self.scores[place] = ir.select(problem.outlasts(score, overlaps[lane]), score, GONE)
