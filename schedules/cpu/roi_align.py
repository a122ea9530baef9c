"""roi_align: each thread takes whole bins, and sums a few vectors of channels in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.roi_align import Bin, RoiAlign, require_images

from . import llvm, threads
from .simd import Simd

VECTORS = 8


@strategy.register(RoiAlign, "llvm")
def schedule(
    operator: RoiAlign, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd, dtype = Simd(target), args[0].dtype
    lanes = simd.lanes_of(dtype)
    zero = ir.constant(0, dtype).broadcast(lanes)

    def pool(cell: Bin, out: Memory, starts: Sequence[Value], present: Index) -> None:
        vectors = cell.pooled_by(
            lambda pixel: [simd.load(pixel, start, present, lanes) for start in starts],
            [zero] * len(starts),
        )
        for start, vector in zip(starts, vectors, strict=True):
            simd.store(out, start, present, vector)

    require_images(args)
    with llvm.kernel():
        channels, bins = (
            ir.let(args[0].shape[3]),
            args[1].shape[0] * operator.height * operator.width,
        )
        out = results[0].reshape(ir.let(bins), channels)
        blocked = ir.let(channels - channels % (VECTORS * lanes))
        for first, count in threads.ranges(out.shape[0], threads.workers_for(out.size * 16)):
            for number in ir.loop(first, first + count):
                cell, row = Bin(operator, args, number), out.row(number)
                for start in ir.loop(0, blocked, VECTORS * lanes):
                    pool(cell, row, [start + n * lanes for n in range(VECTORS)], lanes)
                for start, present in simd.chunks(blocked, channels, lanes):
                    pool(cell, row, [start], present)
