"""The method for a short list: test each vector of candidates against every box kept so far."""

from __future__ import annotations

import math

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value, Variable
from tvm_vision_ops.ops.greedy import Problem

from ..simd import Simd
from .batch import Keeper
from .boxes import Columns, Item, fetch
from .shortlist import Shortlist


class Direct:
    """A candidate's handle is its number."""

    def __init__(self, simd: Simd, problem: Problem, shortlist: Shortlist, keeper: Keeper) -> None:
        self.simd, self.problem, self.keeper = simd, problem, keeper
        self.handles = shortlist.candidates
        # Of the present tier only: all who wait have already faced the earlier ones.
        fields = ((shortlist.count, dtype) for dtype in Columns.dtypes(problem))
        self.suppressors, self.suppressor_count = Columns(ir.scratch(*fields)), ir.var(0)

    def decide_batch(self, order: Memory, rank: Variable) -> None:
        simd = self.simd
        candidates, ranks = (ir.local(simd.lanes, "int32") for _ in range(2))
        present = simd.first(order.size - rank)
        candidates[0] = ir.select(present, order.load(rank, simd.lanes), order[rank])
        ranks[0] = simd.ids(rank)
        batch = fetch(self.problem, candidates, self.simd.lanes)
        lanes, contenders = Columns.spill(batch), simd.bits(present & self._are_clear(batch))
        for lane in self.keeper.decide(batch, lanes, ir.let(contenders), candidates, ranks):
            self.suppressors[self.suppressor_count] = lanes[lane]
            self.suppressor_count += 1
        rank += simd.lanes

    def survive(self, handles: Value) -> Value:
        candidates = ir.local(self.simd.lanes, "int32")
        candidates[0] = handles
        return self._are_clear(fetch(self.problem, candidates, self.simd.lanes))

    def end_tier(self) -> None:
        self.suppressor_count.set(0)

    def _are_clear(self, batch: Item) -> Value:
        threshold = self.problem.iou_threshold
        highest = ir.var(ir.constant(-math.inf, threshold.dtype).broadcast(self.simd.lanes))
        for other in ir.loop(self.suppressor_count):
            highest.set(ir.maximum(batch.overlap(self.suppressors[other]), highest))
        # Not `highest <= threshold`: a NaN threshold suppresses nothing.
        return ir.let(ir.select(highest > threshold, ir.constant(0, "int32"), 1)) == 1
