"""Relay's proposal: a region proposal network's anchors are decoded, and then go through NMS.

As in the first Faster R-CNN, a box includes the pixels at both of its ends.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core.operands import Shape, Tensor
from ...core.operator import Requirement
from ...ir import Memory, Value
from .base import MAX_BOXES
from .geometry import lowest_key
from .greedy import Engine, Problem, Suppression, Tasks

_FLOAT = ("float32",)
_REJECTED = -1.0  # the score of a box that is too small, or outside the image


@dataclass(frozen=True, eq=False)
class Proposal(Suppression):
    """Each image has `post_nms` rows (image, corners). If too few are kept, they are repeated."""

    scales: Sequence[float]
    ratios: Sequence[float]
    stride: int
    iou_threshold: float
    pre_nms: int  # so many of the best take part, or all if it is not positive
    post_nms: int
    min_size: float
    moves_corners: bool  # whether the deltas are added to the corners

    name = "proposal"
    operands = (
        Tensor("scores", _FLOAT, (("batch", "2 * anchors", "boxes", "columns"),)),
        Tensor("deltas", _FLOAT, (("batch", "4 * anchors", "boxes", "columns"),)),
        Tensor("image_info", _FLOAT, (("batch", 3),)),
    )

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        anchors, (_, _, rows, columns) = len(self.scales) * len(self.ratios), args[0].shape
        for tensor, each in zip(args, (2, 4), strict=False):
            yield tensor.shape[1] == each * anchors, "the channels do not match the anchors"
        yield anchors * rows * columns <= MAX_BOXES, "there are more than 2^30 anchors"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return ((args[0].shape[0] * self.post_nms, 5),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return _FLOAT

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        batch, channels, rows, columns = args[0].shape
        size, out = rows * columns * (channels // 2), results[0].reshape(batch, self.post_nms, 5)
        scores, boxes = ir.scratch((batch * size, "float32"), (batch * size * 4, "float32"))
        scores, boxes = scores.reshape(batch, size), boxes.reshape(batch, size, 4)
        for line in engine.each(batch * rows, batch * size * 16):
            image, row = ir.let(line // rows), ir.let(line % rows)
            shapes = ir.local(2 * len(self._anchor_sizes()), "float32").reshape(channels // 2, 2)
            for place, length in enumerate(n for pair in self._anchor_sizes() for n in pair):
                shapes.flatten()[place] = length
            for anchor in ir.loop(channels // 2):
                for column in engine.across(columns):
                    number = ir.let((row * columns + column) * (channels // 2) + anchor)
                    at = image, anchor, row, column
                    scores[image, number] = self._decode(
                        args, at, shapes.row(anchor), boxes.row(image, number)
                    )

        def pose(image: Value) -> Problem:
            return Problem(
                scores=scores.row(image),
                floor=lowest_key(None, "float32"),
                coordinates=boxes.row(image).row,
                box_dtype="float32",
                iou_threshold=ir.let(self.iou_threshold, "float32"),
                limit=ir.let(ir.minimum(size, self.post_nms)),
                top_k=ir.constant(self.pre_nms) if self.pre_nms > 0 else None,
            )

        for image, kept in engine.select(Tasks(batch, size, ir.minimum(size, self.post_nms), pose)):
            for slot in engine.across(self.post_nms):
                out.row(image, slot).fill(0)
                out[image, slot, 0] = image
                with ir.when(kept.total > 0):
                    box = boxes.row(image, kept.candidates[slot % kept.total])
                    for n in range(4):
                        out[image, slot, 1 + n] = box[n] - n // 2

    def _anchor_sizes(self) -> list[tuple[float, float]]:
        """The width and the height of each anchor of a cell."""
        widths = [math.floor(math.sqrt(self.stride**2 // ratio) + 0.5) for ratio in self.ratios]
        return [
            (width * scale, math.floor(width * ratio + 0.5) * scale)
            for width, ratio in zip(widths, self.ratios, strict=True)
            for scale in self.scales
        ]

    def _decode(
        self, args: Sequence[Any], at: Sequence[Value], shape: Memory, box: Memory
    ) -> Value:
        """Writes a box, with one added to its far corner as NMS needs. Returns its score."""
        (scores, deltas, info), (image, anchor, row, column) = args, at
        least, is_outside, spans = ir.let(info[image, 2] * self.min_size), ir.FALSE, []
        for axis, cell in enumerate((column, row)):
            extent, length = ir.let(info[image, 1 - axis]), ir.let(shape[axis])
            centre = (cell * self.stride).astype("float32") + (self.stride - 1) / 2
            first, second = (
                ir.let(deltas[image, anchor * 4 + axis + n, row, column]) for n in (0, 2)
            )
            if self.moves_corners:
                ends = centre - (length - 1) * 0.5 + first, centre + (length - 1) * 0.5 + second
            else:
                centre, half = (
                    ir.let(first * length + centre),
                    ir.let((ir.exp(second) * length - 1) * 0.5),
                )
                ends = centre - half, centre + half
            spans.append([ir.let(ir.maximum(ir.minimum(end, extent - 1), 0)) for end in ends])
            is_outside |= (cell + 1).astype("float32") > extent / self.stride
        is_small = ir.let(
            (spans[0][1] - spans[0][0] + 1 < least) | (spans[1][1] - spans[1][0] + 1 < least)
        )
        growth = ir.let(ir.select(is_small, least * 0.5, 0))
        for axis, (low, high) in enumerate(spans):
            box[axis], box[2 + axis] = low - growth, high + growth + 1
        score = scores[image, scores.shape[1] // 2 + anchor, row, column]
        return ir.select(is_small | is_outside, _REJECTED, score)
