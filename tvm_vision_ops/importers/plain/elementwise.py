"""Elementwise nodes that a host gets wrong at the edges, or lacks."""

from __future__ import annotations

import math

import numpy as np

from ...ir import compat
from .tensors import Call, Rule, Tensor

_SINCE_BOUNDS_ARE_INPUTS = 11


def _is_infinite(call: Call) -> list[Tensor]:
    x, given = call[0], call.attributes
    above = x.equals(math.inf if given.get("detect_positive", 1) else math.nan)
    return [above | x.equals(-math.inf if given.get("detect_negative", 1) else math.nan)]


def _keep_in_memory(call: Call) -> list[Tensor] | None:
    """Relax writes a scalar into the kernel, and folds it as if nothing wrapped or were NaN."""

    def is_misfolded(x: Tensor) -> bool:
        if x.shape != () or x.array is None:
            return False
        if x.dtype.kind not in "iu":
            return call.kind in ("Mul", "Div") and not x.array
        return x.dtype.itemsize >= 4 and (x.dtype.kind == "u" or x.array == np.iinfo(x.dtype).min)

    if not any(map(is_misfolded, call.inputs)) or not call.is_ranked:
        return None
    result = call.again(*(x if x.rank else x.reshape([1]) for x in call.inputs))
    return [result if any(x.rank for x in call.inputs) else result.apply("Squeeze")]


def _shift(call: Call) -> list[Tensor] | None:
    """A shift that is negative, or as wide as the type, leaves only the sign."""
    if not call.is_typed:
        return None
    x, amount, widest = call[0], call[1], call[0].dtype.itemsize * 8 - 1
    is_too_far = (amount < 0) | (amount > widest)
    shifted = call.again(x, amount.where(is_too_far, widest))
    keeps_sign = x.dtype.kind == "i" and call.attributes["direction"] == "RIGHT"
    return [shifted if keeps_sign else shifted.where(is_too_far, 0)]


def _clip(call: Call) -> None:
    """ONNX Script fuses Min and Max into a Clip with inputs, even in opsets that have none."""
    if call.opset < _SINCE_BOUNDS_ARE_INPUTS and len(call.inputs) > 1:
        call.set(min=float(call[1].array.item()), max=float(call[2].array.item()))
        call.node.resize_inputs(1)


def _modulo(call: Call) -> list[Tensor] | None:
    """Without `fmod`, the remainder has the divisor's sign."""
    a, b = call[0], call[1]
    # With LLVM 22, Relay cannot build that for a vector of integers.
    kinds = "fi" if compat.HAS_RELAY and not {a.shape, b.shape} <= {(), (1,)} else "f"
    if call.attributes.get("fmod") or a.dtype.kind not in kinds or not call.is_typed:
        return None
    rest = a.apply("Mod", b, fmod=1)
    is_opposite = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    return [rest.where(is_opposite, rest + b)]


def _power(call: Call) -> list[Tensor] | None:
    base, exponent = call[0], call[1]
    if (base.dtype == exponent.dtype and base.dtype.kind == "f") or not call.is_typed:
        return None
    common = base.dtype if base.dtype.kind == "f" else "float64"
    return [base.astype(common).apply("Pow", exponent.astype(common)).astype(base.dtype)]


def _softplus(call: Call) -> list[Tensor] | None:
    """Relay's exponential overflows. Past the limit, the result rounds to x itself."""
    x, limit = call[0], 10 if call[0].dtype == "float16" else 40
    return [call.again(x.minimum(limit)).maximum(x)] if compat.HAS_RELAY else None


def _round(call: Call) -> list[Tensor] | None:
    """Relay makes an infinity NaN."""
    x = call[0]
    if not compat.HAS_RELAY or not call.is_typed:
        return None
    return [call.again(x).where(x.apply("Abs").equals(math.inf), x)]


def _thresholded(call: Call) -> list[Tensor]:
    """The hosts multiply by a mask, which makes NaN of -∞."""
    return [call.again(call[0].maximum(min(call.attributes.get("alpha", 1.0), 0)))]


def _log1p(call: Call) -> list[Tensor]:
    """Kahan's correction for the rounding in 1 + x."""
    x = call[0].astype("float64")
    rounded = x + 1
    corrected = rounded.apply("Log") * (x / (rounded - 1))
    return [corrected.where(rounded.equals(1) | x.equals(math.inf), x).astype(call[0].dtype)]


def _expm1(call: Call) -> list[Tensor]:
    """Kahan's correction for the rounding in exp(x)."""
    x = call[0].astype("float64")
    power = x.apply("Exp")
    corrected = ((power - 1) * (x / power.apply("Log"))).where(power.equals(1), x)
    return [corrected.where(x.apply("Abs") > 1, power - 1).astype(call[0].dtype)]


_COMPARISONS = "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"
RULES: dict[str, Rule] = {
    **dict.fromkeys(("Add", "Div", "Mul", "Sub", *_COMPARISONS), _keep_in_memory),
    "BitShift": _shift,
    "Cast": lambda call: call.set(saturate=None, round_mode=None),  # they are for 8-bit floats
    "Clip": _clip,
    "Expm1": _expm1,
    "IsInf": _is_infinite,
    "Log1p": _log1p,
    "Mod": _modulo,
    "Pow": _power,
    "Round": _round,
    "Softplus": _softplus,
    "ThresholdedRelu": _thresholded,
}
