"""The matrix product, and convolution as one: a row of the left factor is a window of the image."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents, views
from tvm_vision_ops.core.extents import estimate, known
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.layers import Conv, MatMul, Product

from .. import llvm
from ..primitives import paired_tile, partition
from ..primitives.machine import Machine
from ..primitives.paired_tile import PairedTile
from ..primitives.partition import Costs, Share
from ..primitives.tile import Run
from . import packing
from .band import Band
from .operands import Output, Tensor, offset, shifted
from .panels import Panel, Panels, tile_of, tiles

# Of the input rows that meet each panel in turn, while all the weights fit the cache.
BLOCK_BYTES = Knob("cpu.product.block_bytes", 64 << 10, 16 << 10, 256 << 10)
MAX_PREFETCHED_DEPTH = 128  # the hardware follows longer rows by itself

# From a group, a row of the result and the steps from there to some others, to the runs of those.
Runs = Callable[[Index, Value, Sequence[Index]], Iterator[Run]]


def matmul(layer: MatMul, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    sources, is_batched = tensors[: layer.sources], len(tensors[layer.sources].view.axes) > 2
    matrices = [s.matrix(s.axes_for(output.shape[:-1], may_be_one=is_batched)) for s in sources]
    product = _Product(layer, machine, tensors, output, output.shape[:-2] if is_batched else ())

    def runs(group: Index, first: Value, steps: Sequence[Index]) -> Iterator[Run]:
        start: Index = 0
        for matrix in matrices:
            if len(steps) > 1 and estimate(matrix.inner.extent, 1 << 10) <= MAX_PREFETCHED_DEPTH:
                matrix.prefetch(first + 2 * len(steps), len(steps), 0, matrix.inner.extent)
            yield Run(matrix.rows(first, steps), start, matrix.inner.extent)
            start += matrix.inner.extent

    for blocks in product.shares():
        workspace = product.workspace()
        for block, panels in blocks:
            for batch, rows in product.by_batch(block):
                product.multiply(workspace, batch, rows, panels, runs)


def conv(layer: Conv, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    product = _Product(layer, machine, tensors, output, (), min_rows=4 * output.shape[2])
    for blocks in product.shares():
        workspace = product.workspace()
        band = Band(machine, layer, tensors[: layer.sources], output.shape, product.block_rows)
        for block, panels in blocks:
            for batch, rows in product.by_batch(block):
                band.fill(rows)
                product.multiply(workspace, batch, rows, panels, band.runs)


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
        # Larger weights are read anew for each block, so a lone block may outgrow the cache.
        is_few = 4 * self.depth * estimate(self.rows, 1 << 10) <= 2 * self.machine.l2_bytes
        size = BLOCK_BYTES() if is_cached else self.machine.l2_bytes * (9 if is_few else 3) // 4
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

    def shares(self) -> Iterator[Iterator[tuple[Share, Share]]]:
        """For each thread, its blocks: their tiles, and their panels."""
        tile, depth = self.tile, self.depth
        costs = Costs(depth * tile.cycles, depth * tile.rows / 4, depth * tile.width / 4)
        count = math.prod(self.batch) * self.tiles
        return partition.grid_blocks(count, self.panels.count, costs, self.block_tiles)

    def workspace(self) -> list[Memory]:
        """For a tile's sums, a block's prepared rows, and a panel of unpacked weights."""
        tile, pitch = self.tile, paired_tile.pitch(self.depth)
        sums, rows, panel = ir.scratch(
            (tile.rows * tile.width, "float32"),
            (self.block_rows * pitch if self.panels.is_paired else 0, "float32"),
            (0 if self.is_packed else self.panels.depth * tile.width, "float32"),
        )
        return [sums.reshape(tile.rows, tile.width), rows.reshape(self.block_rows, pitch), panel]

    def by_batch(self, tiles: Share) -> Iterator[tuple[Value, Share]]:
        """Each place in the batch that some of `tiles` have, and their rows of the result."""
        places = tiles.start // self.tiles, ir.ceil_div(tiles.stop, self.tiles)
        for batch in ir.loop(*places) if self.batch else [ir.constant(0)]:
            rows = (
                ir.clamp((tile - batch * self.tiles) * self.tile.rows, 0, self.rows)
                for tile in tiles
            )
            yield batch, Share(*(ir.let(batch * self.rows + row) for row in rows))

    def multiply(
        self, workspace: Sequence[Memory], batch: Value, rows: Share, panels: Share, runs: Runs
    ) -> None:
        (sums, prepared, spare), count = workspace, ir.let(rows.stop - rows.start)
        depth, height = self.panels.depth, self.tile.rows
        moves_back = isinstance(self.layer, MatMul) and estimate(self.rows, 0) >= height
        if self.panels.is_paired:
            self._prepare(prepared, rows, runs)
        for index in ir.loop(*panels):
            for panel in self.panels.select(index):
                weights = self._weights(panel, batch, spare)
                for i, ahead in tiles(panel, weights, depth, count, self.prefetch_tiles):
                    first, size = ir.let(rows.start + i), ir.let(ir.minimum(count - i, height))
                    self.output.prefetch(first, height, panel.channel, panel.tile.width)
                    if isinstance(panel.tile, PairedTile):
                        panel.tile.multiply_prepared(
                            sums, prepared.part(i), known(depth), weights, ahead
                        )
                        self._finish(sums, panel, first, size)
                        continue
                    # The last tile repeats rows: those before it, or else its own last one.
                    back = ir.let(
                        ir.maximum(first + height - (batch + 1) * self.rows, 0) if moves_back else 0
                    )
                    steps = [n if moves_back else ir.minimum(n, size - 1) for n in range(height)]
                    panel.tile.multiply(
                        sums, runs(panel.group, ir.let(first - back), steps), weights, ahead
                    )
                    self._finish(sums.part(back), panel, first, size)

    def _prepare(self, prepared: Memory, rows: Share, runs: Runs) -> None:
        """For a paired tile, copies and scales the rows, up to a whole tile."""
        count = ir.let(ir.ceil_div(rows.stop - rows.start, self.tile.rows) * self.tile.rows)
        for i in llvm.rolled(count):
            own = runs(0, ir.let(ir.minimum(rows.start + i, rows.stop - 1)), [0])
            paired_tile.gather_row(self.machine, prepared.row(i), own, self.weights.memory)
        for i in llvm.rolled(count):
            paired_tile.scale_row(self.machine, prepared.row(i), known(self.panels.depth))

    def _finish(self, sums: Memory, panel: Panel, first: Value, count: Value) -> None:
        for i in llvm.rolled(count):
            write = self.output.row(first + i)
            for column, lanes in panel.vectors():
                write(panel.channel + column, lanes, sums.load((i, column), self.machine.lanes))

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
