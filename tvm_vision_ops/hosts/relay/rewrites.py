"""Relay's own operators that become a constant, or a small graph around this package's kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relay

from ... import ops
from ...ir.compat import Expr
from ...ops.detection import multibox
from .. import routing
from .importing.dynamic import sliced
from .lowering import known, spec_of
from .nodes import make_node


def _priors(attrs: Any, inputs: Sequence[Expr], types: Sequence[Any]) -> Expr | None:
    sides: list[Any] = list(map(known, types[0].shape[2:]))
    numbers = map(routing.floats, (attrs.sizes, attrs.ratios, attrs.steps, attrs.offsets))
    if None in sides or not math.prod(sides):
        return None
    priors = relay.const(multibox.priors(sides, *numbers, clip=bool(attrs.clip)))
    return relay.copy(priors)  # Relay takes only a call in the place of a call


def _argwhere(attrs: Any, inputs: Sequence[Expr], types: Sequence[Any]) -> Expr | None:
    """`get_valid_counts` compacts the places of the elements that are not zero."""
    (x,), (shape, dtype) = inputs, spec_of(types[0])
    if not shape or not routing.compacts(math.prod(shape), tvm.target.Target.current()):
        return None
    flags = x if dtype == "bool" else relay.not_equal(x, relay.const(0, dtype))
    rows = relay.reshape(relay.cast(flags, "float32"), [1, -1, 1])
    count, _, places = make_node(ops.get_valid_counts(rows, 0, -1, 0))
    rest, extents, coordinates = (
        sliced(relay.reshape(places, [-1]), 0, 0, count),
        relay.shape_of(x),
        [],
    )
    for axis in range(len(shape) - 1, 0, -1):
        extent = relay.take(extents, relay.const(axis))
        coordinates.append(rest - rest / extent * extent)
        rest = rest / extent
    return relay.stack([rest, *coordinates[::-1]], 1)


REWRITES: dict[str, Callable[[Any, Sequence[Expr], Sequence[Any]], Expr | None]] = {
    "argwhere": _argwhere,
    "vision.multibox_prior": _priors,
}


def rewriting(name: str, stock: Any) -> Any:
    def legalize(*call: Any) -> Any:
        rewritten = REWRITES[name](*call)
        return stock and stock(*call) if rewritten is None else rewritten

    return legalize
