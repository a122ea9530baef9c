"""Greedy suppression, a tier of the best candidates at a time.

Those whom a tier suppresses leave the queue at once, so most candidates never get sorted.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value, Variable

from .. import sort
from ..simd import Simd
from .batch import Keeper
from .shortlist import Shortlist

# A tier is the best of this many parts of those waiting, or up to twice that.
TIER_FRACTION = Knob("cpu.nms.tier_fraction", 8, 3, 20)
MAX_LAST_TIER = Knob("cpu.nms.last_tier", 600, 150, 2400)


class Method(Protocol):
    """A way to learn who is suppressed. It knows each entry of the shortlist by a handle."""

    handles: Memory

    def decide_batch(self, order: Memory, rank: Variable) -> None:
        """Decides the next vector of handles from `order[rank]` on, and advances `rank`."""

    def survive(self, handles: Value) -> Value:
        """A mask of those whom the tier just decided did not suppress."""

    def end_tier(self) -> None:
        """Told once all who wait have been through `survive`."""


def suppress(simd: Simd, shortlist: Shortlist, method: Method, keeper: Keeper) -> None:
    """Overwrites the shortlist's keys, and the method's handles."""
    queue = _Queue(simd, shortlist.keys, method.handles, ir.var(shortlist.count))
    room = simd.round_up(queue.length) + simd.lanes
    tier = ir.scratch((2 * room, queue.keys.dtype), (2 * room, "int32"))
    keys, handles = (array.reshape(2, room) for array in tier)
    # Ranks count suppressed candidates too, so they need a single tier.
    tiers_pay = ir.var(int(not keeper.problem.wants_ranks))
    with ir.while_((queue.length > 0) & keeper.has_room):
        cutoff = ir.var(shortlist.floor)
        with ir.when((tiers_pay == 1) & (queue.length > MAX_LAST_TIER())):
            length = ir.let(queue.length)
            least = _tier_size(length, ir.let(keeper.problem.limit - keeper.total))
            cutoff.set(sort.find_cutoff(simd, queue.keys, length, least, least * 2))
        size = queue.take(cutoff, keys.row(0), handles.row(0))
        order, rank = sort.sort_descending(simd, keys, handles, size).part(0, size), ir.var(0)
        with ir.while_((rank < size) & keeper.has_room):
            method.decide_batch(order, rank)
        with ir.when(keeper.has_room):
            dropped = queue.drop_suppressed(method)
            tiers_pay.set(ir.select(dropped > size // 2, 1, 0))
            method.end_tier()


def _tier_size(waiting: Value, results_left: Value) -> Value:
    """Where the limit is near, a tier with a fair chance of reaching it."""
    to_limit = ir.select(results_left * 2 < waiting, results_left + results_left // 4, 0)
    return ir.let(ir.maximum(waiting // TIER_FRACTION(), to_limit))


class _Queue:
    """Those who are in no tier yet, in the shortlist's order."""

    def __init__(self, simd: Simd, keys: Memory, handles: Memory, length: Variable) -> None:
        self.simd, self.keys, self.handles, self.length = simd, keys, handles, length

    def take(self, cutoff: Value, keys: Memory, handles: Memory) -> Value:
        """Moves out those who reach `cutoff`, and returns their number."""
        taken = ir.var(0)
        for present, key, handle in self._drain():
            self.simd.append(taken, present & (key >= cutoff), (keys, key), (handles, handle))
            self._put_back(present & (key < cutoff), key, handle)
        return ir.let(taken)

    def drop_suppressed(self, method: Method) -> Value:
        before = ir.let(self.length)
        for present, key, handle in self._drain():
            someone = ir.let(ir.select(present, handle, handle[0]))
            self._put_back(present & method.survive(someone), key, handle)
        return ir.let(before - self.length)

    def _drain(self) -> Iterator[tuple[Value, Value, Value]]:
        lanes, length = self.simd.lanes, ir.let(self.length)
        self.length.set(0)
        for start in ir.loop(0, length, lanes):
            key, handle = (ir.let(array.load(start, lanes)) for array in (self.keys, self.handles))
            yield self.simd.first(length - start), key, handle

    def _put_back(self, mask: Value, key: Value, handle: Value) -> None:
        self.simd.append(self.length, mask, (self.keys, key), (self.handles, handle))
