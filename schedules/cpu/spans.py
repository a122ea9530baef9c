"""Short rows whose width is known only at run time, as one vector or two that overlap."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.memory import CACHE_LINE

from . import llvm


@dataclass(frozen=True)
class Span:
    width: Value
    most: int  # that the width can be. It is more than half of that.

    @property
    def lanes(self) -> int:
        return self.most if self.width.static == self.most else self.most // 2

    @property
    def starts(self) -> list[Index]:
        return [0] if self.lanes == self.most else [0, self.width - self.lanes]

    def load(self, row: Memory) -> list[Value]:
        return [ir.let(row.load(start, self.lanes)) for start in self.starts]

    def store(self, row: Memory, vectors: Sequence[Value]) -> None:
        for start, vector in zip(self.starts, vectors, strict=True):
            row[start] = vector

    def prefetch(self, row: Memory) -> None:
        """Each line that the row may touch, wherever it starts."""
        for start in range(0, self.most, CACHE_LINE * 8 // ir.bits_of(row.dtype)):
            llvm.prefetch(
                row, ir.minimum(self.width - 1, start) if 2 * start > self.most else start
            )
        if self.most > 1:
            llvm.prefetch(row, self.width - 1)


def spans(width: Value, most: int, least: int = 1, exact: int = 2) -> Iterator[Span]:
    """Runs the body for the size that suits `width`, a power of two from `least` to `most`.

    Up to `exact`, a width that is a power of two has a body of its own, with one vector.
    """
    choices = []
    for size in (1 << bits for bits in range(least.bit_length() - 1, most.bit_length())):
        choices += [(width == size, Span(ir.constant(size), size))] * (size <= max(exact, 2))
        choices += [((width <= size) & (width > size // 2), Span(width, size))] * (size > 2)
    return ir.cases(choices)
