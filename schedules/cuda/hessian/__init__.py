"""hessian and conv2d_hessian: a tiled product of one triangle, split by stream-K.

The slabs of all tiles form one sequence, of which each block takes an equal share. A second launch
adds up each tile's partial sums, in order and in float64, and mirrors the triangle.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.hessian import Hessian, Patches

from ..block import launch
from ..warp import LANES
from .slabs import SLAB, THREADS, Slabs, position_of
from .tiles import MIN_SIDE, ROUND, multiply

BLOCKS_WANTED = Knob("cuda.hessian.blocks", 264, 256, 528, 1024, 4096)  # an H100 holds 264 at once
MIN_ROWS = 64  # of a block's share
MAX_ROWS = 128 * ROUND  # so that a float32 partial sum has few terms
RESIDENT = {"float32": 2, "float64": 1}  # blocks on a processor
WARPS = THREADS // LANES


@strategy.register(Hessian, "cuda")
def schedule(
    operator: Hessian, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    patches = Patches(operator, args[0], results[0])
    has_room = patches.out.dtype == "float32"  # for 8 x 8 sums in a thread's registers
    is_wide = (patches.width > 3 * MIN_SIDE) & has_room
    for side in ir.cases([(is_wide, 2 * MIN_SIDE), (ir.TRUE, MIN_SIDE)]):
        split = _Split(patches, side)
        split.multiply()
        for ways in ir.cases([(split.slabs > 2 * WARPS * split.share, WARPS), (ir.TRUE, 1)]):
            split.add_up(ways)


class _Split:
    """Block `b` keeps its part of tile `t` in `sums[b + t]`, which no other such pair shares."""

    def __init__(self, patches: Patches, side: int) -> None:
        self.patches, self.side = patches, side
        per_group = _tiles_before(ir.ceil_div(patches.width, side))
        tiles, slabs = patches.groups * per_group, ir.ceil_div(ir.maximum(patches.rows, 1), SLAB())
        share = ir.ceil_div(tiles * slabs, BLOCKS_WANTED())
        share = ir.clamp(share, MIN_ROWS // SLAB(), MAX_ROWS // SLAB())
        blocks = ir.ceil_div(tiles * slabs, share)
        (sums,) = ir.scratch(((blocks + tiles) * side * side, patches.out.dtype))
        self.per_group, self.slabs, self.share = map(ir.let, (per_group, slabs, share))
        self.blocks, self.work = ir.let(blocks), ir.let(tiles * slabs)
        self.sums = sums.reshape(ir.let(blocks + tiles), side, side)

    def multiply(self) -> None:
        with launch(self.blocks, THREADS, RESIDENT[self.sums.dtype]) as block:
            start = ir.let(block.index * self.share)
            left = ir.var(ir.minimum(self.work - start, self.share).astype("int32"))
            tile, first = ir.var((start // self.slabs).astype("int32")), ir.var(start % self.slabs)
            with ir.while_(left > 0):
                count = ir.let(ir.minimum(self.slabs - first, left).astype("int32"))
                group, corner = ir.let(tile // self.per_group), self._corner(tile % self.per_group)
                slabs = Slabs(block, self.patches, group, corner, self.side)
                multiply(block, slabs, first, count, self.sums.row(block.index + tile))
                left.set(left - count)
                tile += 1
                first.set(0)

    def _corner(self, tile: Value) -> tuple[Value, Value]:
        """The first row and column of a tile of the lower triangle."""
        tile, band = ir.let(tile), ir.var(0)
        with ir.while_(_tiles_before(band + 1) <= tile):
            band += 1
        return ir.let(band * self.side), ir.let((tile - _tiles_before(band)) * self.side)

    def add_up(self, ways: int) -> None:
        """A lane for each column of the result. So many `ways` of a block's warps share a row."""
        patches, width, height = self.patches, self.patches.width, WARPS // ways
        down, across = (ir.let(ir.ceil_div(width, n)) for n in (height, LANES))
        with launch(patches.groups * down * across, THREADS) as block:
            rest, warp = ir.let(block.index // across), block.warp
            group, way = ir.let(rest // down), ir.let(warp.index % ways)
            i = ir.let(rest % down * height + warp.index // ways)
            j = ir.let(block.index % across * LANES + warp.lane)
            is_inside, total = ir.let((i < width) & (j < width)), ir.var(0, "float64")
            with ir.when(is_inside):
                parts = self._parts(group, i, j)
                for part in ir.loop(way, parts.shape[0], ways):
                    total += parts[part].astype("float64")
            if ways > 1:
                totals = block.shared(THREADS, "float64")
                totals[block.thread] = total
                block.sync()
                total.set(sum(totals[n * LANES + warp.lane] for n in range(ways)))
            with ir.when(is_inside & (way == 0)):
                patches.out[group, i, j] = total * patches.scale()

    def _parts(self, group: Value, i: Value, j: Value) -> Memory:
        """The partial sums of an element of the result."""
        side, (a, b) = self.side, (position_of(self.patches, n) for n in (i, j))
        low, high = ir.let(ir.minimum(a, b)), ir.let(ir.maximum(a, b))
        tile = ir.let(group * self.per_group + _tiles_before(high // side) + low // side)
        first = ir.let(tile * self.slabs // self.share)
        count = ir.ceil_div((tile + 1) * self.slabs, self.share) - first
        own = self.sums.part(first + tile).reshape(ir.let(count), side * side)
        return own.column(ir.let(high % side * side + low % side))


def _tiles_before(band: Value) -> Value:
    return band * (band + 1) // 2
