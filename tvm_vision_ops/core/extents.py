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
    """The extent that these broadcast to, by NumPy's rules."""

    def combine(a: Index, b: Index) -> Index:
        if same(b, 1) or same(a, b):
            return a
        if same(a, 1) or isinstance(b, int):
            return b
        return a if isinstance(a, int) else ir.select(a == 1, b, a)

    return functools.reduce(combine, [1, *extents])


def known(extent: Index) -> int:
    """The integer value of an extent that is never dynamic."""
    assert isinstance(extent, int)
    return extent


def estimate(extent: Index, typical: int) -> int:
    """For choices of speed: the extent if it is known, else a typical one."""
    return static if isinstance(static := folded(extent), int) else typical
