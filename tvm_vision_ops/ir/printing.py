"""What TVM's back ends that print source code would get wrong."""

from __future__ import annotations

import numpy as np

from . import compat
from .compat import Expr, Stmt, tir
from .value import Value, constant, maximum


def exact_literal(node: Expr) -> Expr:
    """TVM may print only seven digits of a float, so one that needs more goes in as bits."""
    dtype, number = compat.dtype_of(node), node.value
    if dtype not in ("float32", "float64") or float(f"{number:e}") == number:
        return node
    carrier = "uint32" if dtype == "float32" else "int64"  # Relax would widen an int32
    return constant(int(np.array(number, dtype).view(carrier)), carrier).view(dtype).expr


def for_c(body: Stmt) -> Stmt:
    """With exact literals, and without `fabs`, for which the `c` target has no rule."""

    def mended(node: Expr) -> Expr:
        if isinstance(node, tir.FloatImm):
            return exact_literal(node)
        if node.op.name != f"{compat.NAMESPACE}.fabs":
            return node
        return maximum(operand := Value(node.args[0]), -operand).expr

    return compat.rewrite(body, [tir.FloatImm, compat.Call], mended)
