"""Any layer: one triangle of the product of all its patches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.hessian import Geometry, Patches

from .. import threads
from ..simd import Simd
from .gram import Gram
from .packing import Grid, Taps, pack, pack_matrix


def multiply(simd: Simd, patches: Patches, images: Memory) -> None:
    geometry, width, rows = patches.geometry, ir.let(patches.width), ir.let(patches.rows)
    gram, depth = Gram(simd, patches.out.dtype, width, 0, width), ir.let(geometry.depth)
    (sums,) = ir.scratch((gram.shape[0] * gram.shape[1], gram.dtype))
    sums = sums.reshape(*map(ir.let, gram.shape))
    is_matrix = geometry.groups == 1 and all(
        (s.taps, s.stride, s.before, s.after) == (1, 1, 0, 0)
        for s in (geometry.down, geometry.across)
    )
    for group in ir.loop(patches.groups):
        if is_matrix:
            gram.compute(
                sums, rows, partial(pack_matrix, simd, images.reshape(rows, width), patches.gain())
            )
        else:
            grid, taps = layer_taps(geometry, group * depth, depth, depth)
            gram.compute(sums, rows, partial(pack, simd, images, patches.gain(), grid, taps))

        def products(channel: Value, tap: Value, other: Value) -> Memory:
            return sums.row(tap * depth + channel).part(other * depth)

        write_half(patches, group, 0, depth, products)


def layer_taps(
    geometry: Geometry, first: Index, channels: Value, pitch: Value
) -> tuple[Grid, Taps]:
    sweeps = down, across = geometry.down, geometry.across
    grid = Grid([-s.before for s in sweeps], [s.stops for s in sweeps], [s.stride for s in sweeps])

    def offset(tap: Value) -> tuple[Value, Value]:
        return tap // across.taps * down.dilation, tap % across.taps * across.dilation

    return grid, Taps(geometry.taps, offset, first, channels, pitch)


def write_half(
    patches: Patches,
    group: Value,
    first: Index,
    count: Value,
    products: Callable[[Value, Value, Value], Memory],
) -> None:
    """The rows of `count` channels, such that adding the transpose completes them.

    `products(channel, tap, other)` has those with all channels at the same or a later tap.
    """
    taps, depth = patches.geometry.taps, ir.let(patches.geometry.depth)
    for channel in threads.split(count, threads.workers_for(count * taps * patches.width)):
        scale, channel = ir.let(patches.scale().astype(patches.out.dtype)), ir.let(first + channel)
        for tap in ir.loop(taps):
            row = patches.out.row(group, channel * taps + tap).reshape(depth, taps)
            row.fill(0)
            for other in ir.loop(tap, taps):
                source = products(channel, tap, other)
                for i in ir.loop(ir.select(other == tap, channel, 0), depth):
                    row[i, other] = source[i] * scale
            row[channel, tap] = row[channel, tap] * 0.5
