"""Elementary functions of float32 vectors. TVM's own call libm lane by lane.

Each is within 5e-7 of the true value, relative to it, and is right at infinities and NaN. The
coefficients are minimax fits.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value

from .. import llvm

_MANTISSA_BITS, _BIAS = 23, 127
# Adding this rounds a float to a whole number, and leaves that plus the bias in its low bits.
_ROUNDER = 3 * 2.0**22 + _BIAS
_LN2_HIGH = 355 / 512  # has so few bits that its product with an exponent is exact

# Lowest power first: 2^x on [-1/2, 1/2], and f(x) / x as a ratio of polynomials in x².
_EXP2 = 1.0, 0.693146978, 0.240222421, 0.0555073375, 0.00967151297, 0.00132647274
_EXP2_OF_FRACTION = (
    1.0,
    0.693151312,
    0.24016445,
    0.0557999139,
    0.00901702925,
    0.00186713057,
)  # on [0, 1]
_ERF = (
    (1.12837915, 0.189667516, 0.0526681766, 0.00373837637, 0.000285062992, 2.06646945e-06),
    (1.0, 0.501421241, 0.113819246, 0.0149143376, 0.00115738372, 3.82700227e-05),
)
_TANH = (
    (1.0, 0.13381027, 0.00349558971, 2.06091068e-05, 1.33546921e-08),
    (1.0, 0.467143426, 0.0258769883, 0.000328563734, 7.77657153e-07),
)


def splat(number: float, lanes: int) -> Value:
    return ir.constant(number, "float32").broadcast(lanes)


def exp(x: Value) -> Value:
    x = _clamp(x, -104.0, 89.0)
    whole = ir.let(ir.let(x * math.log2(math.e) + _ROUNDER) - _ROUNDER)
    rest = ir.let(ir.let(whole * -_LN2_HIGH + x) + whole * (_LN2_HIGH - math.log(2)))
    power = _polynomial(rest, [c / math.log(2) ** i for i, c in enumerate(_EXP2)])
    # In two halves, so that the result may overflow, or be subnormal.
    half = ir.let(whole * 0.5 + _ROUNDER)
    other = ir.let(ir.let(whole - ir.let(half - _ROUNDER)) + _ROUNDER)
    return ir.let(power * _power_of_two(half)) * _power_of_two(other)


def exp_of_negative(x: Value) -> Value:
    """A quicker `exp` for x <= 0, whose error is relative to 1. Below e^-88 it gives 0."""
    return _exp2(x * math.log2(math.e))


def sigmoid(x: Value, numerator: Value | float = 1.0) -> Value:
    return numerator / (_exp2(x * -math.log2(math.e)) + 1.0)


def log(x: Value) -> Value:
    """With x = m 2^e and m near 1, log m is twice the atanh of (m - 1) / (m + 1)."""
    is_subnormal = ir.let(x) < 2.0**-126
    bits = ir.let(ir.let(ir.select(is_subnormal, x * 2.0**24, x)).view("int32") & 0x7FFFFFFF)
    exponent = ir.let((bits - 0x3F3504F3) >> _MANTISSA_BITS)  # the bits of the root of 1/2
    m = ir.let(ir.let(bits - exponent * (1 << _MANTISSA_BITS)).view("float32"))
    ratio = ir.let((m - 1.0) / (m + 1.0))
    series = ratio * _polynomial(ir.let(ratio * ratio), [2 / n for n in (1, 3, 5, 7, 9)])
    whole = exponent.astype("float32") - ir.select(is_subnormal, splat(24, x.lanes), 0.0)
    finite = ir.select(x < math.inf, ir.let(whole) * math.log(2) + series, x)
    return ir.select(x < 0.0, math.nan, ir.let(ir.select(x == 0.0, -math.inf, ir.let(finite))))


def maximum(a: Value, b: Value) -> Value:
    """NaN if either is. `ir.maximum` drops a NaN in `a`, which is harmless if that is constant."""
    return ir.select(_is_nan(a), a, ir.maximum(a, b))


def minimum(a: Value, b: Value) -> Value:
    return ir.select(_is_nan(a), a, ir.minimum(a, b))


def _is_nan(x: Value) -> Value:
    return (x.view("int32") & 0x7FFFFFFF) > 0x7F800000


def _clamp(x: Value, low: float, high: float | None) -> Value:
    """NaN stays NaN."""
    x = ir.let(ir.maximum(ir.let(splat(low, x.lanes)), x))
    return x if high is None else ir.let(ir.minimum(ir.let(splat(high, x.lanes)), x))


def _exp2(x: Value) -> Value:
    """Below 2^-127 it may give 0. A vector of 16 is AVX-512's, which has instructions for this."""
    if x.lanes == 16:
        return llvm.scaled(_polynomial(llvm.fraction(x := ir.let(x)), _EXP2_OF_FRACTION), x)
    x = _clamp(x, -127.0, 128.0)
    rounded = ir.let(x + _ROUNDER)
    return _polynomial(ir.let(x - ir.let(rounded - _ROUNDER)), _EXP2) * _power_of_two(rounded)


def _power_of_two(rounded: Value) -> Value:
    """2^n, from n + `_ROUNDER`."""
    return (rounded.view("uint32") << _MANTISSA_BITS).view("float32")


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return ir.let(total)


def _saturating(fit: Sequence[Sequence[float]], limit: float) -> Callable[[Value], Value]:
    """An odd function that rounds to 1 from `limit` on."""

    def function(x: Value) -> Value:
        square = ir.let(x * x)
        ratio = ir.let(x * _polynomial(square, fit[0]) / _polynomial(square, fit[1]))
        return _clamp(ir.select(square > limit**2, x, ratio), -1.0, 1.0)

    return function


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "maximum": maximum,
    "minimum": minimum,
    "abs": ir.absolute,
    "sqrt": ir.sqrt,
    "exp": exp,
    "log": log,
    "tanh": _saturating(_TANH, 9.0),
    "erf": _saturating(_ERF, 3.9),
    "sigmoid": sigmoid,
    "where_positive": lambda x, a, b: ir.select(x > 0.0, a, b),
}
