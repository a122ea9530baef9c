"""grid_sample. Planes go through blocks of channels where those pay, and else are read directly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sampling import taps
from tvm_vision_ops.ops.sampling.grid_sample import TAPS, GridSample
from tvm_vision_ops.ops.sampling.taps import Tap

from .. import llvm, threads
from ..simd import Simd
from .blocks import STRETCH, Blocks, Points

TILE = 64  # points
# Transposing pays from so many channels on, unless there are more pixels than this for each point.
MIN_CHANNELS = Knob("cpu.grid_sample.blocked_channels", 12, 1, 1 << 30)
MAX_PIXELS_PER_POINT = 3


class _Job:
    def __init__(self, operator: GridSample, simd: Simd, args: Sequence[Any], out: Memory) -> None:
        self.operator, self.simd, self.blocks = operator, simd, Blocks(simd, args[0].dtype)
        self.images, *self.sides, self.channels = map(ir.let, operator.channels_last(args[0].shape))
        self.area, self.points = (
            ir.let(self.sides[0] * self.sides[1]),
            ir.let(args[1].size // args[1].shape[0] // 2),
        )
        self.x, self.out = (
            a.reshape(
                self.images,
                *((self.channels, n) if operator.layout == "NCHW" else (n, self.channels)),
            )
            for a, n in ((args[0], self.area), (out, self.points))
        )
        self.grid, self.team = (
            args[1].reshape(self.images, self.points * 2),
            threads.workers_for(out.size * 4),
        )

    def taps(self, image: Value, start: Value, count: Index) -> list[list[Tap]]:
        """Down and across, for a vector of points."""
        lanes, grid = self.blocks.lanes, self.grid.row(image)
        if self.operator.is_planar:
            given = [self.simd.load(grid, n * self.points + start, count, lanes) for n in (1, 0)]
        else:
            both = ir.let(self.simd.load(grid, start * 2, count * 2, lanes * 2))
            given = [ir.shuffle([both], range(n, lanes * 2, 2)) for n in (1, 0)]
        coordinates = [ir.let(vector.astype(self.blocks.dtype)) for vector in given]
        return list(map(self.operator.taps, coordinates, self.sides))


@strategy.register(GridSample, "llvm")
def schedule(
    operator: GridSample, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    with llvm.kernel(), ir.when(results[0].size > 0):
        job = _Job(operator, Simd(target), args, results[0])
        (_of_planes if operator.layout == "NCHW" else _of_pixels)(job)


def _of_planes(job: _Job) -> None:
    is_dense = job.points * TAPS[job.operator.mode] * MAX_PIXELS_PER_POINT >= job.area * 2
    with ir.when((job.channels >= MIN_CHANNELS()) & is_dense):
        _by_blocks(job)
    with ir.otherwise():
        _from_planes(job)


def _of_pixels(job: _Job) -> None:
    """A point at a time, and in that a vector of channels at a time."""
    simd, lanes = job.simd, job.blocks.lanes
    for tiles in _tiles(job, TILE):
        table = Points(job.blocks, TILE, TAPS[job.operator.mode] ** 2)
        for image, first, size in tiles:
            for start in llvm.rolled(0, size, lanes):
                table.note(
                    start, taps.corners(*job.taps(image, first + start, size - start)), job.sides[1]
                )
            for point in llvm.rolled(size):
                pixels = [job.x.row(image, table.places[n, point]) for n in range(table.taps)]
                weights = [
                    ir.let(table.weights[n, point].broadcast(lanes)) for n in range(table.taps)
                ]
                out = job.out.row(image, first + point)
                for start, present in simd.chunks(0, job.channels, lanes):
                    vectors = (simd.load(pixel, start, present, lanes) for pixel in pixels)
                    term, *terms = map(taps.weighted, vectors, weights)
                    simd.store(out, start, present, sum(terms, term))


def _tiles(job: _Job, size: int) -> Iterator[Iterator[tuple[Value, Value, Value]]]:
    """For each thread, a loop over (image, first point, up to `size` points)."""
    each = ir.let(ir.ceil_div(job.points, size))

    def own(start: Value, count: Value) -> Iterator[tuple[Value, Value, Value]]:
        for task in llvm.rolled(start, start + count):
            first = ir.let(task % each * size)
            yield ir.let(task // each), first, ir.let(ir.minimum(job.points - first, size))

    for start, count in threads.ranges(ir.let(job.images * each), job.team):
        yield own(start, count)


def _by_blocks(job: _Job) -> None:
    blocks = job.blocks
    for tasks in blocks.tasks(job.images, job.channels, job.team):
        pixels, points = (
            blocks.room(job.area + 1),
            Points(blocks, TILE, TAPS[job.operator.mode] ** 2),
        )
        for image, channel, channels, (part, parts) in tasks:
            for start in llvm.rolled(0, job.area, STRETCH):
                blocks.to_pixels(job.x.row(image).part(channel, channels), start, pixels)
            pixels.row(job.area).fill(0)
            end, out = (
                ir.let(job.points * (part + 1) // parts),
                job.out.row(image).part(channel, channels),
            )
            for first in llvm.rolled(job.points * part // parts, end, TILE):
                size = ir.let(ir.minimum(end - first, TILE))
                for start in llvm.rolled(0, size, blocks.lanes):
                    points.note(
                        start,
                        taps.corners(*job.taps(image, first + start, size - start)),
                        job.sides[1],
                        zeros=job.area,
                    )
                points.sample(pixels, size)
                blocks.store_planes(points.results, size, out, first, is_continued=True)


def _from_planes(job: _Job) -> None:
    """A tile of points at a time, and in that a plane at a time."""
    lanes, count = job.blocks.lanes, TAPS[job.operator.mode]
    can_pair = (job.sides[1] > 1) & (count == 2)
    for tiles in _tiles(job, TILE * 4):
        table = Points(job.blocks, TILE * 4, count**2)
        for image, first, size in tiles:
            for run in ir.cases([(can_pair, 2), (ir.TRUE, 1)] if count == 2 else [(ir.TRUE, 1)]):
                for start in llvm.rolled(0, size, lanes):
                    rows, columns = job.taps(image, first + start, size - start)
                    columns = _adjacent(columns, job.sides[1]) if run == 2 else columns
                    table.note(start, taps.corners(rows, columns), job.sides[1])
                for channel in llvm.rolled(job.channels):
                    plane, out = job.x.row(image, channel), job.out.row(image, channel).part(first)
                    for start, present in job.simd.chunks(0, size, lanes):
                        # What the next tile will write, and a smooth grid's next row will read.
                        llvm.prefetch(out, start + size)
                        llvm.prefetch(plane, table.places[table.taps - 1, start] + job.sides[1])
                        job.simd.store(out, start, present, _sum(table, plane, start, run))


def _adjacent(columns: Sequence[Tap], width: Value) -> list[Tap]:
    """The same two taps on neighbouring pixels, even at an edge, so that one load takes both."""
    left = ir.let(ir.minimum(columns[0].place, ir.let((width - 2).astype("int32"))))

    def at(place: Value) -> Tap:
        first, second = (ir.select(own == place, weight, 0) for own, weight in columns)
        return Tap(place, ir.let(first + second))

    return [at(left), at(ir.let(left + 1))]


def _sum(table: Points, plane: Memory, start: Value, run: int) -> Value:
    """A vector of points. Each load takes the `run` pixels of as many consecutive taps."""
    lanes, terms = table.blocks.lanes, []
    for n in range(0, table.taps, run):
        places = (ir.let(table.places[n, start + lane].astype(ir.INDEX)) for lane in range(lanes))
        loads = [ir.let(plane.load(place, run)) for place in places]
        for part, pixels in enumerate(_apart(loads)):
            weights = ir.let(table.weights.load((n + part, start), lanes))
            terms.append(taps.weighted(pixels, weights))
    return ir.let(sum(terms[1:], terms[0]))


def _apart(loads: Sequence[Value]) -> list[Value]:
    """A vector of each lane of scalars or pairs. Pairs are parted within fours, which is quick."""
    lanes = len(loads)
    if loads[0].lanes == 1:
        return [ir.let(ir.shuffle(loads, range(lanes)))]
    halves = [
        ir.let(
            ir.shuffle([pair for n, pair in enumerate(loads) if n // 2 % 2 == half], range(lanes))
        )
        for half in (0, 1)
    ]
    order = [n // 2 % 2 * lanes + n // 4 * 4 + n % 2 * 2 for n in range(lanes)]
    return [ir.let(ir.shuffle(halves, [n + part for n in order])) for part in (0, 1)]
