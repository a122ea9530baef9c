"""Convolutions, products, pools and resizes, in terms of the layers. Images are channels-last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import extents
from ..core.extents import ceil_div, same
from ..ir import Index
from ..ops.layers import Conv, Depthwise, MatMul, Pool, Resize
from ..ops.layers.base import Window
from . import arithmetic
from .graph import Node, UnplannableError, constant, layer
from .movement import flip, pad, permute, repeat, reshape, sliced, static, unpermuted, with_rank

# Narrower groups are merged, with zeros between their weights, so that they fill a vector.
MIN_GROUP_OUTPUTS = 16
_COORDINATES = (
    "asymmetric",
    "align_corners",
    "half_pixel",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
)
_ROUNDINGS = None, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"


def conv(x: Node, weights: Node, windows: Sequence[Window], groups: int) -> Node:
    """The weights are [height, width, inputs of a group, outputs]."""
    *sides, inputs, outputs = map(static, weights.shape)
    if not isinstance(x.shape[3], int):
        x = reshape(x, [*x.shape[:3], inputs * groups])
    if x.shape[3] != inputs * groups:
        raise UnplannableError("its input and its weights differ in channels")
    x, windows = _absorb_padding(x, windows, 0)
    if inputs == 1 < groups:
        planes = reshape(weights, [*sides, outputs])
        return layer(Depthwise, repeat(x, 3, outputs // groups), planes, windows=windows)
    if weights.array is not None:
        weights, groups = _merge_groups(weights.array, groups)
    if groups > 1 or any(window.size > 1 or window.before or window.after for window in windows):
        return layer(Conv, x, weights, windows=windows, groups=groups)
    for axis, window in enumerate(windows, 1):
        x = sliced(x, axis, 0, None, window.stride)
    return layer(MatMul, x, reshape(weights, weights.shape[2:]))


def _absorb_padding(x: Node, windows: Sequence[Window], filler: float) -> tuple[Node, list[Window]]:
    windows = list(windows)
    while x.kind == "pad" and x.args[0] in (1, 2) and x.args[3] == filler:
        (axis, before, after, _), (x,) = x.args, x.inputs
        own = windows[axis - 1]
        windows[axis - 1] = own._replace(before=own.before + before, after=own.after + after)
    return x, windows


def _merge_groups(weights: Any, groups: int) -> tuple[Node, int]:
    *sides, inputs, outputs = weights.shape
    width = outputs // groups
    counts = range(1, max(MIN_GROUP_OUTPUTS // width, 1) + 1)
    count = max(n for n in counts if groups % n == 0)
    is_own = np.arange(outputs) // width % count == np.arange(count)[:, None, None]
    blocks = np.where(is_own, weights[:, :, None], 0) if count > 1 else weights
    return constant(blocks.reshape(*sides, count * inputs, outputs)), groups // count


def conv_transpose(
    x: Node, weights: Node, windows: Sequence[Window], groups: int, extra: Sequence[int]
) -> Node:
    """The weights are [height, width, inputs, outputs of a group]. The windows' padding crops the
    result, and `extra` lengthens it.

    Each phase of the stride is an ordinary convolution. One layer computes them all, as channels.
    """
    *_, inputs, outputs = map(static, weights.shape)
    if any(window.dilation > 1 for window in windows):
        raise UnplannableError("it is both transposed and dilated")
    down, across = (window.stride for window in windows)
    taps = [ceil_div(window.size, window.stride) for window in windows]
    whole = [(0, -window.size % window.stride) for window in windows]
    phases = reshape(
        pad(weights, [*whole, (0, 0), (0, 0)], 0),
        [taps[0], down, taps[1], across, groups, inputs // groups, outputs],
    )
    phases = permute(flip(flip(phases, 0), 2), [0, 2, 5, 4, 1, 3, 6])

    plain, crops = [], []
    for window, count, more in zip(windows, taps, extra, strict=True):
        # The result ends so far past the end of the stride of the input's last pixel.
        reach = window.size - window.stride - window.after + more
        skipped = min(window.before // window.stride, count - 1)
        after = max(ceil_div(reach, window.stride), 0)
        plain.append(Window(count, before=count - 1 - skipped, after=after))
        crops.append(
            (window.before - skipped * window.stride, reach - after * window.stride or None)
        )
    y = conv(x, reshape(phases, [*taps, inputs // groups, -1]), plain, groups)
    batch, height, width, _ = y.shape
    y = permute(
        reshape(y, [batch, height, width, groups, down, across, outputs]), [0, 1, 4, 2, 5, 3, 6]
    )
    y = reshape(y, [batch, height * down, width * across, groups * outputs])
    return sliced(sliced(y, 1, *crops[0]), 2, *crops[1])


def matmul(a: Node, b: Node) -> Node:
    """A matrix product that broadcasts as NumPy's does."""
    if a.rank == 1 or b.rank == 1:
        result = matmul(with_rank(a, max(a.rank, 2)), with_rank(b, 2, 0) if b.rank == 1 else b)
        *batch, rows, columns = result.shape
        return reshape(result, batch + [rows] * (a.rank > 1) + [columns] * (b.rank > 1))
    a, b = (with_rank(x, max(a.rank, b.rank)) for x in (a, b))
    swap = [*range(a.rank - 2), a.rank - 1, a.rank - 2]
    turned = permute(b, swap), permute(a, swap)
    return permute(_product(*turned), swap) if _cost(*turned) < _cost(a, b) else _product(a, b)


