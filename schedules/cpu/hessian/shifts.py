"""Layers of stride 1, in which two taps' products depend almost only on the shift between them.

A 3 x 3 kernel has 45 pairs of taps but 13 shifts. The pairs with one shift differ in which pixels
at the border they reach. So the image is cut into regions that the same taps reach, each region is
multiplied with its shifted self, and each pair adds up its regions. Nothing is subtracted.
"""

from __future__ import annotations

from functools import partial

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.hessian import Patches, Sweep

from ..simd import Simd
from .gram import Gram
from .packing import Grid, Taps, pack
from .unfolded import write_half

MAX_TAPS = 5  # along an axis
MIN_ROWS, MIN_DEPTH = 256, 16  # that repay adding up the regions
SHIFTS = Knob("cpu.hessian.shifts", 1, 0)  # whether this design is used at all
# Channels whose rows of the result are computed together.
BAND = Knob("cpu.hessian.band", 128, 64, 256)


def suits(simd: Simd, patches: Patches) -> Value:
    geometry = patches.geometry
    sweeps = geometry.down, geometry.across
    if geometry.taps == 1 or any(s.stride > 1 or s.taps > MAX_TAPS for s in sweeps):
        return ir.FALSE
    down, across = (ir.as_value(s.stops) >= (s.taps - 1) * s.dilation for s in sweeps)
    is_deep = ir.as_value(geometry.depth) >= MIN_DEPTH
    return SHIFTS.allows((patches.rows >= MIN_ROWS) & is_deep & down & across)


def _stretch(sweep: Sweep, number: Value) -> tuple[Value, Value]:
    """The start and size of one of 2 taps - 1 stretches. Tap t reaches those from t to t + taps."""

    def bound(n: Value) -> Value:
        place = sweep.place(ir.select(n < sweep.taps, 0, sweep.stops), n % sweep.taps)
        return ir.let(ir.clamp(place, 0, sweep.size))

    start = bound(number)
    return start, ir.let(bound(number + 1) - start)


def multiply(simd: Simd, patches: Patches, images: Memory) -> None:
    geometry, depth = patches.geometry, ir.let(patches.geometry.depth)
    down, across = geometry.down, geometry.across
    tall, wide = 2 * down.taps - 1, 2 * across.taps - 1
    shifts, width = (tall * wide + 1) // 2, ir.let((tall * wide + 1) // 2 * depth)

    def offset(shift: Value) -> tuple[Value, Value]:
        """The shifts that lead to a later tap, in order."""
        place = shift + across.taps - 1
        return place // wide * down.dilation, (place % wide - across.taps + 1) * across.dilation

    def grid(i: Value, j: Value) -> Grid:
        (top, height), (left, length) = _stretch(down, i), _stretch(across, j)
        return Grid((top, left), (height, length), (1, 1))

    shape = [
        ir.let(n) for n in Gram(simd, patches.out.dtype, width, 0, ir.minimum(depth, BAND())).shape
    ]
    (sums,) = ir.scratch((tall * wide * shape[0] * shape[1], patches.out.dtype))
    sums, sizes = (
        sums.reshape(tall, wide, *shape),
        ir.local(tall * wide, ir.INDEX).reshape(tall, wide),
    )
    for group in ir.loop(patches.groups):
        taps = Taps(shifts, offset, group * depth, depth, depth)
        for top in ir.loop(0, depth, BAND()):
            gram = Gram(simd, sums.dtype, width, top, ir.let(ir.minimum(depth - top, BAND())))
            for region in ir.loop(tall * wide):
                i, j = ir.let(region // wide), ir.let(region % wide)
                sizes[i, j] = rows = (own := grid(i, j)).rows(images)
                with ir.when(rows > 0):
                    gram.compute(
                        sums.row(i, j), rows, partial(pack, simd, images, patches.gain(), own, taps)
                    )
            write_half(
                patches, group, top, gram.height, partial(_add_up, simd, patches, sums, sizes, top)
            )


def _add_up(
    simd: Simd,
    patches: Patches,
    sums: Memory,
    sizes: Memory,
    top: Value,
    channel: Value,
    tap: Value,
    other: Value,
) -> Memory:
    """A pair's products, from the regions that its first tap reaches."""
    down, across, depth = (
        patches.geometry.down.taps,
        patches.geometry.across.taps,
        patches.geometry.depth,
    )
    y, x = ir.let(tap // across), ir.let(tap % across)
    shift = ir.let((other // across - y) * sizes.shape[1] + other % across - x)
    (total,) = ir.scratch((depth, sums.dtype))
    simd.fill(total, 0)
    first = ir.let(ir.select(shift == 0, channel, 0))
    for i in ir.loop(y, y + down):
        for j in ir.loop(x, x + across):
            with ir.when(sizes[i, j] > 0):
                simd.add(
                    total.part(first),
                    sums.row(i, j, channel - top).part(shift * depth + first, depth - first),
                )
    return total
