"""sparse_dot. The matrix is checked first, so the kernels for matrices trust it.

Work is cut by non-zeros and rows together. Where the cuts fall depends on the matrix alone, so sums
are grouped in the same way at any thread count.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ir.memory import CACHE_LINE
from tvm_vision_ops.ops.sparse_dot import BAD_COLUMN, BAD_INDPTR, Csr, Product, SparseDot

from .. import llvm, threads
from ..simd import Simd
from ..transpose import transpose
from . import gathering, scattering, vectors
from .chunks import share_out

# X is copied, to start on a cache line, if each row is read this many times.
READS_TO_ALIGN = Knob("cpu.sparse_dot.reads_to_align", 8, 1, 1 << 20)


@strategy.register(SparseDot, "llvm")
def schedule(
    operator: SparseDot, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd = Simd(target)
    with llvm.kernel():
        product = Product(operator, args, results[0])
        matrix, has_strays = product.matrix, ir.local(1, "int32")
        ir.require(_has_sound_rows(simd, matrix), BAD_INDPTR)
        is_vector = (product.width == 1) & (not operator.scatters)
        with ir.when(ir.is_false(is_vector)):
            ir.require(_has_sound_columns(simd, matrix), BAD_COLUMN)
        has_strays[0] = 0
        with ir.when(product.out.size > 0):
            x, out = _by_rows(simd, product), product.out.reshape(product.length, product.width)
            flips = (product.width > 1) & operator.flips_result
            out = _scratch_if(flips, out)
            if operator.scatters:
                scattering.multiply(simd, matrix, x, out)
            else:
                kernels = [
                    (is_vector, partial(vectors.multiply, x=x.flatten(), has_strays=has_strays)),
                    (ir.TRUE, partial(gathering.multiply, x=x)),
                ]
                for chunk in share_out(simd, matrix, out):
                    for kernel in ir.cases(kernels):
                        kernel(simd, chunk)
            with ir.when(flips):
                transpose(simd, product.out, out)
        ir.require(has_strays[0] == 0, BAD_COLUMN)


def _has_sound_rows(simd: Simd, matrix: Csr) -> Value:
    def falls(start: Value, count: ir.Index) -> Value:
        before, after = (simd.load(matrix.indptr, start + n, count) for n in (0, 1))
        return after < before

    return matrix.has_sound_ends() & threads.none(simd, matrix.rows, falls)


def _has_sound_columns(simd: Simd, matrix: Csr) -> Value:
    def strays(start: Value, count: ir.Index) -> Value:
        return matrix.is_stray(simd.load(matrix.indices, start, count))

    return threads.none(simd, matrix.bound(matrix.rows), strays)


def _by_rows(simd: Simd, product: Product) -> Memory:
    """X with contiguous rows."""
    operator, given = product.operator, product.x.reshape(product.inner, product.width)
    if product.is_vector:
        return given
    row_bytes = product.width * (ir.bits_of(given.dtype) // 8)
    is_reread = product.matrix.data.size >= READS_TO_ALIGN() * product.inner
    straddles = (row_bytes % (CACHE_LINE // 2) == 0) & (llvm.line_offset(given.flatten()) != 0)
    aligns = is_reread & straddles & (not operator.scatters)
    is_copied = ir.let(product.width > 1 if operator.flips_dense else aligns)
    x = _scratch_if(is_copied, given)
    with ir.when(is_copied):
        if operator.flips_dense:
            transpose(simd, x, product.x)
        else:
            for start, count in threads.ranges(x.size, threads.workers_for(x.size)):
                simd.copy(x.flatten().part(start), given.flatten().part(start, count))
    return x


def _scratch_if(condition: Value, array: Memory) -> Memory:
    """Scratch like `array` if `condition` holds, else `array` itself."""
    if condition.static == 0:
        return array
    (room,) = ir.scratch((ir.select(condition, array.size, 0), array.dtype))
    return llvm.either(condition, room, array)
