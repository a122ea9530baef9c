"""Which variables of a Relax function are confined to their dataflow blocks."""

from __future__ import annotations

from typing import Any

from tvm import relax

from ...ir.compat import Expr

_COPY = "vm.builtin.copy"


def confined(function: Any) -> Any:
    """`function`, with the variables marked that only their own block uses. No others are fused."""
    inner: set[Expr] = set()
    for block in function.body.blocks:
        inner -= {
            var for binding in block.bindings for var in relax.analysis.free_vars(binding.value)
        }
        if isinstance(block, relax.DataflowBlock):
            inner |= {binding.var for binding in block.bindings}
    inner -= set(relax.analysis.free_vars(function.body.body))
    return _Confine(inner).visit_expr(function)


@relax.expr_functor.mutator
class _Confine(relax.PyExprMutator):
    def __init__(self, inner: set[Expr]) -> None:
        super().__init__()
        self.inner = inner

    def visit_var_def_(self, var: Expr) -> Expr:
        return relax.DataflowVar(var.name, var.ty) if var in self.inner else var


def hide(shape: Expr) -> Expr:
    """The same shape, through a call, so that Relax does not replace a name by its formula."""
    unknown = relax.ShapeType(ndim=len(shape.values))
    return relax.call_pure_packed(_COPY, shape, ty_args=unknown)


def hidden_shape(expr: Expr | None) -> Expr | None:
    """The reverse of `hide`."""
    args = list(expr.args) if isinstance(expr, relax.Call) else []
    is_hidden = len(args) == 2 and getattr(args[0], "global_symbol", None) == _COPY
    return args[1] if is_hidden and isinstance(args[1], relax.ShapeExpr) else None
