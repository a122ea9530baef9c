"""argsort along the last axis, in the place of Relax's own.

That one calls a library which TVM's runtime does not load, so a detector's top-k could not be
deployed with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..core.operands import FLOATS, INDICES, Shape, Tensor
from ..core.operator import Operator
from ..ir import Memory, Value
from .detection.geometry import score_key


@dataclass(frozen=True, eq=False)
class Argsort(Operator):
    """Of equal elements the earlier comes first. A NaN lies beyond the infinity of its sign."""

    descending: bool
    dtype: str

    name = "argsort"
    operands = (Tensor("x", FLOATS + INDICES),)

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (args[0].shape,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (self.dtype,)

    def key(self, element: Value) -> Value:
        """An integer. The highest comes first."""
        key = score_key(element) if element.dtype in FLOATS else element
        return ir.let(key if self.descending else key ^ -1)

    def rows(self, array: Memory) -> Memory:
        return array.reshape(array.size // ir.maximum(array.shape[-1], 1), array.shape[-1])

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        x, order = self.rows(args[0]), self.rows(results[0])
        for row in ir.loop(x.shape[0]):
            for i in ir.loop(x.shape[1]):
                own, rank = self.key(x[row, i]), ir.var(0)
                for j in ir.loop(x.shape[1]):
                    other = self.key(x[row, j])
                    rank += ir.select((other > own) | ((other == own) & (j < i)), 1, 0)
                order[row, rank] = i
