"""Names for extents that are not known until run time.

Relax lowers an operator only if each extent of its tensors has a name. Exporters, though, compute
shapes in small integer tensors. So the formula for each element of those is followed here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tvm
from tvm import relax

from .... import ir
from ....core.interop import Array
from ....core.lowering import listing
from ....core.operands import Spec
from ....core.stages import extent_expr
from ....importers.formulas import MAX_FOLLOWED_ELEMENTS, objects
from ....ir import Index, Value
from ....ir.compat import Expr, tir
from ..blocks import hide
from ..lowering import has_shape

_MAX_EXTENT = 1 << 48
_BIAS = 1 << 40  # Relax takes each name to be positive, which a number from a tensor need not be


def is_constant(expr: Expr) -> bool:
    return isinstance(expr, tvm.ir.GenericConst)


def is_tensor(value: Any) -> bool:
    return isinstance(getattr(value, "ty", None), relax.TensorType)


def dtype_of(tensor: Expr) -> str:
    return str(tensor.ty.dtype)


class Shapes:
    def __init__(self, builder: Any) -> None:
        self.builder, self._analyzer = builder, tvm.sym.Analyzer()
        self._formulas: dict[Expr, Array] = {}  # of tensors: integers and `Value`s
        self._shaped: dict[Expr, Expr] = {}
        self._names: list[tuple[Expr, Value]] = []
        self._bounded: set[Expr] = set()

    @contextmanager
    def branch(self) -> Iterator[None]:
        """What is named inside is not known after."""
        before = dict(self._formulas), dict(self._shaped), list(self._names)
        yield
        self._formulas, self._shaped, self._names = before

    def shaped(self, tensor: Expr) -> Expr:
        """`tensor` as a variable or a constant, with an integer or a name for each extent."""
        if tensor not in self._shaped:
            result = self.builder.normalize(tensor)
            if not (is_constant(result) or isinstance(result, relax.Var)):
                result = self.builder.emit(result)
            if not has_shape(result):
                if result.ty.ndim < 0:
                    raise ValueError("the rank of a tensor depends on the data")
                result = self.assume(result, [self.fresh() for _ in range(result.ty.ndim)])
            elif not all(isinstance(n, (tir.IntImm, tir.Var)) for n in result.ty.shape.values):
                result = self.assume(result, Spec.of(result.ty.shape.values, "").shape)
            self._shaped[tensor] = result
        return self._shaped[tensor]

    def assume(self, tensor: Expr, extents: Sequence[Index]) -> Expr:
        """`tensor`, checked at run time to have these extents. A fresh one takes what it finds."""
        return self.builder.match_cast(
            tensor, relax.TensorType(self.shape(extents), dtype_of(tensor))
        )

    def of(self, tensor: Expr) -> list[Index]:
        extents = Spec.of(self.shaped(tensor).ty.shape.values, "").shape
        return [self._bound(n) if isinstance(n, Value) else n for n in extents]

    def fresh(self) -> Value:
        return self._bound(Value(tir.Var("n", ir.INDEX)))

    def _bound(self, extent: Value) -> Value:
        if extent.expr not in self._bounded:
            self._bounded.add(extent.expr)
            whole = tvm.ir.Range(ir.constant(0).expr, ir.constant(_MAX_EXTENT).expr)
            self._analyzer.bind(extent.expr, whole)
        return extent

    def simplify(self, formula: Any) -> Index:
        if not isinstance(formula, Value):
            return int(formula)
        simple = Value(self._analyzer.simplify(formula.astype(ir.INDEX).expr))
        return simple if simple.static is None else simple.static

    def is_same(self, a: Index, b: Index) -> bool:
        return ir.as_value(self.simplify(ir.as_value(a) - b)).static == 0

    def shape(self, extents: Sequence[Index]) -> Expr:
        """A shape with a name for each formula. Equal formulas get the same one."""
        return relax.ShapeExpr([extent_expr(self._named(self.simplify(n))) for n in extents])

    def _named(self, extent: Index) -> Index:
        if not isinstance(extent, Value) or isinstance(extent.expr, tir.Var):
            return extent
        for formula, name in self._names:
            if self._analyzer.can_prove_equal(formula, extent.expr):
                return name
        self._names.append((extent.expr, name := self.fresh()))
        hidden = self.builder.emit(hide(relax.ShapeExpr([extent.expr])))
        self.builder.match_cast(hidden, relax.ShapeType([name.expr]))
        return name

    def formulas(self, tensor: Expr) -> Array | None:
        """The elements of a small integer tensor, if they are known."""
        if not is_constant(tensor):
            return self._formulas.get(tensor)
        array = tensor.value.numpy()
        is_followed = array.dtype.kind in "iub" and array.size <= MAX_FOLLOWED_ELEMENTS
        return array.astype("int64").astype(object) if is_followed else None

    def integers(self, tensor: Expr) -> list[Index]:
        """The elements of a tensor that a shape depends on. If need be, they are read from it."""
        if (known := self.formulas(tensor)) is not None:
            return list(known.ravel())
        extents = self.of(tensor)
        if not all(isinstance(n, int) for n in extents):
            raise ValueError("the rank of the result depends on the data")
        flat = relax.op.reshape(relax.op.astype(tensor, ir.INDEX), [math.prod(extents)])
        least, most = (relax.const(n, ir.INDEX) for n in (-_BIAS, _BIAS))
        biased = relax.op.minimum(relax.op.maximum(flat, least), most) + most
        return [name - _BIAS for name in self.counts(biased)]

    def counts(self, vector: Expr) -> list[Value]:
        """Names for the elements of a vector, of which none is negative."""
        vector = self.shaped(relax.op.astype(vector, ir.INDEX))
        names = [self.fresh() for _ in range(int(vector.ty.shape.values[0]))]
        shape = self.builder.emit(relax.op.tensor_to_shape(vector))
        self.builder.match_cast(shape, relax.ShapeType([name.expr for name in names]))
        return names

    def stage(self, define: Callable[..., Any], *args: Any, numbers: Sequence[Index]) -> Expr:
        """`define(*args, numbers)` in TE. Relax cannot fuse a stage that is passed formulas."""
        attrs = {"op_pattern": 8} if any(isinstance(n, Value) for n in numbers) else {}
        formulas = [ir.as_value(n).expr for n in numbers]
        return self.builder.emit_te(define, *args, formulas, primfunc_attrs=attrs)

    def tensor(self, formulas: Any, dtype: str) -> Expr:
        """The reverse of `formulas`."""
        array = formulas if isinstance(formulas, np.ndarray) else objects([formulas]).reshape(())
        elements = [self.simplify(formula) for formula in array.ravel()]
        if all(isinstance(element, int) for element in elements):
            return relax.const(
                np.array(elements, "int64").astype(dtype).reshape(array.shape), dtype
            )
        flat = self.stage(_listing, numbers=elements)
        tensor = self.builder.emit(relax.op.astype(relax.op.reshape(flat, array.shape), dtype))
        self._formulas[tensor] = objects(elements).reshape(array.shape)
        return tensor


def _listing(elements: Sequence[Expr]) -> Any:
    return listing([Value(element) for element in elements])
