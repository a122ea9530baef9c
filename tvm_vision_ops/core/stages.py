"""What the definition of a regular operator is written in: tensors, each given by its elements.

On TE tensors each stage is a `te.compute`. On a kernel's `Memory` it is evaluated where it is read,
so the same definition also runs as a plain loop nest with no buffer between its stages.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tvm import te

from .. import ir
from ..ir import Index, Memory, Value, compat
from .extents import folded

type Element = Callable[..., Value]


def extent_expr(extent: Index, index_dtype: str = ir.INDEX) -> compat.Expr:
    """An extent as TVM writes it in a shape. A widened variable gets its own type back."""
    if not isinstance(extent, Value):
        return compat.tir.IntImm(index_dtype if extent < 2**31 else ir.INDEX, extent)
    return extent.expr.value if isinstance(extent.expr, compat.tir.Cast) else extent.expr


def shape_of(tensor: Any) -> list[Value]:
    is_memory = isinstance(tensor, Memory)
    return [(ir.as_value(n) if is_memory else Value(n)).astype(ir.INDEX) for n in tensor.shape]


def read(tensor: Any, *at: Index) -> Value:
    if isinstance(tensor, te.Tensor):
        return Value(tensor(*(ir.as_value(index).expr for index in at)))
    return tensor.as_numbers(tensor[at]) if isinstance(tensor, Memory) else Value(tensor(*at).expr)


def stage(name: str, shape: Sequence[Index], element: Element) -> Any:
    """A tensor whose elements are `element(*position)`."""
    if ir.is_recording():
        return element
    extents = [extent_expr(folded(extent)) for extent in shape]
    return te.compute(extents, lambda *at: element(*map(_index, at)).expr, name)


def sums(
    name: str, shape: Sequence[Index], over: Mapping[str, Index], term: Element, dtype: str
) -> Any:
    """The sums of `term(*position, *summed)`, over axes with these names and extents."""

    def in_loops(*at: Value) -> Value:
        total = ir.var(0, dtype)
        for summed in positions(list(over.values())):
            total += term(*at, *summed)
        return total

    if ir.is_recording():
        return in_loops
    axes = [
        te.reduce_axis((ir.constant(0).expr, ir.as_value(n).expr), key) for key, n in over.items()
    ]
    summed = [_index(axis.var) for axis in axes]
    return stage(name, shape, lambda *at: Value(te.sum(term(*at, *summed).expr, axes)))


def checked(tensor: Any, check: Callable[[Memory], None]) -> Any:
    """`tensor`, once `check` has had the chance to raise. In TE that is a copy, made on the CPU."""
    if isinstance(tensor, Memory):
        check(tensor)
        return tensor

    def copy() -> None:
        check(source := ir.argument(given, "given"))
        ir.argument(result, "checked").flatten().assign(source.flatten())

    given, result = (
        compat.buffer(tensor.shape, str(tensor.dtype), n) for n in ("given", "checked")
    )
    buffers = {"in_buffers": [given], "out_buffers": [result]}
    return te.extern(
        [tensor.shape], [tensor], lambda *_: ir.record(copy), name="checked", **buffers
    )


def positions(shape: Sequence[Index]) -> Iterator[tuple[Value, ...]]:
    """A loop nest over a shape."""
    if not shape:
        yield ()
        return
    for first in ir.loop(shape[0]):
        for rest in positions(shape[1:]):
            yield first, *rest


def _index(variable: compat.Expr) -> Value:
    return Value(variable).astype(ir.INDEX)
