"""What the definition of a regular operator is written in: tensors, each given by its elements.

On TE tensors each stage is a `te.compute`. On a kernel's `Memory` it is evaluated where it is read,
so the same definition also runs as a plain loop nest with no buffer between its stages.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from tvm import te

from .. import ir
from ..ir import Index, Memory, Value, compat
from .extents import folded

type Element = Callable[..., Value]
type Several = Callable[..., Sequence[Value]]
type Terms = tuple[Sequence[Value], Element]  # their extents, and the term at a position


def extent_expr(extent: Index, index_dtype: str = ir.INDEX) -> compat.Expr:
    """An extent as TVM writes it in a shape. A widened variable gets its own type back."""
    if not isinstance(extent, Value):
        return compat.tir.IntImm(index_dtype if extent < 2**31 else ir.INDEX, extent)
    return extent.expr.value if isinstance(extent.expr, compat.tir.Cast) else extent.expr


def shape_of(tensor: Any) -> list[Value]:
    is_te = isinstance(tensor, te.Tensor)
    return [(Value(n) if is_te else ir.as_value(n)).astype(ir.INDEX) for n in tensor.shape]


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


def several(name: str, shape: Sequence[Index], elements: Several) -> Several:
    """Tensors of one shape that are computed together. The result reads them at a position."""
    if ir.is_recording():
        return elements
    extents = [extent_expr(folded(extent)) for extent in shape]
    tensors = te.compute(extents, lambda *at: [n.expr for n in elements(*map(_index, at))], name)
    return lambda *at: [read(tensor, *at) for tensor in tensors]


def sums(
    name: str, shape: Sequence[Index], over: Mapping[str, Index], term: Element, dtype: str
) -> Any:
    """The sums of `term(*position, *summed)`, over axes with these names and extents."""
    return ragged(name, shape, over, lambda *at: ((), partial(term, *at)), dtype)


def ragged(
    name: str,
    shape: Sequence[Index],
    bounds: Mapping[str, Index],
    terms: Callable[..., Terms],
    dtype: str,
    *,
    largest: bool = False,
) -> Any:
    """Sums, or maxima, of as many terms as `terms(*position)` says, which are within `bounds`."""
    neutral = float(np.finfo(dtype).min) if largest else 0

    def in_loops(*at: Value) -> Value:
        (extents, term), total = terms(*at), ir.var(neutral, dtype)
        for summed in positions(extents or list(bounds.values())):
            total.set(
                ir.maximum(ir.let(term(*summed)), total) if largest else total + term(*summed)
            )
        return total

    def in_te(*at: Value) -> Value:
        (extents, term), summed = terms(*at), [_index(axis.var) for axis in axes]
        value = term(*summed)
        for index, extent in zip(summed, extents, strict=False):
            value = ir.select(index < extent, value, neutral)
        return Value((te.max if largest else te.sum)(value.expr, axes))

    if ir.is_recording():
        return in_loops
    ends = {key: (ir.constant(0).expr, ir.as_value(n).expr) for key, n in bounds.items()}
    axes = [te.reduce_axis(pair, key) for key, pair in ends.items()]
    return stage(name, shape, in_te)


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


def unravelled(place: Value, shape: Sequence[Index]) -> list[Value]:
    """The position of the element at `place` of the flattened tensor."""
    position = []
    for extent in shape[:0:-1]:
        position.append(ir.let(place % extent))
        place = ir.let(place // extent)
    return [place, *position[::-1]]


def _index(variable: compat.Expr) -> Value:
    return Value(variable).astype(ir.INDEX)
