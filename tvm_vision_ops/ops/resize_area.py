"""resize_area: each pixel of the result is the mean of the part of the source that it covers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ir
from ..ir import Index, Memory, Value
from .operands import FLOATS, Extent, Shape, SignatureError, Tensor, declared, dtype_name
from .operator import Call, Operator, Requirement
from .pixels import Finish, real_type
from .windows import Axis, Window

DTYPES = ("uint8", "uint16", "int32", *FLOATS)
IS_PLANAR = {"NHWC": False, "HWC": False, "NCHW": True, "CHW": True}
MODES = "exact", "adaptive"
# Of an image, and of a row's elements. A sum of so many int32 still fits 64 bits.
PIXELS_MOST = 2**31 - 1
# Up to this many roundings, a float32 mean is within 1e-5 of the pixels' magnitude.
FLOAT32_TAPS_MOST = 128
COLOURS, CHANNELS_USUAL = (1, 3, 4), 16  # an image's channels, and the most that raise no doubt


@dataclass(frozen=True, eq=False)
class ResizeArea(Operator):
    layout: str
    align_corners: bool
    mode: str
    out_dtype: str | None
    out_layout: str
    mean: Sequence[float] | None
    std: Sequence[float] | None

    name = "resize_area"
    operands = Tensor("x", DTYPES), Extent("size[0]"), Extent("size[1]")

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        job = Resizing(self, args[0], results[0])
        planes, height, width, depth = job.resized_shape
        for plane in ir.loop(planes):
            for row in ir.loop(height):
                for column in ir.loop(width):
                    for part in ir.loop(depth):
                        job.compute(job.wide, plane, row, column, part)

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        if not 2 <= len(args[0].shape) <= 4:
            raise SignatureError(f"x must have 2, 3 or 4 axes, not {len(args[0].shape)}")
        _, height, width, channels = extents(args[0].shape, self.layout)
        yield height * width > 0, "x has no pixels"
        yield height * width <= PIXELS_MOST, "x has 2^31 pixels or more"
        for name, columns in (("x", width), ("size", args[2])):
            yield columns * channels <= PIXELS_MOST, f"a row of {name} has 2^31 elements or more"
        for extent in args[1:]:
            yield extent > 0, "size must be positive"
        for name, numbers in (("mean", self.mean), ("std", self.std)):
            if numbers and len(numbers) > 1:
                yield channels == len(numbers), f"{name} must have one number for each channel"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        x, *size = args
        if all(isinstance(n, int) for n in size) and math.prod(size) > PIXELS_MOST:
            raise ValueError(f"size has 2^31 pixels or more: {size}")
        channels = extents(x.shape, self.layout)[3:] if len(x.shape) > 2 else ()
        image = (*channels, *size) if IS_PLANAR[self.out_layout] else (*size, *channels)
        return ((*x.shape[:-3], *image),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        keeps_type = args[0].dtype in FLOATS or not (self.mean or self.std)
        return (self.out_dtype or (args[0].dtype if keeps_type else "float32"),)


def extents(shape: Sequence[Any], layout: str) -> tuple[Any, ...]:
    """(images, height, width, channels), whatever the rank."""
    if len(shape) == 2:
        return 1, *shape, 1
    a, b, c = shape[-3:]
    return math.prod(shape[:-3]), *((b, c, a) if IS_PLANAR[layout] else (a, b, c))


class Resizing:
    """One call. The source is seen as [planes, height, width, depth].

    Its channels are either the planes of an image, or the depth of its one plane.
    """

    def __init__(self, operator: ResizeArea, x: Memory, out: Memory) -> None:
        self.is_planar, self.to_planar = IS_PLANAR[operator.layout], IS_PLANAR[operator.out_layout]
        images, *given, self.channels = map(ir.let, extents(x.shape, operator.layout))
        _, *size, _ = map(ir.let, extents(out.shape, operator.out_layout))
        planes, depth = (images * self.channels, 1) if self.is_planar else (images, self.channels)
        self.x, self.out = x.reshape(planes, *given, depth), out.flatten()
        self.resized_shape = self.x.shape[0], size[0], size[1], self.x.shape[3]
        is_adaptive = operator.mode == "adaptive"
        self.rows, self.columns = (
            Axis.between(n, m, align_corners=operator.align_corners, is_adaptive=is_adaptive)
            for n, m in zip(given, size, strict=True)
        )
        self.finish = Finish(x.dtype, out.dtype, operator.mean, operator.std)
        self.wide = "float64" if x.dtype in FLOATS else "int64"  # holds any sum

    def sum_types(self) -> list[tuple[Value, str]]:
        """For `ir.cases`: the narrowest type in which the sums are right."""
        rows, columns, wide = self.rows, self.columns, (ir.TRUE, self.wide)
        if self.x.dtype in ("int32", "float64"):
            return [wide]
        if self.x.dtype not in FLOATS:
            most = (2**32 - 1) // np.iinfo(self.x.dtype).max
            return [(rows.total_most * columns.total_most <= most, "uint32"), wide]
        is_short = rows.taps_most + columns.taps_most <= FLOAT32_TAPS_MOST
        return [wide] if self.finish.real == "float64" else [(is_short, "float32"), wide]

    def has_short_sums(self) -> Value:
        """Whether sums down a column fit 16 bits."""
        return (self.rows.total_most <= 0xFFFF // 0xFF) & (self.x.dtype == "uint8")

    def compute(self, dtype: str, plane: Value, row: Value, column: Value, part: Value) -> None:
        """One element of the result, from a sum of `dtype`."""
        y, x = self.windows(row, column, dtype)
        total = ir.var(0, dtype)
        for i, height in y.taps():
            line = ir.var(0, dtype)
            for j, width in x.taps():
                pixel = self.x[plane, ir.let(y.first + i), ir.let(x.first + j), part]
                line += pixel.astype(dtype) * x.factor(width, dtype)
            total += line * y.factor(height, dtype)
        statistics = self.finish.statistics(self.channel(plane, part))
        self.out[self.place(plane, row, column, part)] = self.finish(total, y, x, statistics)

    def windows(self, row: Index, column: Index, dtype: str) -> tuple[Window, Window]:
        real = real_type(dtype)
        return self.rows.window(row, real), self.columns.window(column, real)

    def channel(self, plane: Value, part: Index) -> Value:
        return ir.let(plane % self.channels if self.is_planar else part)

    def place(self, plane: Value, row: Index, column: Index, part: Index) -> Value:
        """Of an element in `out`."""
        _, height, width, depth = self.resized_shape
        if self.is_planar == self.to_planar:
            return ir.let(((plane * height + row) * width + column) * depth + part)
        if self.to_planar:
            return ir.let(((plane * depth + part) * height + row) * width + column)
        pixel = (plane // self.channels * height + row) * width + column
        return ir.let(pixel * self.channels + plane % self.channels)


def _numbers(name: str, given: Any) -> tuple[float, ...] | None:
    if given is None:
        return None
    try:
        numbers = tuple(np.asarray(given, "float64").ravel().tolist())
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number, or one for each channel: {given!r}") from None
    if not numbers or not all(map(math.isfinite, numbers)) or (name == "std" and 0 in numbers):
        raise ValueError(f"{name} must be finite{' and not 0' * (name == 'std')}: {given!r}")
    return numbers


def _default_layout(x: Any) -> str:
    shape = declared(x)[0]
    if len(shape) > 2 and shape[-3] in COLOURS and min(shape[-2:]) > CHANNELS_USUAL:
        raise ValueError(f'x looks channels-first: {list(shape)}. Pass layout="NCHW" or "NHWC"')
    return "NHWC"


def _check_units(x: Any, mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
    are_fractions = mean and std and all(0 < n < 1 for n in (*mean, *std))
    if are_fractions and "int" in str(dtype := declared(x)[1]):
        raise ValueError(
            f"mean and std are for pixels from 0 to 1, but x is {dtype}: give them in its units, "
            "such as 255 times as large"
        )


def resize_area(
    x: Any,
    size: Sequence[Any],
    *,
    layout: str | None = None,
    align_corners: bool = False,
    mode: str = "exact",
    out_dtype: Any = None,
    out_layout: str | None = None,
    mean: Any = None,
    std: Any = None,
) -> Call:
    """Resizes images to `size`, a (height, width), by averaging what each new pixel covers.

    `x` is a batch in `layout`, one image without the batch axis, or one grey [height, width].
    Without a `layout` it is NHWC, and a shape that is plainly channels-first is refused.
    The `"exact"` mode weighs each source pixel by the area that is covered, as TensorFlow does.
    The `"adaptive"` mode counts all that are touched alike, as torch does.

    The same pass subtracts `mean` and divides by `std`, each a number or one for each channel, and
    converts to `out_dtype` and `out_layout`. These default to the input's, but normalised integers
    become float32. Integer results are rounded once, to nearest with ties to even, and saturate.
    A NaN reaches only the results that cover it, and becomes 0 in an integer.
    """
    layout = _default_layout(x) if layout is None else layout
    out_layout = layout if out_layout is None else out_layout
    for name, given in (("layout", layout), ("out_layout", out_layout)):
        if not (isinstance(given, str) and given in IS_PLANAR):
            raise ValueError(f"{name} must be {' or '.join(IS_PLANAR)}: {given!r}")
    if mode not in MODES:
        raise ValueError(f"mode must be {' or '.join(MODES)}: {mode!r}")
    if align_corners and mode != "exact":
        raise ValueError("align_corners is only for the exact mode")
    out_dtype = None if out_dtype is None else dtype_name("out_dtype", out_dtype, DTYPES)
    try:
        height, width = size
    except (TypeError, ValueError):
        raise TypeError(f"size must be a pair (height, width): {size!r}") from None
    statistics = _numbers("mean", mean), _numbers("std", std)
    _check_units(x, *statistics)
    attributes = layout, bool(align_corners), mode, out_dtype, out_layout, *statistics
    return ResizeArea.shared(*attributes), (x, height, width)
