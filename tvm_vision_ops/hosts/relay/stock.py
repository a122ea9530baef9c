"""Relay's own operators, as calls of this package's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import tvm

from ... import ops
from ...core.operands import SignatureError, Spec
from ...core.operator import Call
from ...ir.compat import Target
from ...ops.detection.all_class import AllClassNms
from ...ops.detection.combined import RegularNms
from .. import routing
from . import priorities
from .lowering import Translate, generic, infer_shapes, make_strategy, spec_of
from .nodes import make_node


def _scan(describe: Any, attrs: Any, inputs: Sequence[Any]) -> Call:
    axis = None if attrs.axis is None else int(attrs.axis)
    dtype = str(attrs.dtype) or inputs[0].dtype
    call: Call = describe(inputs[0], axis, dtype=dtype, exclusive=bool(attrs.exclusive))
    return call


def _get_valid_counts(attrs: Any, inputs: Sequence[Any]) -> Call:
    threshold = inputs[1] if attrs.score_threshold is None else attrs.score_threshold.value
    return ops.get_valid_counts.describe(inputs[0], threshold, attrs.id_index, attrs.score_index)


def _non_max_suppression(attrs: Any, inputs: Sequence[Any]) -> Call:
    options = {key: attrs[key] for key in attrs.keys()}  # noqa: SIM118
    operator, args = ops.non_max_suppression.describe(*inputs, **options)
    return replace(operator, relay=True), args  # type: ignore[call-arg]


def _all_class(attrs: Any, inputs: Sequence[Any]) -> Call:
    return AllClassNms(output_format=str(attrs.output_format), stock=True), tuple(inputs)


def _regular(attrs: Any, inputs: Sequence[Any]) -> Call:
    operator = RegularNms(int(attrs.max_detections), num_classes=int(attrs.num_classes))
    numbers = attrs.max_detections_per_class, attrs.iou_threshold, attrs.score_threshold
    return operator, (*inputs, *numbers)


def _resize(attrs: Any, inputs: Sequence[Any]) -> Any:
    return routing.area_resize(inputs[0], attrs.size, attrs)


def _take(attrs: Any, inputs: Sequence[Any]) -> Any:
    specs = [tensor if type(tensor) is Spec else spec_of(tensor) for tensor in inputs]
    call = routing.row_lookup(inputs[0], inputs[1], specs, attrs.axis, str(attrs.mode))
    return None if int(attrs.batch_dims) else call


def _sparse_dense(attrs: Any, inputs: Sequence[Any]) -> Call:
    dense, *matrix = inputs
    a, b = (matrix, dense) if attrs.sparse_lhs else (dense, matrix)
    return ops.sparse_dot.describe(a, b, transpose_b=True)


TRANSLATIONS: dict[str, Translate] = {
    "cumsum": partial(_scan, ops.cumsum),
    "cumprod": partial(_scan, ops.cumprod),
    "vision.get_valid_counts": _get_valid_counts,
    "vision.non_max_suppression": _non_max_suppression,
    "vision.all_class_non_max_suppression": _all_class,
    "vision.regular_non_max_suppression": _regular,
    "image.resize2d": _resize,
    "nn.sparse_dense": _sparse_dense,
    "take": _take,
}
# Relay would fuse these with their neighbours, so first the calls become nodes of this package's.
FUSABLE = ("image.resize2d", "nn.sparse_dense", "take")
# Relay's own shape functions for these fail, or overlook that a scan with no axis flattens.
WITHOUT_SHAPES = ("cumsum", "cumprod", "vision.regular_non_max_suppression")


def _taken_over(name: str, attrs: Any, types: Sequence[Any], target: Target) -> Call | None:
    """The call, on types, that replaces one of Relay's own, unless that is better left to TVM."""
    try:
        call = TRANSLATIONS[name](attrs, [spec_of(tensor) for tensor in types])
    except SignatureError:
        return None
    return call if call and routing.takes_over(*call, target) else None


def rewriting(name: str, stock: Any) -> Any:
    def legalize(attrs: Any, inputs: Sequence[Any], types: Sequence[Any]) -> Any:
        given, target = types[: len(inputs)], tvm.target.Target.current()
        call = _taken_over(name, attrs, given, target)
        if call and not (target and priorities.is_outranked(name, attrs, given, types[-1], target)):
            tensors = iter(inputs)
            return make_node(
                (call[0], tuple(next(tensors) if type(a) is Spec else a for a in call[1]))
            )
        return stock and stock(attrs, inputs, types)

    return legalize


def routing_strategy(name: str, stock: Any) -> Any:
    def choose(attrs: Any, inputs: Sequence[Any], out_type: Any, target: Target) -> Any:
        if call := _taken_over(name, attrs, inputs, target):
            theirs = priorities.outranking(stock, attrs, inputs, out_type, target)
            return make_strategy(TRANSLATIONS[name], call[0].name, target, theirs)
        return stock(attrs, inputs, out_type, target)

    return generic(choose, f"tvo.stock.{name}_strategy")


def shape_function(name: str, stock: Any) -> Any:
    return partial(infer_shapes, TRANSLATIONS[name])
