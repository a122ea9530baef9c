"""Run-time checks inside a graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..core.operands import FLOATS, INDICES, INTEGERS, Shape, Tensor
from ..core.operator import Operator
from ..ir import Memory, Value


@dataclass(frozen=True, eq=False)
class Checked(Operator):
    """A copy of `x`, unless any of `faults` is true. What reads the copy runs after the check."""

    message: str

    name = "checked"
    operands = (Tensor("x", FLOATS + INTEGERS), Tensor("faults", ("bool",)))

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (args[0].shape,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (args[0].dtype,)

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        faults, found = args[1].flatten(), ir.var(0, args[1].dtype)
        for i in ir.loop(faults.size):
            found.set(found | faults[i])
        ir.require(found == 0, self.message, ValueError)
        results[0].flatten().assign(args[0].flatten())


@dataclass(frozen=True, eq=False)
class CheckedIndices(Operator):
    """`indices` as int64, counted from the start, unless one is out of range.

    `extents` has one length, or one for each place along the last axis of `indices`.
    """

    message: str

    name = "checked_indices"
    operands = (Tensor("indices", INDICES), Tensor("extents", (ir.INDEX,)))

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (args[0].shape,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (ir.INDEX,)

    def wrap(self, args: Sequence[Any], out: Memory, place: Value) -> Value:
        """Writes one index. Returns whether it is out of range."""
        index, extents = ir.let(args[0].flatten()[place].astype(ir.INDEX)), args[1].flatten()
        extent = ir.let(extents[place % extents.size])
        out.flatten()[place] = wrapped = ir.let(index + ir.select(index < 0, extent, 0))
        return (wrapped < 0) | (wrapped >= extent)

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        strays = ir.var(0)
        for place in ir.loop(results[0].size):
            strays.set(strays | ir.select(self.wrap(args, results[0], place), 1, 0))
        ir.require(strays == 0, self.message, IndexError)
