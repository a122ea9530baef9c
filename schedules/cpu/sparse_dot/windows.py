"""S @ x where neighbouring entries have columns close together, as in a lightly pruned layer.

Then a vector's elements of x lie in one short window, and permuting it beats loading each of them.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm
from ..simd import Simd, reduce
from .chunks import Chunk

# A window's size, by the bits of an element. A longer one is no faster than the loads.
SIZES = {32: (64, 128), 64: (32,)}
PROBES, MIN_FITTING = 16, 10


def choices(simd: Simd, chunk: Chunk, x: Memory) -> Iterator[tuple[Value, Window]]:
    """Each size of window, and whether most of the chunk's first vectors would fit in it."""
    if not simd.has_avx512bw:
        return
    lanes, begin = simd.lanes_of(x.dtype), chunk.begin.entry
    fitting = {size: ir.var(0) for size in SIZES[ir.bits_of(x.dtype)]}
    end = ir.let(begin + PROBES * lanes)
    with ir.when(ir.is_false(chunk.has_short_rows) & (end <= chunk.end.entry)):
        for entry in llvm.rolled(begin, end, lanes):
            first, last = (chunk.matrix.column(entry + n).view("uint64") for n in (0, lanes - 1))
            for size, count in fitting.items():
                count.set(ir.select(ir.let(last - first) < size - lanes // 2, count + 1, count))
    for size, count in fitting.items():
        yield (count >= MIN_FITTING) & (x.size >= size), Window(simd, chunk, x, size)


class Window(NamedTuple):
    simd: Simd
    chunk: Chunk
    x: Memory
    size: int

    def sum_rows(self, has_strays: Memory) -> None:
        simd, dtype = self.simd, self.chunk.out.dtype
        lanes = simd.lanes_of(self.x.dtype)
        for start, stop, sums in self.chunk.rows():
            total = ir.var(ir.constant(0, dtype).broadcast(lanes))
            for entry, count in simd.chunks(start, stop, lanes):
                llvm.stay_rolled()
                elements = self._elements(entry, count, has_strays).astype(dtype)
                weights = simd.load(self.chunk.matrix.data, entry, count, lanes).astype(dtype)
                total.set(ir.select(simd.first(count, lanes), total + elements * weights, total))
            sums[0] = reduce(operator.add, total)

    def _elements(self, entry: Value, count: Index, has_strays: Memory) -> Value:
        """The window lies inside x, so only the columns that miss it need checking."""
        simd, matrix, x = self.simd, self.chunk.matrix, self.x
        lanes, unsigned = simd.lanes_of(x.dtype), f"u{matrix.indices.dtype}"
        first, loaded = (
            ir.let(matrix.indices[entry]),
            simd.load(matrix.indices, entry, count, lanes),
        )
        columns = ir.let(ir.select(simd.first(count, lanes), loaded, first))
        # It starts on a cache line if it can. Unsigned, a stray column may overflow.
        skew = ir.let(llvm.line_offset(x) // (ir.bits_of(x.dtype) // 8)).view("uint64")
        place = matrix.column(entry).view("uint64")
        aligned = ir.let(place - ((place + skew) & (lanes - 1))).view(ir.INDEX)
        start = ir.let(ir.clamp(aligned, 0, x.size - self.size))
        offsets = ir.let(columns.view(unsigned) - start.astype(unsigned))
        elements = ir.var(ir.constant(0, x.dtype).broadcast(lanes))
        with ir.when(simd.bits(offsets >= self.size) == 0):
            elements.set(self._pick(start, self.size, offsets))
        with ir.otherwise():
            with ir.when(simd.bits(matrix.is_stray(columns)) == 0):
                elements.set(x[columns])
            with ir.otherwise():
                has_strays[0] = 1
        return elements

    def _pick(self, start: Value, size: int, offsets: Value) -> Value:
        if size == 2 * offsets.lanes:
            return self.simd.pick(self.x, start, offsets)
        low, high = (self._pick(start + n, size // 2, offsets) for n in (0, size // 2))
        return ir.let(ir.select(offsets & size // 2 != 0, high, low))
