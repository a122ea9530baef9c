"""When a call of one of TVM's own operators is taken over, on either host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .. import ir, ops
from ..core import strategy
from ..core.operands import SignatureError, Spec
from ..core.operator import Call, Operator
from ..ir.compat import Target

# Below these, `take` is better off fused with its neighbours. Relay's own runs on all threads.
MIN_TABLE_BYTES, MIN_LOOKUPS = (64 if ir.compat.HAS_RELAY else 4) << 20, 256
# TVM's "fast" promises indices in range. Wrapping keeps that cheap, and reads nothing stray.
_TAKE_MODES = {"clip": "clip", "wrap": "wrap", "fast": "wrap"}


def area_resize(x: Any, size: Any, attrs: Any) -> Call | None:
    """What `image.resize2d` with these attributes stands for, if it is an area resize."""
    coordinates = attrs.coordinate_transformation_mode
    is_whole = coordinates != "tf_crop_and_resize"
    if not (attrs.method == "area" and is_whole and attrs.layout in ("NHWC", "NCHW")):
        return None
    out_dtype, is_aligned = str(attrs.out_dtype or "") or None, coordinates == "align_corners"
    return ops.resize_area.describe(
        x, size, layout=str(attrs.layout), align_corners=is_aligned, out_dtype=out_dtype
    )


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
