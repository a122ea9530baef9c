"""Neighbouring elements, moved between memory and registers by the widest instructions.

TVM emits those only at an index that it can prove aligned, so each starts a view of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value

from .intrinsics import address_bits

MAX_BYTES = 16


def _lanes(array: Memory, count: int) -> int:
    return min(count, MAX_BYTES * 8 // ir.bits_of(array.dtype))


def _widths(array: Memory, count: int, is_aligned: Value) -> Iterator[int]:
    lanes = _lanes(array, count)
    return ir.cases([(is_aligned if lanes > 1 else ir.FALSE, lanes), (ir.TRUE, 1)])


def _view(array: Memory, start: int) -> Memory:
    return ir.at(array.address(start), [0], array.dtype, "vector")


def is_aligned(array: Memory, count: int) -> Value:
    """Whether `array` starts where `count` elements, a power of two, may be moved as vectors."""
    return address_bits(array) % (_lanes(array, count) * ir.bits_of(array.dtype) // 8) == 0


def load_all(arrays: Sequence[Memory], count: int, is_aligned: Value) -> list[list[Value]]:
    """The first `count` elements of each, with all of the loads in flight at once."""
    registers = [ir.local(count, array.dtype) for array in arrays]
    for lanes in _widths(arrays[0], count, is_aligned):
        for array, own in zip(arrays, registers, strict=True):
            for start in range(0, count, lanes):
                own[start] = _view(array, start).load(0, lanes)
    return [[own[i] for i in range(count)] for own in registers]


def load(array: Memory, count: int) -> list[Value]:
    return load_all([array], count, ir.TRUE)[0]


def store(array: Memory, values: Sequence[Value], is_aligned: Value = ir.TRUE) -> None:
    registers = ir.local(len(values), array.dtype)
    for i, value in enumerate(values):
        registers[i] = value
    for lanes in _widths(array, len(values), is_aligned):
        for start in range(0, len(values), lanes):
            _view(array, start)[0] = registers.load(start, lanes)
