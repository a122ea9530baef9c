"""roi_align: each box of a feature map, pooled into a grid of bins from bilinear samples."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ... import ir
from ...core import stages
from ...core.operands import FLOATS, INDICES, Shape, Spec, Tensor, choice, integer, pair
from ...core.operator import Call, Requirement
from ...core.registry import public
from ...ir import Index, Value
from ..detection.geometry import working_type
from . import taps
from .base import Sampling
from .taps import FAR, Tap

BAD_IMAGE = "roi_align: a box's image index, in rois or batch_indices, is out of range"
MAX_SAMPLING_RATIO = 1024
_SPARE_SAMPLES = 8


class Samples(NamedTuple):
    """A bin's `number` samples along one axis. Only `length` from `first` may be in the image."""

    start: Value
    step: Value
    first: Value
    length: Value
    number: Value


class Side(Protocol):
    """A box along one axis."""

    longest: Value  # a bound on each bin's `length`

    def samples(self, place: Value) -> Samples:
        """Of the bin at `place`."""


class _EvenSamples:
    """A box that is not finite, or reaches past 2^30 pixels, has none."""

    def __init__(self, op: RoiAlign, ends: Sequence[Value], bins: int, side: Index) -> None:
        shift = 0.5 if op.aligned and op.shifts else 0
        low, high = (ir.let(ir.let(end * op.spatial_scale) - shift) for end in ends)
        is_near = (ir.absolute(low) < FAR) & (ir.absolute(high) < FAR)
        self.low, length = (ir.let(ir.select(is_near, n, 0)) for n in (low, high - low))
        self.size = ir.let((length if op.aligned else ir.maximum(length, 1)) / bins)
        count = op.sampling_ratio or ir.maximum(-taps.floor(-self.size), 0).astype(ir.INDEX)
        self.count, self.is_adaptive = ir.let(ir.select(is_near, count, 0)), not op.sampling_ratio
        self.step = ir.let(self.size / ir.maximum(self.count, 1).astype(low.dtype))
        self.longest = ir.let(ir.minimum(self.count, op.max_samples(side)))

    def samples(self, place: Value) -> Samples:
        start = ir.let(self.low + ir.let(place.astype(self.low.dtype) * self.size))
        first = ir.constant(0)
        if self.is_adaptive:
            before = ir.clamp((-1 - start) / ir.maximum(self.step, 0.5) - 2, 0, 2 * FAR)
            first = ir.let(ir.select(self.count > 1, before.astype(ir.INDEX), 0))
        length = ir.let(ir.clamp(self.count - first, 0, self.longest))
        return Samples(start, self.step, first, length, self.count)


