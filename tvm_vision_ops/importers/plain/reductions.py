"""Norms, and nodes that sum many terms."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from .tensors import Call, Rule, Tensor

# In float16 their sums would stall or overflow.
_SUMMING = ["InstanceNormalization", "LRN", "LogSoftmax", "MeanVarianceNormalization"]
_SUMMING += ["RoiAlign"]
_SUMMING += [f"Reduce{n}" for n in ("L1", "L2", "LogSum", "LogSumExp", "Mean", "Sum", "SumSquare")]


def _in_float32(call: Call) -> list[Tensor] | None:
    if call[0].dtype != "float16":
        return None
    x, *rest = (x.astype("float32") if x.dtype == "float16" else x for x in call.inputs)
    return [x.apply(call.kind, *rest, **call.attributes).astype("float16")]


def _extreme(call: Call) -> list[Tensor] | None:
    """Of booleans, as of 0 and 1. TVM starts from the last finite float, so a graph that masks
    with infinities reduces in float64, whose last float narrows to an infinity.
    """
    x, *rest = call.inputs
    if x.dtype == bool:
        return [x.astype("int32").apply(call.kind, *rest, **call.attributes) > 0]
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


def _batch_norm(call: Call) -> None:
    if call.attributes.get("training_mode"):
        raise NotImplementedError("it is in training mode: export the model after eval()")


def _recurrent(call: Call) -> None:
    if call.attributes.get("direction") == "reverse":
        raise NotImplementedError("TVM runs the direction reverse forwards")


def _fourier(call: Call) -> NoReturn:
    raise NotImplementedError("TVM has no correct Fourier transform")


RULES: dict[str, Rule] = dict.fromkeys(_SUMMING, _in_float32) | {
    "BatchNormalization": _batch_norm,
    "DFT": _fourier,
    "GRU": _recurrent,
    "GlobalLpPool": _global_norm,
    "LSTM": _recurrent,
    "LpNormalization": _normalise,
    "RNN": _recurrent,
    "ReduceMax": _extreme,
    "ReduceMin": _extreme,
}
