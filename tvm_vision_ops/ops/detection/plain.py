"""nms, batched_nms and nms_rotated: one list of boxes, as in torchvision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ... import ir
from ...core.operands import (
    FLOATS,
    INTEGERS,
    Limit,
    Scalar,
    Shape,
    Spec,
    Tensor,
    Threshold,
    at_most,
    fraction,
    limit_or_none,
)
from ...core.operator import Call, Operator
from ...core.registry import public
from .base import example_boxes
from .geometry import lowest_key, widen, working_type
from .greedy import Classes, Engine, Problem, Suppression, Tasks

PADDING = -1
_CLASS_IDS = Tensor("class_ids", (*INTEGERS, *FLOATS), (("boxes",),))


@dataclass(frozen=True, eq=False)
class Nms(Suppression):
    pads: bool = True

    name = "nms"
    result_count, is_rotated = 2, False
    operands: ClassVar[tuple[Tensor | Scalar, ...]] = (
        Tensor("boxes", FLOATS, (("boxes", 4),)),
        Tensor("scores", FLOATS, (("boxes",),)),
        Threshold("iou_threshold"),
        Threshold("score_threshold", optional=True),
        Limit("max_output"),
    )

    def trimmed(self) -> Operator:
        return replace(self, pads=False)

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (at_most(args[4], args[1].shape[0]),), (1,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return "int64", "int64"

    def classes(self, args: Sequence[Any]) -> Classes | None:
        return None

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
        boxes, scores, iou_threshold, score_threshold, max_output = args[:5]
        indices, count = results
        limit = ir.clamp(max_output, 0, indices.size)

        def pose(_: ir.Value) -> Problem:
            return Problem(
                scores=scores,
                floor=lowest_key(score_threshold, scores.dtype),
                coordinates=boxes.row,
                box_dtype=boxes.dtype,
                iou_threshold=ir.let(iou_threshold.astype(working_type(boxes.dtype))),
                limit=ir.let(limit),
                is_rotated=self.is_rotated,
                classes=self.classes(args),
            )

        for _, kept in engine.select(
            Tasks(1, scores.size, engine.bound(limit, indices.size), pose)
        ):
            for slot in engine.across(kept.total):
                indices[slot] = kept.candidates[slot]
            for _ in engine.once():
                count[0] = kept.total
        if self.pads:
            engine.fill(indices, PADDING, start=count[0])


class BatchedNms(Nms):
    name = "batched_nms"
    operands = (*Nms.operands, _CLASS_IDS)

    def classes(self, args: Sequence[Any]) -> Classes | None:
        if (class_ids := args[5]) is None:
            return None
        return Classes(lambda box: widen(class_ids[box]), working_type(class_ids.dtype))


class RotatedNms(BatchedNms):
    name, is_rotated = "nms_rotated", True
    operands = (
        Tensor("boxes", FLOATS, (("boxes", 5),)),
        *Nms.operands[1:],
        replace(_CLASS_IDS, optional=True),
    )


_NMS, _BATCHED_NMS, _ROTATED_NMS = Nms(), BatchedNms(), RotatedNms()


@public(lambda shape, dtype: example_boxes(shape, shape, dtype), "BOXES")
def nms(
    boxes: Any,
    scores: Any,
    iou_threshold: Any,
    *,
    score_threshold: Any = None,
    max_output: Any = None,
) -> Call:
    """The int64 indices of the boxes that greedy NMS keeps, best first.

    `boxes` is [n, 4], two opposite corners each, and `scores` is [n]. A box is dropped if its IoU
    with a better kept box is above `iou_threshold`, or if its score is NaN or not above
    `score_threshold`. Of equal scores the lower index is the better.
    """
    limit = limit_or_none("max_output", max_output)
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return _NMS, (boxes, scores, iou_threshold, score_threshold, limit)


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    return example_boxes(shape, shape, dtype) | {"class_ids": Spec(shape, "int64")}


@public(_example, "BOXES")
def batched_nms(
    boxes: Any,
    scores: Any,
    class_ids: Any,
    iou_threshold: Any,
    *,
    score_threshold: Any = None,
    max_output: Any = None,
) -> Call:
    """`nms` in which only boxes with equal `class_ids` compete. `max_output` counts all classes."""
    limit = limit_or_none("max_output", max_output)
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return _BATCHED_NMS, (boxes, scores, iou_threshold, score_threshold, limit, class_ids)


def _rotated_example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    return example_boxes(shape, shape, dtype) | {"boxes": Spec((*shape, 5), dtype)}


@public(_rotated_example, "BOXES")
def nms_rotated(
    boxes: Any,
    scores: Any,
    iou_threshold: Any,
    *,
    class_ids: Any = None,
    score_threshold: Any = None,
    max_output: Any = None,
) -> Call:
    """`nms`, or with `class_ids` `batched_nms`, of boxes [n, 5] as `box_iou_rotated` takes them."""
    limit = limit_or_none("max_output", max_output)
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return _ROTATED_NMS, (boxes, scores, iou_threshold, score_threshold, limit, class_ids)
