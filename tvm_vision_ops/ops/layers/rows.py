"""The layers that combine all elements along some axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.operands import Shape
from ...core.views import View
from .base import Layer


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Layer):
    """Along the last axis."""

    is_log: bool = False

    name = "softmax"

    def shape(self, views: Sequence[View]) -> Shape:
        return views[0].shape


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerNorm(Layer):
    """(x - mean) / sqrt(variance + epsilon) along the last axis. The epilogue scales it."""

    epsilon: float

    name = "layer_norm"

    def shape(self, views: Sequence[View]) -> Shape:
        return views[0].shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Layer):
    """The "sum", "mean" or "maximum" over `axes`, which stay as extents of 1."""

    function: str
    axes: Sequence[int]

    name = "reduce"

    def shape(self, views: Sequence[View]) -> Shape:
        return tuple(1 if i in self.axes else n for i, n in enumerate(views[0].shape))
