"""Arrays in a kernel: its arguments, its scratch, and views of either."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from . import builder, compat
from .compat import Buffer, Expr, Stmt, tir
from .value import INDEX, Index, Operand, Value, as_value, bits_of, ceil_div, minimum

CACHE_LINE = 64
MIN_CHECKED_BYTES, NO_ROOM = 8 << 20, "a kernel's scratch does not fit in memory"


@dataclass(frozen=True, eq=False)
class Memory:
    """A row-major array, addressed with 64-bit arithmetic whatever type its shape came in.

    Indexing with a vector gathers; assigning a vector fills consecutive elements. Assignment
    converts to the array's type.
    """

    buffer: Buffer  # always one-dimensional
    dtype: str
    shape: tuple[Value, ...]
    offset: Index = 0
    stride: Literal[1] | Value = 1  # between neighbours along the last axis
    is_boolean: bool = False  # then it is seen as bytes, of which any but zero is true

    @property
    def size(self) -> Value:
        return math.prod(self.shape, start=as_value(1))

    def reshape(self, *shape: Index) -> Memory:
        return replace(self, shape=tuple(as_value(extent) for extent in shape))

    def flatten(self) -> Memory:
        return self.reshape(self.size)

    def row(self, *index: Index) -> Memory:
        """The sub-array `self[index, ...]`."""
        offset = builder.let(self._position(index))
        return replace(self, shape=self.shape[len(index) :], offset=offset)

    def column(self, index: Index) -> Memory:
        """The strided view `self[:, index]` of a matrix."""
        rows, columns = self.shape
        return replace(self, shape=(rows,), offset=self._position((0, index)), stride=columns)

    def part(self, start: Index, count: Index | None = None) -> Memory:
        """The view `self[start : start + count]`, by default up to the end."""
        extent = self.shape[0] - start if count is None else as_value(count)
        return replace(self.row(start), shape=(builder.let(extent), *self.shape[1:]))

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Value:
        position = self._position(index)
        if position.lanes > 1:  # Relax mistakes a cast inside an index for a scalar
            position = builder.let(position)
        return Value(tir.BufferLoad(self.buffer, [position.expr]))

    def __setitem__(self, index: Index | tuple[Index, ...], operand: Operand) -> None:
        value = as_value(operand, self.dtype).astype(self.dtype)
        builder.emit(tir.BufferStore(self.buffer, value.expr, [self._span(index, value.lanes)]))

    def load(self, index: Index | tuple[Index, ...], lanes: int) -> Value:
        """A vector of `lanes` neighbours, from `index` on."""
        return Value(tir.BufferLoad(self.buffer, [self._span(index, lanes)]))

    def as_numbers(self, elements: Value) -> Value:
        """`elements` from this array, with 1 for each true boolean."""
        return minimum(elements, 1) if self.is_boolean else elements

    def fill(self, number: float) -> None:
        flat = self.flatten()
        for i in builder.loop(flat.size):
            flat[i] = number

    def assign(self, source: Memory) -> None:
        """Copies the vector `source` to the start of this one."""
        for i in builder.loop(source.shape[0]):
            self[i] = source[i]

    def address(self, index: Index | tuple[Index, ...]) -> Expr:
        return compat.address_of(self[index].expr)

    def _position(self, index: Index | tuple[Index, ...]) -> Value:
        coordinates = index if isinstance(index, tuple) else (index,)
        position = as_value(coordinates[0] if coordinates else 0).astype(INDEX)
        for extent, coordinate in zip_longest(self.shape[1:], coordinates[1:], fillvalue=0):
            position = position * extent + coordinate
        return (position if isinstance(self.stride, int) else position * self.stride) + self.offset

    def _span(self, index: Index | tuple[Index, ...], lanes: int) -> Expr:
        first = self._position(index).expr
        return first if lanes == 1 else tir.Ramp(first, as_value(self.stride).expr, lanes)


def at(pointer: Expr, shape: Sequence[Index], dtype: str, name: str) -> Memory:
    """The array that `pointer` points to, for the rest of the block."""
    extents = tuple(as_value(extent).astype(INDEX) for extent in shape)
    return Memory(builder.place(pointer, dtype, name), dtype, extents)


def argument(buffer: Buffer, name: str) -> Memory:
    """A kernel's view of one of its tensors."""
    dtype = str(buffer.dtype).replace("bool", "uint8")
    view = at(compat.pointer_to(buffer), [Value(extent) for extent in buffer.shape], dtype, name)
    return replace(view, is_boolean=str(buffer.dtype) == "bool")


def local(size: int, dtype: str) -> Memory:
    """A small array on the stack."""
    return Memory(builder.on_stack(size, dtype), dtype, (as_value(size),))


def from_cpu_pool(size: Value) -> Expr:
    """Straight from TVM's workspace pool, so that the size may depend on the data."""
    pointer = tir.TVMBackendAllocWorkspace(compat.CPU, 0, size.astype("uint64").expr, 1, 8)
    arena = at(pointer, [size], "uint8", "arena")

    def then_free(body: Stmt) -> Stmt:
        release = tir.TVMBackendFreeWorkspace(compat.CPU, 0, arena.address(0))
        return compat.sequence([body, tir.Evaluate(release)])

    builder.enclose(then_free)
    return arena.address(0)


def from_checked_pool(size: Value) -> Expr:
    """TVM's pool aborts the process if it gets no memory, so a large request is tried out first."""
    with builder.when(size >= MIN_CHECKED_BYTES):
        block, alignment = local(1, INDEX), as_value(CACHE_LINE).expr
        status = tir.call_extern("int32", "posix_memalign", block.address(0), alignment, size.expr)
        builder.require(builder.let(Value(status)) == 0, NO_ROOM, MemoryError)
        builder.emit(tir.Evaluate(tir.call_extern("int32", "free", block[0].expr)))
    return from_cpu_pool(size)


def from_device_pool(size: Value) -> Expr:
    """TVM moves this allocation to the top of the function: the size may use shapes, not lets."""
    words = compat.buffer([(size // 8 + 1).expr], "uint64", "arena")
    builder.enclose(lambda body: compat.allocate(words, compat.opaque(body)))
    return compat.pointer_to(words)


# Where scratch comes from: a number of bytes to a pointer that lasts to the end of the block.
allocator: ContextVar[Callable[[Value], Expr]] = ContextVar("allocator", default=from_cpu_pool)


def scratch(*arrays: tuple[Index, str]) -> list[Memory]:
    """Uninitialised (size, dtype) arrays, from one allocation that lasts to the end of the block.

    For a GPU they are in device memory, and are allocated outside the launches.
    """
    lengths = [
        ceil_div(as_value(size).astype(INDEX) * (bits_of(dtype) // 8), CACHE_LINE) * CACHE_LINE
        for size, dtype in arrays
    ]
    arena = at(allocator.get()(sum(lengths, as_value(0))), [0], "uint8", "arena")
    views, start = [], as_value(0)
    for (size, dtype), length in zip(arrays, lengths, strict=True):
        views.append(at(arena.address(start), [size], dtype, "scratch"))
        start = builder.let(start + length)
    return views
