"""GridSample and DeformConv, as weighted sums of gathered pixels, and AffineGrid.

Those of float images with two axes are left to this package's kernels.
Whatever the positions are, NaN included, each index is inside the images.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.operands import FLOATS
from .resize import cubic
from .tensors import Call, Rule, Tensor

type Tap = tuple[Tensor, Tensor]  # a position along one axis, and its weight

_SINCE_HALF_PIXEL = 16


class _Images:
    """A table with a row of channels for each pixel of each image, or of each of their groups."""

    def __init__(self, x: Tensor, groups: int = 1) -> None:
        self.sides = [x.extent(axis) for axis in range(2, x.rank)]
        self.channels, self.count = x.extent(1) / groups, x.extent(0) * groups
        planes = x.reshape([self.count, self.channels, -1])
        self.rows = planes.apply("Transpose", perm=[0, 2, 1]).reshape([-1, self.channels])

    def _terms(self, image: Tensor, taps: Sequence[Sequence[Tap]]) -> Iterator[Tensor]:
        """Each neighbour's pixels times its weights. All tensors have a last axis of one."""
        for corner in itertools.product(*taps):
            row = image
            for (position, _), side in zip(corner, self.sides, strict=True):
                last = (side - 1).astype(position.dtype)
                row = row * side + position.like(0).where(
                    position > 0, position.minimum(last)
                ).astype("int64")
            weight = functools.reduce(operator.mul, (weight for _, weight in corner))
            yield self.rows.take(row.sum(-1)) * weight.astype(self.rows.dtype)

    def sample(self, image: Tensor, taps: Sequence[Sequence[Tap]]) -> Tensor:
        return functools.reduce(operator.add, self._terms(image, taps))


def _linear(position: Tensor) -> list[Tap]:
    floor = position.apply("Floor")
    return [(floor, 1 - (position - floor)), (floor + 1, position - floor)]


def _zero_outside(taps: Sequence[Tap], side: Tensor) -> list[Tap]:
    return [(at, weight.where((at < 0) | (at > side - 1), 0)) for at, weight in taps]


def _has_kernel(call: Call) -> bool:
    return call.is_ranked and call[0].rank == 4 and all(x.dtype in FLOATS for x in call.inputs)


def _grid_sample(call: Call) -> list[Tensor] | None:
    if _has_kernel(call):
        return None
    images, grid, given = _Images(call[0]), call[1], call.attributes
    mode, padding = given.get("mode", "linear"), given.get("padding_mode", "zeros")
    margin, axes = 0 if given.get("align_corners") else 0.5, len(images.sides)
    points = grid.reshape([0, -1, axes]).astype(np.promote_types(grid.dtype, "float32"))

    def folded(position: Tensor, side: Tensor) -> Tensor:
        if padding == "reflection":
            period = (side - 1 + 2 * margin) * 2
            phase = position + margin
            phase = phase - (phase / period).apply("Floor") * period
            position = (phase.minimum(period - phase) - margin).where(period.equals(0), 0)
        return position if padding == "zeros" else position.clip(0, side - 1)

    def taps(axis: int) -> list[Tap]:
        side = images.sides[axis].astype(points.dtype)
        at = (points.take([axes - 1 - axis], 2) + 1) / 2 * (side - 1 + 2 * margin) - margin
        if "cubic" in mode:
            places = (at.apply("Floor") + n for n in range(-1, 3))
            found = [(folded(n, side), cubic((n - at).apply("Abs"), -0.75)) for n in places]
        elif mode == "nearest":
            found = [(folded(at.rounded(), side), at.like(1))]
        else:
            found = _linear(folded(at, side))
        return _zero_outside(found, side) if padding == "zeros" else found

    pixels = images.sample(images.count.arange().reshape([-1, 1, 1]), list(map(taps, range(axes))))
    sizes = [grid.extent(1 + axis) for axis in range(axes)]
    return [pixels.apply("Transpose", perm=[0, 2, 1]).reshape([0, 0, *sizes])]


def _affine_grid(call: Call) -> list[Tensor]:
    theta, margin = call[0], 0 if call.attributes.get("align_corners") else 0.5
    axes = call[1].static_shape("size")[0] - 2

    def column(number: int) -> Tensor:
        return theta.take(number, 2).reshape([0, *[1] * axes, axes])

    grid = column(axes)
    for axis in range(axes):
        count = call[1].take(2 + axis)
        span = (count.astype(theta.dtype) - 1 + 2 * margin).maximum(1)
        steps = (count.arange().astype(theta.dtype) + margin) * 2 / span - 1
        grid = grid + column(axes - 1 - axis) * steps.reshape([-1] + [1] * (axes - axis))
    return [grid]


def _deformable(call: Call) -> list[Tensor] | None:
    """The samples are laid out as the channels of a 1 x 1 convolution."""
    if _has_kernel(call):
        return None
    x, weights, offsets, given = call[0], call[1], call[2], call.attributes
    kernel, axes = weights.static_shape("the weights")[2:], x.rank - 2
    images, count = _Images(x, given.get("offset_group", 1)), math.prod(kernel)
    sizes = [offsets.extent(2 + axis) for axis in range(axes)]
    offsets = offsets.reshape([images.count, count, axes, *sizes, 1])

    def taps(axis: int) -> list[Tap]:
        stride, dilation, pad = (
            given.get(name, [usual] * axes)[axis]
            for name, usual in (("strides", 1), ("dilations", 1), ("pads", 0))
        )
        within = np.indices(kernel)[axis].reshape(-1, *[1] * (axes + 1)) * dilation - pad
        usual = (sizes[axis].arange() * stride).reshape([-1] + [1] * (axes - axis)) + within
        at = offsets.take(axis, 2) + usual.astype(offsets.dtype)
        return _zero_outside(_linear(at), images.sides[axis].astype(at.dtype))

    image = images.count.arange().reshape([-1] + [1] * (axes + 2))
    samples = images.sample(image, list(map(taps, range(axes))))
    if (mask := call.optional(4)) is not None:
        samples = samples * mask.reshape([images.count, count, *sizes, 1])
    order = [0, axes + 2, *range(1, axes + 2)]
    columns = samples.apply("Transpose", perm=order).reshape([x.extent(0), -1, *sizes])
    flat, bias = weights.reshape([0, -1] + [1] * axes), filter(None, [call.optional(3)])
    return [
        columns.apply("Conv", flat, *bias, group=given.get("group", 1), kernel_shape=[1] * axes)
    ]


def _roi_align(call: Call) -> None:
    """The default changed with the opset."""
    if call.opset >= _SINCE_HALF_PIXEL and "coordinate_transformation_mode" not in call.attributes:
        call.set(coordinate_transformation_mode="half_pixel")


RULES: dict[str, Rule] = {
    "AffineGrid": _affine_grid,
    "DeformConv": _deformable,
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
}
