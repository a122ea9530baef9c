"""Relay's multibox_prior and multibox_transform_loc: SSD's anchors, and its boxes from them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import ir
from ...core.interop import Array
from ...core.operands import Shape, Tensor
from ...core.operator import Requirement
from ...ir import Memory, Value
from .best_class import Scores, best_classes
from .greedy import Engine, Suppression

_FLOAT = ("float32",)
PADDING = -1


def priors(
    sides: Sequence[int],
    sizes: Sequence[float],
    ratios: Sequence[float],
    steps: Sequence[float],
    offsets: Sequence[float],
    *,
    clip: bool,
) -> Array:
    """[1, anchors, 4]: each size at the first ratio, then the first size at each other ratio."""
    y, x = (
        (np.arange(side) + offset) * (step if step > 0 else 1 / side)
        for side, step, offset in zip(sides, steps, offsets, strict=True)
    )
    centres = np.stack(np.meshgrid(x, y), -1).reshape(-1, 1, 2)
    shapes = [(size, size) for size in sizes] + [
        (sizes[0] * r**0.5, sizes[0] / r**0.5) for r in ratios[1:]
    ]
    halves = np.array(shapes) * (sides[0] / sides[1], 1) / 2
    boxes = np.concatenate([centres - halves, centres + halves], -1).reshape(1, -1, 4)
    return np.asarray(boxes.clip(0, 1) if clip else boxes, "float32")


@dataclass(frozen=True, eq=False)
class TransformLocations(Suppression):
    """Rows (class, score, corners) of the anchors whose best class passes, and their count.

    It suppresses nothing, but its steps are an NMS operator's, so each engine can run it.
    """

    clip: bool
    threshold: float
    variances: Sequence[float]
    keeps_background: bool  # then an anchor that does not pass stays, as class 0

    name = "multibox_transform_loc"
    result_count = 2
    operands = (
        Tensor("scores", _FLOAT, (("batch", "classes", "boxes"),)),
        Tensor("deltas", _FLOAT, (("batch", "4 * boxes"),)),
        Tensor("anchors", _FLOAT, ((1, "boxes", 4),)),
    )

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        yield args[1].shape[1] == 4 * args[0].shape[2], "deltas must have four numbers for each box"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        batch, _, boxes = args[0].shape
        return (batch, boxes, 6), (batch,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return "float32", "int32"

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        (scores, deltas, anchors), (out, counts) = args, results
        batch, classes, boxes = scores.shape
        best, labels = best_classes(
            engine,
            lambda image: Scores(boxes, lambda *at: scores[image, *at]),
            (batch, classes, boxes),
            scores.dtype,
            first=int(not self.keeps_background),
            floor=-1,
        )
        for image in engine.each(batch, batch * boxes * 6):

            def label(box: Value, image: Value = image) -> Value:
                return ir.select(best[image, box] < self.threshold, 0, labels[image, box])

            total = ir.var(0)
            for box, slot in engine.pack(
                boxes, lambda i: (label(i) > 0) | self.keeps_background, total
            ):
                row = out.row(image, slot)
                row[0], row[1] = label(box) - (not self.keeps_background), best[image, box]
                self._decode(anchors.row(0, box), deltas.row(image).part(box * 4), row.part(2))
            for _ in engine.once():
                counts[image] = total
            padding = out.row(image).part(total).flatten()
            for i in engine.across(padding.size):
                padding[i] = PADDING

    def _decode(self, anchor: Memory, deltas: Memory, corners: Memory) -> None:
        for axis in (0, 1):
            size = ir.let(anchor[2 + axis] - anchor[axis])
            centre = (
                deltas[axis] * self.variances[axis] * size + (anchor[axis] + anchor[2 + axis]) * 0.5
            )
            half = ir.let(ir.exp(deltas[2 + axis] * self.variances[2 + axis]) * size * 0.5)
            for place, corner in ((axis, centre - half), (2 + axis, centre + half)):
                corners[place] = ir.clamp(corner, 0, 1) if self.clip else corner
