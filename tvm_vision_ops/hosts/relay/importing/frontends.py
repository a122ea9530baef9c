"""What `enable()` adds to Relay's importers for torch and TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any

from tvm import relay
from tvm.relay.frontend import pytorch, tensorflow_ops
from tvm.relay.frontend.common import infer_value

from .... import ops
from ....core.patching import Patches
from ....ir.compat import Expr
from ....ops.sampling.deform_conv import from_torchvision
from ....ops.sampling.roi_align import RoiAlign
from ..nodes import make_node
from .dynamic import channels_last, kept, sliced


def extend(patches: Patches) -> None:
    for convert in (_cumsum, _deform_conv2d, _nms, _roi_align):
        patches.attribute(pytorch.PyTorchOpConverter, convert.__name__.removeprefix("_"), convert)
    patches.wrap(pytorch.PyTorchOpConverter, "index", _with_negative_indices)
    patches.item(tensorflow_ops._convert_map, "ResizeArea", _resize_area)
    for version in range(2, 6):
        name = f"NonMaxSuppressionV{version}"
        patches.item(tensorflow_ops._convert_map, name, partial(_tensorflow_nms, version))


def _nms(converter: Any, inputs: Any, input_types: Any) -> Expr:
    """Relay's own shifts the scores, which merges close ones, and suppresses at the threshold."""
    return kept(ops.nms(*inputs))


def _cumsum(converter: Any, inputs: Any, input_types: Any) -> Expr:
    """Relay's own does not widen integers, so that bytes wrap."""
    x, axis, dtype = inputs
    usual = input_types[0] if "float" in input_types[0] else "int64"
    return relay.cumsum(x, axis, usual if dtype is None else pytorch._convert_dtype_value(dtype))


def _with_negative_indices(convert: Callable[..., Expr]) -> Callable[..., Expr]:
    """Relay's own reads before the tensor, where torch counts from the end."""

    def index(converter: Any, inputs: Any, input_types: Any) -> Expr:
        x, indices = inputs

        def from_start(axis: int, given: Expr | None) -> Expr | None:
            if given is None or (dtype := converter.infer_type(given).dtype) in ("bool", "uint8"):
                return given
            extent = relay.take(relay.shape_of(x, dtype), relay.const(axis))
            return given + extent * relay.cast(given < relay.const(0, dtype), dtype)

        return convert(converter, [x, list(starmap(from_start, enumerate(indices)))], input_types)

    return index


def _deform_conv2d(converter: Any, inputs: Any, input_types: Any) -> Expr:
    """Relay's own drops the mask."""
    return make_node(from_torchvision(*inputs))


def _roi_align(converter: Any, inputs: Any, input_types: Any) -> Expr:
    x, rois, scale, height, width, ratio, is_aligned = inputs
    kernel = RoiAlign(height, width, scale, max(ratio, 0), bool(is_aligned), "avg")
    return channels_last(kernel, x, rois, None)


def _tensorflow_nms(version: int, inputs: Any, attributes: Any, params: Any, module: Any) -> Expr:
    """Relay's own suppresses at the threshold, and keeps nothing if that is zero."""
    boxes, scores, limit, iou, least, sigma = (*inputs, None, None)[:6]
    if sigma is not None and infer_value(sigma, params, module).numpy():
        raise NotImplementedError("soft_nms_sigma is not supported")
    rows, count = make_node(ops.nms(boxes, scores, iou, score_threshold=least, max_output=limit))
    if attributes.get("pad_to_max_output_size"):
        size = int(infer_value(limit, params, module).numpy())
        padded = relay.maximum(relay.nn.pad(rows, [(0, size)]), relay.const(0, "int64"))
        rows = relay.take(padded, relay.const(list(range(size)), "int64"))
    else:
        rows = sliced(rows, 0, 0, count)
    rows, count = relay.cast(rows, "int32"), relay.cast(relay.reshape(count, []), "int32")
    if version < 4:
        return rows
    results = [rows, count] if version == 4 else [rows, relay.take(scores, rows), count]
    return relay.TupleWrapper(relay.Tuple(results), len(results))


def _resize_area(inputs: Any, attributes: Any, params: Any, module: Any) -> Expr:
    size = infer_value(inputs[1], params, module).numpy().tolist()
    is_aligned = bool(attributes.get("align_corners"))
    return make_node(
        ops.resize_area(inputs[0], size, align_corners=is_aligned, out_dtype="float32")
    )
