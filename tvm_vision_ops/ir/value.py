"""Scalar and vector expressions with Python's operators.

A `Value` is a formula, not a snapshot: it reads memory wherever it is used. `ir.let` takes a
snapshot. Python numbers adopt the other operand's type, scalars spread over vectors, and the
narrower of two integers widens; every other conversion is an explicit `astype`. Unsigned integers
wrap, and signed ones must not overflow.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import overload

import numpy as np

from . import compat, wrapping
from .compat import Expr, tir

INDEX = "int64"


class Value:
    def __init__(self, expr: Expr) -> None:
        # Comparing or indexing in TVM gives a proxy, which is not yet an expression.
        self.expr = expr.asobject() if hasattr(type(expr), "asobject") else expr
        dtype, _, lanes = compat.dtype_of(self.expr).partition("x")
        self.dtype = "bool" if dtype == "uint1" else dtype
        self.lanes = int(lanes or 1)

    @property
    def static(self) -> int | None:
        """The value, if it is an integer or truth value known at compile time."""
        return int(self.expr.value) if isinstance(self.expr, tir.IntImm) else None

    def astype(self, dtype: str) -> Value:
        if dtype == self.dtype:
            return self
        if self.static is not None:
            return constant(self.static, dtype)
        if "float16" in (dtype, self.dtype) and "float32" not in (dtype, self.dtype):
            # Other conversions of float16 call library routines that TVM does not link.
            return self.astype("float32").astype(dtype)
        return Value(tir.Cast(vector_type(dtype, self.lanes), self.expr))

    def view(self, dtype: str) -> Value:
        """The same bits as another type, in as many lanes as that takes."""
        if dtype == self.dtype:
            return self
        if self.static == 0:  # TVM takes this one for a null pointer
            return constant(0, dtype)
        lanes = self.lanes * bits_of(self.dtype) // bits_of(dtype)
        return Value(compat.intrinsic(vector_type(dtype, lanes), "reinterpret", self.expr))

    def broadcast(self, lanes: int) -> Value:
        return self if self.lanes == lanes else Value(tir.Broadcast(self.expr, lanes))

    def __getitem__(self, lane: int) -> Value:
        return shuffle([self], [lane])

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known in Python: use ir.when or ir.select")

    def __add__(self, other: Operand) -> Value:
        return _arithmetic("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return _arithmetic("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return _arithmetic("sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _arithmetic("sub", other, self)

    def __neg__(self) -> Value:
        return 0 - self if self.dtype.startswith("uint") else _apply(tir.Sub, 0, self)

    def __mul__(self, other: Operand) -> Value:
        return _arithmetic("mul", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return _arithmetic("mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return _apply(tir.Div, self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return _apply(tir.Div, other, self)

    def __floordiv__(self, other: Operand) -> Value:
        """Quotient of integers that are not negative."""
        return _apply(tir.truncdiv, self, _divisor(other))

    def __rfloordiv__(self, other: Operand) -> Value:
        return _apply(tir.truncdiv, other, _divisor(self))

    def __mod__(self, other: Operand) -> Value:
        """Remainder of integers that are not negative."""
        return _apply(tir.truncmod, self, _divisor(other))

    def __lshift__(self, other: Operand) -> Value:
        return _apply(operator.lshift, self, other)

    def __rlshift__(self, other: Operand) -> Value:
        return _apply(operator.lshift, other, self)

    def __rshift__(self, other: Operand) -> Value:
        return _apply(operator.rshift, self, other)

    def __and__(self, other: Operand) -> Value:
        return _apply(tir.all if self.dtype == "bool" else operator.and_, self, other)

    def __or__(self, other: Operand) -> Value:
        return _apply(tir.any if self.dtype == "bool" else operator.or_, self, other)

    def __xor__(self, other: Operand) -> Value:
        return _apply(operator.xor, self, other)

    def __lt__(self, other: Operand) -> Value:
        return _apply(operator.lt, self, other)

    def __le__(self, other: Operand) -> Value:
        return _apply(operator.le, self, other)

    def __gt__(self, other: Operand) -> Value:
        return _apply(operator.gt, self, other)

    def __ge__(self, other: Operand) -> Value:
        return _apply(operator.ge, self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _apply(operator.eq, self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _apply(operator.ne, self, other)

    # There is no `~`: TVM rewrites `not a < b` as `b <= a`, which is false for NaN.


type Operand = Value | int | float
type Index = Value | int


def vector_type(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype.replace('bool', compat.VECTOR_BOOL)}x{lanes}"


def bits_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize * 8


@functools.lru_cache(maxsize=1024)
def constant(number: float, dtype: str = INDEX) -> Value:
    if not dtype.startswith("float"):
        return Value(tir.IntImm(dtype, int(number)))
    with np.errstate(over="ignore"):
        return Value(tir.FloatImm(dtype, float(np.dtype(dtype).type(number))))


TRUE, FALSE = constant(True, "bool"), constant(False, "bool")


def as_value(operand: Operand, dtype: str = INDEX) -> Value:
    """`operand` itself, or a Python number as a constant of `dtype`."""
    return operand if isinstance(operand, Value) else constant(operand, dtype)


def _unify(a: Operand, b: Operand) -> tuple[Value, Value]:
    dtypes = sorted({x.dtype for x in (a, b) if isinstance(x, Value)} or {INDEX}, key=bits_of)
    if len(dtypes) > 1 and not all("int" in dtype for dtype in dtypes):
        raise TypeError(f"cannot combine {dtypes[0]} with {dtypes[1]}")
    left, right = (as_value(x, dtypes[-1]).astype(dtypes[-1]) for x in (a, b))
    lanes = max(left.lanes, right.lanes)
    return left.broadcast(lanes), right.broadcast(lanes)


def _divisor(operand: Operand) -> Operand:
    """TVM refuses a constant zero even where it cannot be reached, as in a loop over nothing."""
    return 1 if as_value(operand).static == 0 else operand


def _apply(function: Callable[[Expr, Expr], Expr], a: Operand, b: Operand) -> Value:
    left, right = _unify(a, b)
    return Value(function(left.expr, right.expr))


def _arithmetic(name: str, a: Operand, b: Operand) -> Value:
    left, right = _unify(a, b)
    is_static = left.static is not None and right.static is not None
    wrapped = None if is_static else wrapping.call(name, left.expr, right.expr)
    return Value(getattr(operator, name)(left.expr, right.expr) if wrapped is None else wrapped)


@overload
def minimum(a: Value, b: Operand) -> Value: ...
@overload
def minimum(a: Index, b: Index) -> Index: ...
def minimum(a: Index, b: Operand) -> Operand:
    """`a` if `a < b`, else `b`: so `b` when either is NaN."""
    if isinstance(a, Value) or isinstance(b, Value):
        return _apply(tir.min, a, b)
    return a if a < b else b


def maximum(a: Operand, b: Operand) -> Value:
    """`a` if `a > b`, else `b`: so `b` when either is NaN."""
    return _apply(tir.max, a, b)


def clamp(value: Value, low: Operand, high: Operand) -> Value:
    """`value` brought into [low, high]. NaN becomes `low`."""
    return minimum(maximum(value, low), high)


def ceil_div(a: Value, b: Index) -> Value:
    return (a + b - 1) // b


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Chooses lane by lane. Both sides may be evaluated, so both must be safe to read."""
    a, b = _unify(if_true, if_false)
    lanes = max(condition.lanes, a.lanes)
    return Value(tir.Select(*(x.broadcast(lanes).expr for x in (condition, a, b))))


def is_false(condition: Value) -> Value:
    """Only for conditions on integers: see the note on `~`."""
    return (
        Value(tir.Not(condition.expr))
        if condition.static is None
        else constant(not condition.static, "bool")
    )


def shuffle(vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
    """The given lanes of the vectors laid end to end."""
    return Value(tir.Shuffle([v.expr for v in vectors], [tir.IntImm("int32", i) for i in lanes]))


def exp(value: Value) -> Value:
    return Value(tir.exp(value.expr))


def rint(value: Value) -> Value:
    """The nearest whole number, with ties to even."""
    return Value(tir.nearbyint(value.expr))


def sqrt(value: Value) -> Value:
    return Value(tir.sqrt(value.expr))


def absolute(value: Value) -> Value:
    """The magnitude of a float."""
    return Value(compat.intrinsic(vector_type(value.dtype, value.lanes), "fabs", value.expr))
