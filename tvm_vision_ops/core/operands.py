"""The kinds of argument that operators take, and the checks that name a wrong one."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tvm

from .. import ir
from ..ir import compat
from ..ir.compat import Expr

FLOATS = ("float16", "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
INDICES = ("int32", "int64")
NO_LIMIT = 2**63 - 1

Shape = tuple[ir.Index, ...]
Layout = tuple[str | int, ...]


class Spec(NamedTuple):
    """A tensor's type. An extent that is not known until run time is an `ir.Value`."""

    shape: Shape
    dtype: str

    @classmethod
    def of(cls, extents: Iterable[Expr], dtype: str) -> Spec:
        values = (ir.Value(extent).astype(ir.INDEX) for extent in extents)
        return cls(tuple(n if n.static is None else n.static for n in values), dtype)

    @classmethod
    def with_unknowns(cls, shape: Iterable[int | None], dtype: str) -> Spec:
        """A type with a new variable for each None."""
        return cls(
            tuple(ir.Value(compat.tir.Var("n", ir.INDEX)) if n is None else n for n in shape), dtype
        )


@tvm.error.register_error  # so that it keeps its type on the way through type inference
class SignatureError(TypeError, ValueError):
    """An argument has a dtype or a rank for which the operator has no kernel."""


def describe(shape: Shape | Layout) -> str:
    return "[" + ", ".join("?" if isinstance(n, ir.Value) else str(n) for n in shape) + "]"


@dataclass(frozen=True)
class Tensor:
    """A tensor argument with one of `layouts`, or of any shape if there are none.

    An axis is a fixed extent or a name. Axes with one name must agree across arguments.
    """

    name: str
    dtypes: tuple[str, ...]
    layouts: tuple[Layout, ...] = ()
    optional: bool = False
    compiles_per_width: bool = False  # even for arrays, the last extent is a constant
    may_be_pinned: bool = False  # a GPU may read it from the host's memory
    is_packed: bool = False  # its size and its order follow the knobs

    def check(self, spec: Spec) -> None:
        if spec.dtype not in self.dtypes:
            raise SignatureError(f"{self.name} must be {' or '.join(self.dtypes)}: {spec.dtype}")
        if self.layouts and not self.layout(spec.shape):
            wanted = " or ".join(map(describe, self.layouts))
            raise SignatureError(f"{self.name} must have shape {wanted}: {describe(spec.shape)}")

    def has_fixed_width(self, shape: Shape) -> bool:
        return self.compiles_per_width or any(isinstance(n, int) for n in self.layout(shape)[-1:])

    def layout(self, shape: Shape) -> Layout:
        return next((layout for layout in self.layouts if len(layout) == len(shape)), ())


@dataclass(frozen=True)
class Scalar:
    """An argument that is a Python number, or a tensor of one element read at run time."""

    name: str
    optional: bool = False

    dtype: ClassVar[str]
    dtypes: ClassVar[tuple[str, ...]]

    def check(self, spec: Spec) -> None:
        if spec.dtype not in self.dtypes:
            raise SignatureError(f"{self.name} cannot be {spec.dtype}")

    def constant(self, number: Any) -> float:
        """`number` as a Python number of this argument's type."""
        raise NotImplementedError

    def read(self, element: ir.Value) -> ir.Value:
        return element.astype(self.dtype)


class Threshold(Scalar):
    dtype = "float64"
    dtypes = FLOATS + INTEGERS

    def constant(self, number: Any) -> float:
        if not isinstance(number, (float, int, numbers.Real)):  # the first two are quick to test
            raise TypeError(f"{self.name} must be a number: {number!r}")
        if math.isnan(number):
            raise ValueError(f"{self.name} is NaN")
        return float(number)


class Limit(Scalar):
    dtype = "int64"
    dtypes = INTEGERS

    def constant(self, number: Any) -> int:
        limit = number if type(number) is int else integer(self.name, number)
        return NO_LIMIT if limit > NO_LIMIT else limit if limit >= 0 else -1

    def read(self, element: ir.Value) -> ir.Value:
        return saturated(element)


