"""ONNX's RoiAlign on channels-last images, in the place of the hosts' own.

Those misplace boxes that are smaller than a pixel, and Relay's overruns its memory on a large one.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..core.operands import INDICES, Shape, Tensor
from ..core.operator import Operator
from ..ir import Index, Memory, Value

BAD_IMAGE = "roi_align: batch_indices has an image that is out of range"
DTYPES = "float32", "float64"
_FAR = 2.0**30  # pixels. A box that reaches further has no samples

type Tap = tuple[Memory, Value]  # a pixel's channels, and its weight


@dataclass(frozen=True, eq=False)
class RoiAlign(Operator):
    """The result is [boxes, height, width, channels]. A box that is not finite gives zeros."""

    height: int
    width: int
    spatial_scale: float
    sampling_ratio: int  # 0 for as many samples as a bin has pixels
    aligned: bool
    mode: str  # "avg", or "max" for the largest of the weighted pixels

    name = "roi_align"
    operands = (
        Tensor("x", DTYPES, (("images", "rows", "columns", "channels"),)),
        Tensor("rois", DTYPES, (("regions", 4),)),
        Tensor("batch_indices", INDICES, (("regions",),)),
    )

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return ((args[1].shape[0], self.height, self.width, args[0].shape[3]),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (args[0].dtype,)

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        require_images(args)
        for number in ir.loop(args[1].shape[0] * self.height * self.width):
            cell = Bin(self, args, number)
            for channel in ir.loop(args[0].shape[3]):
                results[0].flatten()[number * args[0].shape[3] + channel] = cell.pooled(channel)


def is_stray(args: Sequence[Any], box: Value) -> Value:
    image = ir.let(args[2][box].astype(ir.INDEX))
    return (image < 0) | (image >= ir.as_value(args[0].shape[0]))


def require_images(args: Sequence[Any]) -> None:
    for box in ir.loop(args[1].shape[0]):
        ir.require(ir.is_false(is_stray(args, box)), BAD_IMAGE, IndexError)


class _Side:
    """A bin's samples along one axis."""

    def __init__(self, op: RoiAlign, ends: Sequence[Value], bins: int, at: Value, side: Index):
        low, high = (ir.let(ir.let(end * op.spatial_scale) - 0.5 * op.aligned) for end in ends)
        is_near = (ir.absolute(low) < _FAR) & (ir.absolute(high) < _FAR)
        low, length = (ir.let(ir.select(is_near, n, 0)) for n in (low, high - low))
        size = ir.let((length if op.aligned else ir.maximum(length, 1)) / bins)
        whole = ir.let(size.astype(ir.INDEX))
        count = op.sampling_ratio or whole + ir.select(whole.astype(low.dtype) < size, 1, 0)
        self.count, self.side = ir.let(ir.select(is_near & (side > 0), count, 0)), side
        self.start = ir.let(low + ir.let(at.astype(low.dtype) * size))
        self.step = ir.let(size / ir.maximum(self.count, 1).astype(low.dtype))
        self.first, self.stop = ir.constant(0), self.count
        if not op.sampling_ratio:  # they are over half a pixel apart, so few can be in the image
            skipped = ir.clamp((-1 - self.start) / ir.maximum(self.step, 0.5) - 2, 0, 2 * _FAR)
            self.first = ir.let(ir.select(self.count > 1, skipped.astype(ir.INDEX), 0))
            self.stop = ir.let(ir.minimum(self.count, self.first + 2 * side + 8))

    def samples(self) -> Iterator[list[tuple[Value, Value]]]:
        """A loop over those in the image, with the two neighbours of each, and their weights."""
        dtype, last = self.start.dtype, ir.as_value(self.side) - 1
        for number in ir.loop(self.first, ir.maximum(self.stop, self.first)):
            at = ir.let(self.start + ir.let((number.astype(dtype) + 0.5) * self.step))
            with ir.when((at >= -1) & (at <= (last + 1).astype(dtype))):
                at = ir.let(ir.clamp(at, 0, last.astype(dtype)))
                low = ir.let(ir.minimum(at.astype(ir.INDEX), last))
                share = ir.let(at - low.astype(dtype))
                yield [(low, ir.let(1 - share)), (ir.let(ir.minimum(low + 1, last)), share)]


class Bin:
    """One of the result's pixels, by its number."""

    def __init__(self, op: RoiAlign, args: Sequence[Any], number: Value) -> None:
        x, boxes, images = args
        self.is_mean, self.dtype = op.mode == "avg", x.dtype
        line, column = ir.let(number // op.width), ir.let(number % op.width)
        box, row = ir.let(line // op.height), ir.let(line % op.height)
        x1, y1, x2, y2 = (ir.let(boxes[box, n].astype(x.dtype)) for n in range(4))
        self.image: Memory = x.row(ir.let(images[box].astype(ir.INDEX)))
        self.down = _Side(op, (y1, y2), op.height, row, x.shape[1])
        self.across = _Side(op, (x1, x2), op.width, column, x.shape[2])
        self.count = ir.let(ir.maximum(self.down.count, 0) * ir.maximum(self.across.count, 0))

    def samples(self) -> Iterator[list[Tap]]:
        for rows in self.down.samples():
            for columns in self.across.samples():
                yield [(self.image.row(y, x), ir.let(a * b)) for y, a in rows for x, b in columns]

    def pooled(self, channel: Value) -> Value:
        return self.pooled_by(lambda pixel: [pixel[channel]], [ir.constant(0, self.dtype)])[0]

    def pooled_by(
        self, read: Callable[[Memory], Sequence[Value]], zeros: Sequence[Value]
    ) -> list[Value]:
        """Of the channels that `read` takes from a pixel: scalars or vectors, as `zeros` are."""
        combine = operator.add if self.is_mean else ir.maximum
        totals, seen = [ir.var(zero) for zero in zeros], ir.var(0)
        for taps in self.samples():
            terms = zip(*([n * weight for n in read(pixel)] for pixel, weight in taps), strict=True)
            for total, own in zip(totals, terms, strict=True):
                sample = ir.let(functools.reduce(combine, own))
                combined = combine(total, sample)
                total.set(combined if self.is_mean else ir.select(seen > 0, combined, sample))
            seen += 1
        if self.is_mean:
            count = ir.let(ir.maximum(self.count, 1).astype(self.dtype))
            return [total / count for total in totals]
        # A sample outside the image counts as zero.
        return [ir.select(seen < self.count, ir.maximum(total, 0), total) for total in totals]
