"""Blocks of channels, a few vectors wide, on their way from planes to pixels and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.detection.geometry import working_type

from .. import llvm, threads
from ..simd import Simd
from ..transpose import transposed

VECTORS = Knob("cpu.sampling.vectors", 4, 2, 8)
STRETCH = 32  # pixels


class Blocks:
    def __init__(self, simd: Simd, dtype: str, vectors: Knob = VECTORS) -> None:
        self.simd, self.dtype = simd, working_type(dtype)
        self.lanes = simd.lanes_of(self.dtype)
        self.width = vectors() * self.lanes
        self.starts = range(0, self.width, self.lanes)

    def room(self, rows: Index) -> Memory:
        """[rows, width], followed by spare rows."""
        (array,) = ir.scratch(((rows + self.lanes) * self.width, self.dtype))
        return array.reshape(rows, self.width)

    def tasks(
        self, images: Value, channels: Value, team: Value
    ) -> Iterator[Iterator[tuple[Value, Value, Value, tuple[Value, Value]]]]:
        """For each thread, a loop over (image, first channel, channels, (part, parts))."""
        blocks = ir.let(ir.ceil_div(channels, self.width))
        parts = ir.let(ir.select(threads.divides_well(images * blocks, team), 1, team))

        def own(
            first: Value, count: Value
        ) -> Iterator[tuple[Value, Value, Value, tuple[Value, Value]]]:
            for task in ir.loop(first, first + count):
                # Parts come outermost, so that each thread has one part of every block.
                part, rest = ir.let(task // (images * blocks)), ir.let(task % (images * blocks))
                start = ir.let(rest % blocks * self.width)
                yield (
                    ir.let(rest // blocks),
                    start,
                    ir.let(ir.minimum(channels - start, self.width)),
                    (part, parts),
                )

        for first, count in threads.ranges(ir.let(images * blocks * parts), team):
            yield own(first, count)

    def to_pixels(self, planes: Memory, start: Value, pixels: Memory) -> None:
        """Transposes a `STRETCH` of each plane, or what is left of it, to rows from `start` on.

        A vector of planes goes through the whole stretch, so that each cache line is read once
        however the planes alias. The last plane is repeated to fill its vector.
        """
        last, stop = (
            ir.let(planes.shape[0] - 1),
            ir.let(ir.minimum(start + STRETCH, planes.shape[1])),
        )
        for first in llvm.rolled(0, planes.shape[0], self.lanes):
            rows = [planes.row(ir.minimum(first + n, last)) for n in range(self.lanes)]
            for at, count in self.simd.chunks(start, stop, self.lanes):
                tile = [
                    ir.let(self.simd.load(row, at, count, self.lanes).astype(self.dtype))
                    for row in rows
                ]
                for row in rows * isinstance(count, int):
                    llvm.prefetch(row, at + STRETCH)
                for n, vector in enumerate(transposed(tile)):
                    pixels[at + n, first] = vector

    def to_planes(
        self, results: Memory, channels: Value, starts: Callable[[], Iterator[Value]]
    ) -> Iterator[tuple[Value, Value, Value]]:
        """A loop over (channel, start, a vector of that channel's results from there on).

        Junk from past the last channel comes under that one's number, before its real vector does.
        """
        last = ir.let(channels - 1)
        for first in llvm.rolled(0, channels, self.lanes):
            numbers = [ir.let(ir.minimum(first + n, last)) for n in range(self.lanes)]
            for start in starts():
                tile = [
                    ir.let(results.load((start + n, first), self.lanes)) for n in range(self.lanes)
                ]
                for n, vector in reversed(list(enumerate(transposed(tile)))):
                    yield numbers[n], start, vector

    def store_planes(
        self,
        results: Memory,
        count: Value,
        planes: Memory,
        start: Index = 0,
        *,
        is_continued: bool = False,
    ) -> None:
        """Writes `count` rows of results to each plane, from `start` on.

        If the next call `is_continued` from there, its memory is fetched meanwhile.
        """

        def tiles() -> Iterator[Value]:  # the last moves back, and writes some a second time
            for at in llvm.rolled(0, count, self.lanes):
                yield ir.let(ir.minimum(at, count - self.lanes))

        with ir.when(count >= self.lanes):
            for channel, at, vector in self.to_planes(results, planes.shape[0], tiles):
                planes[channel, start + at] = vector
                if is_continued:
                    llvm.prefetch(planes, (channel, start + at + count))
        with ir.otherwise():
            for channel in llvm.rolled(planes.shape[0]):
                for at in llvm.rolled(count):
                    planes[channel, start + at] = results[at, channel]


class Points:
    """A tile of points: the pixels that each weighs, and its sums for one block of channels."""

    def __init__(self, blocks: Blocks, size: int, taps: int) -> None:
        self.blocks, self.taps, self.results = blocks, taps, blocks.room(size)
        arrays = ir.scratch((taps * size, "int32"), (taps * size, blocks.dtype))
        self.places, self.weights = (array.reshape(taps, size) for array in arrays)

    def note(
        self,
        start: Value,
        corners: Sequence[tuple[Value, Value, Value]],
        width: Value,
        zeros: Value | None = None,
    ) -> None:
        """Of a vector of points. If `zeros` numbers a pixel, each tap of no weight goes there."""
        for n, (row, column, weight) in enumerate(corners):
            place = row * ir.let(width.astype("int32")) + column
            if zeros is not None:
                place = ir.select(ir.absolute(weight) <= 0, ir.let(zeros.astype("int32")), place)
            self.places[n, start], self.weights[n, start] = place, weight.broadcast(row.lanes)

    def sample(self, pixels: Memory, count: Index) -> None:
        lanes = self.blocks.lanes
        for point in llvm.rolled(count):
            rows = [pixels.row(self.places[n, point]) for n in range(self.taps)]
            weights = [ir.let(self.weights[n, point].broadcast(lanes)) for n in range(self.taps)]
            for start in self.blocks.starts:
                terms = [row.load(start, lanes) * w for row, w in zip(rows, weights, strict=True)]
                self.results[point, start] = sum(terms[1:], terms[0])
