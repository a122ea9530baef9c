"""A tile's sums of outer products. A thread holds 4 x 4 of each 64 x 64 of them in registers."""

from __future__ import annotations

import math

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value

from .. import vectors
from ..block import Block
from ..intrinsics import multiply_add
from .slabs import QUAD, SLAB, THREADS, Slabs

ACROSS = math.isqrt(THREADS)
MIN_SIDE = ACROSS * QUAD
ROUND = 256  # rows that a register sums before it is added to the partial sum in memory


def multiply(block: Block, slabs: Slabs, start: Value, count: Value, sums: Memory) -> None:
    """Over `count` slabs from `start` on. One is multiplied while the next one is in flight."""
    side = slabs.side
    top, left = (ir.let(n * QUAD) for n in (block.thread // ACROSS, block.thread % ACROSS))
    starts = range(0, side, MIN_SIDE)
    rows = [first + i for first in starts for i in range(QUAD)]
    totals = [[ir.var(0, sums.dtype) for _ in rows] for _ in rows]

    def own(line: Memory) -> list[Value]:
        return [value for first in starts for value in vectors.load(line.part(first), QUAD)]

    def flush(is_first: Value) -> None:
        for row, line in zip(rows, totals, strict=True):
            memory = sums.row(top + row).part(left)
            with ir.when(ir.is_false(is_first)):
                for total, earlier in zip(line, own(memory), strict=True):
                    total += earlier
            for n, first in enumerate(starts):
                vectors.store(memory.part(first), line[n * QUAD : (n + 1) * QUAD])
            for total in line:
                total.set(0)

    done, per_round = ir.var(0, "int32"), ROUND // SLAB()
    slabs.fetch(start)
    with ir.while_(done < count):
        slabs.publish()
        block.sync()
        done += 1
        with ir.when(done < count):
            slabs.fetch(start + done)
        for step in ir.loop(SLAB()):
            a, b = (own(slabs.shared.row(step).part(first)) for first in (top, side + left))
            for factor, line in zip(a, totals, strict=True):
                for other, total in zip(b, line, strict=True):
                    total.set(multiply_add(factor, other, total))
        block.sync()
        with ir.when((done % per_round == 0) | (done == count)):
            flush(ir.let(done <= per_round))
