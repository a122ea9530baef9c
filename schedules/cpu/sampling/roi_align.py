"""roi_align: each box's taps are listed once, along each axis, and then serve every channel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sampling.roi_align import RoiAlign, Side
from tvm_vision_ops.ops.sampling.taps import weighted

from .. import llvm, sort, threads
from ..primitives.tile import LINE
from ..simd import Simd
from .blocks import STRETCH, Blocks

_BASE, _ROOM, _TAPS, _LOW, _HIGH = range(5)  # what is noted of a box, along an axis


class _Axis:
    """Each bin's taps. A box's bins all have the same number, so that their loops are predictable.

    In a mean, the taps of one pixel are merged. A bin that has none is marked by a place of -1.
    A maximum is over sums of `run` consecutive taps.
    """

    def __init__(self, operator: RoiAlign, args: Sequence[Any], axis: int, dtype: str) -> None:
        self.is_mean, self.bins = operator.mode == "avg", (operator.height, operator.width)[axis]
        self.pixels, boxes = operator.channels_last(args[0].shape)[1 + axis], args[1].shape[0]
        self.operator, self.run = operator, 2 if operator.mode == "max_sample" else 1
        self.side: Callable[[Value], Side] = lambda box: operator.side(args, box, axis)
        (notes,) = ir.scratch((boxes * 5, ir.INDEX))
        self.notes, total = notes.reshape(boxes, 5), ir.var(0)
        for box in ir.loop(boxes):
            room = ir.let(self.side(box).longest * 2 + 2)
            self.notes[box, _BASE], self.notes[box, _ROOM] = total, room
            total += room * self.bins
        self.places, self.weights = ir.scratch((ir.let(total), "int32"), (ir.let(total), dtype))

    def of(self, box: Value) -> tuple[Memory, Memory]:
        """Places and weights, each [bins, room]."""
        base, room = (ir.let(self.notes[box, n]) for n in (_BASE, _ROOM))
        places, weights = (
            a.part(base).reshape(self.bins, room) for a in (self.places, self.weights)
        )
        return places, weights

    def tabulate(self, box: Value) -> None:
        side, (places, weights), counts = (
            self.side(box),
            self.of(box),
            ir.local(self.bins, ir.INDEX),
        )
        most, low, high = ir.var(0), ir.var(self.pixels), ir.var(-1)
        for number in llvm.rolled(self.bins):
            counts[number] = count = self._list(
                side, number, places.row(number), weights.row(number)
            )
            most.set(ir.maximum(most, count))
            for n in llvm.rolled(count):
                low.set(ir.minimum(low, places[number, n]))
                high.set(ir.maximum(high, places[number, n]))
        for number in llvm.rolled(self.bins):
            self._pad(places.row(number), weights.row(number), ir.let(counts[number]), most)
        for note, value in ((_TAPS, most), (_LOW, low), (_HIGH, high)):
            self.notes[box, note] = value

    def _list(self, side: Side, number: Value, places: Memory, weights: Memory) -> Value:
        samples, count = side.samples(number), ir.var(0)
        share = (
            ir.let(1 / ir.maximum(samples.number, 1).astype(weights.dtype)) if self.is_mean else 1
        )
        places[0] = -1
        for sample in llvm.rolled(samples.length):
            for place, weight in self.operator.taps(samples, sample, self.pixels):
                slot = ir.var(count)
                for back in (1, 2) * self.is_mean:
                    earlier = ir.let(ir.maximum(count - back, 0))
                    slot.set(ir.select((count > 0) & (places[earlier] == place), earlier, slot))
                weights[count] = 0
                with ir.when(weight > 0 if self.is_mean else ir.TRUE):
                    places[slot], weights[slot] = place, weights[slot] + weight * share
                    count += ir.select(slot == count, 1, 0)
        if not self.is_mean:  # a sample that was passed over counts as zero
            for n in range(self.run):
                places[count + n], weights[count + n] = ir.select(count > 0, places[0], -1), 0
            count += ir.select((count > 0) & (samples.length < samples.number), self.run, 0)
        return ir.let(count)

    def _pad(self, places: Memory, weights: Memory, count: Value, most: Value) -> None:
        """Repeats the last tap. In a mean it is halved: a weight of 0 would spoil infinity."""
        for n in llvm.rolled(count, ir.select(count > 0, most, 0)):
            if self.is_mean:
                weights[n - 1] *= 0.5
            places[n], weights[n] = places[n - self.run], weights[n - self.run]


class _Job:
    def __init__(self, operator: RoiAlign, simd: Simd, args: Sequence[Any], out: Memory) -> None:
        self.operator, self.simd, self.args, self.out = operator, simd, args, out
        self.blocks, self.boxes = Blocks(simd, args[0].dtype), ir.let(args[1].shape[0])
        self.images, self.height, self.width, self.channels = map(
            ir.let, operator.channels_last(args[0].shape)
        )
        self.down, self.across = (_Axis(operator, args, axis, self.blocks.dtype) for axis in (0, 1))
        self.team, self.bins = threads.workers_for(out.size * 8), operator.height * operator.width
        for box in threads.split(self.boxes, threads.workers_for(self.boxes * 512)):
            self.down.tabulate(box)
            self.across.tabulate(box)

    def pool(
        self, box: Value, pixels: Memory, read: Callable[[Memory], Sequence[Value]], vectors: int
    ) -> Iterator[tuple[Value, Sequence[Value]]]:
        """A loop over (bin, the pooled vectors that `read` takes from a row of `pixels`)."""
        (rows, row_weights), (columns, column_weights) = self.down.of(box), self.across.of(box)
        tall, wide = (ir.let(axis.notes[box, _TAPS]) for axis in (self.down, self.across))
        dtype, lanes, run = self.blocks.dtype, self.blocks.lanes, self.down.run
        blank = ir.constant(self.operator.blank, dtype).broadcast(lanes)

        def taps(i: Value, j: Value) -> Iterator[list[tuple[Memory, Value]]]:
            """A loop over one bin's (pixel, weight), a run down by a run across at a time."""
            for a in llvm.rolled(0, tall, run):
                lines = [
                    (pixels.part(rows[i, a + n] * self.width), ir.let(row_weights[i, a + n]))
                    for n in range(run)
                ]
                for b in llvm.rolled(0, wide, run):
                    yield [
                        (
                            line.row(columns[j, b + n]),
                            ir.let((factor * column_weights[j, b + n]).broadcast(lanes)),
                        )
                        for line, factor in lines
                        for n in range(run)
                    ]

        for i in llvm.rolled(self.operator.height):
            for j in llvm.rolled(self.operator.width):
                totals = [ir.var(blank) for _ in range(vectors)]
                with ir.when((rows[i, 0] | columns[j, 0]) >= 0):
                    self._combine(totals, taps(i, j), read)
                yield i * self.operator.width + j, totals

    def _combine(
        self,
        totals: Sequence[ir.Variable],
        taps: Iterator[list[tuple[Memory, Value]]],
        read: Callable[[Memory], Sequence[Value]],
    ) -> None:
        """Makes `totals` the sum or the largest of the terms."""
        is_mean = self.operator.mode == "avg"
        for total in totals:
            total.set(0 if is_mean else -float("inf"))
        for corners in taps:
            vectors = zip(*(read(pixel) for pixel, _ in corners), strict=True)
            for total, pixels in zip(totals, vectors, strict=True):
                first, *rest = (
                    x.astype(weight.dtype) * weight if is_mean else weighted(x, weight)
                    for x, (_, weight) in zip(pixels, corners, strict=True)
                )
                total.set(total + first if is_mean else ir.maximum(ir.let(sum(rest, first)), total))


