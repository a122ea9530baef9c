"""A run-time check inside a graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..core.operands import FLOATS, INTEGERS, Shape, Tensor
from ..core.operator import Operator
from ..ir import Memory

ERRORS = {"IndexError": IndexError, "ValueError": ValueError}


@dataclass(frozen=True, eq=False)
class Checked(Operator):
    """A copy of `x`, unless any of `faults` is true. What reads the copy runs after the check."""

    error: str  # one of `ERRORS`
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
        ir.require(found == 0, self.message, ERRORS[self.error])
        results[0].flatten().assign(args[0].flatten())