@dataclass(frozen=True)
class Extent(Scalar):
    """One that sets the result's shape. It may be a formula of symbolic extents, but no tensor."""

    least: int = 1

    dtype = "int64"

    def check(self, spec: Spec) -> None:
        raise SignatureError(f"{self.name} must be an integer, not a tensor")

    def constant(self, number: Any) -> Any:
        if compat.is_integer_expr(number):
            (number,) = Spec.of([number], self.dtype).shape
        if isinstance(number, ir.Value):
            return number
        if not self.least <= (extent := integer(self.name, number)) <= NO_LIMIT:
            raise ValueError(f"{self.name} must be from {self.least} to 2^63 - 1: {extent}")
        return extent


@functools.cache
def dtype_name(name: str, dtype: Any, allowed: tuple[str, ...]) -> str:
    """An attribute that is a dtype of NumPy's, TVM's or torch's. The last two print as names."""
    with contextlib.suppress(TypeError):
        named = dtype if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
        if np.dtype(named).name in allowed:
            return np.dtype(named).name
    raise SignatureError(f"{name} must be {' or '.join(allowed)}: {dtype!r}")


def integer(name: str, number: Any) -> int:
    """An attribute that must be an integer at compile time."""
    try:
        return operator.index(number)
    except TypeError:
        raise TypeError(f"{name} must be an integer: {number!r}") from None


def pair(name: str, given: Any, *, least: int) -> tuple[int, int]:
    """An attribute that is an integer for each of an image's axes, or one for both."""
    numbers = (
        [integer(name, n) for n in given]
        if hasattr(given, "__len__")
        else [integer(name, given)] * 2
    )
    if len(numbers) != 2 or min(numbers) < least:
        raise ValueError(f"{name} must be one or two integers of at least {least}: {given!r}")
    return numbers[0], numbers[1]


def choice(name: str, given: Any, allowed: Collection[str]) -> str:
    """An attribute that is one of a few words."""
    if not (isinstance(given, str) and given in allowed):
        raise ValueError(f"{name} must be {' or '.join(allowed)}: {given!r}")
    return given


def limit_or_none(name: str, limit: Any) -> Any:
    """A limit for which None means no limit, and a negative constant is a mistake."""
    if limit is None:
        return NO_LIMIT
    if isinstance(limit, (int, numbers.Integral)) and limit < 0:
        raise ValueError(f"{name} is negative: {limit}. Pass None for no limit")
    return limit


def saturated(number: ir.Value) -> ir.Value:
    """Any integer as an int64. TVM takes a converted uint64 never to be negative."""
    if number.dtype != "uint64":
        return number.astype(ir.INDEX)
    signed = number.view(ir.INDEX)
    return ir.select(signed < 0, NO_LIMIT, signed)


def fraction(name: str, threshold: Any) -> Any:
    """A threshold for IoU. Up to 2 or at infinity, it is taken to mean that all boxes stay."""
    if isinstance(threshold, (float, int, numbers.Real)) and 2 < float(threshold) < math.inf:
        raise SignatureError(f"{name} is a fraction such as 0.45, not a percentage: {threshold}")
    return threshold


def declared(tensor: Any) -> tuple[Sequence[int], Any]:
    """The static shape and the dtype of an array, a TE tensor or a typed node, or else nothing."""
    for place in ("", "ty", "type_annotation"):
        typed = getattr(tensor, place, tensor)
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            return [*map(int, getattr(typed.shape, "values", typed.shape))], typed.dtype
    return (), None


def at_most(limit: Any, extent: ir.Index) -> ir.Index:
    """How many of `extent` results there can be, under a limit that may not be a constant."""
    if not isinstance(limit, int) or limit == NO_LIMIT:
        return extent
    return ir.minimum(extent, max(limit, 0))
