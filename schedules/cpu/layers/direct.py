"""The matrix product, and convolution as one: a row of the left factor is a window of the image."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents, views
from tvm_vision_ops.core.extents import estimate
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.knobs import Knob
from tvm_vision_ops.ops.layers import Conv, MatMul, Product

from .. import llvm
from ..primitives import paired_tile, partition
from ..primitives.machine import Machine
from ..primitives.partition import Costs, Share
from ..primitives.tile import Run
from . import packing
from .band import Band
from .operands import Output, Tensor, offset, shifted
from .panels import Block, Panel, Panels, tile_of

# Of the input rows that meet each panel in turn, while all the weights fit the cache.
BLOCK_BYTES = Knob("cpu.product.block_bytes", 64 << 10, 16 << 10, 256 << 10)

# From a group and some rows of the result to their runs.
GroupRuns = Callable[[Index, Sequence[Value]], Iterator[Run]]


def matmul(layer: MatMul, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    sources, is_batched = tensors[: layer.sources], len(tensors[layer.sources].view.axes) > 2
    matrices = [s.matrix(s.axes_for(output.shape[:-1], may_be_one=is_batched)) for s in sources]
    starts = itertools.accumulate((matrix.inner.extent for matrix in matrices), initial=0)
    stretches = list(zip(matrices, starts, strict=False))

    def runs(group: Index, numbers: Sequence[Value]) -> Iterator[Run]:
        for matrix, start in stretches:
            yield Run([matrix.row(number) for number in numbers], start, matrix.inner.extent)

    product = _Product(layer, machine, tensors, output, output.shape[:-2] if is_batched else ())
    for rows, panels in product.shares():
        workspace = product.workspace()
        for batch, block in product.blocks(rows):
            product.multiply(workspace, batch, block, panels, runs)


def conv(layer: Conv, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    product = _Product(layer, machine, tensors, output, (), min_rows=4 * output.shape[2])
    for rows, panels in product.shares():
        workspace = product.workspace()
        band = Band(machine, layer, tensors[: layer.sources], output.shape, product.block_rows)
        for batch, block in product.blocks(rows):
            band.fill(block)
            product.multiply(workspace, batch, block, panels, band.runs)


@dataclass
class _Product:
    layer: Product
    machine: Machine
    tensors: Sequence[Tensor]
    output: Output
    batch: Sequence[Index]  # the axes along which the weights differ
    min_rows: Index = 1  # of a block, unless it is copied

    def __post_init__(self) -> None:
        layer, own_views = self.layer, [tensor.view for tensor in self.tensors]
        self.weights, self.is_packed = self.tensors[layer.sources], layer.packing is not None
        self.rows = math.prod(self.output.shape[len(self.batch) : -1])
        *taps, outputs = layer.weights(own_views)[len(self.batch) :]
        groups = getattr(layer, "groups", 1)
        chosen = layer.packing or packing.for_unpacked(self.machine, self.rows, outputs // groups)
        self.tile = tile_of(self.machine, chosen)
        self.panels = Panels(self.tile, math.prod(taps), outputs // groups, groups)
        self.tiles = (self.rows + self.tile.rows - 1) // self.tile.rows  # in each of the batch
        self.depth = estimate(self.panels.depth, 256)

        is_cached = self.is_packed and self.panels.bytes <= self.machine.l2_bytes // 2
        size = BLOCK_BYTES() if is_cached else self.machine.l2_bytes // 2
        tiles = max(size // (4 * self.depth * self.tile.rows), 4)
        self.block_tiles: Index = tiles
        if not self.panels.is_paired:
            self.block_tiles = ir.maximum(tiles, self.min_rows // self.tile.rows)
        self.block_rows = extents.folded(
            ir.let(ir.minimum(self.block_tiles, self.tiles) * self.tile.rows)
        )
        is_large = self.is_packed and self.panels.bytes > self.machine.l2_bytes // 8
        self.prefetch_tiles = is_large * min(
            tiles, estimate(self.tiles, tiles), 2 * self.tile.width
        )

    def shares(self) -> Iterator[tuple[Share, Share]]:
        """Each thread's tiles and panels."""
        tile, depth = self.tile, self.depth
        costs = Costs(depth * tile.cycles, depth * tile.rows / 4, depth * tile.width / 4)
        return partition.grid_shares(math.prod(self.batch) * self.tiles, self.panels.count, costs)

    def workspace(self) -> list[Memory]:
        """For a tile's sums, a block's prepared rows, and a panel of unpacked weights."""
        tile, pitch = self.tile, paired_tile.pitch(self.depth)
        sums, rows, panel = ir.scratch(
            (tile.rows * tile.width, "float32"),
            (self.block_rows * pitch if self.panels.is_paired else 0, "float32"),
            (0 if self.is_packed else self.panels.depth * tile.width, "float32"),
        )
        return [sums.reshape(tile.rows, tile.width), rows.reshape(self.block_rows, pitch), panel]

    def blocks(self, tiles: Share) -> Iterator[tuple[Value, Share]]:
        """Each block's place in the batch, and its rows of the result."""
        for batch in ir.loop(tiles.start // self.tiles, ir.ceil_div(tiles.stop, self.tiles)):
            own = (ir.let(ir.clamp(tile - batch * self.tiles, 0, self.tiles)) for tile in tiles)
            for block in partition.blocks(Share(*own), self.block_tiles):
                rows = (ir.minimum(tile * self.tile.rows, self.rows) for tile in block)
                yield batch, Share(*(ir.let(batch * self.rows + row) for row in rows))

    def multiply(
        self, workspace: Sequence[Memory], batch: Value, rows: Share, panels: Share, runs: GroupRuns
    ) -> None:
        (sums, prepared, spare), count = workspace, ir.let(rows.stop - rows.start)

        def block(group: Index) -> Block:
            def own(numbers: Sequence[Value]) -> Iterator[Run]:
                return runs(group, [ir.let(rows.start + number) for number in numbers])

            return Block(self.panels, own, count, prepared)

        block(0).prepare(self.weights.memory)
        for index in ir.loop(*panels):
            for panel in self.panels.select(index):
                weights = self._weights(panel, batch, spare)
                for first in block(panel.group).multiply(
                    panel, weights, lambda _: sums, self.prefetch_tiles
                ):
                    for i in llvm.rolled(ir.minimum(count - first, self.tile.rows)):
                        write = self.output.row(rows.start + first + i)
                        for column, lanes in panel.vectors():
                            write(
                                panel.channel + column,
                                lanes,
                                sums.load((i, column), self.machine.lanes),
                            )

    def _weights(self, panel: Panel, batch: Value, spare: Memory) -> Memory:
        """Those that are not packed yet are copied to `spare`."""
        if self.is_packed:
            return self.panels.weights(self.weights.memory, panel)
        outer = self.weights.axes_for(self.batch, may_be_one=True)
        matrix = shifted(self.weights.memory, offset(views.merged(outer), batch) + panel.channel)
        terms = views.merged(self.weights.view.axes[len(self.batch) : -1])
        for k in llvm.rolled(self.panels.depth):
            row = shifted(matrix, offset(terms, k))
            for column, count in panel.vectors():
                spare[k * panel.tile.width + column] = self.machine.load(row, column, count)
        return spare
