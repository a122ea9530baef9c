"""Arithmetic on extents, each of which is a Python integer or a formula of dynamic extents."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import tvm

from .. import ir
from ..ir import Index, Value, compat

MAX_NAMED = 1 << 42  # an importer names a signed number from the data by adding 2^40 to it


def folded(extent: Index) -> Index:
    """`extent` as a Python integer, if it is a constant."""
    return extent.static if isinstance(extent, Value) and extent.static is not None else extent


def simplified(extent: Index) -> Index:
    """Knowing that no variable is negative. Else formulas would double in size at each slice."""
    if isinstance(extent, int):
        return extent
    analyzer, names = compat.Analyzer(), set[compat.Expr]()

    def bound(name: compat.Expr) -> compat.Expr:
        if name not in names:
            names.add(name)
            analyzer.bind(name, tvm.ir.Range(*(ir.constant(n).expr for n in (0, MAX_NAMED))))
        return name

    compat.rewrite(compat.tir.Evaluate(extent.expr), [compat.tir.Var], bound)
    return folded(Value(analyzer.simplify(extent.expr)))


def same(a: Index, b: Index) -> bool:
    """Whether two extents are equal whatever the dynamic ones turn out to be."""
    a, b = folded(a), folded(b)
    if isinstance(a, int) or isinstance(b, int):
        return isinstance(a, int) and isinstance(b, int) and a == b
    return bool(a.expr.same_as(b.expr) or compat.Analyzer().can_prove_equal(a.expr, b.expr))


def same_shape(a: Sequence[Index], b: Sequence[Index]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def floor_div(a: Index, b: int) -> Index:
    """Rounds down, so that TVM can compare the result without knowing the sign of `a`."""
    return a // b if isinstance(a, int) else Value(compat.tir.floordiv(a.expr, b))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def broadcast(extents: Iterable[Index]) -> Index:
    """The extent that these broadcast to, by NumPy's rules: the first that is not 1.

    Each is named once, or the formula would double in size at each elementwise operator.
    """
    distinct: list[Index] = []
    for extent in (each for given in extents for each in _broadcast_from(folded(given))):
        if not any(same(extent, other) for other in (1, *distinct)):
            distinct.append(extent)
    static = [n for n in distinct if isinstance(n, int)]
    if static or not distinct:
        return static[-1] if static else 1
    return functools.reduce(lambda rest, n: ir.select(ir.as_value(n) == 1, rest, n), distinct[::-1])


def _broadcast_from(extent: Index) -> list[Index]:
    """The reverse of `broadcast`."""
    if isinstance(extent, Value) and isinstance(choice := extent.expr, compat.tir.Select):
        first, test = Value(choice.false_value), choice.condition
        is_equality = isinstance(test, compat.tir.EQ)
        if is_equality and Value(test.b).static == 1 and same(Value(test.a), first):
            return [first, *_broadcast_from(folded(Value(choice.true_value)))]
    return [extent]


def known(extent: Index) -> int:
    """The integer value of an extent that is never dynamic."""
    assert isinstance(extent, int)
    return extent


def estimate(extent: Index, typical: int) -> int:
    """For choices of speed: the extent if it is known, else a typical one."""
    return static if isinstance(static := folded(extent), int) else typical
