"""The operators that surround an NMS, on shapes that depend on the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from .... import ir, ops
from ....core.operator import Call, Operator
from ....importers.formulas import MAX_FOLLOWED_ELEMENTS
from ....importers.slices import span
from ....ir import Index, Value
from ....ir.compat import Expr
from ..nodes import make_node
from .shapes import Shapes, dtype_of, is_constant

MIN_WINDOW_BYTES = 1 << 16
_ALIGNMENT = 64  # that TVM's kernels count on
_Element = Callable[[Any, list[Value], list[Value]], Value]


class Dynamic(Shapes):
    def kept(self, call: Call) -> Expr:
        """The rows that an NMS keeps."""
        rows = self.builder.emit(self.builder.emit(make_node(call))[0])
        return self.assume(rows, (self.fresh(), 3)[: rows.ty.ndim])

    def channels_last(self, operator: Operator, x: Expr, *rest: Expr) -> Expr:
        """An operator of channels-last images, on and for channels-first ones."""
        result = make_node((operator, (self.transposed(x, [0, 2, 3, 1]), *rest)))
        return self.transposed(self.shaped(result), [0, 3, 1, 2])

    def compute(
        self, extents: Sequence[Index], element: _Element, x: Expr, numbers: Sequence[Index] = ()
    ) -> Expr:
        """A tensor whose elements are `element(x, position, numbers)`."""

        def stage(x: Any, shape: Any, numbers: Any) -> Any:
            known = [Value(number) for number in numbers]
            return tvm.te.compute(shape, lambda *at: element(x, list(map(Value, at)), known).expr)

        return self.stage(stage, self.shaped(x), list(self.shape(extents).values), numbers=numbers)

    def reshape(self, x: Expr, extents: Sequence[Index], *, is_from_data: bool = False) -> Expr:
        """An extent of -1 takes what the others leave. From the data, any of them may be that."""

        def unless_open(extent: Index, other: Index) -> Index:
            if is_from_data and isinstance(extent, Value):
                return ir.select(extent < 0, other, extent)
            return other if self.is_same(extent, -1) else extent

        given = math.prod(unless_open(n, 1) for n in extents)
        rest = ir.as_value(math.prod(self.of(x))) // ir.maximum(given, 1)
        shape = self.shape([unless_open(n, rest) for n in extents])
        return self.builder.emit(relax.op.reshape(self.shaped(x), shape))

    def aligned(self, tensors: Sequence[Expr], but: int | None = None) -> list[Expr]:
        """Operands of an elementwise operator, or of a concatenation along the axis `but`.

        Extents that must be equal get one name. Only a constant 1 is taken to broadcast.
        """
        shapes = [self.of(tensor) for tensor in tensors]
        for axis in range(-max(map(len, shapes)), 0):
            having = [shape for shape in shapes if len(shape) >= -axis]
            if but is None:
                having = [shape for shape in having if not self.is_same(shape[axis], 1)]
            elif but % len(shapes[0]) == axis % len(shapes[0]):
                continue
            for shape in having:
                common = min((s[axis] for s in having), key=lambda n: isinstance(n, Value))
                shape[axis] = common if isinstance(shape[axis], Value) else shape[axis]
        return [
            self.shaped(x) if all(map(self.is_same, shape, self.of(x))) else self.assume(x, shape)
            for x, shape in zip(tensors, shapes, strict=True)
        ]

    def expand(self, x: Expr, extents: Sequence[Index]) -> Expr:
        own = self.of(x)
        rank = max(len(own), len(extents))
        ones: list[Index] = [1] * rank
        pairs = zip(*([*ones, *shape][len(shape) :] for shape in (own, extents)), strict=True)
        shape: list[Any] = [
            a if self.is_same(b, 1) or self.is_same(a, b) else _unless_one(a, b) for a, b in pairs
        ]

        if is_constant(x) and _is_small(shape):  # it may be part of another shape
            return relax.const(np.broadcast_to(x.value.numpy(), shape).copy(), dtype_of(x))

        def element(x: Any, at: list[Value], own: list[Value]) -> Value:
            return _read(
                x, [ir.minimum(i, n - 1) for i, n in zip(at[rank - len(own) :], own, strict=True)]
            )

        return self.compute(shape, element, x, own)

    def tile(self, x: Expr, repeats: Sequence[Index]) -> Expr:
        """Tiles by a broadcast. A loop with remainders is wrong on LLVM 22 with AVX-512."""
        pairs = list(zip(repeats, self.of(x), strict=True))
        spread = self.reshape(x, [n for _, own in pairs for n in (1, own)])
        copies = self.expand(spread, [n for pair in pairs for n in pair])
        return self.reshape(copies, [count * own for count, own in pairs])

    def slice(self, x: Expr, bounds: dict[int, tuple[Index, Index, int]]) -> Expr:
        """`bounds` has a (start, end, step) for some axes, with Python's meaning."""
        shape = self.of(x)
        starts: list[Index] = [0] * len(shape)
        steps = [1] * len(shape)
        for axis, (start, end, step) in bounds.items():
            (starts[axis], shape[axis]), steps[axis] = span(shape[axis], start, end, step), step

        starts, shape = (list(map(self.simplify, numbers)) for numbers in (starts, shape))
        if any(self.is_same(n, 0) for n in shape):  # on a GPU, its kernel would have no guard
            return self.builder.emit(relax.op.memory.view(self.shaped(x), self.shape(shape)))
        if set(steps) == {1} and (window := self._window(x, starts, shape)) is not None:
            return window
        whole, axes = self.of(x), [axis % len(shape) for axis in bounds]
        cuts: list[Any] = [(starts[i], shape[i], steps[i], whole[i]) for i in axes]
        if cuts and all(isinstance(n, int) and n >= 0 for cut in cuts for n in cut):
            firsts, ends, strides = zip(
                *((a, a + (n - 1) * s + 1, s) for a, n, s, _ in cuts), strict=True
            )
            return self.shaped(relax.op.strided_slice(self.shaped(x), axes, firsts, ends, strides))

        def element(x: Any, at: list[Value], starts: list[Value]) -> Value:
            return _read(x, [s + i * step for s, i, step in zip(starts, at, steps, strict=True)])

        return self.compute(shape, element, x, starts)

    def _window(self, x: Expr, starts: list[Any], shape: list[Any]) -> Expr | None:
        """A slice without a copy, if it is large and in one piece, as a head's scores are."""
        whole: list[Any] = self.of(x)
        if not all(isinstance(n, int) for n in (*whole, *starts, *shape)):
            return None
        axis = next((i for i, n in enumerate(shape) if n != 1), 0)
        size = np.dtype(dtype_of(x)).itemsize
        offset = size * sum(start * math.prod(whole[i + 1 :]) for i, start in enumerate(starts))
        is_large = math.prod(shape) * size >= MIN_WINDOW_BYTES
        if not is_large or shape[axis + 1 :] != whole[axis + 1 :] or offset % _ALIGNMENT:
            return None
        view = relax.op.memory.view(self.shaped(x), self.shape(shape), relative_byte_offset=offset)
        return self.builder.emit(relax.op.memory.ensure_zero_offset(self.builder.emit(view)))

    def pad(self, x: Expr, before: Sequence[Index], after: Sequence[Index], filler: Expr) -> Expr:
        """A negative amount crops."""

        def stage(x: Any, filler: Any, shape: Any, before: Any) -> Any:
            def element(*at: Expr) -> Expr:
                source = [i - n for i, n in zip(at, before, strict=True)]
                tests = [(i >= 0, i < n) for i, n in zip(source, x.shape, strict=True)]
                inside = tvm.te.all(*(test for pair in tests for test in pair))
                return tvm.te.if_then_else(inside, x[tuple(source)], filler())

            return tvm.te.compute(shape, element)

        extents = [n + a + b for n, a, b in zip(self.of(x), before, after, strict=True)]
        shape = list(self.shape(extents).values)
        return self.stage(stage, self.shaped(x), self.reshape(filler, []), shape, numbers=before)

    def arange(self, start: Index, stop: Index, step: int, dtype: str) -> Expr:
        count = ir.ceil_div(ir.maximum((stop - start) * (1 if step > 0 else -1), 0), abs(step))
        first = self.tensor(start, dtype)
        return self.compute(
            [count], lambda x, at, _: _read(x, []) + (at[0] * step).astype(dtype), first
        )

    def top(self, x: Expr, count: Index, axis: int, *, largest: bool) -> list[Expr]:
        """Values and indices, best first. Of equal values the lower index comes first."""
        x = self.shaped(x)
        if isinstance(count, int) and count and isinstance(self.of(x)[axis], int):
            node = relax.op.topk(x, count, axis, largest=largest, dtype=ir.INDEX)  # for any target
        else:
            k = count if isinstance(count, int) else count.expr
            node = make_node(ops.topk(x, k, axis, largest=largest))
        results = self.builder.emit(node)
        return [self.builder.emit(results[n]) for n in (0, 1)]

    def transposed(self, x: Expr, axes: list[int]) -> Expr:
        return self.shaped(x if axes == sorted(axes) else relax.op.permute_dims(x, axes))

    def take(self, x: Expr, indices: Expr, axis: int) -> Expr:
        """Negative indices count from the end. An axis that may be empty is checked."""
        axis, rank, added = axis % x.ty.ndim, x.ty.ndim, indices.ty.ndim
        if isinstance(self.of(x)[axis], int):
            return self.shaped(relax.op.take(x, indices, axis, "wrap"))
        table = self.transposed(x, [axis, *range(axis), *range(axis + 1, rank)])
        rows = self.shaped(make_node(ops.gather(table, indices)))
        back = [*range(added, added + axis), *range(added), *range(added + axis, added + rank - 1)]
        return self.transposed(rows, back)

    def nonzero(self, x: Expr, make: Callable[[Call], Expr] = make_node) -> Expr:
        """[axes, count]. Relax's own runs in Python, which an exported library does not have."""
        shape = self.of(x) or [1]
        flags = x if dtype_of(x) == "bool" else relax.op.not_equal(x, relax.const(0, dtype_of(x)))
        rows = self.reshape(relax.op.astype(flags, "float32"), [1, math.prod(shape), 1])
        found = self.builder.emit(make(ops.get_valid_counts(rows, 0, -1, 0)))
        (count,) = self.counts(found[0])

        def element(places: Any, at: list[Value], shape: list[Value]) -> Value:
            rest, coordinate = _read(places, [0, at[1]]).astype(ir.INDEX), ir.constant(0)
            for axis, extent in reversed(list(enumerate(shape))):
                coordinate = ir.select(at[0] == axis, rest % extent if axis else rest, coordinate)
                rest = rest // extent
            return coordinate

        return self.compute([len(shape), count], element, self.builder.emit(found[2]), shape)

    def compress(self, x: Expr, mask: Expr, axis: int) -> Expr:
        """`x` where `mask` holds. The mask's axes are those of `x` from `axis` on."""
        shape, end = self.of(x), axis + mask.ty.ndim
        if mask.ty.ndim != 1:
            x = self.reshape(x, [*shape[:axis], math.prod(shape[axis:end]), *shape[end:]])
        return self.builder.emit(relax.op.take(self.shaped(x), self.places(mask), axis, "clip"))

    def places(self, mask: Expr) -> Expr:
        """Where a flattened mask holds. A mask that is used twice gives one count."""
        if (key := ("places", mask)) not in self._shaped:
            self._shaped[key] = self.reshape(self.nonzero(self.reshape(mask, [-1])), [-1])
        return self._shaped[key]


def _read(x: Any, at: Sequence[Index]) -> Value:
    return Value(x(*(ir.as_value(i).expr for i in at)))


def _is_small(shape: Sequence[Any]) -> bool:
    return all(isinstance(n, int) for n in shape) and math.prod(shape) <= MAX_FOLLOWED_ELEMENTS


def _unless_one(a: Index, b: Index) -> Index:
    """What two extents broadcast to."""
    return (b if a == 1 else a) if isinstance(a, int) else ir.select(a == 1, b, a)
