"""The weighted sum of source rows. It reads each byte of the source once, in order."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ops.resizing.windows import Window

from .. import llvm
from ..simd import Simd

VECTORS = Knob("cpu.resize.vectors", 4, 1, 2, 8)  # of sums, held in registers
# Rows that are read side by side. The prefetchers lose track of too many.
STREAMS = Knob("cpu.resize.streams", 8, 1, 4, 16)
SPARE = 256  # elements of junk that may be written past the strip's end


def sum_rows(simd: Simd, plane: Memory, window: Window, strip: Memory, bias: int) -> None:
    """Leaves `bias` plus the sum in `strip`."""
    dtype, length = strip.dtype, ir.let(plane.shape[1] * plane.shape[2])
    wrapping = dtype.replace("int16", "uint16")
    lanes = VECTORS() * simd.lanes_of(dtype)
    taps = ir.let(1 + ir.ceil_div((window.total - window.head).astype(ir.INDEX), window.unit))
    factors = ir.local(STREAMS(), wrapping)
    for done in ir.loop(0, taps, STREAMS()):
        rows, streams = (
            plane.part(window.first + done).flatten(),
            ir.minimum(taps - done, STREAMS()),
        )
        for i in ir.loop(streams):
            factors[i] = window.factor(window.weight(done + i), wrapping)
        for start, count in simd.chunks(0, length, lanes):
            sums = ir.var(ir.constant(bias, wrapping).broadcast(lanes))
            with ir.when(done > 0):
                sums.set(strip.load(start, lanes).view(wrapping))
            for i in ir.loop(streams):
                place = ir.let(i * length + start)
                # A row's last vector runs on into the next row, so only the last row needs a mask.
                readable = count if isinstance(count, int) else rows.size - place
                sums += simd.load(rows, place, readable, lanes).astype(wrapping) * factors[i]
            strip[start] = sums.view(dtype)


def sum_listed(simd: Simd, plane: Memory, rows: Memory, weights: Memory, strip: Memory) -> None:
    """The same for any rows and float weights."""
    dtype, length = strip.dtype, ir.let(plane.shape[1] * plane.shape[2])
    lanes, pixels = VECTORS() * simd.lanes_of(dtype), plane.flatten()
    for start, count in simd.chunks(0, length, lanes):
        sums = ir.var(ir.constant(0, dtype).broadcast(lanes))
        for i in llvm.rolled(rows.size):
            place = ir.let(rows[i] * length + start)
            readable = count if isinstance(count, int) else pixels.size - place
            sums += simd.load(pixels, place, readable, lanes).astype(dtype) * weights[i]
        strip[start] = sums
