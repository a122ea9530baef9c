"""Greedy suppression, a vector of candidates at a time."""

from __future__ import annotations

from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.greedy import Problem, Selection, is_suppressor, take_quota

from ..simd import Simd, set_lanes
from .boxes import Columns, Item


class Keeper:
    """Decides batches that arrive in order of rank, and collects those whom it keeps."""

    def __init__(self, simd: Simd, problem: Problem, capacity: Value) -> None:
        self.simd, self.problem = simd, problem
        self.tally, *arrays = ir.scratch(
            (problem.quota.classes if problem.quota else 0, "int32"),
            *Selection.arrays(problem, capacity),
        )
        self.tally.fill(0)
        self.total = ir.var(0)
        self.selection = Selection(self.total, *arrays)

    @property
    def has_room(self) -> Value:
        return self.total < self.problem.limit

    def decide(
        self, batch: Item, lanes: Columns, contenders: Value, candidates: Memory, ranks: Memory
    ) -> Iterator[Value]:
        """A loop over the lanes that are kept, and go on to suppress others.

        `contenders` has a bit for each lane that no earlier batch suppressed.
        """
        problem, alive = self.problem, ir.var(contenders)
        # Testing the lanes that die on the way is cheaper than waiting to learn which they are.
        for lane in set_lanes(contenders):
            shift = lane.astype("uint32")
            overlaps = batch.overlap(lanes[lane], problem.iou_threshold)
            victims = self.simd.bits(overlaps > problem.iou_threshold)
            strikes = (((alive >> shift) & 1) == 1) & is_suppressor(problem, candidates[lane])
            later_victims = ir.let((victims >> shift >> 1) << shift << 1)
            alive.set(ir.select(strikes, alive ^ (alive & later_victims), alive))
        for lane in set_lanes(alive):
            candidate = ir.let(candidates[lane])
            with ir.when(self.has_room & take_quota(problem, self.tally, candidate)):
                self.selection.candidates[self.total] = candidate
                if problem.wants_ranks:
                    self.selection.ranks[self.total] = ranks[lane]
                self.total += 1
                with ir.when(is_suppressor(problem, candidate)):
                    yield lane
