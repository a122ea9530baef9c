"""What an imported module needs before Relax can compile it correctly."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import tvm
from tvm import relax

from .... import ir
from ....ir import Value
from ....ir.compat import Expr, tir
from ..blocks import confined
from ..lowering import has_shape
from .shapes import dtype_of, is_tensor

# What each reduction makes of no elements.
_OF_NOTHING = {"sum": 0, "matmul": 0, "einsum": 0, "prod": 1, "max": -math.inf, "min": math.inf}
_OF_NOTHING |= dict.fromkeys(("mean", "variance", "std"), math.nan)


def finish(module: Any) -> Any:
    module = relax.transform.DeadCodeElimination(["main"])(module)
    empties = _Empties(module)
    main = empties.visit_expr(module["main"])
    module = empties.builder_.get()
    module["main"] = main
    module["main"] = _in_blocks(relax.transform.ToNonDataflow()(module)["main"])
    return module


@relax.expr_functor.mutator
class _Empties(relax.PyExprMutator):
    def visit_generic_const_(self, constant: Expr) -> Expr:
        """An empty constant cannot be saved, so it becomes a view, which is never folded."""
        if not is_tensor(constant) or math.prod(constant.value.shape):
            return constant
        one = relax.const(np.zeros(1, dtype_of(constant)), dtype_of(constant))
        return self.builder_.emit(relax.op.memory.view(one, constant.ty.shape))

    def visit_call_(self, call: Expr) -> Expr:
        """Along an empty axis, Relax's reductions leave their result uninitialised."""
        call = self.visit_expr_post_order(call)
        name = getattr(call.op, "name", "").removeprefix("relax.")
        if name not in _OF_NOTHING:
            return call
        operands = list(call.args[0].fields) if name == "einsum" else [call.args[0]]
        axes = [-1] if name == "matmul" else getattr(call.attrs, "axis", None)
        if not any(_may_be_empty(x, axes) for x in operands):
            return call
        blank = relax.const(_nearest(_OF_NOTHING[name], dtype_of(call)), dtype_of(call))
        # Given only their shapes, it does not make a planned layer convert its operands' layout.
        shapes = [list(x.ty.shape.values) if has_shape(x) else x for x in operands]
        reduced, opaque = self.builder_.emit(call), {"op_pattern": 8}
        return self.builder_.call_te(_unless_empty, reduced, blank, *shapes, primfunc_attrs=opaque)


def _may_be_empty(x: Expr, axes: Any) -> bool:
    extents = list(x.ty.shape.values) if has_shape(x) else []
    reduced = [extents[int(axis)] for axis in axes] if axes and extents else extents
    return not all(isinstance(n, tir.IntImm) and n.value for n in reduced)


def _nearest(number: float, dtype: str) -> float:
    if "float" in dtype:
        return number
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return 0 if math.isnan(number) else min(max(number, low), high)


def _unless_empty(reduced: Any, blank: Any, *operands: Any) -> Any:
    extents = (Value(n) for x in operands for n in getattr(x, "shape", x))
    is_empty = math.prod(extents, start=ir.constant(1)) == 0
    return tvm.te.compute(
        reduced.shape, lambda *at: tir.Select(is_empty.expr, blank(), reduced(*at))
    )


def _in_blocks(main: Any) -> Any:
    """`main`, with dataflow blocks between the places where extents are named.

    Within a block, Relax's fusion reorders calls by their tensors alone, and may use a name early.
    """
    runs = itertools.groupby(
        (binding for block in main.body.blocks for binding in block.bindings),
        lambda binding: isinstance(binding, relax.MatchCast) or isinstance(binding.value, relax.If),
    )
    kinds = {True: relax.BindingBlock, False: relax.DataflowBlock}
    body = relax.SeqExpr([kinds[is_barrier](list(run)) for is_barrier, run in runs], main.body.body)
    return confined(relax.Function(main.params, body, main.ret_ty, main.is_pure, main.attrs))
