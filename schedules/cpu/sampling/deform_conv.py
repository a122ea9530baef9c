"""deform_conv2d: samples are packed straight into the panels of a matrix product.

The weights are the left factor, as they lie, and positions run along the vectors. So the product
comes out channels-first, while the images are sampled channels-last: one of the two is transposed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sampling import taps
from tvm_vision_ops.ops.sampling.deform_conv import DeformConv, Sizes

from .. import llvm, threads
from ..primitives.machine import Machine
from ..primitives.tile import LINE, Run, Tile
from ..simd import Simd
from ..transpose import transposed
from .blocks import STRETCH, Blocks, Points

POSITIONS = Knob("cpu.deform_conv.positions", 96, 32, 192)  # that share one pass over the weights
VECTORS = Knob("cpu.deform_conv.vectors", 8, 4, 2)  # of channels, in one slab of the panels
TILE_VECTORS = 2


@strategy.register(DeformConv, "llvm")
def schedule(
    operator: DeformConv, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    with llvm.kernel(), ir.when(results[0].size > 0):
        _Job(operator, target, args, results[0]).run()


class _Job:
    def __init__(
        self, operator: DeformConv, target: Target, args: Sequence[Any], out: Memory
    ) -> None:
        self.operator, self.simd, sizes = operator, Simd(target), Sizes(operator, args)
        self.blocks, (x, offset, weight, self.bias, mask) = (
            Blocks(self.simd, args[0].dtype, VECTORS),
            args,
        )
        machine = Machine(target, self.blocks.lanes, self.blocks.dtype)
        self.tile = Tile(machine, Tile.max_rows(machine, TILE_VECTORS), TILE_VECTORS)
        self.images, *self.sides, self.channels = map(ir.let, operator.channels_last(x.shape))
        self.is_planar = operator.layout == "NCHW"
        self.taps, self.groups, self.inputs, self.outputs, self.per_offset_group = map(
            ir.let, (sizes.taps, sizes.groups, sizes.inputs, sizes.outputs, sizes.per_offset_group)
        )
        self.columns, self.kernel_width = ir.let(offset.shape[3]), ir.let(weight.shape[3])
        self.positions, self.team = (
            ir.let(offset.shape[2] * offset.shape[3]),
            threads.workers_for(out.size * 16),
        )
        self.offset, self.mask = (
            a and a.reshape(self.images, a.shape[1], self.positions) for a in (offset, mask)
        )
        shape = (weight.shape[0], self.positions)[:: 1 if self.is_planar else -1]
        self.out = out.reshape(self.images, *shape)
        self.weights = self._converted(weight).reshape(weight.shape[0], self.inputs * self.taps)
        self.pixels = self._as_pixels(x)

    def _converted(self, weight: Memory) -> Memory:
        if weight.dtype == self.blocks.dtype:
            return weight
        (copy,) = ir.scratch((weight.size, self.blocks.dtype))
        copy.assign(weight.flatten())
        return copy

    def _as_pixels(self, x: Memory) -> Memory:
        """[images, pixels and a row of zeros, channels]. A block may read on into the next row."""
        blocks, area = self.blocks, ir.let(self.sides[0] * self.sides[1])
        # An odd number of cache lines, so that the rows of one block do not crowd a few cache sets.
        tiles, pitch = (
            ir.let(area // STRETCH + 1),
            ir.let((ir.ceil_div(self.channels, LINE) | 1) * LINE),
        )
        (pixels,) = ir.scratch((self.images * tiles * STRETCH * pitch + blocks.width, blocks.dtype))
        pixels = pixels.reshape(self.images, tiles * STRETCH, pitch)
        for task in threads.split(self.images * tiles, self.team):
            image, start = ir.let(task // tiles), ir.let(task % tiles * STRETCH)
            if self.is_planar:
                planes = x.reshape(self.images, self.channels, area).row(image)
                blocks.to_pixels(planes, start, pixels.row(image))
            else:
                given = x.reshape(self.images, area, self.channels).row(image)
                for pixel in llvm.rolled(start, ir.minimum(start + STRETCH, area)):
                    self.simd.copy(pixels.row(image, pixel), given.row(pixel))
            with ir.when(start + STRETCH > area):
                pixels.row(image, area).fill(0)
        return pixels

    def run(self) -> None:
        blocks, tile, size = self.blocks, self.tile, POSITIONS()
        panels_each = ir.let(ir.ceil_div(self.positions, tile.width))
        for first, count in threads.ranges(ir.let(self.images * panels_each), self.team):
            depth, points = ir.let(blocks.width * self.taps), Points(blocks, size, 4)
            panels, sums, places = ir.scratch(
                (size * depth, blocks.dtype),
                ((self.outputs + tile.rows) * size, blocks.dtype),
                (2 * size, "int32"),
            )
            panels, sums = (
                panels.reshape(size // tile.width, depth, tile.width),
                sums.reshape(self.outputs + tile.rows, size),
            )
            for image, start, used in _stretches(first, count, panels_each, size // tile.width):
                stretch = _Stretch(
                    self, image, ir.let(start * tile.width), used, places.reshape(2, size)
                )
                for group in llvm.rolled(self.groups):
                    self.simd.fill(sums, 0)
                    for channel, channels in self._segments(group):
                        stretch.pack(points, channel, channels, panels)
                        self._multiply(group, channel, channels, panels.part(0, used), sums)
                    (stretch.store_planes if self.is_planar else stretch.store_pixels)(group, sums)

    def _segments(self, group: Value) -> Iterator[tuple[Value, Value]]:
        """A loop over (first channel, channels), each within one block and one group of offsets."""
        channel, end = ir.var(group * self.inputs), ir.let((group + 1) * self.inputs)
        with ir.while_(channel < end):
            shared = self.per_offset_group - channel % self.per_offset_group
            count = ir.let(ir.minimum(ir.minimum(end - channel, shared), self.blocks.width))
            yield ir.let(channel), count
            channel += count

    def _multiply(
        self, group: Value, channel: Value, channels: Value, panels: Memory, sums: Memory
    ) -> None:
        tile, lanes = self.tile, self.blocks.lanes
        skipped, depth = (
            ir.let((channel - group * self.inputs) * self.taps),
            ir.let(channels * self.taps),
        )
        product = ir.local(tile.rows * tile.width, sums.dtype).reshape(tile.rows, tile.width)
        for top in llvm.rolled(0, self.outputs, tile.rows):
            outputs = (
                group * self.outputs + ir.minimum(top + n, self.outputs - 1)
                for n in range(tile.rows)
            )
            rows = [self.weights.row(output).part(skipped) for output in outputs]
            for number in llvm.rolled(panels.shape[0]):
                tile.multiply(product, [Run(rows, 0, depth)], panels.row(number).flatten(), None)
                for n in range(tile.rows):
                    for column in tile.columns:
                        at = top + n, number * tile.width + column
                        sums[at] = sums.load(at, lanes) + product.load((n, column), lanes)


def _stretches(
    first: Value, count: Value, each: Value, most: int
) -> Iterator[tuple[Value, Value, Value]]:
    """A thread's panels as a loop over (image, its first panel, up to `most` panels)."""
    panel = ir.var(first)
    with ir.while_(panel < first + count):
        start = ir.let(panel % each)
        used = ir.let(ir.minimum(ir.minimum(each - start, first + count - panel), most))
        yield ir.let(panel // each), start, used
        panel += used


class _Stretch:
    """A few panels' worth of one image's positions."""

    def __init__(
        self, job: _Job, image: Value, start: Value, panels: Value, places: Memory
    ) -> None:
        self.job, self.image, self.start, self.places = job, image, start, places
        self.count = ir.let(ir.minimum(job.positions - start, panels * job.tile.width))
        self.padded = ir.let(panels * job.tile.width)
        for n in llvm.rolled(self.padded):
            places[0, n], places[1, n] = (start + n) // job.columns, (start + n) % job.columns

    def pack(self, points: Points, channel: Value, channels: Value, panels: Memory) -> None:
        job, blocks, width = self.job, self.job.blocks, self.job.tile.width
        pixels = job.pixels.row(self.image)
        pixels = pixels.flatten().part(channel).reshape(*pixels.shape)
        for tap in llvm.rolled(job.taps):
            own = ir.let(channel // job.per_offset_group * job.taps + tap)
            within = [
                ir.let(n.astype("int32")) for n in (tap // job.kernel_width, tap % job.kernel_width)
            ]
            for start in llvm.rolled(0, self.padded, blocks.lanes):
                corners = self._corners(start, own, within)
                points.note(start, corners, job.sides[1], zeros=job.sides[0] * job.sides[1])
            points.sample(pixels, self.padded)
            starts = partial(llvm.rolled, 0, self.padded, blocks.lanes)
            for number, start, vector in blocks.to_planes(points.results, channels, starts):
                panels[start // width, number * job.taps + tap, start % width] = vector

    def _corners(
        self, start: Value, own: Value, within: Sequence[Value]
    ) -> list[tuple[Value, Value, Value]]:
        """Of a vector of positions. Past the last one they are junk, but in the image."""
        job, lanes, dtype = self.job, self.job.blocks.lanes, self.job.blocks.dtype
        at = ir.let(ir.minimum(self.start + start, job.positions - 1))

        def read(array: Memory, channel: Value) -> Value:
            return job.simd.load(
                array.row(self.image, channel), at, job.positions - at, lanes
            ).astype(dtype)

        def along(axis: int) -> list[taps.Tap]:
            usual = job.operator.usual_position(
                axis, self.places.load((axis, start), lanes), within[axis]
            )
            return job.operator.taps(
                ir.let(usual).astype(dtype) + read(job.offset, own * 2 + axis), job.sides[axis]
            )

        corners = taps.corners(along(0), along(1))
        factor = ir.let(read(job.mask, own)) if job.mask else 1
        return [(row, column, ir.let(weight * factor)) for row, column, weight in corners]

    def store_planes(self, group: Value, sums: Memory) -> None:
        job, lanes = self.job, self.job.blocks.lanes
        for own in llvm.rolled(job.outputs):
            output = ir.let(group * job.outputs + own)
            bias = ir.let(job.bias[output].astype(sums.dtype)) if job.bias else 0
            out = job.out.row(self.image, output).part(self.start)
            for start, present in job.simd.chunks(0, self.count, lanes):
                job.simd.store(out, start, present, sums.load((own, start), lanes) + bias)

    def store_pixels(self, group: Value, sums: Memory) -> None:
        job, lanes = self.job, self.job.blocks.lanes
        for own, present in job.simd.chunks(0, job.outputs, lanes):
            output = ir.let(group * job.outputs + own)
            bias = (
                job.simd.load(job.bias, output, present, lanes).astype(sums.dtype)
                if job.bias
                else 0
            )
            rows = [sums.row(ir.minimum(own + n, job.outputs - 1)) for n in range(lanes)]
            for start in llvm.rolled(0, self.count, lanes):
                for n, vector in enumerate(
                    transposed([ir.let(r.load(start, lanes)) for r in rows])
                ):
                    with ir.when(start + n < self.count):
                        out = job.out.row(self.image, self.start + start + n)
                        job.simd.store(out, output, present, vector + bias)
