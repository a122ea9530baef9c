"""From a weighted sum of pixels to a result. Every function works on scalars and on vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ... import ir
from ...ir import Value
from .windows import Window


def real_type(dtype: str) -> str:
    """The float that goes with sums of `dtype`."""
    return "float64" if ir.bits_of(dtype) == 64 else "float32"


@dataclass(frozen=True)
class Finish:
    source: str
    dtype: str
    mean: Sequence[float] | None  # one for each channel or for all, as is `std`
    std: Sequence[float] | None

    @property
    def real(self) -> str:
        """Holds any pixel of the source or of the result exactly."""
        return "float64" if {self.source, self.dtype} & {"int32", "float64"} else "float32"

    @property
    def is_plain(self) -> bool:
        """Whether the result is just the mean, in the source's type."""
        return self.dtype == self.source and not (self.mean or self.std)

    def statistics(self, channel: Value) -> list[Value]:
        """A channel's mean and 1 / std, or nothing if the result is not normalised."""
        if self.mean is None and self.std is None:
            return []
        columns = self.mean or [0], [1 / std for std in self.std or [1]]
        chosen = [ir.constant(numbers[0], self.real) for numbers in columns]
        for column, numbers in enumerate(columns):
            for place, number in enumerate(numbers[1:], 1):
                chosen[column] = ir.let(ir.select(channel == place, number, chosen[column]))
        return chosen

    def __call__(self, sum_: Value, y: Window, x: Window, statistics: Sequence[Value]) -> Value:
        if sum_.dtype.startswith("float"):
            mean = sum_.astype(self.real)
        else:
            total = ir.let(y.total.astype(sum_.dtype) * x.total.astype(sum_.dtype))
            share = ir.let(y.share * x.share)
            quotient, remainder = _divide(ir.let(sum_), total, share)
            total = total.view(quotient.dtype)
            if not (statistics or self.dtype.startswith("float")):
                rounds_up = ir.let(remainder + remainder + (quotient & 1)) > total
                return self._saturate(ir.let(ir.select(rounds_up, quotient + 1, quotient)))
            if share.dtype != self.real:
                share = ir.let(1 / total.astype(self.real))
            mean = quotient.astype(self.real) + remainder.astype(self.real) * share
        return self.converted(mean, statistics)

    def converted(self, mean: Value, statistics: Sequence[Value]) -> Value:
        """The result for a pixel that is `real`."""
        if statistics:
            mean = (ir.let(mean) - statistics[0]) * statistics[1]
        if self.dtype.startswith("float"):
            return mean.astype(self.dtype)
        mean, limits = ir.let(mean), np.iinfo(self.dtype)
        inside = ir.clamp(mean, limits.min, limits.max)
        number = ir.select((mean < 0) | (mean > 0), inside, 0) if limits.min else inside
        return ir.rint(number).astype("int32").astype(self.dtype)

    def _saturate(self, level: Value) -> Value:
        limits = np.iinfo(self.dtype)
        fits = np.can_cast(self.source, self.dtype)
        return (level if fits else ir.clamp(level, limits.min, limits.max)).astype(self.dtype)


def _divide(sum_: Value, total: Value, share: Value) -> tuple[Value, Value]:
    """A quotient and its exact remainder, which is from about -1/4 to 3/4 of `total`.

    The quotient is a float's estimate. The quarter keeps that from falling short of a whole number,
    and where it is in doubt, either choice rounds to the same.
    """
    signed = f"int{ir.bits_of(sum_.dtype)}"
    estimate = ir.let(sum_.astype(share.dtype) * share + 0.25)
    quotient = ir.let(estimate.astype(signed))
    if sum_.dtype == "int64":
        quotient = ir.let(ir.select(estimate < 0, quotient - 1, quotient))
    return quotient, ir.let((sum_ - quotient.view(sum_.dtype) * total).view(signed))
