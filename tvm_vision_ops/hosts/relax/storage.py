"""Relax's memory plan may reuse, after an `If`, storage that only one of its branches allocates."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relax

from ...ir.compat import Expr


@tvm.transform.module_pass(opt_level=0, name="tvo.ScopeStorage")
def scope_storage(module: Any, context: Any) -> Any:
    """Allocates such storage again where it is next used."""
    module = module.clone()
    for name, function in module.functions_items():
        blocks = function.body.blocks if isinstance(function, relax.Function) else ()
        if any(isinstance(b.value, relax.If) for block in blocks for b in block.bindings):
            module[name] = _Scoping(module).visit_expr(function)
    return module


@relax.expr_functor.mutator
class _Scoping(relax.PyExprMutator):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.allocations: dict[Expr, Expr] = {}  # the call that each storage first came from
        self.visible: dict[Expr, Expr] = {}  # what stands for it in this scope

    def visit_seq_expr_(self, sequence: Expr) -> Expr:
        outer = dict(self.visible)
        changed = super().visit_seq_expr_(sequence)
        self.visible = outer
        return changed

    def visit_var_binding_(self, binding: Any) -> None:
        if getattr(getattr(binding.value, "op", None), "name", "") == "relax.memory.alloc_storage":
            self.allocations[binding.var] = binding.value
        else:
            super().visit_var_binding_(binding)

    def visit_var_(self, var: Expr) -> Expr:
        if var in self.allocations and var not in self.visible:
            self.visible[var] = self.builder_.emit(self.allocations[var], "storage")
        return self.visible[var] if var in self.allocations else super().visit_var_(var)