@strategy.register(RoiAlign, "llvm")
def schedule(
    operator: RoiAlign, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    operator.require_images(args)
    with llvm.kernel(), ir.when(results[0].size > 0):
        job = _Job(operator, Simd(target), args, results[0])
        (_from_planes if operator.layout == "NCHW" else _from_pixels)(job)


def _from_pixels(job: _Job) -> None:
    simd, blocks, lanes = job.simd, job.blocks, job.blocks.lanes
    x = job.args[0].reshape(job.images, job.height * job.width, job.channels)
    out, whole = (
        job.out.reshape(job.boxes, job.bins, job.channels),
        ir.let(job.channels - job.channels % blocks.width),
    )

    def pool(box: Value, pixels: Memory, starts: Sequence[Value], present: Index) -> None:
        def read(pixel: Memory) -> list[Value]:
            return [simd.load(pixel, start, present, lanes) for start in starts]

        for number, vectors in job.pool(box, pixels, read, len(starts)):
            for start, vector in zip(starts, vectors, strict=True):
                simd.store(out.row(box, number), start, present, vector)

    for box in threads.share(job.boxes, job.team, ir.TRUE):
        pixels = x.row(job.operator.image_of(job.args, box))
        for first in llvm.rolled(0, whole, blocks.width):
            pool(box, pixels, [first + start for start in blocks.starts], lanes)
        for start, present in simd.chunks(whole, job.channels, lanes):
            pool(box, pixels, [start], present)


def _from_planes(job: _Job) -> None:
    """Each block of channels is transposed, as far as some box covers it, and then serves all."""
    blocks, lanes, area = job.blocks, job.blocks.lanes, ir.let(job.height * job.width)
    x = job.args[0].reshape(job.images, job.channels, area)
    out, tiles = (
        job.out.reshape(job.boxes, job.channels, job.bins),
        ir.let(ir.ceil_div(area, STRETCH)),
    )
    order, starts = _by_image(job)

    def read(pixel: Memory) -> list[Value]:
        return [pixel.load(start, lanes) for start in blocks.starts]

    for tasks in blocks.tasks(job.images, job.channels, job.team):
        pixels, results = blocks.room(area), blocks.room(job.bins)
        (is_covered,), marked = ir.scratch((tiles + 1, "uint8")), ir.var(-1)
        for image, channel, channels, (part, parts) in tasks:
            count = ir.let((starts[image + 1] - starts[image]).astype(ir.INDEX))
            first, last = (ir.let(starts[image] + count * (part + n) // parts) for n in (0, 1))
            with ir.when(last > first):
                with ir.when(marked != first):
                    _mark(job, order.part(first, last - first), is_covered)
                    marked.set(first)
                for tile in llvm.rolled(tiles):
                    with ir.when(is_covered[tile] != 0):
                        blocks.to_pixels(
                            x.row(image).part(channel, channels), tile * STRETCH, pixels
                        )
            for place in llvm.rolled(first, last):
                box = ir.let(order[place].astype(ir.INDEX))
                planes = out.row(box).part(channel, channels)
                for number, vectors in job.pool(box, pixels, read, len(blocks.starts)):
                    for column, vector in zip(blocks.starts, vectors, strict=True):
                        results[number, column] = vector
                    for line in range(0, blocks.width, LINE):  # of the result, spread over the bins
                        llvm.prefetch(planes.flatten(), number * blocks.width + line)
                blocks.store_planes(results, ir.constant(job.bins), planes)


def _by_image(job: _Job) -> tuple[Memory, Memory]:
    """The boxes in the order of their images, and where each image's begin."""
    order, starts = ir.scratch(
        (job.boxes, "int32"), (sort.table_size(job.simd, job.images), "int32")
    )
    for box, place in sort.counting_sort(
        job.simd, job.boxes, lambda box: job.operator.image_of(job.args, box), job.images, starts
    ):
        order[place] = box
    return order, starts


def _mark(job: _Job, boxes: Memory, is_covered: Memory) -> None:
    """Notes which stretches of a plane lie under any of the boxes."""
    is_covered.fill(0)
    for place in llvm.rolled(boxes.size):
        (top, bottom), (left, right) = (
            [ir.let(axis.notes[boxes[place], n]) for n in (_LOW, _HIGH)]
            for axis in (job.down, job.across)
        )
        for row in llvm.rolled(top, ir.select(left <= right, bottom + 1, top)):
            first, last = (ir.let((row * job.width + n) // STRETCH) for n in (left, right))
            for tile in llvm.rolled(first, last + 1):
                is_covered[tile] = 1
