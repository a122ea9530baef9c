"""The step for what no other layer absorbs: formulas, transpositions and concatenations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ... import ir
from ...core import extents, formulas
from ...core.formulas import Formula
from ...core.operands import Shape
from ...core.operator import Requirement
from ...core.views import View
from .base import Layer


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Layer):
    """Each of `parts` gives a stretch of the result along `axis`. Its tensors broadcast."""

    parts: Sequence[Formula]
    axis: int = 0

    name = "elementwise"

    def shape(self, views: Sequence[View]) -> Shape:
        shape = list(map(extents.broadcast, zip(*(view.shape for view in views), strict=True)))
        shape[self.axis] = sum(self.part_shape(part, views)[self.axis] for part in self.parts)
        return tuple(shape)

    def part_shape(self, part: Formula, views: Sequence[View]) -> Shape:
        own = [views[place] for place in formulas.tensors_of(part)]
        return tuple(
            extents.broadcast(view.shape[axis] for view in (own if axis == self.axis else views))
            for axis in range(len(views[0].shape))
        )

    def agreements(self, views: Sequence[View]) -> Iterator[Requirement]:
        for part in self.parts:
            shape = self.part_shape(part, views)
            for place in formulas.tensors_of(part):
                for a, b in zip(map(ir.as_value, views[place].shape), shape, strict=True):
                    yield (a == 1) | (a == b), "elementwise operands differ in shape"
