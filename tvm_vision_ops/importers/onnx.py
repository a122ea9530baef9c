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
from ..ops.checked import Checked
from ..ops.sampling.roi_align import RoiAlign
from . import errors
from .plain import guards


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


def checked(inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Call:
    return Checked(attributes["error"].decode(), attributes["message"].decode()), tuple(inputs)
