"""TVM's roi_pool and crop_and_resize: `roi_align`, with other samples in each bin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core import stages
from ...ir import Index, Value
from ..detection.geometry import working_type
from . import taps
from .roi_align import RoiAlign, Samples, Side
from .taps import FAR, Tap


@dataclass(frozen=True, eq=False)
class RoiPool(RoiAlign):
    """Each bin is the largest of the whole pixels that it touches."""

    slack: float = 0.0  # a bin that reaches no further than this into a pixel does not touch it

    name = "roi_pool"

    def max_samples(self, side: Index) -> Index:
        return side

    def side_between(self, ends: Sequence[Value], bins: int, pixels: Index) -> Side:
        return _WholePixels(self, ends, bins, pixels)

    def taps(self, samples: Samples, sample: Value, side: Index) -> list[Tap]:
        place = ir.minimum(samples.first + sample, side - 1).astype("int32")
        return [Tap(ir.let(place), ir.constant(1, samples.start.dtype))]


class _WholePixels:
    def __init__(self, op: RoiPool, ends: Sequence[Value], bins: int, pixels: Index) -> None:
        low, high = (_rounded(ir.let(end * op.spatial_scale)) for end in ends)
        is_near = (ir.absolute(low) < FAR) & (ir.absolute(high) < FAR)
        self.low, self.slack = ir.let(ir.select(is_near, low, 0).astype(ir.INDEX)), op.slack
        self.size = ir.let(ir.select(is_near, ir.maximum(high - low + 1, 1), 0) / bins)
        self.pixels, self.is_near = ir.as_value(pixels), ir.let(is_near)
        self.longest = ir.let(ir.minimum(self.size.astype(ir.INDEX) + 3, pixels))

    def samples(self, place: Value) -> Samples:
        begin, end = (ir.let((place + n).astype(self.size.dtype) * self.size) for n in (0, 1))
        edges = taps.floor(ir.let(begin + self.slack)), -taps.floor(ir.let(self.slack - end))
        first, stop = (
            ir.let(ir.clamp(self.low + n.astype(ir.INDEX), 0, self.pixels)) for n in edges
        )
        length = ir.let(ir.select(self.is_near, ir.clamp(stop - first, 0, self.longest), 0))
        return Samples(begin, self.size, first, length, length)


def _rounded(position: Value) -> Value:
    """To nearest, with ties away from zero."""
    magnitude = taps.floor(ir.let(ir.absolute(position) + 0.5))
    return ir.let(ir.select(position < 0, -magnitude, magnitude))


class CropAndResize(RoiAlign):
    """A box is (y1, x1, y2, x2), from 0 to 1 across the image. A bin outside it is `blank`."""

    name = "crop_and_resize"

    def max_samples(self, side: Index) -> Index:
        return 1

    def side(self, args: Sequence[Any], box: Value, axis: int) -> Side:
        dtype, pixels = working_type(str(args[0].dtype)), self.pixels(args, axis)
        ends = [ir.let(stages.read(args[1], box, axis + n).astype(dtype)) for n in (0, 2)]
        return _Corners(ends, (self.height, self.width)[axis], pixels)


class _Corners:
    """One sample in each bin, with the first and the last on the box's edges."""

    def __init__(self, ends: Sequence[Value], bins: int, pixels: Value) -> None:
        (low, high), self.last = ends, ir.let((pixels - 1).astype(ends[0].dtype))
        self.low = ir.let((low if bins > 1 else (low + high) * 0.5) * self.last)
        self.step = ir.let(ir.let((high - low) * self.last) / max(bins - 1, 1))
        self.longest = ir.constant(1)

    def samples(self, place: Value) -> Samples:
        at = ir.let(self.low + ir.let(place.astype(self.low.dtype) * self.step))
        length = ir.let(ir.select((at >= 0) & (at <= self.last), 1, 0))
        return Samples(at, ir.constant(0, at.dtype), ir.constant(0), length, self.longest)
