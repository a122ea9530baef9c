"""Rows of X, straight from the images into a slab's panels. Columns go tap by tap."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm
from ..simd import Simd


class Grid(NamedTuple):
    """Where the rows of X are in each image. Each pair is (down, across)."""

    origin: Sequence[Index]
    size: Sequence[Index]
    stride: Sequence[int]

    def rows(self, images: Memory) -> Value:
        return ir.let(images.shape[0] * self.size[0] * self.size[1])


class Taps(NamedTuple):
    number: int
    offset: Callable[[Value], tuple[Value, Value]]  # from a row's place to a tap's
    first_channel: Index
    channels: Value
    pitch: Value  # between the taps' columns. Any gap is filled with junk.


def pack(
    simd: Simd,
    images: Memory,
    gain: Value,
    grid: Grid,
    taps: Taps,
    panels: Memory,
    first: Value,
    count: Value,
) -> None:
    lanes = panels.shape[2].static or 0
    (line,) = ir.scratch(((panels.shape[0] + 1) * lanes, panels.dtype))
    offsets = ir.local(2 * taps.number, ir.INDEX).reshape(taps.number, 2)
    for tap in ir.loop(taps.number):
        offsets[tap, 0], offsets[tap, 1] = taps.offset(tap)
    simd.fill(line, 0)
    for row, image, top, left in _places(grid, first, count):
        for tap in llvm.rolled(taps.number):
            y, x = ir.let(top + offsets[tap, 0]), ir.let(left + offsets[tap, 1])
            columns = line.part(tap * taps.pitch)
            with ir.when((y >= 0) & (y < images.shape[1]) & (x >= 0) & (x < images.shape[2])):
                pixel = images.row(image, y, x).part(taps.first_channel)
                for start, vector in _vectors(simd, pixel, taps.channels, lanes):
                    columns[start] = vector
            with ir.otherwise():
                for start in llvm.rolled(0, taps.channels, lanes):
                    columns[start] = ir.constant(0, line.dtype).broadcast(lanes)
        for panel in llvm.rolled(panels.shape[0]):
            panels[panel, row, 0] = line.load(panel * lanes, lanes) * gain


def pack_matrix(
    simd: Simd, x: Memory, gain: Value, panels: Memory, first: Value, count: Value
) -> None:
    """Packs an X that is in memory already."""
    lanes = panels.shape[2].static or 0
    for row in llvm.rolled(count):
        for start, vector in _vectors(simd, x.row(first + row), x.shape[1], lanes):
            panels[start // lanes, row, 0] = vector.astype(panels.dtype) * gain


def _vectors(simd: Simd, row: Memory, size: Value, lanes: int) -> Iterator[tuple[Value, Value]]:
    """The last one ends in zeros."""
    whole = ir.let(size // lanes)
    for index in llvm.rolled(whole):
        yield index * lanes, row.load(index * lanes, lanes)
    with ir.when(whole * lanes < size):
        yield (
            whole * lanes,
            llvm.masked_load(row, whole * lanes, simd.first(size - whole * lanes, lanes)),
        )


def _places(grid: Grid, first: Value, count: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
    """A loop over (row, its image, its place down and across), which divides only once."""
    down, across = (ir.let(size) for size in grid.size)
    x, y, image = map(ir.var, (first % across, first // across % down, first // across // down))
    for row in llvm.rolled(count):
        top, left = (
            ir.let(n * s + o) for n, s, o in zip((y, x), grid.stride, grid.origin, strict=True)
        )
        yield row, image, top, left
        x += 1
        with ir.when(x == across):
            x.set(0)
            y += 1
            with ir.when(y == down):
                y.set(0)
                image += 1
