"""A few rows of X, in the columns of a tile's two sides, on their way to shared memory.

Where channels are neighbours in memory, the columns are taken in (tap, channel) order, so that one
instruction loads four of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.hessian import Patches, Sweep

from .. import vectors
from ..block import Block

THREADS, QUAD = 256, 4
SLAB = Knob("cuda.hessian.slab", 16, 8, 32)  # rows in shared memory


def position_of(patches: Patches, column: Value) -> Value:
    """Where a column of the result comes among those of the tiles."""
    taps, depth = patches.geometry.taps, patches.geometry.depth
    return column if patches.is_planar else ir.let(column % taps * depth + column // taps)


def _column_at(patches: Patches, position: Value) -> Value:
    taps, depth = patches.geometry.taps, patches.geometry.depth
    is_same = patches.is_planar or taps == 1
    return position if is_same else ir.let(position % depth * taps + position // depth)


class Slabs:
    """A thread has one row of each slab, and a few quads of columns."""

    def __init__(
        self, block: Block, patches: Patches, group: Value, corner: Sequence[Value], side: int
    ) -> None:
        self.patches, self.side, geometry = patches, side, patches.geometry
        pitch, per_row = 2 * side + QUAD, THREADS // SLAB()  # the padding staggers the banks
        self.shared = block.shared(SLAB() * pitch, patches.out.dtype).reshape(SLAB(), pitch)
        row, quad = block.thread // per_row, block.thread % per_row
        if patches.is_planar:  # so that a warp's loads are side by side
            row, quad = block.thread % SLAB(), block.thread // SLAB()
        self.row, first, self.gain = ir.let(row), ir.let(quad * QUAD), patches.gain()
        self.starts = [first + n for n in range(0, 2 * side, per_row * QUAD)]
        self.quads = [[ir.var(0, patches.x.dtype) for _ in range(QUAD)] for _ in self.starts]
        self.has_quads = ir.FALSE
        if not patches.is_planar:
            is_whole = ir.as_value(geometry.depth) % QUAD == 0
            self.has_quads = ir.let(is_whole & vectors.is_aligned(patches.x, QUAD))

        self.offsets = block.shared(2 * side, ir.INDEX)  # of each column, from its patch's corner
        self.taps = [block.shared(2 * side, "int32") for _ in range(2)]
        for i in block.across(2 * side):
            position = ir.select(i < side, corner[0], corner[1]) + i % side
            # Past the last column, the first are read again. Those sums are never used.
            position = ir.let(ir.select(position < patches.width, position, 0))
            column = patches.column(group, _column_at(patches, position))
            y, x = column.down * geometry.down.dilation, column.across * geometry.across.dilation
            self.offsets[i] = patches.offset(0, y, x, column.channel)
            self.taps[0][i], self.taps[1][i] = column.down, column.across
        block.sync()

    def fetch(self, number: Value) -> None:
        """Starts to load a slab into registers."""
        patches, row = self.patches, ir.let(number * SLAB() + self.row)
        image, y, x = patches.corner(row)
        patch, is_row = patches.x.flatten().part(patches.offset(image, y, x, 0)), row < patches.rows
        down, across = _inside(patches.geometry.down, y), _inside(patches.geometry.across, x)

        def read(column: Value, elements: Sequence[ir.Variable]) -> None:
            for element in elements:
                element.set(0)
            with ir.when(is_row & down(self.taps[0], column) & across(self.taps[1], column)):
                values = vectors.load(patch.part(self.offsets[column]), len(elements))
                for element, value in zip(elements, values, strict=True):
                    element.set(value)

        for count in ir.cases([(self.has_quads, QUAD), (ir.TRUE, 1)]):
            for start, quad in zip(self.starts, self.quads, strict=True):
                for i in range(0, QUAD, count):
                    read(start + i, quad[i : i + count])

    def publish(self) -> None:
        """Moves what was fetched to shared memory."""
        for start, quad in zip(self.starts, self.quads, strict=True):
            scaled = [element.astype(self.gain.dtype) * self.gain for element in quad]
            vectors.store(self.shared.row(self.row).part(start), scaled)


def _inside(sweep: Sweep, corner: Value) -> Callable[[Memory, Value], Value]:
    """A test of whether a column's tap falls on the image, for a patch that starts at `corner`."""
    if not (sweep.before or sweep.after):
        return lambda taps, column: ir.TRUE
    first, last = (
        ir.let(ir.clamp(ir.ceil_div(edge - corner, sweep.dilation), 0, sweep.taps).astype("int32"))
        for edge in (0, sweep.size)
    )
    return lambda taps, column: (taps[column] >= first) & (taps[column] < last)
