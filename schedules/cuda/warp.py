"""What the 32 threads of a warp do together. All of them must make each call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Value

from .intrinsics import bit, call, highest_bit

LANES, LANE_BITS = 32, 5
_EVERY_LANE = ir.constant(2**LANES - 1, "uint32")


class Monoid(NamedTuple):
    combine: Callable[[Value, Value], Value]
    identity: int


SUM = Monoid(Value.__add__, 0)


@dataclass(frozen=True)
class Warp:
    index: Value  # within its block
    lane: Value

    def ballot(self, flag: Value) -> Value:
        """A bit for each lane."""
        return call("uint32", "__ballot_sync", _EVERY_LANE, ir.let(flag))

    def earlier(self, lanes: Value) -> Value:
        """The bits of a ballot that belong to lanes before this one."""
        return lanes & (bit(self.lane) - 1)

    def read(self, value: Value, lane: Index) -> Value:
        """Another lane's `value`. The lane's number counts modulo 32."""
        return call(value.dtype, "__shfl_sync", _EVERY_LANE, value, ir.as_value(lane, "int32"))

    def reduce(self, value: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """All lanes' values combined, in every lane. The operation must commute."""
        for level in range(LANE_BITS):
            value = ir.let(combine(value, self.read(value, self.lane ^ (1 << level))))
        return value

    def scan(
        self, value: Value, monoid: Monoid, restarts: Value | None = None, lanes: int = LANES
    ) -> Value:
        """The inclusive scan of the first `lanes`. It starts afresh at each bit of `restarts`."""
        reach = self.lane
        if restarts is not None:
            up_to_here = self.earlier(restarts) | restarts & bit(self.lane)
            reach = ir.let(self.lane - highest_bit(up_to_here | 1))
        for level in range((lanes - 1).bit_length()):
            before = self.read(value, self.lane - (1 << level))
            value = ir.let(ir.select(reach >= 1 << level, monoid.combine(before, value), value))
        return value
