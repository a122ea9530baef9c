"""Rewrites the ONNX nodes that TVM's importers get wrong, or lack, into plainer ones.

A rule takes a `Call`, and returns its results, or None to leave the node as it is. It may also
simplify the node's attributes in place, or refuse it by raising.
"""

from __future__ import annotations

from typing import Any

import onnx_ir

from .. import errors
from . import bodies, elementwise, movement, quantised, reductions, resize, sampling, windows
from .tensors import Call, Rule

_FAMILIES = reductions, elementwise, movement, quantised, resize, sampling, windows


def rewrite(model: Any) -> bool:
    """In place. Returns whether there are new nodes, which may fold, or need rewriting in turn."""
    has_new = False
    for node in list(onnx_ir.traversal.RecursiveGraphIterator(model.graph)):
        call = Call(node, model.opset_imports.get("", 1))
        rules: list[Rule] = [each.RULES[call.kind] for each in _FAMILIES if call.kind in each.RULES]
        with errors.naming(call.name, node.op_type):
            results = next(filter(None, (rule(call) for rule in rules if not call.is_final)), None)
            if results is not None:
                call.replace(results)
            has_new |= results is not None or bodies.expand(call, model)
    return has_new
