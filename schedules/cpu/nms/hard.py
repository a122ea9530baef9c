"""Greedy suppression: best first, each survivor strikes out its neighbours.

The work is one search per kept box. Candidates are sorted a tier at a time, so most of those that
are struck out never get sorted.
"""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.greedy import Problem, Selection, is_suppressor, take_quota

from .. import sort
from ..simd import Simd
from .layout import Layout
from .shortlist import Shortlist

TIER_FRACTION = 6  # a tier is the best sixth of those waiting, or up to twice that
LAST_TIER_MOST = 2 * sort.RANK_SORT_MOST
PREFETCH_DISTANCE = 6


def suppress(simd: Simd, problem: Problem, shortlist: Shortlist) -> Selection:
    """Overwrites the shortlist's keys."""
    return _Search(simd, problem, shortlist).run()


class _Search:
    def __init__(self, simd: Simd, problem: Problem, shortlist: Shortlist) -> None:
        self.simd, self.problem = simd, problem
        self.layout = layout = Layout(simd, problem, shortlist, problem.iou_threshold)
        room = layout.size + simd.lanes
        tier_keys, tier_places, self.struck, self.tally, *arrays = ir.scratch(
            (2 * room, shortlist.keys.dtype),
            (2 * room, "int32"),
            (layout.size // simd.lanes, simd.mask_dtype),  # one bit per place
            (problem.quota.classes if problem.quota else 0, "int32"),
            *Selection.arrays(problem, layout.count),
        )
        self.tier_keys, self.tier_places = tier_keys.reshape(2, room), tier_places.reshape(2, room)
        self.struck.fill(0)
        self.tally.fill(0)
        # The queue of those who are in no tier yet, in the shortlist's order.
        self.keys, self.places, self.waiting = shortlist.keys, layout.places, ir.var(layout.count)
        self.total = ir.var(0)
        self.kept = Selection(self.total, *arrays)

    def run(self) -> Selection:
        # Ranks count struck candidates too, so they need a single tier.
        tiers_pay = ir.var(int(not self.problem.wants_ranks))
        with ir.while_((self.waiting > 0) & (self.total < self.problem.limit)):
            size = self._take_tier((tiers_pay == 1) & (self.waiting > LAST_TIER_MOST))
            self._walk(sort.sort_descending(self.simd, self.tier_keys, self.tier_places, size), size)
            with ir.when(self.total < self.problem.limit):
                before = ir.let(self.waiting)
                self._drop_struck()
                tiers_pay.set(ir.select(before - self.waiting > size // 2, 1, 0))
        return self.kept

    def _take_tier(self, only_the_best: Value) -> Value:
        simd, waiting = self.simd, ir.let(self.waiting)
        cutoff = ir.var(self.problem.floor)
        with ir.when(only_the_best):
            least = waiting // TIER_FRACTION
            cutoff.set(sort.find_cutoff(simd, self.keys, waiting, least, least * 2))
        size = ir.var(0)
        self.waiting.set(0)
        for start in ir.loop(0, waiting, simd.lanes):
            key, place = (ir.let(array.load(start, simd.lanes)) for array in (self.keys, self.places))
            present = simd.first(waiting - start)
            tier = (self.tier_keys.row(0), key), (self.tier_places.row(0), place)
            simd.append(size, present & (key >= cutoff), *tier)
            simd.append(self.waiting, present & (key < cutoff), (self.keys, key), (self.places, place))
        return ir.let(size)

    def _walk(self, order: Memory, size: Value) -> None:
        rank = ir.var(0)
        with ir.while_((rank < size) & (self.total < self.problem.limit)):
            self.layout.prefetch(ir.let(order[ir.minimum(rank + PREFETCH_DISTANCE, size - 1)]))
            place = ir.let(order[rank])
            with ir.when(self._struck_bit(place) == 0):
                self._keep(place, rank)
            rank += 1

    def _keep(self, place: Value, rank: Value) -> None:
        problem = self.problem
        candidate = ir.let(self.layout.candidates[place])
        with ir.when(take_quota(problem, self.tally, candidate)):
            self.kept.candidates[self.total] = candidate
            if problem.wants_ranks:
                self.kept.ranks[self.total] = rank
            self.total += 1
            with ir.when(is_suppressor(problem, candidate)):
                # This strikes better boxes too, and itself, but they have had their turn.
                for block, overlap in self.layout.overlaps(place):
                    self.struck[block] |= self.simd.bits(overlap > problem.iou_threshold)

    def _drop_struck(self) -> None:
        waiting = ir.let(self.waiting)
        self.waiting.set(0)
        for i in ir.loop(waiting):
            place = ir.let(self.places[i])
            self.keys[self.waiting], self.places[self.waiting] = self.keys[i], place
            self.waiting += 1 - self._struck_bit(place)

    def _struck_bit(self, place: Value) -> Value:
        lanes, position = self.simd.lanes, place.view("uint32")
        word = self.struck[(position // lanes).astype(ir.INDEX)].astype("uint32")
        return ((word >> (position % lanes)) & 1).astype(ir.INDEX)
