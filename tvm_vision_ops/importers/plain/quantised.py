"""Quantised nodes, with exact sums, and ties rounded to even before the zero point is added."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...ir import compat
from .tensors import Call, Rule, Tensor


def _quantised(steps: Tensor, zero: Tensor | None, dtype: Any) -> Tensor:
    limits, whole = np.iinfo(dtype), steps.rounded()
    shifted = whole if zero is None else whole + zero.astype(whole.dtype)
    return shifted.clip(limits.min, limits.max).astype(dtype)


def _along(vector: Tensor, axis: int) -> Tensor:
    """So that it broadcasts along an axis that is counted from the end."""
    return vector.reshape([-1] + [1] * (-1 - axis)) if vector.rank == 1 else vector


def _spread(call: Call, place: int) -> Tensor | None:
    """A scale or a zero point, for the whole tensor, for each slice, or for each block."""
    given, axis = call.optional(place), call.attributes.get("axis", 1)
    if given is None or given.shape in ((), (1,)):
        return given and given.reshape([1]).take(0)
    if size := call.attributes.get("block_size"):
        return given.take(call[0].extent(axis).arange() / size, axis)
    return _along(given, axis % call[0].rank - call[0].rank)


def _quantise(call: Call) -> list[Tensor] | None:
    wanted, scale = call.node.outputs[0].dtype, _spread(call, 1)
    if wanted is None or wanted.numpy().kind not in "iu" or scale is None:
        return None
    steps = call[0].astype("float32") / scale.astype("float32")
    return [_quantised(steps, _spread(call, 2), wanted.numpy())]


def _dequantise(call: Call) -> list[Tensor] | None:
    """A weight becomes a formula, which is folded: only constant weights are packed."""
    is_usual = call[1].dtype == "float32" and not call.attributes.get("block_size")
    if (is_usual and call[0].array is None) or (scale := _spread(call, 1)) is None:
        return None
    return [_real(call[0], scale.astype("float32"), _spread(call, 2)).astype(scale.dtype)]


def _quantise_dynamically(call: Call) -> list[Tensor]:
    low = call[0].apply("ReduceMin", keepdims=0).minimum(0)
    span = call[0].apply("ReduceMax", keepdims=0).maximum(0) - low
    scale = (span / 255).where(span.equals(0), 1)
    zero = _quantised(0 - low / scale, None, "uint8")
    return [_quantised(call[0] / scale, zero, "uint8"), scale, zero]


def _integer_product(kind: str, call: Call) -> list[Tensor] | None:
    """Relax has none. In float64 the sums are exact."""
    is_plain = all(zero.shape in ((), (1,)) for zero in call.inputs[2:])
    if compat.HAS_RELAY and is_plain and (kind == "Conv" or call[0].dtype == call[1].dtype):
        return None
    a, b = (call[n].astype("float64") for n in (0, 1))
    if (zero := call.optional(2)) is not None:
        a = a - _along(zero, -2 if kind == "MatMul" else -1).astype("float64")
    if (zero := call.optional(3)) is not None:
        b = b - _along(zero, -1 if kind == "MatMul" else -call[1].rank).astype("float64")
    return [a.apply(kind, b, **call.attributes).astype("int32")]


def _linear_product(kind: str, call: Call) -> list[Tensor]:
    """QLinearConv and QLinearMatMul."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero, *bias = call.inputs
    sums = call.make(f"{kind}Integer", [a, b, a_zero, b_zero], "int32", **call.attributes)
    columns = 1 - b.rank if kind == "Conv" else -1
    sums = sum((_along(each, columns) for each in bias), sums)
    factor = _along(a_scale, -2).astype("float32") * _along(b_scale, columns).astype("float32")
    steps = sums.astype("float32") * (factor / _along(scale, -2).astype("float32"))
    return [_quantised(steps, _along(zero, -2), zero.dtype)]


def _real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return (x.astype("float32") - (0 if zero is None else zero.astype("float32"))) * scale


def _through_floats(kind: str, call: Call) -> list[Tensor]:
    """onnxruntime's own nodes: (tensor, scale, zero point) for each operand, and for the result."""
    count, given = len(call.node.inputs), call.attributes
    starts, result = (
        (range(2, count, 3), 0) if kind == "Concat" else (range(0, count - 2, 3), count - 2)
    )
    if given.pop("channels_last", 0) or count % 3 != 2:
        raise NotImplementedError("it must be channels-first, and have a zero point for its result")
    if given.pop("opset", call.opset) != call.opset:
        raise NotImplementedError("it is of another opset than the model")
    x, *rest = (_real(call[n], call[n + 1], call.optional(n + 2)) for n in starts)
    zero = call[result + 1]
    return [_quantised(x.apply(kind, *rest, **given) / call[result], zero, zero.dtype)]


def _general_product(call: Call) -> list[Tensor]:
    """onnxruntime's QGemm."""
    given, scale, zero = call.attributes, call.optional(7), call.optional(8)
    a, b = call[0].astype("float64") - call[2].astype("float64"), call[3].astype("float64")
    a = a.apply("Transpose", perm=[1, 0]) if given.get("transA") else a
    b = b.apply("Transpose", perm=[1, 0]) if given.get("transB") else b
    sums = a.apply("MatMul", b - call[5].astype("float64"))
    sums = sums if (bias := call.optional(6)) is None else sums + bias.astype("float64")
    real = sums.astype("float32") * (call[1] * call[4] * given.get("alpha", 1))
    return [real if scale is None or zero is None else _quantised(real / scale, zero, zero.dtype)]


_IN_ONNXRUNTIME = "Add Mul Concat Sigmoid LeakyRelu Softmax AveragePool GlobalAveragePool"
RULES: dict[str, Rule] = {
    **{f"com.microsoft.QLinear{n}": partial(_through_floats, n) for n in _IN_ONNXRUNTIME.split()},
    "com.microsoft.QGemm": _general_product,
    "ConvInteger": partial(_integer_product, "Conv"),
    "DequantizeLinear": _dequantise,
    "DynamicQuantizeLinear": _quantise_dynamically,
    "MatMulInteger": partial(_integer_product, "MatMul"),
    "QLinearConv": partial(_linear_product, "Conv"),
    "QLinearMatMul": partial(_linear_product, "MatMul"),
    "QuantizeLinear": _quantise,
}
