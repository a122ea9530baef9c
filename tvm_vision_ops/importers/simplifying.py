"""Folds an ONNX model's constants, and makes its awkward nodes plain, for either host."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import onnx
import onnx_ir
import onnxscript.optimizer
from onnx_ir.passes.common import ShapeInferencePass, initializer_deduplication
from onnxscript.rewriter import RewriteRule, _matcher

from ..core.patching import Patches
from . import plain, rolling, tested
from .plain import guards

MAX_FOLDED_ELEMENTS = 1 << 22  # enough for a grid of anchors
_EXACTLY = SimpleNamespace(isclose=lambda a, b, **tolerances: a == b)
_numbers = itertools.count()


def simplified(model: onnx.ModelProto) -> Any:
    editable = onnx_ir.from_proto(model)
    given = list(editable.graph.initializers.values())
    _optimize(editable)
    tested.require_attributes(editable)
    if rolling.roll(editable.graph):
        _optimize(editable)
    while plain.rewrite(editable):
        _optimize(editable)
    tested.require_nodes(editable)
    guards.insert(editable)
    result = onnx_ir.to_proto(editable)
    # ONNX Script's rules keep the last graph that they saw, which would keep its weights.
    for weight in (*given, *editable.graph.initializers.values()):
        weight.const_value = None
    return result


def _optimize(model: Any) -> None:
    """ONNX Script matches constants loosely, and so would take `x + 1e-9` for `x`."""
    with Patches() as patches:
        patches.attribute(_matcher, "math", _EXACTLY)
        patches.attribute(RewriteRule, "try_rewrite", _with_new_names(RewriteRule.try_rewrite))
        for module in (initializer_deduplication, onnxscript.optimizer._constant_folding):
            patches.attribute(module.logger, "disabled", True)  # they warn of what they leave alone
        limits = dict.fromkeys(("input_size_limit", "output_size_limit"), MAX_FOLDED_ELEMENTS)
        onnxscript.optimizer.optimize_ir(model, should_fold=_should_fold, **limits)
    _infer_shapes(model)


def _should_fold(node: Any) -> bool | None:
    """Anchors are often made from a ConstantOfShape, which by default is kept."""
    is_fill = node.op_type == "ConstantOfShape"
    shape = onnx_ir.convenience.get_const_tensor(node.inputs[0]) if is_fill else None
    size = 0 if shape is None else math.prod(shape.numpy().tolist())
    return 0 < size <= MAX_FOLDED_ELEMENTS or None


def _infer_shapes(model: Any) -> None:
    """ONNX Script does not follow the static extents in a shape that is partly dynamic."""
    values = (value for node in model.graph.all_nodes() for value in node.outputs)
    if not all(value.shape is not None and value.shape.is_static() for value in values):
        ShapeInferencePass(check_type=False, strict_mode=False, data_prop=True)(model)


def _with_new_names(try_rewrite: Callable[..., Any]) -> Callable[..., Any]:
    """Two rewrites may give their constants one name, and the later would replace the earlier."""

    def renaming(*args: Any, **kwargs: Any) -> Any:
        replacement = try_rewrite(*args, **kwargs)
        for constant in replacement.new_initializers if replacement else ():
            constant.name = f"{constant.name}#{next(_numbers)}"
        return replacement

    return renaming