def _cost(a: Node, b: Node) -> tuple[bool, int]:
    """Only the right factor can be packed. Either is copied unless its rows are contiguous."""
    strided = (x for x in (a, b) if unpermuted(x)[1][-1] != x.rank - 1)
    return a.array is not None, sum(x.size for x in strided)


def _product(a: Node, b: Node) -> Node:
    is_matrix = all(same(n, 1) for n in b.shape[:-2])
    return layer(MatMul, a, reshape(b, b.shape[-2:]) if is_matrix else b)


def max_pool(x: Node, windows: Sequence[Window]) -> Node:
    x, windows = _absorb_padding(x, windows, -math.inf)
    return layer(Pool, x, windows=windows)


def mean_pool(x: Node, windows: Sequence[Window], counted: Sequence[Sequence[int]]) -> Node:
    return layer(Pool, x, windows=windows, counted=counted)


def adaptive_pool(function: str, x: Node, size: Sequence[int]) -> Node:
    if list(size) == [1, 1]:
        return arithmetic.reduce(function, x, [1, 2])
    if any(static(extent) % count for extent, count in zip(x.shape[1:3], size, strict=True)):
        raise UnplannableError("its windows differ in size")
    sides = [static(extent) // count for extent, count in zip(x.shape[1:3], size, strict=True)]
    windows = [Window(side, side) for side in sides]
    return max_pool(x, windows) if function == "maximum" else mean_pool(x, windows, [(0, 0)] * 2)


def resize(x: Node, size: Sequence[Index], coordinates: str, rounding: str | None) -> Node:
    """`rounding` is for the nearest neighbour. Without it, the interpolation is linear."""
    size = [extents.folded(n) for n in size]
    factors: list[Any] = list(map(_whole_factor, x.shape[1:3], size))
    is_centred = coordinates in ("half_pixel", "pytorch_half_pixel")
    repeats = "round" in (rounding or "") if is_centred else rounding == "floor"
    if all(factors) and repeats and coordinates in _COORDINATES and coordinates != "align_corners":
        return repeat(repeat(x, 1, factors[0]), 2, factors[1])
    if coordinates not in _COORDINATES or rounding not in _ROUNDINGS:
        raise UnplannableError(f"it samples by {coordinates} and {rounding}")
    settings = (
        {"size": None, "factors": factors} if all(factors) else {"size": list(map(static, size))}
    )
    return layer(Resize, x, coordinates=coordinates, rounding=rounding, **settings)


def _whole_factor(before: Index, after: Index) -> int | None:
    return next((factor for factor in range(1, 33) if same(before * factor, after)), None)


def depth_to_space(x: Node, side: int, is_depth_first: bool) -> Node:
    """`is_depth_first` says that a pixel's channels are neighbours in the input."""
    batch, height, width, channels = x.shape
    depth = static(channels) // side**2
    inner = [side, side, depth] if is_depth_first else [depth, side, side]
    order = [0, 1, 3, 2, 4, 5] if is_depth_first else [0, 1, 4, 2, 5, 3]
    blocks = permute(reshape(x, [batch, height, width, *inner]), order)
    return reshape(blocks, [batch, height * side, width * side, depth])
