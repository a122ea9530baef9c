"""Depthwise convolution and pooling: a strip of neighbouring windows, a vector of channels wide.

Rows of a window that lie in the padding are skipped, and such columns are replaced as they load.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.extents import ceil_div, estimate, known
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.layers import Depthwise, Pool
from tvm_vision_ops.ops.layers.base import Window

from .. import llvm
from ..primitives import partition
from ..primitives.functions import splat
from ..primitives.machine import Machine
from ..primitives.partition import Costs, Share
from .operands import Output, Tensor, shifted

STRIP_PIXELS = Knob("cpu.window.strip_pixels", 8, 4, 6, 12)

# From a row of the window, to how a tap in it, by its column, joins a running total.
Combine = Callable[[Value], Callable[[int, Value, Value], Value]]


class Strip(NamedTuple):
    image: Value
    y: Value
    x: Value
    size: int


@dataclass
class Sweep:
    """The windows over one input."""

    machine: Machine
    window: tuple[Window, Window]
    source: Tensor
    shape: Sequence[Index]  # of the result

    def shares(self) -> Iterator[tuple[Share, Share]]:
        """Each thread's rows of the result, and its vectors of channels."""
        batch, height, width, channels = self.shape
        taps, vectors = (
            math.prod(w.size for w in self.window),
            (channels + self.machine.lanes - 1) // self.machine.lanes,
        )
        costs = Costs(
            estimate(width, 32) * (taps / 2 + 2), estimate(width, 32) * estimate(vectors, 8) / 2, 0
        )
        return partition.grid_shares(batch * height, vectors, costs)

    def strips(self, rows: Share) -> Iterator[Strip]:
        """The last strip of a row moves back to end with it, and repeats some pixels."""
        _, height, width, _ = self.shape
        most = STRIP_PIXELS() if self.window[1].size <= 7 else 4
        size = ceil_div(width, ceil_div(width, most)) if isinstance(width, int) else min(most, 7)
        for row in ir.loop(*rows):
            image, y = ir.let(row // height), ir.let(row % height)
            for pixels in ir.cases([(ir.as_value(width) >= size, size), (ir.TRUE, 1)]):
                for x in llvm.rolled(0, width, pixels):
                    yield Strip(image, y, ir.let(ir.minimum(x, width - pixels)), pixels)

    def vectors(self, share: Share) -> Iterator[tuple[Index, Index]]:
        """Each one's first channel, and its count of them."""
        lanes, channels = self.machine.lanes, self.shape[3]
        for vector in llvm.rolled(share.start, ir.minimum(share.stop, channels // lanes)):
            yield ir.let(vector * lanes), lanes
        if not isinstance(channels, int) or channels % lanes:
            with ir.when((share.stop * lanes > channels) & (share.start < share.stop)):
                yield channels - channels % lanes, channels % lanes

    def totals(
        self, strip: Strip, channel: Index, count: Index, padding: float, combine: Combine
    ) -> list[ir.Variable]:
        """One for each pixel of the strip. They start as `padding`."""
        (down, across), (_, height, width, _) = self.window, self.source.view.shape
        totals = [ir.var(splat(padding, self.machine.lanes)) for _ in range(strip.size)]
        left, top = (
            ir.let(strip.x * across.stride - across.before),
            ir.let(strip.y * down.stride - down.before),
        )
        span, axis = (strip.size - 1) * across.stride + across.span, self.source.view.axes[2]
        for tap in llvm.rolled(*taps_within(down, top, 0, height)):
            row, join = self.source.pixels(strip.image, top + tap * down.dilation), combine(tap)
            for column in range(span):
                users = [
                    (i, j)
                    for i in range(strip.size)
                    for j in range(across.size)
                    if i * across.stride + j * across.dilation == column
                ]
                if not users:
                    continue
                x = left + column
                if across.before <= column < span - across.after:
                    vector = self.machine.load(row, axis.offset(x) + channel, count)
                else:
                    vector = self.machine.load(
                        row, axis.offset(ir.clamp(x, 0, width - 1)) + channel, count
                    )
                    vector = _unless(vector, (x >= 0) & (x < width), padding)
                for i, j in users:
                    totals[i].set(join(j, totals[i], vector))
        return totals

    def write(
        self, output: Output, strip: Strip, channel: Index, count: Index, vectors: Sequence[Value]
    ) -> None:
        first = ir.let((strip.image * self.shape[1] + strip.y) * self.shape[2] + strip.x)
        for i, vector in enumerate(vectors):
            output.row(first + i)(channel, count, vector)


def taps_within(window: Window, start: Value, low: Index, high: Index) -> tuple[Value, Value]:
    """The range of the taps of a window at `start` that fall from `low` up to `high`."""
    first, stop = (ir.ceil_div(ir.maximum(end - start, 0), window.dilation) for end in (low, high))
    return ir.let(ir.minimum(first, window.size)), ir.let(ir.minimum(stop, window.size))


def _unless(vector: Value, is_inside: Value, padding: float) -> Value:
    """By bits, since LLVM would make a branch of a choice."""
    mask = ir.let(ir.let(ir.select(is_inside, ir.constant(-1, "int32"), 0)).broadcast(vector.lanes))
    filler = ir.let(splat(padding, vector.lanes)).view("int32")
    return ir.let(ir.let((vector.view("int32") & mask) | (filler & (mask ^ -1))).view("float32"))


def weighted(machine: Machine, weights: Tensor, channel: Index, count: Index) -> Combine:
    def for_row(tap: Value) -> Callable[[int, Value, Value], Value]:
        down, across, _ = weights.view.axes
        row: Memory = shifted(weights.memory, down.offset(tap) + channel)
        factors = [machine.load(row, j * across.stride, count) for j in range(known(across.extent))]
        return lambda j, total, vector: vector * factors[j] + total

    return for_row


def depthwise(
    layer: Depthwise, machine: Machine, tensors: Sequence[Tensor], output: Output
) -> None:
    sweep = Sweep(machine, layer.window, tensors[0], output.shape)
    for rows, vectors in sweep.shares():
        for strip in sweep.strips(rows):
            for channel, count in sweep.vectors(vectors):
                totals = sweep.totals(
                    strip, channel, count, 0, weighted(machine, tensors[1], channel, count)
                )
                sweep.write(output, strip, channel, count, totals)


def pool(layer: Pool, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    sweep = Sweep(machine, layer.window, tensors[0], output.shape)
    padding, join = (-math.inf, ir.maximum) if layer.counted is None else (0, Value.__add__)

    def counted(axis: int, place: Value) -> Value:
        assert layer.counted is not None
        window, (before, after) = layer.window[axis], layer.counted[axis]
        limits = -before, tensors[0].view.shape[1 + axis] + after
        first, stop = taps_within(window, place * window.stride - window.before, *limits)
        return ir.maximum(stop - first, 1).astype("float32")

    for rows, vectors in sweep.shares():
        for strip in sweep.strips(rows):
            places = range(strip.size if layer.counted else 0)
            scales = [ir.let(1.0 / (counted(0, strip.y) * counted(1, strip.x + i))) for i in places]
            for channel, count in sweep.vectors(vectors):
                totals: Sequence[Value] = sweep.totals(
                    strip, channel, count, padding, lambda _: lambda _, a, b: join(a, b)
                )
                if layer.counted:
                    totals = [total * scale for total, scale in zip(totals, scales, strict=True)]
                sweep.write(output, strip, channel, count, totals)
