"""Equal stretches of rows plus non-zeros, for S @ X.

A chunk finishes the rows that end in it, and carries its share of the next one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.sparse_dot import Csr, Cut

from .. import llvm, threads
from ..simd import Simd

ROW_COST = 2  # in non-zeros
CHUNK_WORK = Knob("cpu.sparse_dot.chunk_work", 1 << 13, 1 << 11, 1 << 15)  # for a vector
MIN_CHUNK_WORK = 1 << 9  # for the widest X
MIN_CLAIMED_CHUNKS = 32  # with fewer, each thread takes an equal share at once
# So many entries repay a mispredicted branch at the end of their row.
MIN_LONG_ROW = Knob("cpu.sparse_dot.long_row", 32, 4, 256)


class Chunk(NamedTuple):
    matrix: Csr
    begin: Cut
    end: Cut
    out: Memory
    carry: Memory

    @property
    def has_short_rows(self) -> Value:
        return self.end.entry - self.begin.entry < (self.end.row - self.begin.row) * MIN_LONG_ROW()

    def rows(self) -> Iterator[tuple[Value, Value, Memory]]:
        """A loop over (first entry, end, where the sums go). The last row is the carry."""
        start = ir.var(self.begin.entry)
        for row in llvm.rolled(self.begin.row, self.end.row + 1):
            is_carry = ir.let(row == self.end.row)
            bound = self.matrix.bound(ir.minimum(row + 1, self.end.row))
            stop = ir.let(ir.select(is_carry, self.end.entry, bound))
            yield ir.let(start), stop, llvm.either(is_carry, self.carry, self.out.row(row))
            start.set(stop)


def share_out(simd: Simd, matrix: Csr, out: Memory) -> Iterator[Chunk]:
    """A loop that the threads share. The carries are added, in order, after it."""
    width, entries = out.shape[1], matrix.bound(matrix.rows)
    work = ir.let(entries + matrix.rows * ROW_COST)
    size = ir.let(ir.maximum(CHUNK_WORK() // ir.ceil_div(width, simd.lanes), MIN_CHUNK_WORK))
    count = ir.let(ir.ceil_div(entries + matrix.rows, size))
    count = ir.let(ir.select(count > 1, count + count % 2, count))  # even, for two threads
    team = threads.workers_for(count * CHUNK_WORK() * 2)
    step = ir.let(ir.ceil_div(work, count))
    carries, carried_rows = ir.scratch((count * width, out.dtype), (count, ir.INDEX))
    carries = carries.reshape(count, width)
    for number in threads.share(count, team, count >= MIN_CLAIMED_CHUNKS):
        begin, end = (matrix.cut(ir.let((number + n) * step), ROW_COST) for n in (0, 1))
        carried_rows[number] = end.row
        yield Chunk(matrix, begin, end, out, carries.row(number))
    for number in ir.loop(count):
        with ir.when((row := ir.let(carried_rows[number])) < matrix.rows):
            simd.add(out.row(row), carries.row(number))
