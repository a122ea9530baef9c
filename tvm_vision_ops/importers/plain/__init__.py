"""Rewrites the ONNX nodes that TVM's importers get wrong, or lack, into plainer ones.

A rule takes a `Call`, and returns its results, or None to leave the node to the host. It may also
simplify the node in place, or refuse it by raising.
"""

from __future__ import annotations

from typing import Any

from .. import errors
from . import (
    bodies,
    control,
    dtypes,
    einsum,
    elementwise,
    extents,
    movement,
    pools,
    quantised,
    reductions,
    resize,
    sampling,
    scatters,
    softmax,
    windows,
)
from .tensors import Call, calls

# Of two rules for one node, that of the earlier family comes first.
_FAMILIES = [extents, dtypes, control, einsum, elementwise, movement, pools, quantised, reductions]
_FAMILIES += [resize, sampling, scatters, softmax, windows]


def rewrite(model: Any) -> bool:
    """Rewrites a model in place. Returns whether it changed, and so may need another round.

    A node whose inputs' types are not known waits until nothing else changes.
    """
    for waits in (True, False):
        ready = (call for call in calls(model) if not call.is_final)
        if [call for call in ready if (call.is_ranked or not waits) and _rewrite(call, model)]:
            return True
    return False


def _rewrite(call: Call, model: Any) -> bool:
    with errors.naming(call.name, call.node.op_type):
        for family in _FAMILIES:
            if call.kind in family.RULES and (results := family.RULES[call.kind](call)):
                call.replace(results)
                return True
        return call.has_changed or bodies.expand(call, model)
