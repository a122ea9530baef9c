"""ONNX's operators on the formulas in small integer tensors. A truth value is 0 or 1."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .. import ir
from ..core.interop import Array


def _test(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: ir.select(compare(ir.as_value(a), b), 1, 0)


_PAIRWISE: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: ir.as_value(a) // b,
    "Min": ir.minimum,
    "Max": ir.maximum,
}
MAX_FOLLOWED_ELEMENTS = 64
MOVES = "Concat", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"
_TESTS = {"Equal": operator.eq, "Less": operator.lt, "Greater": operator.gt}
_REDUCTIONS = {"ReduceMin": "Min", "ReduceMax": "Max", "ReduceProd": "Mul", "ReduceSum": "Add"}


def _each(function: Callable[..., Any], *arrays: Array) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def evaluate(
    name: str, inputs: Sequence[Any], attributes: Mapping[str, Any], dtype: str
) -> tuple[Any, str] | None:
    """The result and its dtype, or None if this operator is not followed."""
    if name in _TESTS:
        return _each(_test(_TESTS[name]), *inputs), "bool"
    if name in _PAIRWISE and len(inputs) == 2 and dtype == "int64":
        return _each(_PAIRWISE[name], *inputs), dtype
    if name == "Where":
        return _each(lambda c, a, b: ir.select(ir.as_value(c) != 0, a, b), *inputs), dtype
    if name in _REDUCTIONS and inputs[0].ndim == 1 and inputs[0].size and dtype == "int64":
        whole = np.empty((1,) * attributes.get("keepdims", 1), object)
        whole[(0,) * whole.ndim] = functools.reduce(_PAIRWISE[_REDUCTIONS[name]], inputs[0])
        return None if attributes.get("noop_with_empty_axes") else (whole, dtype)
    moved = move(name, inputs, attributes)
    return None if moved is None else (moved, dtype)


def objects(elements: Sequence[Any]) -> Array:
    """NumPy would take a `Value` for a sequence."""
    return np.fromiter(elements, object, len(elements))


def move(name: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    """The result of one of `MOVES` on any objects, if the inputs that steer it are integers."""
    if name == "Concat":
        return np.concatenate(inputs, attributes["axis"])
    x, *rest = inputs
    if any(not isinstance(n, Integral) for array in rest if array is not None for n in array.flat):
        return None
    given: list[Any] = [None if array is None else array.astype("int64") for array in rest]
    axes: Any = (
        tuple(np.ravel(given[0])) if given and given[0] is not None else attributes.get("axes")
    )
    if name == "Slice" and given:
        starts, ends, chosen, steps = given + [None] * (4 - len(given))
        cuts = [slice(None)] * x.ndim
        for i, axis in enumerate(range(len(starts)) if chosen is None else chosen):
            cuts[axis] = slice(starts[i], ends[i], 1 if steps is None else steps[i])
        return x[tuple(cuts)]
    moves: dict[str, Callable[[], Any]] = {
        "Gather": lambda: np.take(x, given[0], attributes.get("axis", 0)),
        "Unsqueeze": lambda: np.expand_dims(x, axes),
        "Squeeze": lambda: np.squeeze(x, axes),
        "Reshape": lambda: x.reshape(axes) if axes is not None and 0 not in axes else None,
        "Transpose": lambda: x.transpose(attributes.get("perm")),
    }
    return moves[name]() if name in moves else None
