"""resize_area: each pixel of the result is the mean of the part of the source that it covers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import ir
from ...core import stages
from ...core.operands import (
    FLOATS,
    Extent,
    Shape,
    SignatureError,
    Spec,
    Tensor,
    declared,
    dtype_name,
)
from ...core.operator import Call, Regular, Requirement
from ...core.registry import public
from ...ir import Index, Memory, Value
from .pixels import Finish, real_type
from .windows import Axis, Window

DTYPES = ("uint8", "uint16", "int32", *FLOATS)
IS_PLANAR = {"NHWC": False, "HWC": False, "NCHW": True, "CHW": True}
MODES = "exact", "adaptive"
# Of an image, and of a row's elements. A sum of so many int32 still fits 64 bits.
MAX_PIXELS = 2**31 - 1
# Up to this many roundings, a float32 mean is within 1e-5 of the pixels' magnitude.
MAX_FLOAT32_TAPS = 128
COLOURS, CHANNELS_USUAL = (1, 3, 4), 16  # an image's channels, and the most that raise no doubt


@dataclass(frozen=True, eq=False)
class ResizeArea(Regular):
    layout: str
    align_corners: bool
    mode: str
    out_dtype: str | None
    out_layout: str
    mean: Sequence[float] | None
    std: Sequence[float] | None

    name = "resize_area"
    operands = Tensor("x", DTYPES), Extent("size[0]"), Extent("size[1]")

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        x, dtype = args[0], str(args[0].dtype)
        wide, finish = wide_type(dtype), Finish(dtype, result.dtype, self.mean, self.std)
        rows, columns = self.axes(extents(stages.shape_of(x), self.layout)[1:3], args[1:])

        def windows(at: Sequence[Value]) -> tuple[Window, Window]:
            _, row, column, _ = extents(at, self.out_layout)
            return rows.window(row, "float64"), columns.window(column, "float64")

        def channel(at: Sequence[Value]) -> Value:
            return ir.as_value(extents(at, self.out_layout)[3] if len(at) > 2 else 0)

        def term(*position: Value) -> Value:
            *at, i, j = position
            down, across = windows(at)
            pixel = (
                ir.minimum(down.first + i, rows.size - 1),
                ir.minimum(across.first + j, columns.size - 1),
            )
            own = [channel(at)] * (len(at) > 2)
            source = stages.read(
                x, *at[:-3], *((*own, *pixel) if IS_PLANAR[self.layout] else (*pixel, *own))
            )
            height, width = down.weight(i), across.weight(j)
            weighted = source.astype(wide) * across.factor(width, wide) * down.factor(height, wide)
            return ir.select((height > 0) & (width > 0), weighted, 0)  # since 0 * NaN is not 0

        taps = {"tap_row": rows.max_taps, "tap_column": columns.max_taps}
        totals = stages.sums("area_sums", result.shape, taps, term, wide)

        def mean(*at: Value) -> Value:
            return finish(stages.read(totals, *at), *windows(at), finish.statistics(channel(at)))

        return stages.stage(self.name, result.shape, mean)

    def axes(self, given: Sequence[Index], resized: Sequence[Index]) -> list[Axis]:
        """Down, and across."""
        options = {"align_corners": self.align_corners, "is_adaptive": self.mode == "adaptive"}
        pairs = zip(given, resized, strict=True)
        return [Axis.between(ir.as_value(n), ir.as_value(m), **options) for n, m in pairs]

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        if not 2 <= len(args[0].shape) <= 4:
            raise SignatureError(f"x must have 2, 3 or 4 axes, not {len(args[0].shape)}")
        _, height, width, channels = extents(args[0].shape, self.layout)
        yield height * width > 0, "x has no pixels"
        yield height * width <= MAX_PIXELS, "x has 2^31 pixels or more"
        for name, columns in (("x", width), ("size", args[2])):
            yield columns * channels <= MAX_PIXELS, f"a row of {name} has 2^31 elements or more"
        for extent in args[1:]:
            yield extent > 0, "size must be positive"
        for name, numbers in (("mean", self.mean), ("std", self.std)):
            if numbers and len(numbers) > 1:
                yield channels == len(numbers), f"{name} must have one number for each channel"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        x, *size = args
        if all(isinstance(n, int) for n in size) and math.prod(size) > MAX_PIXELS:
            raise ValueError(f"size has 2^31 pixels or more: {size}")
        channels = extents(x.shape, self.layout)[3:] if len(x.shape) > 2 else ()
        image = (*channels, *size) if IS_PLANAR[self.out_layout] else (*size, *channels)
        return ((*x.shape[:-3], *image),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        keeps_type = args[0].dtype in FLOATS or not (self.mean or self.std)
        return (self.out_dtype or (args[0].dtype if keeps_type else "float32"),)


def wide_type(dtype: str) -> str:
    """The type that holds any weighted sum of such pixels."""
    return "float64" if dtype in FLOATS else "int64"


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
        self.rows, self.columns = operator.axes(given, size)
        self.finish = Finish(x.dtype, out.dtype, operator.mean, operator.std)
        self.wide = wide_type(x.dtype)

    def sum_types(self) -> list[tuple[Value, str]]:
        """For `ir.cases`: the narrowest type in which the sums are right."""
        rows, columns, wide = self.rows, self.columns, (ir.TRUE, self.wide)
        if self.x.dtype in ("int32", "float64"):
            return [wide]
        if self.x.dtype not in FLOATS:
            most = (2**32 - 1) // np.iinfo(self.x.dtype).max
            return [(rows.max_total * columns.max_total <= most, "uint32"), wide]
        is_short = rows.max_taps + columns.max_taps <= MAX_FLOAT32_TAPS
        return [wide] if self.finish.real == "float64" else [(is_short, "float32"), wide]

    def has_short_sums(self) -> Value:
        """Whether sums down a column fit 16 bits."""
        return (self.rows.max_total <= 0xFFFF // 0xFF) & (self.x.dtype == "uint8")

    def windows(self, row: Index, column: Index, dtype: str) -> tuple[Window, Window]:
        real = real_type(dtype)
        return self.rows.window(row, real), self.columns.window(column, real)

    def channel(self, plane: Value, part: Index) -> Value:
        return ir.let(plane % self.channels if self.is_planar else part)

    def place(self, plane: Value, row: Index, column: Index, part: Index) -> Value:
        """The place of an element in `out`."""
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


@public(lambda shape, dtype: {"x": Spec(shape, dtype), "size": (224, 224)})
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
