"""The pass that lowers Relax's own operators, and this package's, to this package's kernels."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tvm
from tvm import relax

from ... import ops
from ...core.nodes import PREFIX
from ...core.operands import SignatureError
from ...core.operator import Call
from ...ir.compat import Target
from ...ops.detection.all_class import AllClassNms
from .. import routing
from . import nodes
from .importing.dynamic import Dynamic
from .lowering import has_shape, is_tensor, lower, spec_of, specs_of, target_of

_NONZERO = "relax.nonzero"


def _by_name(describe: Callable[..., Call], node: Any) -> Call:
    """For an operator whose attributes are the parameters that follow its tensors."""
    names = list(inspect.signature(describe).parameters)[len(node.args) :]
    return describe(*node.args, **{name: getattr(node.attrs, name) for name in names})


def _scan(describe: Callable[..., Call], node: Any) -> Call:
    (x,), attrs = node.args, node.attrs
    dtype = str(attrs.dtype or x.ty.dtype)
    return describe(x, attrs.axis, dtype=dtype, exclusive=attrs.exclusive)


def _all_class(node: Any) -> Call:
    return AllClassNms(output_format=str(node.attrs.output_format), stock=True), tuple(node.args)


def _resize(node: Any) -> Call | None:
    x, size = node.args
    return routing.resize(x, size.ty.values, node.attrs) if size.ty.values else None


def _take(node: Any) -> Call | None:
    operator, args = ops.gather(*node.args)
    if not is_tensor(args[1]):
        return None
    specs = specs_of(operator, args)
    operator.check(specs)
    return routing.row_lookup(args[0], args[1], specs, node.attrs.axis, str(node.attrs.mode))


def _sort(returns: str, node: Any) -> Call:
    options = node.attrs.axis, returns, getattr(node.attrs, "dtype", None)
    return routing.ranking(node.args[0], 0, *options, descending=bool(node.attrs.descending))


def _topk(node: Any) -> Call:
    options = node.attrs.axis, str(node.attrs.ret_type), node.attrs.dtype
    return routing.ranking(
        node.args[0], int(node.attrs.k), *options, descending=bool(node.attrs.largest)
    )


TRANSLATIONS: dict[str, Callable[[Any], Call | None]] = {
    "relax.cumsum": partial(_scan, ops.cumsum),
    "relax.cumprod": partial(_scan, ops.cumprod),
    "relax.vision.get_valid_counts": partial(_by_name, ops.get_valid_counts),
    "relax.vision.non_max_suppression": partial(_by_name, ops.non_max_suppression),
    "relax.vision.all_class_non_max_suppression": _all_class,
    "relax.image.resize2d": _resize,
    "relax.take": _take,
    "relax.argsort": partial(_sort, "indices"),
    "relax.sort": partial(_sort, "values"),
    "relax.topk": _topk,
    "relax.vision.roi_align": lambda node: routing.roi_align(node.args, node.attrs),
    "relax.vision.roi_pool": lambda node: routing.roi_pool(node.args, node.attrs),
    "relax.image.grid_sample": lambda node: routing.grid_sample(node.args, node.attrs),
}
SAMPLERS = "relax.vision.roi_align", "relax.vision.roi_pool", "relax.image.grid_sample"
# Relax never legalises these, but only dispatches them.
DISPATCHED = {f"relax.{name}" for name in ("cumsum", "cumprod", "argsort", "sort", "topk")}


def translate(node: Any, target: Target | None) -> Call | None:
    """The call that replaces one of Relax's own, unless that is better left to TVM."""
    try:
        call = TRANSLATIONS[node.op.name](node)
        return call if call and routing.takes_over(call[0], specs_of(*call), target) else None
    except SignatureError:
        return None


@relax.expr_functor.mutator
class _Dispatcher(relax.PyExprMutator):
    def __init__(self, module: Any, target: Target | None) -> None:
        super().__init__(module)
        self.target = target

    def visit_call_(self, node: Any) -> Any:
        node = self.visit_expr_post_order(node)
        name = node.op.name if isinstance(node.op, tvm.ir.Op) else ""
        if name not in (*TRANSLATIONS, _NONZERO) and not name.startswith(PREFIX):
            return node
        target = target_of(node.args[0], self.target) or tvm.target.Target("llvm")
        if name == _NONZERO:
            return self._nonzero(node, target)
        call = translate(node, target) if name in TRANSLATIONS else nodes.decode(node)
        return node if call is None else lower(self.builder_, call, target)

    def _nonzero(self, node: Any, target: Target) -> Any:
        (x,) = node.args
        if not has_shape(x) or not routing.compacts(math.prod(spec_of("x", x).shape), target):
            return node
        return Dynamic(self.builder_).nonzero(x, lambda call: lower(self.builder_, call, target))


@tvm.transform.module_pass(opt_level=0, name="tvo.Dispatch")
class Dispatch:
    """Lowers every call that this package has a kernel for. Run it before `LegalizeOps`.

    `target` defaults to the one in force when the pass runs, or else, as in TVM, to `llvm`.
    """

    def __init__(self, target: Any = None) -> None:
        self.target = None if target is None else tvm.target.Target(target)

    def transform_module(self, module: Any, context: Any) -> Any:
        dispatcher = _Dispatcher(module, self.target)
        for name, function in module.functions_items():
            if isinstance(function, relax.Function):
                dispatcher.builder_.update_func(name, dispatcher.visit_expr(function))
        return dispatcher.builder_.finalize()
