"""Convolution and the matrix product."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ... import ir
from ...core import extents
from ...core.operands import Shape, Tensor
from ...core.operator import Requirement
from ...core.views import View
from .base import Layer, Windowed


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Layer):
    """Constant weights come as a vector, which the schedule has packed as `packing` says.

    Other weights come as a view [..., inputs, outputs], and then `packing` is None.
    """

    weight_shape: Sequence[int] = ()  # of constant weights, before they were packed
    packing: Mapping[str, int] | None = None

    @property
    def operands(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        is_packed = self.packing is not None
        return tuple(
            replace(operand, is_packed=is_packed and place == self.sources)
            for place, operand in enumerate(super().operands)
        )

    def weights(self, views: Sequence[View]) -> Shape:
        """Their shape."""
        return tuple(self.weight_shape) or views[self.sources].shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Product, Windowed):
    """The weights are [height, width, inputs of a group, outputs]."""

    groups: int = 1

    name = "conv"

    def shape(self, views: Sequence[View]) -> Shape:
        return *super().shape(views)[:3], self.weights(views)[-1]

    def agreements(self, views: Sequence[View]) -> Iterator[Requirement]:
        yield from super().agreements(views)
        inputs = self.weights(views)[2] * self.groups
        yield self.channels(views) == inputs, "the input and the weights differ in channels"


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Product):
    """The weights are one matrix, or have the input's rank and broadcast to its batch."""

    name = "matmul"

    def shape(self, views: Sequence[View]) -> Shape:
        *batch, rows, _ = views[0].shape
        if other := self.weights(views)[:-2]:
            batch = list(map(extents.broadcast, zip(batch, other, strict=True)))
        return *batch, rows, self.weights(views)[-1]

    def agreements(self, views: Sequence[View]) -> Iterator[Requirement]:
        yield from super().agreements(views)
        *batch, inputs, _ = self.weights(views)
        yield self.channels(views) == inputs, "the factors differ in depth"
        for a, b in zip(batch, views[0].shape, strict=False):
            yield (
                (ir.as_value(a) == 1) | (ir.as_value(b) == 1) | (ir.as_value(a) == b),
                "the batches differ",
            )
