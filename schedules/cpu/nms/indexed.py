"""The method for a long list: each kept box strikes out its neighbours in a spatial index."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value, Variable
from tvm_vision_ops.ops.detection.greedy import Problem

from ..simd import Simd, set_lanes
from .batch import Keeper
from .boxes import Columns
from .index import BoxIndex
from .shortlist import Shortlist
from .tree import BoxTree

# A tree takes over once the grid has cost so many vector tests for each box, and some to spare.
GRID_WORK, SPARE_BOXES = Knob("cpu.nms.grid_work", 32, 0, 128), 2048


class Indexed:
    """A candidate's handle is its place in the index."""

    def __init__(self, simd: Simd, problem: Problem, shortlist: Shortlist, keeper: Keeper) -> None:
        self.simd, self.problem, self.keeper = simd, problem, keeper
        self.index = BoxIndex(simd, problem, shortlist, problem.upright_threshold)
        self.handles = self.index.places
        (self.struck,) = ir.scratch((self.index.blocks + simd.lanes, simd.mask_dtype))  # a bit each
        self.struck.fill(0)
        self.tree = BoxTree(simd, problem, self.index.count)
        self.budget = ir.let((self.index.count + SPARE_BOXES) * GRID_WORK())

    def decide_batch(self, order: Memory, rank: Variable) -> None:
        simd = self.simd
        places, ranks, candidates = (ir.local(simd.lanes, "int32") for _ in range(3))
        size = ir.var(0)
        with ir.while_((size < simd.lanes) & (rank < order.size)):
            place = ir.let(order[rank])
            places[size], ranks[size] = place, rank
            size += ir.select(self.survive(place), 1, 0)
            rank += 1
        present = simd.first(size)
        members = ir.let(ir.select(present, places.load(0, simd.lanes), 0))
        batch, candidates[0] = self.index.items[members], self.index.candidates[members]
        lanes, suppressors = Columns.spill(batch), ir.var(0, "uint32")
        for lane in self.keeper.decide(batch, lanes, ir.let(simd.bits(present)), candidates, ranks):
            suppressors.set(suppressors | (1 << lane.astype("uint32")))
        # This also strikes out better boxes and the suppressors, but those are decided already.
        with ir.when(self.index.work < self.budget):
            for block, overlap in self.index.overlaps(batch, lanes, suppressors, self.struck):
                self.struck[block] |= simd.bits(overlap > self.problem.iou_threshold)
        with ir.otherwise():
            self._strike_in_tree(lanes, suppressors)

    def _strike_in_tree(self, lanes: Columns, suppressors: Value) -> None:
        width = self.simd.lanes
        with ir.when(ir.is_false(self.tree.is_built)):
            self.tree.build(self.index.items, self.index.count, self.survive)
        for lane in set_lanes(suppressors):
            item = lanes[lane]
            with ir.when(item.box.area > 0):
                for place in self.tree.take_overlapping(item):
                    self.struck[place // width] |= (1 << place % width).astype(self.struck.dtype)

    def survive(self, handles: Value) -> Value:
        lanes, place = self.simd.lanes, handles.view("uint32")
        word = self.struck[(place >> (lanes.bit_length() - 1)).astype(ir.INDEX)]
        return ir.let((word.astype("uint32") >> (place & (lanes - 1))) & 1) == 0

    def end_tier(self) -> None:
        pass
