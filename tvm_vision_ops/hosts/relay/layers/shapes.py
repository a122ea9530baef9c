"""The formulas for the elements of the small tensors in which a Relay graph computes shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relay

from ....core.interop import Array
from ....core.operands import Shape
from ....ir.compat import Expr
from ....network.graph import UnplannableError

MAX_ELEMENTS = 1 << 12


def _slice(attrs: Any, x: Array) -> Array:
    if x.ndim != 1 or attrs.slice_mode != "end":
        raise UnplannableError("a shape depends on the data")
    return x[int(attrs.begin[0]) : int(attrs.end[0]) : int(attrs.strides[0])]


def _take(attrs: Any, x: Array, indices: Array) -> Array:
    is_known = all(isinstance(n, int) and 0 <= n < x.size for n in indices.flat)
    if x.ndim != 1 or not is_known:
        raise UnplannableError("a shape depends on the data")
    return np.reshape(x[indices.astype("int64").ravel()], indices.shape)


_RULES: dict[str, Callable[..., Any]] = {
    "add": lambda _, a, b: np.add(a[None], b[None])[0, ...],
    "multiply": lambda _, a, b: np.multiply(a[None], b[None])[0, ...],
    "cast": lambda _, x: x,
    "concatenate": lambda attrs, *parts: np.concatenate(parts, int(attrs.axis)),
    "expand_dims": lambda attrs, x: np.expand_dims(x, (int(attrs.axis),) * attrs.num_newaxis),
    "strided_slice": _slice,
    "take": _take,
}


def formulas(expr: Expr, shape_of: Callable[[Expr], Shape]) -> Array:
    """An array of integers and `Value`s. Floats are followed only while they are whole."""
    array = expr.data.numpy() if isinstance(expr, relay.Constant) else np.array(np.nan)
    if array.size <= MAX_ELEMENTS and np.isfinite(array).all() and (array % 1 == 0).all():
        return np.asarray(array.astype("int64").astype(object))
    name = expr.op.name if isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op) else ""
    if name == "shape_of":
        return np.fromiter(shape_of(expr.args[0]), object)
    if name not in _RULES or expr.checked_type.dtype not in ("int32", "int64", "float32"):
        raise UnplannableError("a shape depends on the data")
    args = getattr(expr.args[0], "fields", expr.args)
    return np.asarray(_RULES[name](expr.attrs, *(formulas(arg, shape_of) for arg in args)))
