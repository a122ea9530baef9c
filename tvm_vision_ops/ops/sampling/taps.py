"""Which pixels a sample weighs, along one axis. Every function works on scalars and on vectors.

Whatever a position is, NaN included, each index is inside the image. A pixel of no weight takes no
part, so a NaN there reaches nothing.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ... import ir
from ...core.operator import Requirement
from ...ir import Index, Value

FAR = 2.0**30  # pixels. Positions are clamped to within this, and an image has no more


class Tap(NamedTuple):
    place: Value  # int32
    weight: Value


def image_requirements(height: Index, width: Index) -> Iterator[Requirement]:
    yield height * width > 0, "x has no pixels"
    yield height * width <= int(FAR), "x has more than 2^30 pixels in an image"


def floor(position: Value) -> Value:
    nearest = ir.let(ir.rint(position))
    return ir.let(ir.select(nearest > position, nearest - 1, nearest))


def tap(at: Value, weight: Value, side: Index) -> Tap:
    """Of the pixel at a whole position. Outside the image it has no weight."""
    last = ir.let(ir.as_value(side) - 1)
    is_inside = (at >= 0) & (at <= last.astype(at.dtype))
    place = ir.minimum(ir.let(ir.clamp(at, 0, FAR).astype("int32")), ir.let(last.astype("int32")))
    return Tap(ir.let(place), ir.let(ir.select(is_inside, weight, 0)))


def linear(position: Value, side: Index) -> list[Tap]:
    low = floor(position := ir.let(position))
    share = ir.let(position - low)
    return [tap(low, 1 - share, side), tap(ir.let(low + 1), share, side)]


def cubic_weight(distance: Value, a: float) -> Value:
    """Keys' kernel."""
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return ir.select(distance < 1, near, ir.select(distance < 2, far, 0))


def corners(rows: Sequence[Tap], columns: Sequence[Tap]) -> list[tuple[Value, Value, Value]]:
    """Each pixel's row, column and weight."""
    return [(y, x, ir.let(a * b)) for y, a in rows for x, b in columns]


def weighted(pixel: Value, weight: Value) -> Value:
    return ir.select(ir.absolute(weight) > 0, pixel.astype(weight.dtype) * weight, 0)


def interpolate(
    read: Callable[[Value, Value], Value],
    pixels: Sequence[tuple[Value, Value, Value]],
    combine: Callable[[Value, Value], Value] = operator.add,
) -> Value:
    """The weighted sum of `corners`, which `read` takes by row and column."""
    return functools.reduce(combine, (weighted(read(y, x), weight) for y, x, weight in pixels))
