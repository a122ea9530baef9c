"""grid_sample: images, read at the points that a grid gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core import stages
from ...core.operands import FLOATS, Shape, Spec, Tensor, choice
from ...core.operator import Call, Requirement
from ...core.registry import public
from ...ir import Index, Value
from ..detection.geometry import working_type
from . import taps
from .base import Sampling
from .taps import FAR, Tap

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}  # along each axis
PADDINGS = "zeros", "border", "reflection"
_CUBIC_COEFFICIENT = -0.75


@dataclass(frozen=True, eq=False)
class GridSample(Sampling):
    mode: str
    padding_mode: str
    align_corners: bool
    is_planar: bool = False  # as TVM has its grid: all x, and then all y
    layout: str = "NCHW"

    name = "grid_sample"

    @property
    def operands(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        grid = (
            ("batch", 2, "rows", "columns") if self.is_planar else ("batch", "rows", "columns", 2)
        )
        images = self.in_layout("batch", "height", "width", "channels")
        return Tensor("x", FLOATS, (images,)), Tensor("grid", FLOATS, (grid,))

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        yield from taps.image_requirements(*self.channels_last(args[0].shape)[1:3])

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        images, _, _, channels = self.channels_last(args[0].shape)
        rows, columns = args[1].shape[1 + self.is_planar :][:2]
        return (self.in_layout(images, rows, columns, channels),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (args[0].dtype,)

    def taps(self, coordinate: Value, side: Index) -> list[Tap]:
        """Along one axis, for a coordinate that is from -1 to 1 inside the image."""
        size = ir.let(ir.as_value(side).astype(coordinate.dtype))
        span, margin = (size - 1, 0) if self.align_corners else (size, 0.5)
        position = ir.let(ir.clamp((coordinate + 1) * (span * 0.5) - margin, -FAR, FAR))

        def folded(at: Value) -> Value:
            if self.padding_mode == "reflection":
                phase, period = ir.let(at + margin), ir.let(span * 2)
                at = ir.absolute(phase - period * ir.rint(phase / period)) - margin
            return ir.let(at if self.padding_mode == "zeros" else ir.clamp(at, 0, size - 1))

        if self.mode == "bilinear":
            return taps.linear(folded(position), side)
        if self.mode == "nearest":
            return [taps.tap(ir.let(ir.rint(folded(position))), ir.constant(1, size.dtype), side)]
        share = ir.let(position - (low := taps.floor(position)))
        distances = (ir.let(ir.absolute(share - n)) for n in range(-1, 3))
        weights = [taps.cubic_weight(distance, _CUBIC_COEFFICIENT) for distance in distances]
        return [taps.tap(folded(low + n), w, side) for n, w in enumerate(weights, -1)]

    def corners(self, args: Sequence[Any], *point: Value) -> list[tuple[Value, Value, Value]]:
        """Of the grid's point at (image, row, column)."""
        (x, grid), dtype = args, working_type(str(args[0].dtype))
        places = [(point[0], n, *point[1:]) if self.is_planar else (*point, n) for n in (0, 1)]
        across, down = (ir.let(stages.read(grid, *at).astype(dtype)) for at in places)
        _, height, width, _ = self.channels_last(stages.shape_of(x))
        return taps.corners(self.taps(down, height), self.taps(across, width))

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        def flat_corners(*point: Value) -> list[Value]:
            return [number for corner in self.corners(args, *point) for number in corner]

        table = stages.several("corners", self.channels_last(result.shape)[:3], flat_corners)

        def element(*at: Value) -> Value:
            image, row, column, channel = self.channels_last(at)
            numbers = table(image, row, column)
            corners = list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))
            total = taps.interpolate(
                lambda y, x: stages.read(args[0], *self.in_layout(image, y, x, channel)), corners
            )
            return total.astype(result.dtype)

        return stages.stage(self.name, result.shape, element)


@public(
    lambda shape, dtype: {"x": Spec(shape, dtype), "grid": Spec((shape[0], *shape[2:], 2), dtype)}
)
def grid_sample(
    x: Any,
    grid: Any,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Call:
    """Samples NCHW images at the points `grid`, [batch, rows, columns, 2], as torch does.

    A point is (x, y), each from -1 to 1 inside the image. `mode` is `"nearest"`, `"bilinear"` or
    `"bicubic"`, and `padding_mode` is `"zeros"`, `"border"` or `"reflection"`. A coordinate that is
    NaN counts as one far before the image.
    """
    modes = choice("mode", mode, TAPS), choice("padding_mode", padding_mode, PADDINGS)
    return GridSample.shared(*modes, bool(align_corners)), (x, grid)
