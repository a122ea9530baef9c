"""The rows of the input that a block of a direct convolution reads, padded and in the cache."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.core.extents import same
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.layers import Conv

from .. import llvm
from ..primitives.machine import Machine
from ..primitives.partition import Share
from ..primitives.tile import Run
from ..transpose import interleaved
from .operands import Tensor, load_along, shifted


class Band:
    """Rows are numbered through the padded images, as if those stood one above another."""

    def __init__(
        self,
        machine: Machine,
        layer: Conv,
        sources: Sequence[Tensor],
        shape: Sequence[Index],
        block: Index,
    ) -> None:
        """`shape` is the result's, and `block` the most pixels of it that are asked for at once."""
        self.machine, self.layer, self.sources = machine, layer, sources
        (self.down, self.across), (_, self.height, self.width, _) = layer.window, shape
        self.channels = layer.channels([source.view for source in sources])
        self.image_rows = (self.height - 1) * self.down.stride + self.down.span
        self.columns = (self.width - 1) * self.across.stride + self.across.span
        self.pitch = self.columns * self.channels
        rows = block // self.width + 2
        capacity = rows * self.down.stride + (rows // self.height + 2) * self.down.span
        self.memory, self.windows = ir.scratch((capacity * self.pitch, "float32"), (block, "int64"))
        self.first_pixel = ir.var(0)

    def fill(self, pixels: Share) -> None:
        """Copies what these pixels of the result read, and notes where each one's window starts."""
        first, last = (ir.let(pixel // self.width) for pixel in (pixels.start, pixels.stop - 1))
        top = self._top(first)
        self.first_pixel.set(pixels.start)
        for row in ir.loop(first, last + 1):
            start, left = ir.let((self._top(row) - top) * self.pitch), ir.let(row * self.width)
            step = self.across.stride * self.channels
            for x in llvm.rolled(
                ir.maximum(pixels.start - left, 0), ir.minimum(pixels.stop - left, self.width)
            ):
                self.windows[left + x - pixels.start] = start + x * step
        for row in ir.loop(top, self._top(last) + self.down.span):
            y = ir.let(row % self.image_rows - self.down.before)
            target = shifted(self.memory, (row - top) * self.pitch)
            with ir.when((y >= 0) & (y < self.sources[0].view.shape[1])):
                self._fill_row(target, ir.let(row // self.image_rows), y)
            with ir.otherwise():
                self.machine.fill(target, self.pitch, 0)

    def runs(self, group: Index, first: Value, steps: Sequence[Index]) -> Iterator[Run]:
        """A whole row of the window is one run, unless it is dilated or has groups."""
        inputs = self.channels // self.layer.groups
        starts = [ir.let(self.windows[first + step - self.first_pixel]) for step in steps]
        taps = 1 if self.across.dilation > 1 or self.layer.groups > 1 else self.across.size
        for y in llvm.rolled(self.down.size):
            for x in llvm.rolled(self.across.size // taps):
                distance = (
                    y * self.down.dilation * self.pitch + x * self.across.dilation * self.channels
                )
                corner = shifted(self.memory, distance + group * inputs)
                term = ir.let((y * self.across.size + x) * inputs)
                yield Run([shifted(corner, start) for start in starts], term, taps * inputs)

    def _top(self, row: Value) -> Value:
        """The first row that a row of the result reads."""
        return ir.let(row // self.height * self.image_rows + row % self.height * self.down.stride)

    def _fill_row(self, target: Memory, image: Value, y: Value) -> None:
        machine, left = self.machine, ir.minimum(self.across.before, self.columns)
        count = ir.minimum(self.sources[0].view.shape[2], self.columns - left)
        machine.fill(target, left * self.channels, 0)
        starts = itertools.accumulate((source.view.shape[3] for source in self.sources), initial=0)
        for source, start in zip(self.sources, starts, strict=False):
            self._copy(
                shifted(target, left * self.channels + start),
                source,
                source.pixels(image, y),
                count,
            )
        right = (left + count) * self.channels
        machine.fill(shifted(target, right), self.pitch - right, 0)

    def _copy(self, target: Memory, source: Tensor, row: Memory, count: Index) -> None:
        machine, (_, _, across, depth) = self.machine, source.view.axes
        is_whole = same(depth.extent, self.channels)
        if (
            is_whole
            and source.view.is_unit_stride
            and across.repeat == 1
            and same(across.stride, depth.extent)
        ):
            machine.copy(target, row, count * self.channels)
        elif is_whole and not source.view.is_unit_stride and isinstance(depth.extent, int):
            for x, pixels in machine.chunks(count):  # a few planes, as the first layer reads
                planes = (shifted(row, depth.offset(ir.constant(c))) for c in range(depth.extent))
                vectors = interleaved(
                    [load_along(machine, plane, across, x, pixels) for plane in planes]
                )
                for i, vector in enumerate(vectors):
                    done = i * machine.lanes
                    machine.store(
                        target, x * self.channels + done, pixels * self.channels - done, vector
                    )
        else:
            for x in llvm.rolled(count):
                pixel = shifted(row, across.offset(x))
                for channel, lanes in machine.chunks(depth.extent):
                    vector = load_along(machine, pixel, depth, channel, lanes)
                    machine.store(target, x * self.channels + channel, lanes, vector)