@dataclass(frozen=True, eq=False)
class RoiAlign(Sampling):
    """With `batch_indices`, as ONNX has them, `rois` has only the corners."""

    height: int
    width: int
    spatial_scale: float
    sampling_ratio: int  # 0 for as many samples as a bin has pixels
    aligned: bool
    mode: str  # "avg", "max" for the largest weighted pixel, or TVM's "max_sample"
    layout: str = "NHWC"
    shifts: bool = True  # whether `aligned` moves a box by half a pixel. Relax's does not
    blank: float = 0.0  # the mean of a bin that has no sample in the image

    name = "roi_align"
    operands = (
        Tensor("x", FLOATS, (("images", "axis 1", "axis 2", "axis 3"),)),
        Tensor("rois", FLOATS, (("regions", "numbers"),)),
        Tensor("batch_indices", INDICES, (("regions",),), optional=True),
    )

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        numbers = 5 if args[2] is None else 4
        yield args[1].shape[1] == numbers, f"rois must have {numbers} columns"
        yield from taps.image_requirements(*self.channels_last(args[0].shape)[1:3])

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        channels = self.channels_last(args[0].shape)[3]
        return (self.in_layout(args[1].shape[0], self.height, self.width, channels),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (args[0].dtype,)

    def max_samples(self, side: Index) -> Index:
        """In one bin and in the image. Adaptive ones are over half a pixel apart."""
        return self.sampling_ratio or 2 * side + _SPARE_SAMPLES

    def image_of(self, args: Sequence[Any], box: Value) -> Value:
        """-1 for NaN."""
        if args[2] is not None:
            return ir.let(stages.read(args[2], box).astype(ir.INDEX))
        given = stages.read(args[1], box, 0).astype(working_type(str(args[1].dtype)))
        return ir.let(ir.select(given >= 0, ir.minimum(given, FAR), -1).astype(ir.INDEX))

    def is_stray(self, args: Sequence[Any], box: Value) -> Value:
        image = self.image_of(args, box)
        return (image < 0) | (image >= stages.shape_of(args[0])[0])

    def require_images(self, args: Sequence[Any]) -> None:
        for box in ir.loop(stages.shape_of(args[1])[0]):
            ir.require(ir.is_false(self.is_stray(args, box)), BAD_IMAGE, IndexError)

    def pixels(self, args: Sequence[Any], axis: int) -> Value:
        """Down for axis 0, and across for axis 1."""
        extent: Value = self.channels_last(stages.shape_of(args[0]))[1 + axis]
        return extent

    def side(self, args: Sequence[Any], box: Value, axis: int) -> Side:
        first, dtype = (args[2] is None) + 1 - axis, working_type(str(args[0].dtype))
        ends = [ir.let(stages.read(args[1], box, first + n).astype(dtype)) for n in (0, 2)]
        return self.side_between(ends, (self.height, self.width)[axis], self.pixels(args, axis))

    def side_between(self, ends: Sequence[Value], bins: int, pixels: Index) -> Side:
        return _EvenSamples(self, ends, bins, pixels)

    def taps(self, samples: Samples, sample: Value, side: Index) -> list[Tap]:
        """Up to a pixel outside the image, a sample takes the edge. Further out it is zero."""
        dtype, edge = samples.start.dtype, ir.as_value(side).astype(samples.start.dtype)
        steps = (samples.first + sample).astype(dtype) + 0.5
        at = ir.let(samples.start + ir.let(steps * samples.step))
        is_near = (at >= -1) & (at <= edge)
        return taps.linear(ir.select(is_near, ir.clamp(at, 0, edge - 1), -2), side)

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        place = 1 if args[2] is None else 2

        def replaced(tensor: Any) -> list[Any]:
            return [*args[:place], tensor, *args[place + 1 :]]

        sound = stages.checked(args[place], lambda given: self.require_images(replaced(given)))
        return self.pooled(replaced(sound), result)

    def pooled(self, args: Sequence[Any], result: Spec) -> Any:
        """The definition, for image indices that are in range."""
        x, dtype, boxes = args[0], working_type(result.dtype), result.shape[0]
        _, height, width, _ = self.channels_last(stages.shape_of(x))
        combine = _larger if self.mode == "max" else operator.add

        def along(name: str, axis: int, bins: int) -> stages.Several:
            return stages.several(
                name, [boxes, bins], lambda k, i: self.side(args, k, axis).samples(i)
            )

        rows, columns = along("row_samples", 0, self.height), along("column_samples", 1, self.width)

        def tabulated(name: str, samples: stages.Several, bins: int, side: Value) -> stages.Several:
            def numbers(box: Value, place: Value, sample: Value) -> list[Value]:
                own = self.taps(Samples(*samples(box, place)), sample, side)
                return [number for tap in own for number in tap]

            return stages.several(name, [boxes, bins, self.max_samples(side)], numbers)

        row_taps = tabulated("row_taps", rows, self.height, height)
        column_taps = tabulated("column_taps", columns, self.width, width)

        def terms(*at: Value) -> stages.Terms:
            box, row, column, channel = self.channels_last(at)
            image = self.image_of(args, box)

            def sample(i: Value, j: Value) -> Value:
                down, across = (
                    list(map(Tap, numbers[::2], numbers[1::2]))
                    for numbers in (row_taps(box, row, i), column_taps(box, column, j))
                )
                return taps.interpolate(
                    lambda y, z: stages.read(x, *self.in_layout(image, y, z, channel)),
                    taps.corners(down, across),
                    combine,
                )

            return [Samples(*rows(box, row)).length, Samples(*columns(box, column)).length], sample

        bounds = {"sample_row": self.max_samples(height), "sample_column": self.max_samples(width)}
        totals = stages.ragged(
            "samples", result.shape, bounds, terms, dtype, largest=self.mode != "avg"
        )

        def element(*at: Value) -> Value:
            box, row, column, _ = self.channels_last(at)
            down, across = Samples(*rows(box, row)), Samples(*columns(box, column))
            total, count = (
                ir.let(stages.read(totals, *at)),
                ir.maximum(down.number * across.number, 1),
            )
            if self.mode == "avg":
                is_blank = down.length * across.length == 0
                return ir.select(is_blank, self.blank, total / count.astype(dtype)).astype(
                    result.dtype
                )
            has_zeros = down.length * across.length < count  # those that were passed over
            return ir.select(has_zeros, ir.maximum(total, 0), total).astype(result.dtype)

        return stages.stage(self.name, result.shape, element)


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    return {"x": Spec(shape[1:], dtype), "rois": Spec((shape[0], 5), dtype), "output_size": 7}


def _larger(total: Value, new: Value) -> Value:
    """Of two names, since TVM takes minutes to simplify nested maxima of long formulas."""
    return ir.let(ir.maximum(ir.let(new), ir.let(total)))


@public(_example, "BOXESxBATCHxCHANNELSxHEIGHTxWIDTH")
def roi_align(
    x: Any,
    rois: Any,
    output_size: int | Sequence[int],
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    mode: str = "avg",
    layout: str = "NCHW",
) -> Call:
    """Pools each box of the images `x` into `output_size` bins, as torchvision does.

    `rois` is [k, 5]: an image's index, and (x1, y1, x2, y2), which `spatial_scale` multiplies. The
    result is [k, channels, height, width], or channels-last with `layout="NHWC"`. A bin is the mean
    of `sampling_ratio` squared samples, or if that is not positive, of about one for each pixel.
    `aligned` puts a pixel's centre at a half. `mode="max"` is ONNX's: the largest of the weighted
    pixels. A box that is not finite gives zeros, and a bad image index raises IndexError.
    """
    ratio = max(integer("sampling_ratio", sampling_ratio), 0)
    if ratio > MAX_SAMPLING_RATIO:
        raise ValueError(f"sampling_ratio must be at most {MAX_SAMPLING_RATIO}: {ratio}")
    options = choice("mode", mode, ("avg", "max")), choice("layout", layout, ("NCHW", "NHWC"))
    size = pair("output_size", output_size, least=1)
    return RoiAlign.shared(*size, float(spatial_scale), ratio, bool(aligned), *options), (
        x,
        rois,
        None,
    )
