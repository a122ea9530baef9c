"""Dynamic reshapes as views.

Fused into its neighbours, such a reshape leaves divisions by symbolic extents in their indices, and
TVM's simplifier can then take hours.
"""

from __future__ import annotations

from typing import Any

from tvm import relax

from ....ir.compat import Expr, Target, tir
from ..lowering import has_shape


def view_reshapes(module: Any, target: Target) -> Any:
    module = module.clone()
    for name, function in module.functions_items():
        if isinstance(function, relax.Function) and "Primitive" not in function.attrs:
            module[name] = _Viewing().visit_expr(function)
    return module


@relax.expr_functor.mutator
class _Viewing(relax.PyExprMutator):
    def visit_call_(self, call: Expr) -> Expr:
        call = self.builder_.normalize(self.visit_expr_post_order(call))
        is_reshape = getattr(call.op, "name", "") == "relax.reshape" and has_shape(call)
        if not is_reshape or all(isinstance(n, tir.IntImm) for n in call.ty.shape.values):
            return call
        return relax.call_pure_packed("vm.builtin.reshape", *call.args, ty_args=call.ty)
