"""The method for a short list: test each vector of candidates against every box kept so far."""

from __future__ import annotations

import math
from collections.abc import Callable

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value, Variable
from tvm_vision_ops.ops.detection.greedy import Problem

from ..llvm import popcount
from ..simd import Simd
from .batch import Keeper
from .boxes import Columns, Item, fetch
from .shortlist import Shortlist

# An index never pays for so few candidates; nor for somewhat more, if few of them are kept.
MAX_ALWAYS, MAX_KEPT = 400, 110
MAX_CANDIDATES = Knob("cpu.nms.direct_candidates", 1500, 400, 8000)
SAMPLE = 64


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
        lanes, contenders = Columns.spill(batch), simd.bits(present & self._survive(batch))
        for lane in self.keeper.decide(batch, lanes, ir.let(contenders), candidates, ranks):
            self.suppressors[self.suppressor_count] = lanes[lane]
            self.suppressor_count += 1
        rank += simd.lanes

    def survive(self, handles: Value) -> Value:
        candidates = ir.local(self.simd.lanes, "int32")
        candidates[0] = handles
        return self._survive(fetch(self.problem, candidates, self.simd.lanes))

    def end_tier(self) -> None:
        self.suppressor_count.set(0)

    def _survive(self, batch: Item) -> Value:
        return _are_clear(self.problem, batch, self.suppressors, self.suppressor_count)


def _are_clear(problem: Problem, batch: Item, others: Columns, count: Value) -> Value:
    """A mask of those whom none of the first `count` others would suppress."""
    area = batch.box.area
    highest = ir.var(ir.constant(-math.inf, area.dtype).broadcast(area.lanes))
    for other in ir.loop(count):
        highest.set(ir.maximum(batch.overlap(others[other], problem.iou_threshold), highest))
    # Not `highest <= threshold`: a NaN threshold suppresses nothing.
    return ir.let(ir.select(highest > problem.iou_threshold, ir.constant(0, "int32"), 1)) == 1


def is_cheaper(
    simd: Simd, problem: Problem, count: Value, candidate_at: Callable[[Value], Value]
) -> Value:
    """Whether this method should beat an index. Its work grows with the number of boxes kept."""
    cheaper = ir.var(ir.select(count <= MAX_ALWAYS, 1, 0))
    with ir.when((count > MAX_ALWAYS) & (count <= MAX_CANDIDATES())):
        # Among boxes around k objects, one pair in k overlaps.
        pairs = SAMPLE * (SAMPLE - simd.lanes) // 2
        overlaps = _overlaps_in_sample(simd, problem, lambda i: candidate_at(i * count // SAMPLE))
        cheaper.set(ir.select((problem.limit <= MAX_KEPT) | (overlaps * MAX_KEPT >= pairs), 1, 0))
    return cheaper == 1


def _overlaps_in_sample(simd: Simd, problem: Problem, pick: Callable[[Value], Value]) -> Value:
    sample, suppressed = ir.local(SAMPLE, "int32"), ir.var(SAMPLE)
    earlier = Columns([ir.local(SAMPLE, dtype) for dtype in Columns.dtypes(problem)])
    for i in ir.loop(SAMPLE):
        sample[i] = pick(i)
    for start in ir.loop(0, SAMPLE, simd.lanes):
        earlier[start] = batch = fetch(problem, sample.part(start), simd.lanes)
        suppressed += -popcount(simd.bits(_are_clear(problem, batch, earlier, start)))
    return suppressed
