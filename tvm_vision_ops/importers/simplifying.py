"""Folds an ONNX model's constants, and makes its awkward nodes plain, for either host."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import onnx
import onnx_ir
import onnxscript.optimizer
from onnxscript.rewriter import _matcher

from ..core.patching import Patches
from . import plain, tested
from .plain import guards

MAX_FOLDED_ELEMENTS = 1 << 22  # enough for a grid of anchors
_EXACTLY = SimpleNamespace(isclose=lambda a, b, **tolerances: a == b)


def simplified(model: onnx.ModelProto) -> Any:
    editable = onnx_ir.from_proto(model)
    given = list(editable.graph.initializers.values())
    _optimize(editable)
    tested.require_attributes(editable)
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
        onnxscript.optimizer.optimize(
            model, input_size_limit=MAX_FOLDED_ELEMENTS, output_size_limit=MAX_FOLDED_ELEMENTS
        )
