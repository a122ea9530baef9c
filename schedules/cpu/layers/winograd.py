"""Convolution by Winograd's minimal filtering.

A thread takes a block of the image's tiles through all three stages while it is in the cache: it
transforms the inputs to planes, multiplies each plane by its weights, and transforms the products
back. Each transform goes down and then across, and the first also pads, joins and upsamples.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core.extents import estimate, round_up
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.core.views import Axis
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.layers import Conv

from .. import llvm
from ..primitives import partition
from ..primitives.machine import Machine
from ..primitives.partition import Costs, Share
from ..primitives.tile import LINE, Run
from . import packing
from .operands import Matrix, Output, Tensor, load_along, shifted
from .panels import Panel, Panels, tile_of, tiles

# Of a block's planes, in sixteenths of the second cache, while the weights fit beside them.
BLOCK_SHARE = Knob("cpu.winograd.block_share", 8, 2, 4, 12)
UNCACHED_SHARE = 20  # where they do not, and each block reads them from further away
STRIP_BYTES = 20 << 10  # of the rows between the two passes of the input transform


def conv(layer: Conv, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    _Winograd(layer, machine, tensors, output).run()


@dataclass
class _Winograd:
    layer: Conv
    machine: Machine
    tensors: Sequence[Tensor]
    output: Output

    def __post_init__(self) -> None:
        layer, machine = self.layer, self.machine
        assert layer.packing is not None
        self.down, self.across = packing.filterings(layer, layer.packing["winograd"])
        self.planes = self.down.products * self.across.products
        self.tile, (*_, self.inputs, outputs) = tile_of(machine, layer.packing), layer.weight_shape
        distinct = len(self.down.weights) * len(self.across.weights)
        self.panels = Panels(
            self.tile, self.inputs, outputs // layer.groups, layer.groups, distinct
        )
        self.channels = self.inputs * layer.groups
        self.pitch = round_up(self.channels, machine.lanes)
        batch, self.height, self.width, _ = self.output.shape
        self.tiles_down = (self.height + self.down.size - 1) // self.down.size
        self.tiles_across = (self.width + self.across.size - 1) // self.across.size
        self.tiles = batch * self.tiles_down * self.tiles_across

        # Counted in matrix tiles, each of which has a row for `self.tile.rows` of the image's.
        self.count = (self.tiles + self.tile.rows - 1) // self.tile.rows
        is_cached = self.panels.bytes <= machine.l2_bytes * 5 // 8
        size = machine.l2_bytes * (BLOCK_SHARE() if is_cached else UNCACHED_SHARE) // 16
        each = 4 * self.planes * (self.pitch + self.tile.width) * self.tile.rows
        self.block = min(max(size // each, 1 if is_cached else 3), estimate(self.count, 1 << 20))
        self.step = self.across.size * layer.window[1].stride  # from tile to tile, in the input
        self.strip_tiles = max(STRIP_BYTES // (4 * self.down.products * self.pitch * self.step), 2)

    def run(self) -> None:
        tile, rows = self.tile, self.block * self.tile.rows
        staging = 4 * self.planes * tile.rows * self.channels / self.machine.lanes
        costs = Costs(
            self.planes * self.inputs * tile.cycles,
            staging,
            self.panels.planes * self.inputs * tile.width / 4,
        )
        for blocks in partition.grid_blocks(self.count, self.panels.count, costs, self.block):
            inputs, products, strip, halves = self._workspace(rows)
            for block, panels in blocks:
                own = Share(*(ir.let(ir.minimum(n * tile.rows, self.tiles)) for n in block))
                self._transform_inputs(inputs, strip, own)
                for index in ir.loop(*panels):
                    for panel in self.panels.select(index):
                        self._multiply(products, inputs, panel, own)
                        self._transform_products(products, halves, panel, own)

    @property
    def _packed(self) -> Memory:
        return self.tensors[self.layer.sources].memory

    def _workspace(self, rows: int) -> list[Memory]:
        """An odd number of lines in each plane keeps the planes from sharing the cache's sets."""
        columns = (self.strip_tiles - 1) * self.step + self.across.span
        shapes = [
            (self.planes, (round_up(rows * self.pitch, LINE) // LINE | 1) * LINE),
            (self.planes, (round_up(rows * self.tile.width, LINE) // LINE | 1) * LINE),
            (self.down.products, (round_up(columns * self.pitch, LINE) // LINE | 1) * LINE),
            (self.down.size, self.across.products * self.tile.width),
        ]
        arrays = ir.scratch(*((height * width, "float32") for height, width in shapes))
        return [array.reshape(*shape) for array, shape in zip(arrays, shapes, strict=True)]

    def _planes(self) -> Iterator[tuple[Value, Value]]:
        """Each plane of the inputs, and the plane of the weights that it meets."""
        last_down, last_across = len(self.down.weights) - 1, len(self.across.weights) - 1
        for i in llvm.rolled(self.down.products):
            for j in llvm.rolled(self.across.products):
                weights = ir.minimum(i, last_down) * (last_across + 1) + ir.minimum(j, last_across)
                yield ir.let(i * self.across.products + j), ir.let(weights)

    def _multiply(self, products: Memory, inputs: Memory, panel: Panel, own: Share) -> None:
        """The last matrix tile may have rows beyond the block's, whose results are not read."""
        count = ir.let(own.stop - own.start)
        spread = self.block * (self.panels.bytes > self.machine.l2_bytes // 2)
        for plane, number in self._planes():
            weights = self.panels.weights(self._packed, panel, number)
            rows = shifted(inputs.row(plane), panel.group * self.inputs)
            matrix = Matrix(rows, [Axis(count, self.pitch)], Axis(self.inputs, 1))
            target = products.row(plane).reshape(count, self.tile.width)
            for first, ahead in tiles(panel, weights, self.inputs, count, spread):
                run = Run(matrix.rows(first, range(self.tile.rows)), 0, self.inputs)
                panel.tile.multiply(target.part(first), [run], weights, ahead)

    def _strips(
        self, tiles: Share, limit: Index
    ) -> Iterator[tuple[Value, Value, Value, Value, Value]]:
        """Tiles that lie side by side: image, row, first column, number, place in the block."""
        for row in ir.loop(
            tiles.start // self.tiles_across, ir.ceil_div(tiles.stop, self.tiles_across)
        ):
            image, y = ir.let(row // self.tiles_down), ir.let(row % self.tiles_down)
            left = ir.let(row * self.tiles_across)
            columns = Share(
                *(ir.let(ir.clamp(tile - left, 0, self.tiles_across)) for tile in tiles)
            )
            for x in ir.loop(*columns, limit):
                x = ir.let(x)
                yield (
                    image,
                    y,
                    x,
                    ir.let(ir.minimum(columns.stop - x, limit)),
                    ir.let(left + x - tiles.start),
                )

    def _transform_inputs(self, inputs: Memory, strip: Memory, tiles: Share) -> None:
        (down, across), lanes = self.layer.window, self.machine.lanes
        for image, y, x, count, place in self._strips(tiles, self.strip_tiles):
            top, left = (
                y * (self.down.size * down.stride) - down.before,
                x * self.step - across.before,
            )
            self._transform_down(
                strip,
                image,
                ir.let(top),
                ir.let(left),
                ir.let((count - 1) * self.step + self.across.span),
            )
            for i in llvm.rolled(self.down.products):
                for tile in llvm.rolled(count):
                    source = shifted(strip.row(i), tile * (self.step * self.pitch))
                    target = shifted(
                        inputs.part(i * self.across.products), (place + tile) * self.pitch
                    )
                    for channel in llvm.rolled(0, self.channels, lanes):
                        row = [
                            ir.let(source.load(j * self.pitch + channel, lanes))
                            for j in range(self.across.span)
                        ]
                        for j, vector in enumerate(self.across.transform_inputs(row)):
                            target[j, channel] = vector

    def _transform_down(
        self, strip: Memory, image: Value, top: Value, left: Value, columns: Value
    ) -> None:
        machine, sources = self.machine, self.tensors[: self.layer.sources]
        _, height, width, _ = sources[0].view.shape
        begin, end = ir.let(ir.clamp(-left, 0, columns)), ir.let(ir.clamp(width - left, 0, columns))
        for outside in llvm.rolled(begin + columns - end):
            column = ir.let(ir.select(outside < begin, outside, outside - begin + end))
            for i in llvm.rolled(self.down.products):
                machine.fill(
                    strip.row(i).part(column * self.pitch),
                    round_up(self.channels, machine.lanes),
                    0,
                )
        ys = [top + i for i in range(self.down.span)]
        masks = [
            ir.let(ir.select((y >= 0) & (y < height), ir.constant(-1, "int32"), 0)) for y in ys
        ]
        masks = [ir.let(mask.broadcast(machine.lanes)) for mask in masks]
        starts = itertools.accumulate((source.view.shape[3] for source in sources), initial=0)
        for source, start in zip(sources, starts, strict=False):
            _, _, across, depth = source.view.axes
            rows = [source.pixels(image, ir.let(ir.clamp(y, 0, height - 1))) for y in ys]
            for column in llvm.rolled(begin, end):
                pixels = [shifted(row, across.offset(left + column)) for row in rows]
                for channel, count in machine.chunks(depth.extent):
                    loaded = (load_along(machine, pixel, depth, channel, count) for pixel in pixels)
                    inside = [
                        ir.let(ir.let(v.view("int32") & mask).view("float32"))
                        for v, mask in zip(loaded, masks, strict=True)
                    ]
                    for plane, vector in enumerate(self.down.transform_inputs(inside)):
                        machine.store(
                            strip.row(plane), column * self.pitch + start + channel, count, vector
                        )

    def _transform_products(
        self, products: Memory, halves: Memory, panel: Panel, tiles: Share
    ) -> None:
        lanes, width, across = self.machine.lanes, self.tile.width, self.across.products
        for image, row, first, count, place in self._strips(tiles, self.tiles_across):
            top = ir.let(row * self.down.size)
            for tile in llvm.rolled(count):
                source, left = (
                    shifted(products, (place + tile) * width),
                    ir.let((first + tile) * self.across.size),
                )
                for j in llvm.rolled(across):
                    for column in llvm.rolled(0, panel.tile.width, lanes):
                        planes = [
                            ir.let(source.load((i * across + j, column), lanes))
                            for i in range(self.down.products)
                        ]
                        for i, vector in enumerate(self.down.transform_products(planes)):
                            halves[i, j * width + column] = vector
                for y in llvm.rolled(ir.minimum(self.height - top, self.down.size)):
                    pixel = ir.let((image * self.height + top + y) * self.width + left)
                    self._finish(halves.row(y), panel, pixel, ir.let(self.width - left))

    def _finish(self, half: Memory, panel: Panel, pixel: Value, room: Value) -> None:
        """Transforms one row of a tile across, and writes those of its pixels that have `room`."""
        lanes, size = self.machine.lanes, self.across.size
        writers = [self.output.row(pixel + j) for j in range(size)]
        is_whole = isinstance(self.width, int) and self.width % size == 0
        for column, count in self.machine.chunks(panel.size):
            row = [
                ir.let(half.load(j * self.tile.width + column, lanes))
                for j in range(self.across.products)
            ]
            for j, vector in enumerate(self.across.transform_products(row)):
                with ir.when(ir.TRUE if is_whole or j == 0 else room > j):
                    writers[j](panel.channel + column, count, vector)
