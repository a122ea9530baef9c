"""A thread's word of a source row, as terms for its sums. Sums of 16 bits share a register."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value

from ..intrinsics import pick_bytes

WORD = "uint64"
_BYTES = {"uint16": (0x4140, 0x4342), "uint32": (0x4440, 0x4441, 0x4442, 0x4443)}


class Form(NamedTuple):
    """The types of the source's elements and of their sums."""

    source: str
    staged: str

    @property
    def dtype(self) -> str:
        """The type of the registers that hold the sums."""
        return self.staged.replace("uint16", "uint32")

    def zeros(self) -> list[ir.Variable]:
        """Sums for one word."""
        bits = ir.bits_of(WORD) // ir.bits_of(self.source) * ir.bits_of(self.staged)
        return [ir.var(0, self.dtype) for _ in range(bits // ir.bits_of(self.dtype))]

    def add(self, sums: list[ir.Variable], word: Value, factor: Value) -> None:
        if self.source.startswith("float"):
            word = ir.let(ir.select(factor > 0, word, 0))  # 0 * NaN
        for total, term in zip(sums, self._terms(word), strict=True):
            total += term * factor

    def _terms(self, word: Value) -> list[Value]:
        bits = ir.bits_of(self.source)
        if bits == 8 and self.staged in _BYTES:
            halves = word.astype("uint32"), (word >> 32).astype("uint32")
            return [pick_bytes(half, order) for half in halves for order in _BYTES[self.staged]]
        parts = ((word >> n).astype(f"uint{bits}") for n in range(0, ir.bits_of(WORD), bits))
        return [part.view(self.source).astype(self.dtype) for part in parts]


# From a stretch of a row and a word's place in it, to a reader of the word so many elements further
# on. What lies past the end of the stretch may read as anything.
Loader = Callable[[Memory, Value], Callable[[Value], Value]]


def aligned(stretch: Memory, place: Value) -> Callable[[Value], Value]:
    own = stretch.part(ir.select(place < stretch.size, place, 0))
    return lambda offset: ir.let(ir.at(own.address(offset), [1], WORD, "words")[0])


def unaligned(stretch: Memory, place: Value) -> Callable[[Value], Value]:
    bits, room = ir.bits_of(stretch.dtype), ir.let(stretch.size.astype("int32") - place)

    def fetch(offset: Value) -> Value:
        own = stretch.part(place + offset)
        elements = [ir.var(0, stretch.dtype) for _ in range(ir.bits_of(WORD) // bits)]
        for i, element in enumerate(elements):
            with ir.when(room > i):
                element.set(own[i])
        parts = [x.view(f"uint{bits}").astype(WORD) << i * bits for i, x in enumerate(elements)]
        return ir.let(sum(parts[1:], parts[0]))

    return fetch
