"""Nodes that run in a wider dtype than they are given."""

from __future__ import annotations

from functools import partial

from .tensors import Call, Rule, Tensor

# In float16 these would stall or overflow in their sums, or TVM has no kernel for them.
_IN_FLOAT32 = """
    InstanceNormalization LRN LogSoftmax MeanVarianceNormalization RoiAlign
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSum ReduceSumSquare
    Acos Acosh Asin Asinh Atan Atanh Cosh Sinh
    Celu Elu HardSigmoid HardSwish Selu Softsign ThresholdedRelu
"""


def _widened(narrow: str, wide: str, call: Call) -> list[Tensor] | None:
    if call[0].dtype != narrow:
        return None
    x, *rest = (x.astype(wide) if x.dtype == narrow else x for x in call.inputs)
    return [x.apply(call.kind, *rest, **call.attributes).astype(narrow)]


def _extreme(call: Call) -> list[Tensor] | None:
    """Reduces booleans as 0 and 1. The extreme of none is the lowest or the highest integer."""
    x, *rest = call.inputs
    if x.dtype != bool:
        return None
    return [x.astype("int32").apply(call.kind, *rest, **call.attributes) > 0]


def _equal(call: Call) -> list[Tensor] | None:
    return [call[0].apply("Xor", call[1]).apply("Not")] if call[0].dtype == bool else None


def _top_k(call: Call) -> list[Tensor] | None:
    x, *rest = call.inputs
    if x.dtype.kind not in "iu" or x.dtype in ("int32", "int64", "uint64"):
        return None
    values = x.astype("int64").apply("TopK", *rest, **call.attributes)
    return [values.astype(x.dtype), values.sibling("int64")]


RULES: dict[str, Rule] = {
    **dict.fromkeys(_IN_FLOAT32.split(), partial(_widened, "float16", "float32")),
    **dict.fromkeys(("ScatterElements", "ScatterND"), partial(_widened, "bool", "int32")),
    **dict.fromkeys(("ReduceMax", "ReduceMin"), _extreme),
    "Equal": _equal,
    "TopK": _top_k,
}
