"""S @ X. A chunk finishes the rows that end in it, and carries its share of the next one."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.sparse_dot import Csr, Cut

from .. import llvm, threads
from ..simd import Simd, reduce
from ..spans import Span, spans
from .lookahead import Lookahead, panels

ROW_COST = 2  # in non-zeros
CHUNK_WORK, CHUNK_WORK_LEAST = 1 << 13, 1 << 9  # for a vector, and for the widest X
CLAIMED_CHUNKS_LEAST = 32  # with fewer, each thread takes an equal share at once
UNROLLED, UNROLLED_ROW_LEAST = 4, 16


class Chunk(NamedTuple):
    matrix: Csr
    begin: Cut
    end: Cut
    out: Memory
    carry: Memory

    def rows(self) -> Iterator[tuple[Value, Value, Memory]]:
        """A loop over (first entry, end, where the sums go). The last row is the carry."""
        start = ir.var(self.begin.entry)
        for row in ir.loop(self.begin.row, self.end.row + 1):
            is_carry = ir.let(row == self.end.row)
            bound = self.matrix.bound(ir.minimum(row + 1, self.end.row))
            stop = ir.let(ir.select(is_carry, self.end.entry, bound))
            yield ir.let(start), stop, llvm.either(is_carry, self.carry, self.out.row(row))
            start.set(stop)


def multiply(simd: Simd, matrix: Csr, x: Memory, out: Memory) -> None:
    width, entries = out.shape[1], matrix.bound(matrix.rows)
    vectors = ir.ceil_div(width, simd.lanes)
    size = ir.maximum(CHUNK_WORK // vectors, CHUNK_WORK_LEAST)
    chunks = ir.let(ir.ceil_div(entries + matrix.rows, ir.let(size)))
    step = ir.let(ir.ceil_div(entries + matrix.rows * ROW_COST, chunks))
    carries, carried_rows = ir.scratch((chunks * width, out.dtype), (chunks, ir.INDEX))
    carries, team = carries.reshape(chunks, width), threads.workers_for(chunks * CHUNK_WORK * 2)

    for number in threads.share(chunks, team, chunks >= CLAIMED_CHUNKS_LEAST):
        begin, end = (matrix.cut(ir.let((number + n) * step), ROW_COST) for n in (0, 1))
        chunk = Chunk(matrix, begin, end, out, carries.row(number))
        carried_rows[number] = end.row
        for kernel in ir.cases([(width == 1, _times_vector), (ir.TRUE, _times_matrix)]):
            kernel(simd, chunk, x)
    for number in ir.loop(chunks):
        with ir.when((row := ir.let(carried_rows[number])) < matrix.rows):
            simd.add(out.row(row), carries.row(number))


def _times_vector(simd: Simd, chunk: Chunk, x: Memory) -> None:
    """All products first, with no branch to mispredict while loads miss. Then the rows' sums."""
    matrix, first, dtype = chunk.matrix, chunk.begin.entry, chunk.out.dtype
    (products,) = ir.scratch((chunk.end.entry - first + simd.lanes, dtype))
    x, lanes = x.flatten(), simd.lanes * 32 // ir.bits_of(dtype)
    for entry in ir.loop(first, chunk.end.entry):
        products[entry - first] = matrix.data[entry].astype(dtype) * x[matrix.column(entry)].astype(
            dtype
        )
    for start, stop, sums in chunk.rows():
        total, place = ir.var(ir.constant(0, dtype).broadcast(lanes)), ir.var(start)
        with ir.while_(stop - place > lanes):
            total += products.load(place - first, lanes)
            place += lanes
        rest = ir.select(simd.first(stop - place, lanes), products.load(place - first, lanes), 0)
        sums[0] = reduce(operator.add, total + rest)


def _times_matrix(simd: Simd, chunk: Chunk, x: Memory) -> None:
    for left, width in panels(simd, x.shape[1], chunk.out.dtype):
        for span in spans(width, simd.panel(chunk.out.dtype), least=2):
            _times_panel(chunk, x, left, span)


def _times_panel(chunk: Chunk, x: Memory, left: Value, span: Span) -> None:
    """A row's sums stay in registers."""
    matrix, dtype = chunk.matrix, chunk.out.dtype
    lookahead = Lookahead(matrix, x, left, span)

    def terms(entry: Value) -> list[Value]:
        factor, row = ir.let(matrix.data[entry].astype(dtype)), x.row(matrix.column(entry))
        return [vector.astype(dtype) * factor for vector in span.load(row.part(left))]

    for start, stop, result in chunk.rows():
        sums = [ir.var(ir.constant(0, dtype).broadcast(span.lanes)) for _ in span.starts]
        # With X in the cache, a long row waits only on its own additions: so they form a tree.
        is_dense = lookahead.is_cached & (stop - start >= UNROLLED_ROW_LEAST)
        rest = ir.let(ir.select(is_dense, stop - (stop - start) % UNROLLED, start))
        for entry in ir.loop(start, rest, UNROLLED):
            for total, *parts in zip(
                sums, *(terms(entry + n) for n in range(UNROLLED)), strict=True
            ):
                total += ir.let(sum(parts[1:], parts[0]))
        for entry in ir.loop(rest, stop):
            lookahead.fetch(entry)
            for total, term in zip(sums, terms(entry), strict=True):
                total += term
        span.store(result.part(left), sums)
