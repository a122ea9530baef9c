"""Relay's own operators, as calls of this package's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
from ...ops.detection.multibox import TransformLocations
from ...ops.detection.proposal import Proposal
from ...ops.sampling.deform_conv import DeformConv
from ...ops.sampling.roi_pool import CropAndResize
from .. import routing
from . import priorities
from .lowering import generic, infer_shapes, make_strategy, spec_of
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
    return routing.resize(inputs[0], attrs.size, attrs)


def _take(attrs: Any, inputs: Sequence[Any]) -> Any:
    specs = [tensor if type(tensor) is Spec else spec_of(tensor) for tensor in inputs]
    call = routing.row_lookup(inputs[0], inputs[1], specs, attrs.axis, str(attrs.mode))
    return None if int(attrs.batch_dims) else call


def _sparse_dense(attrs: Any, inputs: Sequence[Any]) -> Call:
    dense, *matrix = inputs
    a, b = (matrix, dense) if attrs.sparse_lhs else (dense, matrix)
    return ops.sparse_dot.describe(a, b, transpose_b=True)


def _topk(attrs: Any, inputs: Sequence[Any]) -> Call:
    options = attrs.axis, str(attrs.ret_type), attrs.dtype
    return routing.ranking(inputs[0], int(attrs.k), *options, descending=not attrs.is_ascend)


def _sort(returns: str, attrs: Any, inputs: Sequence[Any]) -> Call:
    options = attrs.axis, returns, attrs.dtype if returns == "indices" else None
    return routing.ranking(inputs[0], 0, *options, descending=not attrs.is_ascend)


def _proposal(attrs: Any, inputs: Sequence[Any]) -> Call:
    anchors = routing.floats(attrs.scales), routing.floats(attrs.ratios), int(attrs.feature_stride)
    rules = float(attrs.threshold), int(attrs.rpn_pre_nms_top_n), int(attrs.rpn_post_nms_top_n)
    return Proposal(*anchors, *rules, float(attrs.rpn_min_size), bool(attrs.iou_loss)), tuple(
        inputs
    )


def _transform_locations(attrs: Any, inputs: Sequence[Any]) -> Call:
    numbers = float(attrs.threshold), routing.floats(attrs.variances)
    return TransformLocations(bool(attrs.clip), *numbers, bool(attrs.keep_background)), tuple(
        inputs
    )


def _deformable(attrs: Any, inputs: Sequence[Any]) -> Any:
    layouts = str(attrs.data_layout), str(attrs.kernel_layout), str(attrs.out_layout or "NCHW")
    if layouts != ("NCHW", "OIHW", "NCHW") or str(attrs.out_dtype or "") not in (
        "",
        inputs[0].dtype,
    ):
        return None
    stride, padding, dilation = map(
        routing.integers, (attrs.strides, attrs.padding, attrs.dilation)
    )
    operator = DeformConv(stride, padding * (4 // len(padding)), dilation, starts_at_zero=True)
    return operator, (*inputs, None, None)


def _crop_and_resize(attrs: Any, inputs: Sequence[Any]) -> Any:
    is_plain = attrs.method == "bilinear" and str(attrs.out_dtype or "") in ("", inputs[0].dtype)
    if not is_plain or attrs.layout not in ("NHWC", "NCHW"):
        return None
    height, width = routing.integers(attrs.crop_size)
    options: dict[str, Any] = {"layout": str(attrs.layout), "blank": attrs.extrapolation_value}
    return CropAndResize(height, width, 1.0, 1, False, "avg", **options), tuple(inputs)


# One may give None, for a call that is left to TVM.
TRANSLATIONS: dict[str, Callable[[Any, Sequence[Any]], Any]] = {
    "cumsum": partial(_scan, ops.cumsum),
    "cumprod": partial(_scan, ops.cumprod),
    "vision.get_valid_counts": _get_valid_counts,
    "vision.non_max_suppression": _non_max_suppression,
    "vision.all_class_non_max_suppression": _all_class,
    "vision.regular_non_max_suppression": _regular,
    "image.resize2d": _resize,
    "nn.sparse_dense": _sparse_dense,
    "take": _take,
    "topk": _topk,
    "argsort": partial(_sort, "indices"),
    "sort": partial(_sort, "values"),
    "vision.proposal": _proposal,
    "vision.multibox_transform_loc": _transform_locations,
    "vision.roi_align": lambda attrs, inputs: routing.roi_align(inputs, attrs),
    "vision.roi_pool": lambda attrs, inputs: routing.roi_pool(inputs, attrs, slack=1e-5),
    "image.grid_sample": lambda attrs, inputs: routing.grid_sample(inputs, attrs),
    "image.crop_and_resize": _crop_and_resize,
    "nn.deformable_conv2d": _deformable,
}
SAMPLERS = ["vision.roi_align", "vision.roi_pool", "image.grid_sample", "image.crop_and_resize"]
SAMPLERS += ["nn.deformable_conv2d"]
# Relay would fuse these with their neighbours, so first the calls become nodes of this package's.
FUSABLE = ["image.resize2d", "nn.sparse_dense", "take", *SAMPLERS]
# Relay's shape functions for these are missing, fail, or overlook that a scan may flatten.
WITHOUT_SHAPES = (
    "cumsum",
    "cumprod",
    "vision.regular_non_max_suppression",
    "vision.proposal",
    "vision.multibox_transform_loc",
)


def _taken_over(name: str, attrs: Any, types: Sequence[Any], target: Target) -> Call | None:
    """The call, on types, that replaces one of Relay's own, unless that is better left to TVM."""
    try:
        call: Call | None = TRANSLATIONS[name](attrs, [spec_of(tensor) for tensor in types])
    except SignatureError:
        return None
    return call if call and routing.takes_over(*call, target) else None


def replacement(
    name: str, attrs: Any, inputs: Sequence[Any], types: Sequence[Any], target: Target
) -> Call | None:
    """`_taken_over`, on expressions. The last of `types` is the result's."""
    given, tensors = types[: len(inputs)], iter(inputs)
    call = _taken_over(name, attrs, given, target)
    if not call or (target and priorities.is_outranked(name, attrs, given, types[-1], target)):
        return None
    return call[0], tuple(next(tensors) if type(arg) is Spec else arg for arg in call[1])


def rewriting(name: str, stock: Any) -> Any:
    def legalize(attrs: Any, inputs: Sequence[Any], types: Sequence[Any]) -> Any:
        call = replacement(name, attrs, inputs, types, tvm.target.Target.current())
        return make_node(call) if call else stock and stock(attrs, inputs, types)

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
