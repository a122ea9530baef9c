"""Norms, and nodes that sum many terms."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from .tensors import Call, Rule, Tensor


def _extreme(call: Call) -> list[Tensor] | None:
    """TVM starts from the last finite float. So a graph that masks with infinities reduces in
    float64, whose last float narrows to an infinity.
    """
    x, *rest = call.inputs
    if call.is_typed and x.dtype in ("float16", "float32") and _has_infinity(call.node.graph):
        return [x.astype("float64").apply(call.kind, *rest, **call.attributes).astype(x.dtype)]
    return None


def _has_infinity(graph: Any) -> bool:
    tensors = (value.const_value for value in graph.initializers.values())
    scalars = (t.numpy() for t in tensors if t is not None and t.size == 1)
    return any(x.dtype.kind == "f" and np.isinf(x).all() for x in scalars)


def _normalise(call: Call) -> list[Tensor]:
    x, axis = call[0], call.attributes.get("axis", -1)
    if call.attributes.get("p", 2) == 1:
        norm = x.apply("Abs").sum(axis, keepdims=True)
    else:
        norm = (x * x).sum(axis, keepdims=True).apply("Sqrt")
    return [(x / norm).where(norm.equals(0), 0)]


def _global_norm(call: Call) -> list[Tensor]:
    x, p = call[0], call.attributes.get("p", 2)
    terms = x.apply("Abs").apply("Pow", x.like(p)).reshape([0, 0, -1])
    return [terms.sum(2).apply("Pow", x.like(1 / p)).reshape([0, 0] + [1] * (x.rank - 2))]


def _global_maximum(call: Call) -> list[Tensor] | None:
    x = call[0]
    return None if x.is_static else [x.reduce("Max", *range(2, x.rank), keepdims=True)]


def _local_response(call: Call) -> list[Tensor]:
    """The channels are pooled as if they were rows."""
    x, given = call[0], call.attributes
    size, squares = given["size"], (x * x).reshape([0, 1, x.extent(1), -1])
    window = {"kernel_shape": [size, 1], "pads": [(size - 1) // 2, 0, size // 2, 0]}
    means = squares.apply("AveragePool", count_include_pad=1, **window).apply(
        "Reshape", x.extents()
    )
    scale = means * given.get("alpha", 1e-4) + given.get("bias", 1)
    return [x / scale.apply("Pow", x.like(given.get("beta", 0.75)))]


def _layer_norm(call: Call) -> list[Tensor] | None:
    """Relax's own cannot broadcast the scale or the shift, so those are applied after it."""
    x, *factors = call.inputs
    own = x.shape and x.shape[call.attributes.get("axis", -1) :]
    if not own or None in own or len(call.node.outputs) > 1 or all(n.shape == own for n in factors):
        return None
    scaled = call.again(x, x.like(np.ones([n or 0 for n in own]))) * factors[0]
    return [sum(factors[1:], scaled)]


def _batch_norm(call: Call) -> list[Tensor] | None:
    """The hosts take only float32 throughout."""
    if all(x.dtype == "float32" for x in call.inputs):
        return None
    wide, shape = (
        "float64" if call[0].dtype == "float64" else "float32",
        [-1] + [1] * (call[0].rank - 2),
    )
    scale, shift, mean, variance = (x.astype(wide).reshape(shape) for x in call.inputs[1:])
    factor = scale / (variance + call.attributes.get("epsilon", 1e-5)).apply("Sqrt")
    return [((call[0].astype(wide) - mean) * factor + shift).astype(call[0].dtype)]


def _general_product(call: Call) -> None:
    if call[0].dtype.kind in "iu" and any(call.attributes.get(n, 1) % 1 for n in ("alpha", "beta")):
        raise NotImplementedError("for integers, alpha and beta must be whole")


def _recurrent(call: Call) -> None:
    if call.attributes.get("direction") == "reverse":
        raise NotImplementedError("TVM runs the direction reverse forwards")


def _fourier(call: Call) -> NoReturn:
    raise NotImplementedError("TVM has no correct Fourier transform")


RULES: dict[str, Rule] = {
    "BatchNormalization": _batch_norm,
    "DFT": _fourier,
    "GRU": _recurrent,
    "Gemm": _general_product,
    "GlobalLpPool": _global_norm,
    "GlobalMaxPool": _global_maximum,
    "LRN": _local_response,
    "LSTM": _recurrent,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _normalise,
    "RNN": _recurrent,
    "ReduceMax": _extreme,
    "ReduceMin": _extreme,
}
