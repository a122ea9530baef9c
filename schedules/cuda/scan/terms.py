"""A scan's arrays, in the order and the type in which it works."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.scan import Scan, accumulator_type, term

from ..warp import Monoid


@dataclass(frozen=True)
class Terms:
    scan: Scan
    x: Memory  # [outer, length, inner], as is `out`
    out: Memory

    @property
    def monoid(self) -> Monoid:
        return Monoid(self.scan.combine, self.scan.identity)

    @property
    def dtype(self) -> str:
        """The totals' type. C would turn a narrower integer into a signed one, which overflows."""
        return max("uint32", accumulator_type(self.out.dtype), key=ir.bits_of)

    def term(self, element: Value) -> Value:
        return term(element, self.x, self.out).astype(self.dtype)

    def from_step(self, step: Value, column: Index) -> tuple[Memory, Memory]:
        """One column of `x` and of `out`, from a step on. Steps run through all outer indices.

        A reverse scan starts at the very end, and its views run backwards.
        """
        outer, length, inner = self.x.shape
        first = outer * length - 1 - step if self.scan.reverse else step
        offset, stride = ir.let(first * inner + column), -inner if self.scan.reverse else inner
        x, out = (replace(a.flatten(), offset=offset, stride=stride) for a in (self.x, self.out))
        return x, out

    def advance(self, running: ir.Variable, element: Value) -> Value:
        """Takes one more element into `running`, and returns the result in its place."""
        before = ir.let(running)
        running.set(self.scan.combine(before, self.term(element)))
        return before if self.scan.exclusive else running
