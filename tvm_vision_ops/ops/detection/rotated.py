"""The overlap of rotated boxes, in float64 and with no branch, on scalars and on vectors alike.

One box is seen in the other's frame, where that one is upright. Clamping each point of the first
box's outline into the upright box gives a closed curve that encloses just their intersection, and
Green's theorem gives its area. That is continuous in all the inputs, so shared edges, equal boxes
and tiny angles are no special cases, as they are when polygons are clipped.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ... import ir
from ...ir import Value

WIDE = "float64"
_PI_HIGH = (
    round(math.pi * 2**30) / 2**30
)  # so short that its product with a count of turns is exact
_PI_LOW = math.pi - _PI_HIGH + math.sin(math.pi)
_TAYLOR_TERMS = 11  # of the sine and of the cosine, for float64's precision up to a right angle
_FAR = 1e150  # products of smaller numbers are finite
_NOISE = 1e-11  # of the smaller area. Less is what rounding leaves of boxes that only touch


class RotatedBox(NamedTuple):
    """The cosine and the sine are float64. A box that overlaps nothing has no width or height."""

    x: Value
    y: Value
    width: Value
    height: Value
    cos: Value
    sin: Value

    @classmethod
    def of(cls, numbers: Sequence[Value]) -> RotatedBox:
        """From the centre, the size, and the angle in radians."""
        x, y, width, height, angle = map(ir.let, numbers)
        reach = sum((ir.absolute(n.astype(WIDE)) for n in numbers[1:]), ir.absolute(x.astype(WIDE)))
        is_sound = (width > 0) & (height > 0) & (reach < _FAR)
        width, height = (ir.let(ir.select(is_sound, side, 0)) for side in (width, height))
        return cls(x, y, width, height, *_direction(angle.astype(WIDE)))

    def widened(self) -> RotatedBox:
        return RotatedBox(*(ir.let(field.astype(WIDE)) for field in self))

    def bounds(self) -> list[Value]:
        """The corners of an upright box around it, rounded outwards. It is empty if this one is."""
        x, y, width, height, cos, sin = self.widened()
        cos, sin, margin = ir.absolute(cos), ir.absolute(sin), 2.0**-21
        reaches = (width * cos + height * sin) * 0.5, (width * sin + height * cos) * 0.5
        across, down = (
            ir.let(ir.select(width > 0, reach + (ir.absolute(centre) + reach) * margin, 0))
            for centre, reach in zip((x, y), reaches, strict=True)
        )
        return [n.astype(self.x.dtype) for n in (x - across, y - down, x + across, y + down)]


def _direction(angle: Value) -> tuple[Value, Value]:
    """The cosine and the sine, but for a common sign, which makes no difference to a box."""
    turns = ir.let(ir.rint(angle * (1 / math.pi)))
    rest = ir.let(angle - turns * _PI_HIGH) - turns * _PI_LOW
    rest = ir.let(ir.clamp(rest, -math.pi / 2, math.pi / 2))
    square = ir.let(rest * rest)

    def series(first: int) -> Value:
        terms = [(-1) ** n / math.factorial(2 * n + first) for n in range(_TAYLOR_TERMS)]
        total: Value = square * terms[-1] + terms[-2]
        for term in terms[-3::-1]:
            total = total * square + term
        return total

    return ir.let(series(0)), ir.let(series(1) * rest)


class Pair(NamedTuple):
    """The smaller box's half sizes, and in its frame the other's centre and half sides."""

    half_width: Value
    half_height: Value
    x: Value
    y: Value
    along_x: Value
    along_y: Value
    across_x: Value
    across_y: Value
    areas: Value  # their sum

    @classmethod
    def of(cls, first: RotatedBox, second: RotatedBox) -> Pair:
        """The same to the last bit, whichever box comes first."""
        first, second = first.widened(), second.widened()
        keys = [(ir.let(box.width * box.height), *box) for box in (first, second)]
        is_ordered = keys[0][-1] < keys[1][-1]
        for p, q in list(zip(*keys, strict=True))[-2::-1]:
            is_ordered = (p < q) | ((p <= q) & is_ordered)
        swaps = ir.let(ir.select(is_ordered, ir.constant(0, WIDE), 1))
        a, b = (
            RotatedBox(*(ir.let(ir.select(swaps > 0, q, p)) for p, q in zip(*pair, strict=True)))
            for pair in ((first, second), (second, first))
        )

        def in_frame(x: Value, y: Value) -> tuple[Value, Value]:
            return ir.let(x * a.cos + y * a.sin), ir.let(y * a.cos - x * a.sin)

        (cos, sin), centre = in_frame(b.cos, b.sin), in_frame(ir.let(b.x - a.x), ir.let(b.y - a.y))
        sides = b.width * cos, b.width * sin, -(b.height * sin), b.height * cos
        halves = [ir.let(side * 0.5) for side in (a.width, a.height, *sides)]
        return cls(*halves[:2], *centre, *halves[2:], ir.let(keys[0][0] + keys[1][0]))  # type: ignore[call-arg]

    def outline(self) -> list[Value]:
        """The half width, the areas and the noise, and then each side as `_side` gives it."""
        along, across = (self.along_x, self.along_y), (self.across_x, self.across_y)
        numbers = [self.half_width, self.areas, ir.let(self.half_width * self.half_height * _NOISE)]
        for (dx, dy), (out_x, out_y) in ((along, [-n for n in across]), (across, along)):
            per_y = ir.let(1 / dy)
            ahead, behind = (
                self._side(ir.let(x), ir.let(y), dx, dy, per_y)
                for x, y in ((self.x + out_x, self.y + out_y), (self.x - out_x, self.y - out_y))
            )
            numbers += [
                *ahead,
                *behind[:2],
                -behind[2],
            ]  # opposite sides run in opposite directions
        return numbers

    def _side(self, x: Value, y: Value, dx: Value, dy: Value, per_y: Value) -> list[Value]:
        """A side from (x - dx, y - dy) to (x + dx, y + dy), cut to the upright box's heights.

        The result is x at its two ends, and how far it rises.
        """
        ends = [ir.let(ir.clamp(n, -self.half_height, self.half_height)) for n in (y - dy, y + dy)]
        across = [ir.let(x + dx * ir.clamp((end - y) * per_y, -1, 1)) for end in ends]
        return [*across, ir.let(ends[1] - ends[0])]

    def iou(self) -> Value:
        return ratio(*enclosed(*self.outline()))


def enclosed(half_width: Value, areas: Value, noise: Value, *sides: Value) -> list[Value]:
    """The integral of x dy around a clamped outline, with the areas and the noise passed on."""
    terms = [
        ir.let(_clamped_mean(a, b, half_width) * rise)
        for a, b, rise in zip(sides[::3], sides[1::3], sides[2::3], strict=True)
    ]
    return [ir.let(sum(terms[1:], terms[0])), areas, noise]


def ratio(shared: Value, areas: Value, noise: Value) -> Value:
    return ir.select(shared > noise, ir.minimum(shared / (areas - shared), 1), 0)


def _clamped_mean(a: Value, b: Value, limit: Value) -> Value:
    """The mean, as x goes from `a` to `b`, of x clamped to within `limit` of zero."""
    low, high = ir.let(ir.minimum(a, b)), ir.let(ir.maximum(a, b))
    first, last = (ir.let(ir.clamp(n, -limit, limit)) for n in (low, high))
    above = ir.maximum(high - ir.maximum(low, limit), 0)
    below = ir.maximum(ir.minimum(high, -limit) - low, 0)
    integral = (last - first) * (last + first) * 0.5 + limit * (above - below)
    return ir.select(first < last, integral / (high - low), first)
