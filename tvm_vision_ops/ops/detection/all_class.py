"""all_class_nms: an independent NMS for each image and class, as in ONNX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ... import ir
from ...core.operands import FLOATS, NO_LIMIT, Limit, Shape, Tensor, Threshold, at_most, fraction
from ...core.operator import Call, Operator, Requirement
from ...core.registry import public
from ...ir import Memory, Value
from .base import example_boxes
from .geometry import lowest_key, working_type
from .greedy import Engine, Problem, Suppression, Tasks

PADDING = {"onnx": -1, "tensorflow": 0}


@dataclass(frozen=True, eq=False)
class AllClassNms(Suppression):
    center_point_box: bool = False
    output_format: str = "onnx"
    stock: bool = False  # TVM's own operator: a negative limit is none, and no limit shrinks it
    pads: bool = True

    name = "all_class_nms"
    operands = (
        Tensor("boxes", FLOATS, (("batch", "boxes", 4),)),
        Tensor("scores", FLOATS, (("batch", "classes", "boxes"),)),
        Limit("max_output_boxes_per_class"),
        Threshold("iou_threshold"),
        Threshold("score_threshold", optional=True),
    )

    @property
    def result_count(self) -> int:
        return 2 if self.output_format == "onnx" else 3

    def trimmed(self) -> Operator | None:
        return replace(self, pads=False) if self.output_format == "onnx" else None

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        yield self.output_format in PADDING, "output_format must be 'onnx' or 'tensorflow'"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        batch, classes, boxes = args[1].shape
        if self.output_format == "tensorflow":
            return (batch, classes * boxes, 2), (batch, classes * boxes), (batch,)
        return (batch * classes * (boxes if self.stock else at_most(args[2], boxes)), 3), (1,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return ("int64", "int64") if self.output_format == "onnx" else ("int64", "float32", "int64")

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        boxes, scores, limit, iou_threshold, score_threshold = args
        batch, classes, size = scores.shape
        if self.stock:
            limit = ir.select(limit < 0, size, limit)
        limit, tasks = ir.clamp(limit, 0, size), batch * classes

        def pose(task: Value) -> Problem:
            return Problem(
                scores=scores.reshape(tasks, size).row(task),
                floor=lowest_key(score_threshold, scores.dtype),
                coordinates=boxes.row(task // classes).row,
                box_dtype=boxes.dtype,
                iou_threshold=ir.let(iou_threshold.astype(working_type(boxes.dtype))),
                limit=ir.let(limit),
                centered=self.center_point_box,
            )

        room = engine.bound(limit, size)
        winners, totals, starts = ir.scratch(
            (tasks * room, "int32"), (tasks, "int64"), (tasks, "int64")
        )
        winners = winners.reshape(tasks, room)
        for task, kept in engine.select(Tasks(tasks, size, room, pose)):
            for slot in engine.across(kept.total):
                winners[task, slot] = kept.candidates[slot]
            for _ in engine.once():
                totals[task] = kept.total

        # ONNX's format has one list of rows, and TensorFlow's has one for each image.
        is_onnx, rows, counts = self.output_format == "onnx", results[0], results[-1]
        lists, members = (1, tasks) if is_onnx else (batch, classes)
        for owner in engine.each(lists, tasks):
            total, first = ir.var(0), ir.let(owner * members)
            for member, start in engine.offsets(members, totals.part(first).__getitem__, total):
                starts[first + member] = start
            for _ in engine.once():
                counts[owner] = total

        if not is_onnx:
            for array in results[:2]:
                engine.fill(array, PADDING["tensorflow"])
        elif self.pads:
            engine.fill(rows, PADDING["onnx"], start=counts[0])
        for task in engine.each(tasks, counts[0] * 3 if is_onnx else winners.size):
            image, label, start = map(ir.let, (task // classes, task % classes, starts[task]))
            for i in engine.across(totals[task]):
                box = ir.let(winners[task, i])
                if is_onnx:
                    rows[start + i, 0], rows[start + i, 1], rows[start + i, 2] = image, label, box
                else:
                    rows[image, start + i, 0], rows[image, start + i, 1] = label, box
                    results[1][image, start + i] = scores[image, label, box]


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    rules = {"score_threshold": 0.05, "max_output_boxes_per_class": 100}
    return example_boxes(shape[::2], shape, dtype) | rules


@public(_example, "BATCHxCLASSESxBOXES")
def all_class_nms(
    boxes: Any,
    scores: Any,
    max_output_boxes_per_class: Any = None,
    iou_threshold: Any = 0.0,
    score_threshold: Any = None,
    *,
    center_point_box: bool = False,
    output_format: str = "onnx",
) -> Call:
    """ONNX's NonMaxSuppression: int64 rows of (image, class, box), each class best first.

    `boxes` is [batch, n, 4]: two opposite corners, or with `center_point_box` the centre and the
    size. `scores` is [batch, classes, n]. None is no limit, and no score filter; a limit of zero or
    less keeps nothing. The rules are those of `nms`.

    With `output_format="tensorflow"` the results are zero-padded and never trimmed: (class, box)
    pairs [batch, classes * n, 2], their float32 scores, and an int64 count for each image.
    """
    limit = NO_LIMIT if max_output_boxes_per_class is None else max_output_boxes_per_class
    operator = AllClassNms.shared(bool(center_point_box), str(output_format))
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return operator, (boxes, scores, limit, iou_threshold, score_threshold)
