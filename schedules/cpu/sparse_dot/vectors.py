"""S @ x. It reads so little else that it checks the columns as it goes."""

from __future__ import annotations

import operator

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.sparse_dot import Csr

from .. import llvm
from ..simd import Simd, reduce
from . import windows
from .chunks import Chunk

LANES = Knob("cpu.sparse_dot.vector_lanes", 8, 4, 16)


def multiply(simd: Simd, chunk: Chunk, x: Memory, has_strays: Memory) -> None:
    for window in ir.cases([*windows.choices(simd, chunk, x), (ir.TRUE, None)]):
        if window is None:
            _multiply_by_loads(simd, chunk, x, has_strays)
        else:
            window.sum_rows(has_strays)


def _multiply_by_loads(simd: Simd, chunk: Chunk, x: Memory, has_strays: Memory) -> None:
    indices = chunk.matrix.indices.part(chunk.begin.entry, chunk.end.entry - chunk.begin.entry)
    strays = simd.any(indices.size, lambda *at: chunk.matrix.is_stray(simd.load(indices, *at)))
    with ir.when(strays):
        has_strays[0] = 1
    with ir.otherwise():
        is_direct = ir.is_false(chunk.has_short_rows) & (indices.size >= LANES())
        for sum_rows in ir.cases([(is_direct, _sum_long_rows), (ir.TRUE, _sum_short_rows)]):
            sum_rows(simd, chunk, x)


def _columns(matrix: Csr, entry: Value, count: int) -> list[Value]:
    """Loads are what limits this kernel, so 32-bit columns come in little-endian pairs."""
    if count == 1 or matrix.indices.dtype != "int32":
        return [matrix.column(entry + n) for n in range(count)]
    pairs = [ir.let(matrix.indices.load(entry + n, 2).view("uint64")) for n in range(0, count, 2)]
    return [
        ir.let(half.view(ir.INDEX)) for pair in pairs for half in (pair & 2**32 - 1, pair >> 32)
    ]


def _products(chunk: Chunk, x: Memory, entry: Value, lanes: int) -> Value:
    """Scalar loads beat the gather instruction."""
    matrix, dtype = chunk.matrix, chunk.out.dtype
    elements = [x[column] for column in _columns(matrix, entry, lanes)]
    vector = ir.shuffle(elements, range(lanes)) if lanes > 1 else elements[0]
    return vector.astype(dtype) * matrix.data.load(entry, lanes).astype(dtype)


def _sum_long_rows(simd: Simd, chunk: Chunk, x: Memory) -> None:
    lanes = LANES()
    for start, stop, sums in chunk.rows():
        total, rest = ir.var(ir.constant(0, sums.dtype).broadcast(lanes)), (stop - start) % lanes
        for entry in llvm.rolled(start, stop - rest, lanes):
            total += _products(chunk, x, entry, lanes)
        # The last vector overlaps the one before, or its neighbours' rows.
        last = ir.let(ir.maximum(stop - lanes, chunk.begin.entry))
        is_new = simd.first(stop - last, lanes) & ir.is_false(simd.first(stop - rest - last, lanes))
        sums[0] = reduce(
            operator.add, total + ir.select(is_new, _products(chunk, x, last, lanes), 0)
        )


def _sum_short_rows(simd: Simd, chunk: Chunk, x: Memory) -> None:
    """All products first, with no branch to mispredict while loads miss. Then the rows' sums."""
    first, dtype = chunk.begin.entry, chunk.out.dtype
    count, lanes = ir.let(chunk.end.entry - first), simd.lanes_of(dtype)
    (products,) = ir.scratch((count + simd.lanes, dtype))
    rest = ir.let(count % LANES())
    for begin, end, step in ((0, rest, 1), (rest, count, LANES())):
        for place in llvm.rolled(begin, end, step):
            products[place] = _products(chunk, x, first + place, step)
    for start, stop, sums in chunk.rows():
        total, place = ir.var(ir.constant(0, dtype).broadcast(lanes)), ir.var(start)
        with ir.while_(stop - place > lanes):
            llvm.stay_rolled()
            total += products.load(place - first, lanes)
            place += lanes
        last = ir.select(simd.first(stop - place, lanes), products.load(place - first, lanes), 0)
        sums[0] = reduce(operator.add, total + last)
