"""Ranges of box sizes along one axis. Boxes on levels far apart cannot overlap much."""

from __future__ import annotations

import math

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Value

from ..llvm import popcount
from ..simd import Simd

# Each level's largest size, in mean sizes. The usual one is so wide that most scenes need no other.
_TOPS = 2**-14, 2**-10, 2**-6, 2**-2, 2**4, 2**7, 2**10, math.inf
LEVELS, USUAL = len(_TOPS), 4
# Under this IoU threshold a much larger box can matter, so the upper levels end sooner.
SHORTER_BELOW_IOU, SHORTER_BY = 0.15, 4
TYPICAL_SHARE = 1 / 4  # of a level's largest size

TINY, HUGE = 1e-30, 1e30


class SizeClasses:
    """Until it is extended, the usual level is the lowest."""

    def __init__(self, simd: Simd, mean: Value, iou_threshold: Value) -> None:
        self.simd, self.mean = simd, ir.let(ir.clamp(mean, TINY, HUGE))
        self._edges = ir.local(1 + simd.lanes, mean.dtype)
        self._edges.fill(math.inf)
        self._edges.part(0, USUAL + 1).fill(0)
        upper = ir.let(
            ir.select(iou_threshold < SHORTER_BELOW_IOU, self.mean / SHORTER_BY, self.mean)
        )
        for level in range(USUAL, LEVELS - 1):
            self._edges[level + 1] = upper * _TOPS[level]

    def extend(self) -> None:
        for level in range(USUAL):
            self._edges[level + 1] = self.mean * _TOPS[level]

    def bottom(self, level: Index) -> Value:
        return ir.let(self._edges[level])

    def top(self, level: Index) -> Value:
        return ir.let(self._edges[level + 1])

    def typical(self, level: Value) -> Value:
        return ir.let(ir.select(level == USUAL, self.mean, self.top(level) * TYPICAL_SHARE))

    def level_of(self, size: Value) -> Value:
        return ir.let(popcount(self.simd.bits(self._edges.load(1, self.simd.lanes) < size)))

    def is_small(self, size: Value) -> Value:
        """Whether extending the size_classes gives it another level."""
        return size <= self.mean * _TOPS[USUAL - 1]

    def is_unusual(self, size: Value) -> Value:
        return (size <= self.bottom(USUAL)) | (size > self.top(USUAL))
