"""Along one axis of an area resize: which source pixels a result covers, and by how much.

Lengths are counted in a unit that makes them all integers, so no coordinate is ever rounded.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ... import ir
from ...ir import Index, Value


class Walk(NamedTuple):
    """A window's weights one after another, and then zeros."""

    weight: ir.Variable
    left: ir.Variable  # with this weight
    unit: Value

    def advance(self) -> None:
        self.left.set(self.left - self.weight)
        self.weight.set(ir.minimum(self.left, self.unit))


class Window(NamedTuple):
    """Weights from pixel `first` on: `head`, then `unit` each, until they add up to `total`."""

    first: Value
    head: Value
    unit: Value
    total: Value
    share: Value  # 1 / total

    def weight(self, tap: Value) -> Value:
        """Zero past the end."""
        later = ir.clamp(self.total - self.head - (tap - 1) * self.unit, 0, self.unit)
        return ir.let(ir.select(tap == 0, self.head, later).astype("int32"))

    def walk(self) -> Walk:
        return Walk(ir.var(self.head), ir.var(self.total), self.unit)

    def taps(self) -> Iterator[tuple[Value, Value]]:
        """A loop over (tap, weight)."""
        tap, walk = ir.var(0, "int32"), self.walk()
        with ir.while_(walk.left > 0):
            yield tap, walk.weight
            tap += 1
            walk.advance()

    def factor(self, weight: Value, dtype: str) -> Value:
        """What multiplies a pixel in a sum of `dtype`. A sum of floats is a mean all the way."""
        factor = weight.astype(dtype)
        return ir.let(factor * self.share if dtype.startswith("float") else factor)


@dataclass(frozen=True)
class Axis:
    """A source pixel is `unit` long and a result's pixel `step`, in lowest terms."""

    size: Value
    step: Value
    unit: Value
    is_adaptive: bool

    @staticmethod
    def between(size: Value, resized: Value, *, align_corners: bool, is_adaptive: bool) -> Axis:
        inset = ir.let(ir.select((size > 1) & (resized > 1), 1, 0)) if align_corners else 0
        step, unit = size - inset, resized - inset
        common = _gcd(step, unit)
        return Axis(size, ir.let(step // common), ir.let(unit // common), is_adaptive)

    @property
    def max_taps(self) -> Value:
        return 1 + ir.ceil_div(self.step - 1, self.unit)

    @property
    def max_total(self) -> Value:
        return self.max_taps if self.is_adaptive else self.step

    def window(self, index: Index, real: str) -> Window:
        """A result's window: in int32, but for the share, which is `real`."""
        start = ir.let(self.step * index)
        first = ir.let(start // self.unit)
        if self.is_adaptive:
            head = unit = ir.constant(1)
            total = ir.ceil_div(start + self.step, self.unit) - first
        else:
            unit, total = ir.minimum(self.unit, self.step), self.step
            # With aligned corners, the last pixel stands in for what lies past the edge.
            inside = ir.minimum((first + 1) * self.unit - start, total)
            head = ir.select(first == self.size - 1, total, inside)
        first, head, unit, total = (ir.let(n.astype("int32")) for n in (first, head, unit, total))
        return Window(first, head, unit, total, ir.let(1 / ir.let(total.astype(real))))


def _gcd(a: Value, b: Value) -> Value:
    if a.static is not None and b.static is not None:
        return ir.constant(math.gcd(a.static, b.static))
    if not ir.is_recording():  # a formula has no loop, and any common divisor will do
        return ir.constant(1)
    divisor, rest = ir.var(a), ir.var(b)
    with ir.while_(rest > 0):
        remainder = ir.let(divisor % rest)
        divisor.set(rest)
        rest.set(remainder)
    return ir.let(divisor)
