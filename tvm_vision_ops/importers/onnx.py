"""What the two hosts' ONNX converters share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx

from .. import ops
from ..core.interop import Array
from ..core.operator import Call
from ..ops.checked import Checked, CheckedIndices
from ..ops.sampling.deform_conv import DeformConv
from ..ops.sampling.grid_sample import TAPS
from ..ops.sampling.roi_align import RoiAlign
from . import errors
from .plain import guards
from .plain.resize import KERNEL_SIZE


@contextmanager
def naming(node: onnx.NodeProto) -> Iterator[None]:
    """Whatever goes wrong inside is put down to `node`."""
    with errors.naming(node.name or node.output[0], node.op_type):
        if node.domain not in ("", "ai.onnx", "com.microsoft", guards.DOMAIN):
            raise NotImplementedError(f"TVM has no operators of the domain {node.domain}")
        yield


def constant(attributes: Mapping[str, Any]) -> Array | None:
    """The value of a Constant that is no tensor, which neither of TVM's importers reads."""
    dtypes = {
        "value_int": "int64",
        "value_ints": "int64",
        "value_float": "float32",
        "value_floats": "float32",
    }
    return next(
        (np.array(attributes[key], t) for key, t in dtypes.items() if key in attributes), None
    )


def non_max_suppression(
    inputs: Sequence[Any], attributes: Mapping[str, Any], number: Callable[[Any], Any]
) -> Call:
    """`number` makes a constant a Python number, and leaves any other input as it is."""
    boxes, scores, *rest = (*inputs, None, None, None)[:5]
    defaults = 0, 0.0, None
    rules = [default if x is None else number(x) for x, default in zip(rest, defaults, strict=True)]
    is_centered = bool(attributes.get("center_point_box", 0))
    return ops.all_class_nms.describe(boxes, scores, *rules, center_point_box=is_centered)


def cumsum(x: Any, axis: int, dtype: str, attributes: Mapping[str, Any]) -> Call:
    options = {name: bool(attributes.get(name, 0)) for name in ("exclusive", "reverse")}
    return ops.cumsum.describe(x, axis, dtype=dtype, **options)


def roi_align(attributes: Mapping[str, Any]) -> RoiAlign:
    given = attributes.get
    return RoiAlign(
        given("output_height", 1),
        given("output_width", 1),
        given("spatial_scale", 1.0),
        max(given("sampling_ratio", 0), 0),
        given("coordinate_transformation_mode") == b"half_pixel",
        given("mode", b"avg").decode(),
    )


def grid_sample(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Call:
    mode, padding = (
        attributes.get("mode", b"linear").decode(),
        attributes.get("padding_mode", b"zeros").decode(),
    )
    mode = mode if mode in TAPS else f"bi{mode}"
    is_aligned = bool(attributes.get("align_corners"))
    return ops.grid_sample.describe(
        inputs[0], inputs[1], mode=mode, padding_mode=padding, align_corners=is_aligned
    )


def deform_conv(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Call:
    x, weight, offset, bias, mask = (*inputs, None, None)[:5]
    usual = {"strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1]}
    stride, padding, dilation = (list(attributes.get(name, usual[name])) for name in usual)
    return DeformConv(stride, padding, dilation), (x, offset, weight, bias, mask)


def resize(x: Any, attributes: Mapping[str, Any]) -> Call | None:
    """None unless the rule for Resize has chosen this package's kernel, and noted the size."""
    if KERNEL_SIZE not in attributes:
        return None
    given = {name: a.decode() if isinstance(a, bytes) else a for name, a in attributes.items()}
    names = "mode", "antialias", "cubic_coeff_a", "exclude_outside"
    options: dict[str, Any] = {name: given[name] for name in names if name in given}
    coordinates = given.get("coordinate_transformation_mode", "half_pixel")
    return ops.resize.describe(
        x, given[KERNEL_SIZE], layout="NCHW", coordinates=coordinates, **options
    )


def checked(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Call:
    kind = CheckedIndices if attributes["of_indices"] else Checked
    return kind(attributes["message"].decode()), tuple(inputs)
