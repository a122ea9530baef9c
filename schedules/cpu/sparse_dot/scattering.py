"""S.T @ X. No two tasks write the same sums: they take different columns, or different copies.

How many copies there are depends on the shapes alone, and they are added up in order.
"""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.sparse_dot import Csr, Cut

from .. import llvm, threads
from ..simd import Simd
from ..spans import Span, spans
from .lookahead import Lookahead, panels

ENTRIES_PER_COPY_ROW = 4  # that repay clearing a copy of the result and adding it up
TASKS_WANTED = Knob("cpu.sparse_dot.scatter_tasks", 8, 2, 32)
MIN_STRIPE = 32  # columns


def multiply(simd: Simd, matrix: Csr, x: Memory, out: Memory) -> None:
    (length, width), entries = out.shape, matrix.bound(matrix.rows)
    stripes_most = ir.let(ir.maximum(width // MIN_STRIPE, 1))
    vectors = ir.ceil_div(width, simd.lanes)
    affordable = entries // (length * ENTRIES_PER_COPY_ROW + threads.PARALLEL_ELEMENTS() // 8)
    wanted = ir.clamp(ir.minimum(affordable, TASKS_WANTED() // stripes_most), 1, TASKS_WANTED())
    copies = ir.let(1 << llvm.bit_length(wanted) - 1)
    team = threads.workers_for((entries + length) * vectors * 4)
    stripes = ir.let(ir.minimum(ir.ceil_div(team, copies), stripes_most))
    (spare,) = ir.scratch(((copies - 1) * out.size, out.dtype))
    spare, step = (
        spare.reshape(copies - 1, length, width),
        ir.ceil_div(entries + matrix.rows, copies),
    )

    for task in threads.split(copies * stripes, team):
        copy, stripe = ir.let(task // stripes), ir.let(task % stripes)
        sums = llvm.either(copy == 0, out, spare.row(copy - 1))
        begin, end = (matrix.cut(ir.let((copy + n) * step)) for n in (0, 1))
        first, stop = (
            ir.let(ir.minimum(vectors * (stripe + n) // stripes * simd.lanes, width))
            for n in (0, 1)
        )
        with ir.when(stripes == 1):
            simd.fill(sums, 0)
        with ir.otherwise():
            for row in ir.loop(length):
                simd.fill(sums.row(row).part(first, stop - first), 0)
        for left, columns in panels(simd, ir.let(stop - first), out.dtype):
            for span in spans(columns, simd.panel(out.dtype), exact=simd.lanes):
                _scatter(matrix, (begin, end), x, sums, ir.let(first + left), span)

    with ir.when(copies > 1):
        for start, count in threads.ranges(out.size, threads.workers_for(spare.size)):
            for copy in ir.loop(copies - 1):
                simd.add(out.flatten().part(start), spare.row(copy).flatten().part(start, count))


def _scatter(
    matrix: Csr, cuts: tuple[Cut, Cut], x: Memory, sums: Memory, left: Value, span: Span
) -> None:
    (begin, end), dtype, lookahead = cuts, sums.dtype, Lookahead(matrix, sums, left, span)
    for row in ir.loop(begin.row, ir.minimum(end.row + 1, matrix.rows)):
        vectors = [ir.let(vector.astype(dtype)) for vector in span.load(x.row(row).part(left))]
        start = ir.maximum(matrix.bound(row), begin.entry)
        for entry in llvm.rolled(start, ir.minimum(matrix.bound(row + 1), end.entry)):
            if span.most > 1:
                lookahead.fetch(entry)
            factor = ir.let(matrix.data[entry].astype(dtype))
            target = sums.row(matrix.column(entry)).part(left)
            pairs = zip(span.load(target), vectors, strict=True)
            span.store(target, [ir.let(total + vector * factor) for total, vector in pairs])
