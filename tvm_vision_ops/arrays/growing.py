"""`all_class_nms` on arrays, with room for what it keeps, and not for every score."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.operator import Operator
from ..ir import compat
from . import dynamo
from .runner import run

ROWS_AT_FIRST, GROWTH = 1 << 22, 8


def run_in_growing_room(operator: Operator, args: Sequence[Any], out: Any) -> Any:
    """A lower limit gives the same answer if no class reaches it. Else a higher one is tried."""
    boxes, scores, limit, *thresholds = args
    shape: Any = getattr(scores, "shape", ())
    if len(shape) == 3 and not dynamo.is_traced(scores):
        classes, size = shape[0] * shape[1], shape[2]
        if classes * size > ROWS_AT_FIRST and isinstance(limit, int) and operator.trimmed():
            room = ROWS_AT_FIRST // classes + 1
            while room < min(limit, size):
                rows = run(operator, (boxes, scores, room, *thresholds), out)
                if not _has_full_class(rows, room):
                    return rows
                room *= GROWTH
    return run(operator, args, out)


def _has_full_class(rows: Any, room: int) -> bool:
    """The rows of a class are neighbours, so its first and its last are `room - 1` apart."""
    rows = rows.numpy() if isinstance(rows, compat.TensorArray) else rows
    last = rows[room - 1 :, :2]
    return bool((last == rows[: len(last), :2]).all(1).any())
