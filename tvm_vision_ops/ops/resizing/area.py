"""resize_area: each pixel of the result is the mean of the part of the source that it covers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import ir
from ...core import stages
from ...core.operands import (
    FLOATS,
    Spec,
    choice,
)
from ...core.operator import Call
from ...core.registry import public
from ...ir import Index, Memory, Value
from .images import IS_PLANAR, ImageResize, extents, image_options, size_pair
from .pixels import Finish, real_type
from .windows import Axis, Window

MODES = "exact", "adaptive"
# Up to this many roundings, a float32 mean is within 1e-5 of the pixels' magnitude.
MAX_FLOAT32_TAPS = 128


@dataclass(frozen=True, eq=False)
class ResizeArea(ImageResize):
    layout: str
    align_corners: bool
    mode: str
    out_dtype: str | None
    out_layout: str
    mean: Sequence[float] | None
    std: Sequence[float] | None

    name = "resize_area"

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


def wide_type(dtype: str) -> str:
    """The type that holds any weighted sum of such pixels."""
    return "float64" if dtype in FLOATS else "int64"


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
    layout, *options = image_options(x, layout, out_dtype, out_layout, mean, std)
    if choice("mode", mode, MODES) != "exact" and align_corners:
        raise ValueError("align_corners is only for the exact mode")
    return ResizeArea.shared(layout, bool(align_corners), mode, *options), (x, *size_pair(size))
