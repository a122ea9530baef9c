"""When a call of one of TVM's own operators is taken over, on either host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import ir, ops
from ..core import strategy
from ..core.operands import FLOATS, SignatureError, Spec
from ..core.operator import Call, Operator
from ..ir.compat import Target
from ..ops.detection.base import MAX_BOXES
from ..ops.resizing.interpolation import COORDINATES
from ..ops.sampling.grid_sample import PADDINGS, TAPS, GridSample
from ..ops.sampling.roi_align import MAX_SAMPLING_RATIO, RoiAlign
from ..ops.sampling.roi_pool import RoiPool
from ..ops.sorting import Argsort, TopK

# Below these, `take` is better off fused with its neighbours. Relay's own runs on all threads.
MIN_TABLE_BYTES, MIN_LOOKUPS = (64 if ir.compat.HAS_RELAY else 4) << 20, 256
# TVM's "fast" promises indices in range. Wrapping keeps that cheap, and reads nothing stray.
_TAKE_MODES = {"clip": "clip", "wrap": "wrap", "fast": "wrap"}
_LAYOUTS = "NHWC", "NCHW"


def resize(x: Any, size: Any, attrs: Any) -> Call | None:
    """What `image.resize2d` with these attributes stands for, if it is an area or a cubic resize.

    The other methods are a network's layers on a CPU, and are better off fused elsewhere.
    """
    coordinates, layout = str(attrs.coordinate_transformation_mode), str(attrs.layout)
    if coordinates == "tf_crop_and_resize" or layout not in _LAYOUTS:
        return None
    options: dict[str, Any] = {"layout": layout, "out_dtype": str(attrs.out_dtype or "") or None}
    if attrs.method == "area":
        return ops.resize_area.describe(
            x, size, align_corners=coordinates == "align_corners", **options
        )
    dtypes = str(getattr(x, "ty", x).dtype), options["out_dtype"] or "float32"
    if attrs.method != "cubic" or coordinates not in COORDINATES or not set(dtypes) <= set(FLOATS):
        return None  # TVM truncates integers, where this package rounds them
    options |= {
        "cubic_coeff_a": float(attrs.cubic_alpha),
        "exclude_outside": bool(attrs.cubic_exclude),
    }
    return ops.resize.describe(x, size, mode="cubic", coordinates=coordinates, **options)


def ranking(x: Any, k: int, axis: Any, returns: str, dtype: Any, *, descending: bool) -> Call:
    """For `topk`, and with a `k` of 0, for `argsort` and `sort`."""
    names = ("values", "indices") if returns == "both" else (returns,)
    attributes = descending, str(dtype or "int32"), int(axis), names
    return (TopK(*attributes), (x, k)) if k > 0 else (Argsort(*attributes), (x,))


def roi_align(inputs: Sequence[Any], attrs: Any) -> Call | None:
    if str(attrs.layout) not in _LAYOUTS or attrs.sample_ratio > MAX_SAMPLING_RATIO:
        return None
    numbers = float(attrs.spatial_scale), max(int(attrs.sample_ratio), 0)
    rules = bool(getattr(attrs, "aligned", False)), "avg" if attrs.mode == "avg" else "max_sample"
    height, width = integers(attrs.pooled_size)
    operator = RoiAlign(height, width, *numbers, *rules, str(attrs.layout), shifts=False)
    return operator, (*inputs, None)


def roi_pool(inputs: Sequence[Any], attrs: Any, slack: float = 0.0) -> Call | None:
    (height, width), layout = integers(attrs.pooled_size), str(attrs.layout)
    operator = RoiPool(
        height, width, float(attrs.spatial_scale), 0, False, "max", layout, slack=slack
    )
    return (operator, (*inputs, None)) if layout in _LAYOUTS else None


def grid_sample(inputs: Sequence[Any], attrs: Any) -> Call | None:
    mode, padding = str(attrs.method), str(attrs.padding_mode)
    if str(attrs.layout) != "NCHW" or mode not in TAPS or padding not in PADDINGS:
        return None
    return GridSample(mode, padding, bool(attrs.align_corners), is_planar=True), tuple(inputs)


def compacts(size: ir.Index, target: Target | None) -> bool:
    """Whether `get_valid_counts` is to find the elements of a tensor that are not zero."""
    operator, args = ops.get_valid_counts(Spec((1, size, 1), "float32"), 0, -1, 0)
    fits = not isinstance(size, int) or 0 < size <= MAX_BOXES
    return fits and takes_over(operator, args, target)


def integers(attribute: Any) -> list[int]:
    return [int(n) for n in attribute]


def floats(attribute: Any) -> list[float]:
    return [float(getattr(n, "value", n)) for n in attribute]


def row_lookup(
    table: Any, indices: Any, specs: Sequence[Spec], axis: Any, mode: str
) -> Call | None:
    """What `take` stands for, if it picks enough rows of a table too large for the cache."""
    (rank, size), count = (
        (len(specs[0].shape), math.prod(specs[0].shape)),
        math.prod(specs[1].shape),
    )
    is_of_rows = rank == 1 if axis is None else int(axis) in (0, -rank)
    is_large = isinstance(size, int) and size * ir.bits_of(specs[0].dtype) // 8 >= MIN_TABLE_BYTES
    is_few = isinstance(count, int) and count < MIN_LOOKUPS
    if not is_of_rows or not is_large or is_few or mode not in _TAKE_MODES:
        return None
    return ops.gather.describe(table, indices, mode=_TAKE_MODES[mode])


def takes_over(operator: Operator, specs: Sequence[Any], target: Target | None) -> bool:
    """Whether one of TVM's own calls has a kernel here. If `target` is None: on some target."""
    try:
        operator.check(operator.with_constants(specs, Spec))
    except SignatureError:
        return False
    return target is None or strategy.find_schedule(operator, target) is not None
