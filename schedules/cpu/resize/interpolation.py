"""resize and letterbox, a row of the result at a time, in the two passes of resize_area.

The source rows are summed into a strip, with contiguous vectors. The strip's columns are then
summed by tables that all rows share, in a way that suits the number of channels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.resizing.images import IS_PLANAR, extents
from tvm_vision_ops.ops.resizing.interpolation import Filter, Resize
from tvm_vision_ops.ops.resizing.pixels import Finish

from .. import llvm, threads
from ..simd import Simd, reduce
from ..transpose import QUAD, transposed_quads
from . import vertical

# Past so many source pixels for each tap across, the strip would be mostly unread, and a colour
# image is read in place.
MAX_PIXELS_PER_TAP = 2
COLOURS = 3

# A loop over rows, each with its weight.
type Rows = Callable[[], Iterable[tuple[Memory, Value | float]]]


def _list_taps(axis: Filter, place: Value, places: Memory, weights: Memory) -> Value:
    """Those of one result that have any weight. Returns how many they are."""
    position, count, total = axis.position(place), ir.var(0), ir.var(0, weights.dtype)
    for number in llvm.rolled(axis.taps):
        places[count], weights[count] = tap = axis.tap(position, number)
        total += weights[count]
        count += ir.select(ir.absolute(tap.weight) > 0, 1, 0)
    if axis.is_normalised:
        for number in llvm.rolled(count):
            weights[number] /= total
    return ir.let(count)


class _Columns:
    """The taps of each column of the result, as tables [taps, columns]."""

    def __init__(self, simd: Simd, axis: Filter, dtype: str) -> None:
        self.simd, self.taps, self.width = simd, ir.let(axis.taps), simd.round_up(axis.resized)
        arrays = ir.scratch(*((self.taps * self.width, own) for own in ("int32", dtype)))
        self.places, self.weights = (array.reshape(self.taps, self.width) for array in arrays)
        for column in llvm.rolled(self.width):
            places, weights = self.places.column(column), self.weights.column(column)
            count = _list_taps(axis, ir.minimum(column, axis.resized - 1), places, weights)
            for n in llvm.rolled(count, self.taps):  # a weight of 0 would spread NaN
                weights[n - 1] *= 0.5
                places[n], weights[n] = places[n - 1], weights[n - 1]

    def tabulate_windows(self) -> tuple[Memory, Value]:
        """The first place of each vector of taps, and whether all lie within two vectors of it."""
        lanes, spread = self.simd.lanes, ir.var(0, "int32")
        (origins,) = ir.scratch((self.places.size // lanes, "int32"))
        for start in llvm.rolled(0, self.places.size, lanes):
            places = ir.let(self.places.flatten().load(start, lanes))
            origins[start // lanes] = least = reduce(ir.minimum, places)
            spread.set(ir.maximum(spread, reduce(ir.maximum, places) - least))
        return origins.reshape(self.taps, self.width // lanes), ir.let(spread < 2 * lanes)


class _Job:
    """The source is [planes, height, width, depth], as in resize_area."""

    def __init__(self, operator: Resize, simd: Simd, x: Memory, out: Memory) -> None:
        self.operator, self.simd = operator, simd
        self.is_planar, self.to_planar = IS_PLANAR[operator.layout], IS_PLANAR[operator.out_layout]
        self.images, *given, self.channels = map(ir.let, extents(x.shape, operator.layout))
        _, self.height, self.width, _ = map(ir.let, extents(out.shape, operator.out_layout))
        planes, depth = (
            (self.images * self.channels, 1) if self.is_planar else (self.images, self.channels)
        )
        self.x, self.out, self.depth = (
            x.reshape(planes, *given, depth),
            out.flatten(),
            ir.as_value(depth),
        )
        self.down, self.across = operator.filters(given, (self.height, self.width))
        self.finish = Finish(x.dtype, out.dtype, operator.mean, operator.std)
        self.columns = _Columns(simd, self.across, self.finish.real)
        self.origins, self.are_close = self.columns.tabulate_windows()
        self.team = threads.workers_for(out.size * 2 + x.size // 4)

    def line(self, image: Value, row: Value) -> Memory:
        """A row of the resized image in the result, as [columns, channels] or its transpose."""
        row, left = row + self.down.margin, self.across.margin
        if self.to_planar:
            first = (image * self.channels * self.height + row) * self.width + left
            return self.out.part(first).reshape(self.channels, self.height * self.width)
        first = ((image * self.height + row) * self.width + left) * self.channels
        return self.out.part(first).reshape(self.width, self.channels)

    def put(self, target: Memory, start: Value, count: Index, vector: Value) -> None:
        """Writes finished pixels to a vector that may be strided."""
        if ir.as_value(target.stride).static == 1:
            self.simd.store(target, start, count, vector)
            return
        lanes = ir.local(vector.lanes, vector.dtype)
        lanes[0] = vector
        for lane in ir.loop(count):
            target[start + lane] = lanes[lane]

    def finished(self, sums: Value, channel: Index) -> Value:
        return ir.let(self.finish.converted(sums, self.finish.statistics(ir.as_value(channel))))

    def zeros(self, lanes: int) -> ir.Variable:
        return ir.var(ir.constant(0, self.finish.real).broadcast(lanes))

    def of_one_channel(self, strip: Memory, line: Memory, channel: Value) -> None:
        simd, columns, lanes = self.simd, self.columns, self.simd.lanes
        target = line.row(channel) if self.to_planar else line.column(channel)
        for permutes in ir.cases(
            [(self.are_close & simd.permutes(strip.dtype), True), (ir.TRUE, False)]
        ):
            for start, count in simd.chunks(0, self.across.resized):
                sums = self.zeros(lanes)
                for tap in ir.loop(columns.taps):
                    if permutes:
                        origin = ir.let(self.origins[tap, start // lanes])
                        offsets = ir.let(columns.places.load((tap, start), lanes) - origin)
                        pixels = simd.pick(strip, origin.astype(ir.INDEX), offsets)
                    else:
                        loads = [strip[columns.places[tap, start + lane]] for lane in range(lanes)]
                        pixels = ir.shuffle(loads, range(lanes))
                    sums += pixels * columns.weights.load((tap, start), lanes)
                self.put(target, start, count, self.finished(sums, channel))

    def of_few_channels(self, rows: Rows, line: Memory, depth: int) -> None:
        """A vector of sums has every fourth pixel, so 4 x 4 transposes part the channels."""
        simd, columns, lanes = self.simd, self.columns, self.simd.lanes
        for start, count in simd.chunks(0, self.across.resized):
            sums = [self.zeros(lanes) for _ in range(QUAD)]
            for source, factor in rows():
                for tap in llvm.rolled(columns.taps):
                    weights = ir.let(columns.weights.load((tap, start), lanes) * factor)
                    for n, total in enumerate(sums):
                        places = (columns.places[tap, start + i] for i in range(n, lanes, QUAD))
                        quads = [
                            ir.let(source.load(ir.let(at.astype(ir.INDEX)) * depth, QUAD))
                            for at in places
                        ]
                        pixels = ir.let(ir.shuffle(quads, range(lanes))).astype(total.dtype)
                        total += pixels * ir.shuffle(
                            [weights], [i // QUAD * QUAD + n for i in range(lanes)]
                        )
            channels = transposed_quads(sums)[:depth][
                :: -1 if self.operator.reverses_channels else 1
            ]
            planes = [self.finished(vector, n) for n, vector in enumerate(channels)]
            if self.to_planar:
                for n, vector in enumerate(planes):
                    simd.store(line.row(n), start, count, vector)
            else:
                order = [n * lanes + lane for lane in range(lanes) for n in range(depth)]
                simd.store(
                    line.flatten(), start * depth, count * depth, ir.let(ir.shuffle(planes, order))
                )

    def of_many_channels(self, strip: Memory, line: Memory) -> None:
        simd, columns = self.simd, self.columns
        for column in llvm.rolled(self.across.resized):
            target = line.column(column) if self.to_planar else line.row(column)
            for start, count in simd.chunks(0, self.depth):
                sums = self.zeros(simd.lanes)
                for tap in ir.loop(columns.taps):
                    first = ir.let(columns.places[tap, column] * self.depth + start)
                    sums += strip.load(first, simd.lanes) * columns.weights[tap, column]
                self.put(target, start, count, self.finished(sums, ir.let(simd.ids(start))))


@strategy.register(Resize, "llvm")
def schedule(
    operator: Resize, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd = Simd(target)
    with llvm.kernel(), ir.when(results[0].size > 0):
        job = _Job(operator, simd, args[0], results[0])
        length, real = ir.let(job.x.shape[2] * job.depth), job.finish.real
        for worker in threads.split(job.team, job.team):
            strip, places, weights = ir.scratch(
                (length + vertical.SPARE, real), (job.down.taps, "int32"), (job.down.taps, real)
            )
            for number in _share(job.x.shape[0] * job.down.resized, worker, job.team):
                plane, row = ir.let(number // job.down.resized), ir.let(number % job.down.resized)
                count = _list_taps(job.down, row, places, weights)
                rows = places.part(0, count)
                with ir.when(_is_read_in_place(job, plane, rows)):
                    listed = partial(_listed, job.x.row(plane), rows, weights)
                    job.of_few_channels(listed, job.line(plane, row), COLOURS)
                with ir.otherwise():
                    vertical.sum_listed(simd, job.x.row(plane), rows, weights, strip)
                    _sum_columns(job, strip, plane, row)
            if operator.fill is not None:
                _fill_margins(job, operator.fill, worker)


def _is_read_in_place(job: _Job, plane: Value, rows: Memory) -> Value:
    """Not for the very last row, since the load of its last pixel would reach past the images."""
    is_sparse = job.x.shape[2] > job.across.resized * job.columns.taps * MAX_PIXELS_PER_TAP
    is_last = (plane == job.x.shape[0] - 1) & (rows[rows.size - 1] == job.x.shape[1] - 1)
    return ir.FALSE if job.is_planar else (job.depth == COLOURS) & is_sparse & ir.is_false(is_last)


def _listed(plane: Memory, rows: Memory, weights: Memory) -> Iterator[tuple[Memory, Value]]:
    for n in llvm.rolled(rows.size):
        yield plane.row(rows[n]).flatten(), ir.let(weights[n])


def _share(count: Value, worker: Value, team: Value) -> Iterator[Value]:
    return llvm.rolled(count * worker // team, count * (worker + 1) // team)


def _sum_columns(job: _Job, strip: Memory, plane: Value, row: Value) -> None:
    if job.is_planar:
        job.of_one_channel(
            strip, job.line(plane // job.channels, row), ir.let(plane % job.channels)
        )
        return
    line = job.line(plane, row)
    for depth in ir.cases([*((job.depth == n, n) for n in (1, 3, QUAD)), (ir.TRUE, 0)]):
        if depth == 1:
            job.of_one_channel(
                strip, line if job.to_planar else line.reshape(job.width, 1), ir.constant(0)
            )
        elif depth:
            job.of_few_channels(lambda: [(strip, 1)], line, depth)
        else:
            job.of_many_channels(strip, line)


def _fill_margins(job: _Job, fill: float, worker: Value) -> None:
    """By copies from a model of a row that is all margin."""
    planes, depth = (job.channels, 1) if job.to_planar else (1, job.channels)
    (model,) = ir.scratch((job.channels * job.width, job.out.dtype))
    for channel in llvm.rolled(job.channels):
        own = (
            model.reshape(job.channels, job.width).row(channel)
            if job.to_planar
            else model.reshape(job.width, job.channels).column(channel)
        )
        pixel = job.finished(ir.let(fill, job.finish.real), channel)
        for column in ir.loop(job.width):
            own[column] = pixel
    length = ir.let(job.width * depth)
    for number in _share(job.images * planes * job.height, worker, job.team):
        row, source = (
            ir.let(number % job.height - job.down.margin),
            model.part(number // job.height % planes * length),
        )
        is_inside, out = (row >= 0) & (row < job.down.resized), job.out.part(number * length)
        left = ir.let(ir.select(is_inside, job.across.margin * depth, 0))
        right = ir.let(ir.select(is_inside, left + job.across.resized * depth, 0))
        job.simd.copy(out, source.part(0, left))
        job.simd.copy(out.part(right), source.part(right, length - right))
