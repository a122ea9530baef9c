"""The layers that treat each channel of an image alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.operands import Shape
from ...core.views import View
from .base import Layer, Windowed


@dataclass(frozen=True, eq=False, kw_only=True)
class Depthwise(Windowed):
    """A convolution with one group for each channel. The weights are [height, width, channels]."""

    name = "depthwise"


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Windowed):
    """The maximum of each window, or its mean if `counted` is given.

    `counted` is how much of the padding counts towards the mean: (before, after) on each axis.
    """

    counted: Sequence[Sequence[int]] | None = None

    name = "pool"


@dataclass(frozen=True, eq=False, kw_only=True)
class Resize(Layer):
    """ONNX's Resize to `size`, or by the whole `factors` where the size is dynamic."""

    size: Sequence[int] | None
    factors: Sequence[int] = ()
    coordinates: str
    rounding: str | None  # of the nearest neighbour. None interpolates linearly

    name = "resize_layer"

    def shape(self, views: Sequence[View]) -> Shape:
        batch, *sides, channels = views[0].shape
        scaled = (n * factor for n, factor in zip(sides, self.factors, strict=True))
        return batch, *(self.size or scaled), channels
