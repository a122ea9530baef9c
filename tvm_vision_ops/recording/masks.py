"""Which rows of each layer's input are tokens, and which are padding."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import arrays
from ..core import interop
from ..core.interop import Array
from ..ir import compat

Shape = tuple[int, ...]


def as_mask(given: Any) -> Array:
    mask = interop.as_numpy("mask", given)
    if mask.ndim not in (1, 2) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            "a mask must be [batch, tokens] or [batch], with 1 for what counts and 0 for padding"
        )
    return mask.astype(bool)


def rows_that_count(mask: Array, shapes: Iterable[tuple[Shape, Shape]]) -> Iterator[Array | None]:
    """For each input's shape, and the one it was reshaped from. None if its rows are no tokens.

    An input that was always flat has its tokens in the same order as the one before.
    """
    order = mask
    for shape, earlier in shapes:
        if math.prod(shape[:-1]) != mask.size:
            yield None
            continue
        leading = shape[:2] if len(shape) > 2 else earlier[:2]
        order = next((each for each in (mask, mask.T) if each.shape == leading), order)
        yield np.flatnonzero(order)


def hessian_of(x: Any, rows: Array | None) -> Array:
    """Of some `rows` of one of TVM's tensors, computed where that is."""
    flat = x._create_view((math.prod(x.shape[:-1]), x.shape[-1]))
    is_on_host = x.__dlpack_device__()[0] == compat.CPU
    flat = interop.on_host(flat) if is_on_host else flat
    if rows is not None and len(rows) < flat.shape[0]:
        flat = arrays.gather(flat, rows if is_on_host else compat.tensor_array(rows, x.device))
    matrix: Array = arrays.hessian(flat)
    return matrix if is_on_host else interop.on_host(matrix)
