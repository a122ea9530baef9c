"""Rewrites that let a Relax network's plan reach further: samplers become channels-last."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relax

from ....ir.compat import Expr, Target
from ...layers import layouts
from .. import dispatch, nodes
from ..lowering import has_shape, is_tensor, spec_of

_MULTIBOX = "relax.vision.multibox_transform_loc"


def channels_last(function: Any, target: Target) -> Any:
    return _Rewriter(set(function.params), target).visit_expr(function)


@relax.expr_functor.mutator
class _Rewriter(relax.PyExprMutator):
    def __init__(self, parameters: set[Expr], target: Target) -> None:
        super().__init__()
        self.parameters, self.target = parameters, target

    def visit_call_(self, node: Any) -> Any:
        node = self.visit_expr_post_order(node)
        name = node.op.name if isinstance(node.op, tvm.ir.Op) else ""
        if name == _MULTIBOX:
            return _with_softmax_apart(node)
        if name not in (*layouts.NODES, *dispatch.SAMPLERS) or not self._suits(node):
            return node
        is_own = name in layouts.NODES
        call = nodes.decode(node) if is_own else dispatch.translate(node, self.target)
        parts = spec_of("x", node.args[0]), nodes.make_node, relax.op.permute_dims
        changed = layouts.channels_last(call, *parts) if call else None
        return node if changed is None else changed

    def _suits(self, node: Any) -> bool:
        """Whether its image is computed in this function, and its shapes are known."""
        is_computed = isinstance(node.args[0], relax.Var) and node.args[0] not in self.parameters
        return is_computed and all(map(has_shape, filter(is_tensor, node.args)))


def _with_softmax_apart(node: Expr) -> Expr:
    """That is a layer, and nearly all of the work. The rest is elementwise."""
    (scores, *rest), attrs = node.args, node.attrs
    if not attrs.apply_softmax:
        return node
    options = {name: getattr(attrs, name) for name in ("clip", "threshold", "keep_background")}
    return relax.op.vision.multibox_transform_loc(
        relax.op.nn.softmax(scores, 1),
        *rest,
        variances=list(map(float, attrs.variances)),
        apply_softmax=False,
        **options,
    )
