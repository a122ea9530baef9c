"""A group for each channel. The matrices are tiny, so each lane computes one of its own."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.hessian import Patches

from .. import llvm, threads
from ..simd import Simd
from .packing import pack
from .unfolded import layer_taps

SLAB = Knob("cpu.hessian.depthwise_slab", 64, 16, 256)  # rows
TOGETHER = 5  # sums that are held in registers


def suits(simd: Simd, patches: Patches) -> Value:
    return ir.as_value(patches.geometry.depth == 1, "bool") & (patches.groups > 1)


def multiply(simd: Simd, patches: Patches, images: Memory) -> None:
    taps, dtype, rows = patches.geometry.taps, patches.out.dtype, ir.let(patches.rows)
    lanes = simd.lanes_of(dtype)
    for task in threads.split(
        -(-patches.groups // lanes), threads.workers_for(patches.x.size * taps)
    ):
        first = ir.let(task * lanes)
        channels = ir.let(ir.minimum(patches.groups - first, lanes))
        grid, columns = layer_taps(patches.geometry, first, channels, ir.constant(lanes))
        panels, sums = ir.scratch(
            (taps * (SLAB() + 1) * lanes, dtype), (taps * (taps + TOGETHER) * lanes, "float64")
        )
        panels, sums = (
            panels.reshape(taps, SLAB() + 1, lanes),
            sums.reshape(taps, taps + TOGETHER, lanes),
        )
        simd.fill(sums, 0)
        for row in ir.loop(0, rows, SLAB()):
            count = ir.let(ir.minimum(rows - row, SLAB()))
            pack(simd, images, patches.gain(), grid, columns, panels, row, count)
            for tap in ir.loop(taps):
                for other in ir.loop(tap, taps, TOGETHER):
                    _accumulate(sums.row(tap).part(other), panels, tap, other, count)
        for lane in ir.loop(channels):
            out, scale = patches.out.row(first + lane), patches.scale()
            for tap in ir.loop(taps):
                for other in ir.loop(taps):
                    out[tap, other] = sums[tap, other, lane] * ir.select(
                        other == tap, scale * 0.5, scale
                    )


def _accumulate(sums: Memory, panels: Memory, tap: Value, other: Value, rows: Value) -> None:
    taps, lanes = panels.shape[0], panels.shape[2].static or 0
    totals = [ir.var(ir.constant(0, panels.dtype).broadcast(lanes)) for _ in range(TOGETHER)]
    others = [panels.row(ir.minimum(other + n, taps - 1)) for n in range(TOGETHER)]
    for row in llvm.rolled(rows):
        vector = ir.let(panels.load((tap, row, 0), lanes))
        for total, panel in zip(totals, others, strict=True):
            total += vector * panel.load((row, 0), lanes)
    for n, total in enumerate(totals):
        sums[n, 0] = sums.load((n, 0), lanes) + total.astype("float64")
