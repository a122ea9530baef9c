"""cumsum and cumprod."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..core.operands import FLOATS, INTEGERS, Shape, Spec, Tensor, dtype_name, integer
from ..core.operator import Call, Operator, Requirement
from ..core.registry import public


def lines_along(array: ir.Memory, axis: int) -> ir.Memory:
    """`array` as [outer, length, inner], with `axis` in the middle."""
    axis %= len(array.shape)
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    return array.reshape(math.prod(before), array.shape[axis], math.prod(after))


@dataclass(frozen=True, eq=False)
class Scan(Operator):
    axis: int | None
    dtype: str | None
    exclusive: bool
    reverse: bool

    operands = (Tensor("x", (*FLOATS, *INTEGERS, "bool")),)

    @property
    def identity(self) -> int:
        raise NotImplementedError

    def combine(self, a: ir.Value, b: ir.Value) -> ir.Value:
        raise NotImplementedError

    def regroups_safely(self, dtype: str) -> bool:
        """Whether terms may be combined in any grouping, at no cost but rounding."""
        return True

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        rank = max(len(args[0].shape), 1)
        yield self.axis is None or -rank <= self.axis < rank, f"axis {self.axis} is out of range"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        shape = args[0].shape
        return ((math.prod(shape),) if self.axis is None or not shape else shape,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        given = args[0].dtype
        widened = given if given in FLOATS else "uint64" if given.startswith("u") else "int64"
        return (self.dtype or widened,)

    def lines(self, array: ir.Memory) -> ir.Memory:
        """`array` as [outer, length, inner], scanned along the middle axis."""
        if self.axis is None or not array.shape:
            return array.reshape(1, array.size, 1)
        return lines_along(array, self.axis)

    def define(self, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
        x, out = self.lines(args[0]), self.lines(results[0])
        outer, length, inner = x.shape
        for i in ir.loop(outer):
            for k in ir.loop(inner):
                running = ir.var(self.identity, accumulator_type(out.dtype))
                for step in ir.loop(length):
                    j = length - 1 - step if self.reverse else step
                    before = ir.let(running)
                    running.set(self.combine(before, term(x[i, j, k], x, out)))
                    out[i, j, k] = before if self.exclusive else running


class Cumsum(Scan):
    name = "cumsum"
    identity = 0

    def combine(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return a + b


class Cumprod(Scan):
    name = "cumprod"
    identity = 1

    def combine(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return a * b

    def regroups_safely(self, dtype: str) -> bool:
        # In 0 * (1e200 * 1e200), a group overflows where the running product does not.
        return dtype not in FLOATS


def accumulator_type(dtype: str) -> str:
    """Floats run in float64. Integers run unsigned, where wrapping is defined."""
    return "float64" if dtype in FLOATS else f"uint{ir.bits_of(dtype)}"


def term(element: ir.Value, x: ir.Memory, out: ir.Memory) -> ir.Value:
    """An element of `x` as it enters the scan."""
    return x.as_numbers(element).astype(out.dtype).astype(accumulator_type(out.dtype))


def sums_may_overflow(x: ir.Memory, out: ir.Memory) -> bool:
    """In -1e308 + (1e308 + 1e308), a group overflows where the running sum does not."""
    return x.dtype == out.dtype == "float64"


def _call(scan: type[Scan], x: Any, axis: Any, dtype: Any, exclusive: bool, reverse: bool) -> Call:
    axis = None if axis is None else integer("axis", axis)
    dtype = None if dtype is None else dtype_name("dtype", dtype, FLOATS + INTEGERS)
    return scan.shared(axis, dtype, exclusive, reverse), (x,)


@public(lambda shape, dtype: {"x": Spec(shape, dtype)})
def cumsum(
    x: Any,
    axis: int | None = None,
    *,
    dtype: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
) -> Call:
    """Running sums along `axis`, or of the flattened `x` if `axis` is None.

    As in NumPy, `x` is first converted to `dtype`; by default floats keep their type, and integers
    and booleans widen to 64 bits. Integers wrap. Floats are summed in float64, and
    then rounded. `exclusive` leaves each element out of its own sum; `reverse` starts at the end.
    """
    return _call(Cumsum, x, axis, dtype, bool(exclusive), bool(reverse))


@public(lambda shape, dtype: {"x": Spec(shape, dtype)})
def cumprod(
    x: Any,
    axis: int | None = None,
    *,
    dtype: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
) -> Call:
    """Running products, with the arguments and the rules of `cumsum`."""
    return _call(Cumprod, x, axis, dtype, bool(exclusive), bool(reverse))
