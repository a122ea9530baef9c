"""resize and letterbox: each pixel is a weighted sum of those around its place in the source.

Positions are computed in float32, step by step as onnxruntime does, so that ties fall alike.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core import stages
from ...core.operands import Spec, choice
from ...core.operator import Call
from ...core.registry import public
from ...ir import Index, Value
from ..sampling import taps
from ..sampling.taps import Tap
from .images import IS_PLANAR, ImageResize, extents, image_options, size_pair
from .pixels import Finish

SUPPORTS = {"nearest": 0, "linear": 1, "cubic": 2}  # pixels on each side
COORDINATES = "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"
ROUNDINGS = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"


@dataclass(frozen=True)
class Filter:
    """Along one axis: `size` pixels become `resized`, which begin at `margin` in the result."""

    operator: Resize
    size: Value
    resized: Value
    margin: Value

    @property
    def taps(self) -> Value:
        support = SUPPORTS[self.operator.mode]
        if not self.operator.antialias:
            return ir.constant(2 * support or 1)
        return 2 * ir.maximum(ir.ceil_div(support * self.size, self.resized), support)

    @property
    def is_normalised(self) -> bool:
        """Whether the weights must be divided by their sum."""
        return self.operator.antialias or self.operator.exclude_outside

    def position(self, place: Value) -> Value:
        i, size, resized = (ir.let(n.astype("float32")) for n in (place, self.size, self.resized))
        scale, coordinates = ir.let(resized / size), self.operator.coordinates
        if coordinates == "align_corners":
            return ir.let(ir.let(i * (size - 1)) / ir.maximum(resized - 1, 1))
        if coordinates == "asymmetric":
            return ir.let(i / scale)
        centred = ir.let((i + 0.5) / scale) - 0.5
        return ir.let(
            centred if coordinates == "half_pixel" else ir.select(resized > 1, centred, 0)
        )

    def tap(self, position: Value, number: Value) -> Tap:
        """Past the edge a tap takes the pixel at the edge, unless those are excluded."""
        operator, low = self.operator, taps.floor(position)
        if operator.mode == "nearest":
            share = ir.let(position - low)
            tests = share > 0.5, share >= 0.5, ir.FALSE, share > 0
            at = ir.select(tests[ROUNDINGS.index(operator.nearest_mode)], low + 1, low)
            at, weight = ir.let(at).astype(ir.INDEX), ir.constant(1, "float32")
        else:
            steps = ir.let(number + 1 - self.taps // 2)
            at, distance = (
                ir.let(low.astype(ir.INDEX) + steps),
                steps.astype("float32") - (position - low),
            )
            if operator.antialias:
                distance = distance * ir.minimum(
                    self.resized.astype("float32") / self.size.astype("float32"), 1
                )
            distance = ir.let(ir.absolute(distance))
            is_cubic = operator.mode == "cubic"
            weight = (
                taps.cubic_weight(distance, operator.cubic_coeff_a)
                if is_cubic
                else ir.maximum(1 - distance, 0)
            )
            if operator.exclude_outside:
                weight = ir.select((at >= 0) & (at < self.size), weight, 0)
        return Tap(ir.let(ir.clamp(at, 0, self.size - 1).astype("int32")), ir.let(weight))


@dataclass(frozen=True, eq=False)
class Resize(ImageResize):
    layout: str
    out_dtype: str | None
    out_layout: str
    mean: Sequence[float] | None
    std: Sequence[float] | None
    mode: str = "linear"
    antialias: bool = False
    coordinates: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: bool = False
    fill: float | None = None  # of a letterbox's margins

    name = "resize"
    reverses_channels = False  # which only `FrameLetterbox` does

    def filters(self, given: Sequence[Index], size: Sequence[Index]) -> list[Filter]:
        """Down, and across."""
        sides, wanted = ([ir.let(n) for n in pair] for pair in (given, size))
        inner = self.inner_size(sides, wanted)
        return [
            Filter(self, side, own, ir.let((whole - own) // 2))
            for side, own, whole in zip(sides, inner, wanted, strict=True)
        ]

    @staticmethod
    def inner_size(given: Sequence[Value], size: Sequence[Value]) -> Sequence[Value]:
        return size

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        x, finish = args[0], Finish(str(args[0].dtype), result.dtype, self.mean, self.std)
        given = extents(stages.shape_of(x), self.layout)[1:3]
        filters = self.filters(given, extents(result.shape, self.out_layout)[1:3])

        def tabulated(name: str, axis: Filter) -> tuple[stages.Several, Any]:
            shape = axis.resized, axis.taps
            table = stages.several(name, shape, lambda i, n: axis.tap(axis.position(i), n))
            over = {"tap": axis.taps}
            return table, stages.sums(
                f"{name}_sums", shape[:1], over, lambda *at: table(*at)[1], "float32"
            )

        tables, totals = zip(*map(tabulated, ("row_taps", "column_taps"), filters), strict=True)

        def inner(at: Sequence[Value]) -> list[Value]:
            pairs = zip(extents(at, self.out_layout)[1:3], filters, strict=True)
            return [ir.let(ir.clamp(n - axis.margin, 0, axis.resized - 1)) for n, axis in pairs]

        def channel(at: Sequence[Value]) -> Value:
            return ir.as_value(extents(at, self.out_layout)[3] if len(at) > 2 else 0)

        def term(*position: Value) -> Value:
            *at, i, j = position
            (row, a), (column, b) = (
                table(*pair) for table, *pair in zip(tables, inner(at), (i, j), strict=True)
            )
            own = [2 - channel(at) if self.reverses_channels else channel(at)] * (len(at) > 2)
            pixel = (*own, row, column) if IS_PLANAR[self.layout] else (row, column, *own)
            weight = ir.let(a.astype(finish.real) * b.astype(finish.real))
            return taps.weighted(stages.read(x, *at[:-3], *pixel), weight)

        over = {"tap_row": filters[0].taps, "tap_column": filters[1].taps}
        sums = stages.sums("weighted_sums", result.shape, over, term, finish.real)

        def element(*at: Value) -> Value:
            pixel = stages.read(sums, *at)
            if filters[0].is_normalised:
                for total, place in zip(totals, inner(at), strict=True):
                    pixel = pixel / stages.read(total, place).astype(finish.real)
            if self.fill is not None:
                for axis, place, given in zip(
                    filters, inner(at), extents(at, self.out_layout)[1:3], strict=True
                ):
                    pixel = ir.select(place + axis.margin == given, pixel, self.fill)
            return finish.converted(pixel, finish.statistics(channel(at)))

        return stages.stage(self.name, result.shape, element)


class Letterbox(Resize):
    name = "letterbox"

    @staticmethod
    def inner_size(given: Sequence[Value], size: Sequence[Value]) -> Sequence[Value]:
        """One side fills the result. The other is rounded to nearest, with ties to even."""

        def scaled(axis: int) -> Value:
            length, divisor = ir.let(given[axis] * size[1 - axis]), given[1 - axis]
            quotient = ir.let(length // divisor)
            rounds_up = (length - quotient * divisor) * 2 + quotient % 2 > divisor
            return ir.let(ir.clamp(ir.select(rounds_up, quotient + 1, quotient), 1, size[axis]))

        return scaled(0), scaled(1)


def finite_fill(fill: float) -> float:
    if not math.isfinite(fill):
        raise ValueError(f"fill must be finite: {fill}")
    return float(fill)


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    return {"x": Spec(shape, dtype), "size": (640, 640)}


@public(_example)
def resize(
    x: Any,
    size: Sequence[Any],
    *,
    mode: str = "linear",
    antialias: bool = False,
    coordinates: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    layout: str | None = None,
    out_dtype: Any = None,
    out_layout: str | None = None,
    mean: Any = None,
    std: Any = None,
) -> Call:
    """Resizes images to `size`, a (height, width), as ONNX's Resize does.

    `mode` is `"nearest"`, `"linear"` or `"cubic"`, and `antialias` widens the last two where the
    image shrinks. `coordinates` is ONNX's `coordinate_transformation_mode`, and the next three
    options have ONNX's names. The images, the other options and the rounding are `resize_area`'s.
    """
    is_filtered = choice("mode", mode, SUPPORTS) != "nearest"
    same = "half_pixel" if coordinates == "half_pixel_symmetric" else coordinates  # for whole sizes
    operator = Resize.shared(
        *image_options(x, layout, out_dtype, out_layout, mean, std),
        mode,
        bool(antialias) and is_filtered,
        choice("coordinates", same, COORDINATES),
        choice("nearest_mode", nearest_mode, ROUNDINGS),
        float(cubic_coeff_a),
        bool(exclude_outside) and is_filtered,
    )
    return operator, (x, *size_pair(size))


@public(lambda shape, dtype: {"image": Spec(shape, dtype), "size": (640, 640)})
def letterbox(
    image: Any,
    size: int | Sequence[Any],
    *,
    fill: float = 114,
    mode: str = "linear",
    antialias: bool = False,
    layout: str | None = None,
    out_dtype: Any = None,
    out_layout: str | None = None,
    mean: Any = None,
    std: Any = None,
) -> Call:
    """`resize` to the most that fits `size` with the aspect kept, centred in margins of `fill`.

    The sizes and the margins are the YOLO family's: of an odd margin, the extra pixel comes last.
    `fill` is in the image's own units, and is normalised as its pixels are.
    """
    is_filtered = choice("mode", mode, SUPPORTS) != "nearest"
    operator = Letterbox.shared(
        *image_options(image, layout, out_dtype, out_layout, mean, std),
        mode,
        bool(antialias) and is_filtered,
        *("half_pixel", "round_prefer_floor", -0.75, False),
        finite_fill(fill),
    )
    return operator, (image, *size_pair((size, size) if isinstance(size, int) else size))
