"""S @ X, for an X of two columns or more."""

from __future__ import annotations

from dataclasses import replace

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.sparse_dot import Csr, Cut

from .. import llvm
from ..simd import Simd, lane_ids
from ..spans import Span, spans
from .chunks import MIN_LONG_ROW, Chunk
from .lookahead import Lookahead, panels

UNROLLED = Knob("cpu.sparse_dot.unrolled", 4, 2, 8)
MAX_NARROW_VECTORS = 2


def multiply(simd: Simd, chunk: Chunk, x: Memory) -> None:
    begin, end, width, dtype = chunk.begin, chunk.end, x.shape[1], chunk.out.dtype
    narrow = MAX_NARROW_VECTORS * simd.lanes_of(dtype)
    row, entry = ir.var(begin.row), ir.var(begin.entry)
    with ir.when(chunk.has_short_rows & (width <= narrow)):
        row.set(end.row)
        entry.set(chunk.matrix.bound(end.row))
        _times_short_rows(simd, chunk._replace(end=Cut(row, entry)), x, narrow)
    rest = chunk._replace(begin=Cut(ir.let(row), ir.let(entry)))
    for left, columns in panels(simd, width, dtype):
        for span in spans(columns, simd.panel(dtype), least=2, exact=simd.lanes):
            _times_panel(rest, x, left, span)


def _times_short_rows(simd: Simd, chunk: Chunk, x: Memory, narrow: int) -> None:
    """One loop over the entries of whole rows, with no branch at the end of each.

    Every entry stores its row's sums so far, and the last one's stand.
    """
    matrix, first, dtype = chunk.matrix, chunk.begin.entry, chunk.out.dtype
    count, out = ir.let(chunk.end.entry - first), chunk.out.part(chunk.begin.row)
    (openings,) = ir.scratch((count + 1, "int32"))  # the row that an entry is the first of
    simd.fill(openings, -(2**30))
    for span in spans(x.shape[1], narrow, least=2, exact=narrow):
        rows, source = (array.reshape(array.shape[0], span.width) for array in (out, x))
        sums = [ir.var(ir.constant(0, dtype).broadcast(span.lanes)) for _ in span.starts]
        for row in llvm.rolled(chunk.end.row - chunk.begin.row):
            openings[ir.maximum(matrix.bound(chunk.begin.row + row) - first, 0)] = row
            span.store(rows.row(row), sums)
        current = ir.var(0, "int32")
        for place in llvm.rolled(count):
            current.set(ir.maximum(current, openings[place]))
            # Lane by lane, or LLVM would make it a branch after all.
            continues = lane_ids(span.lanes) + ir.let(openings[place]) < 0
            for total, term in zip(
                sums, map(ir.let, _terms(matrix, first + place, source, span, dtype)), strict=True
            ):
                total.set(ir.select(continues, term + total, term))
            span.store(rows.row(current), sums)


def _terms(matrix: Csr, entry: Value, x: Memory, span: Span, dtype: str) -> list[Value]:
    factor = ir.let(matrix.data[entry].astype(dtype))
    return [vector.astype(dtype) * factor for vector in span.load(x.row(matrix.column(entry)))]


def _times_panel(chunk: Chunk, x: Memory, left: Value, span: Span) -> None:
    """A row's sums stay in registers."""
    matrix, dtype = chunk.matrix, chunk.out.dtype
    lookahead = Lookahead(matrix, x, left, span)

    def terms(entry: Value) -> list[Value]:
        return _terms(matrix, entry, replace(x, offset=left), span, dtype)

    for start, stop, result in chunk.rows():
        sums = [ir.var(ir.constant(0, dtype).broadcast(span.lanes)) for _ in span.starts]
        # With X in the cache, a long row waits only on its own additions: so they form a tree.
        is_dense = lookahead.is_cached & (stop - start >= MIN_LONG_ROW() // 2)
        rest = ir.let(ir.select(is_dense, stop - (stop - start) % UNROLLED(), start))
        for entry in llvm.rolled(start, rest, UNROLLED()):
            for total, *parts in zip(
                sums, *(terms(entry + n) for n in range(UNROLLED())), strict=True
            ):
                total += ir.let(sum(parts[1:], parts[0]))
        for entry in llvm.rolled(rest, stop):
            lookahead.fetch(entry)
            for total, term in zip(sums, terms(entry), strict=True):
                total += term
        span.store(result.part(left), sums)
