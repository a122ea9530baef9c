"""all_class_nms: an independent NMS for each image and class, as in ONNX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import ir
from ..ir import Memory, Value
from .geometry import lowest_key, working_type
from .greedy import Engine, Problem, Suppression
from .operands import FLOATS, NO_LIMIT, Limit, Shape, Tensor, Threshold, at_most
from .operator import Call, Operator, Requirement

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
        limit = ir.let(ir.clamp(limit, 0, size))
        floor = lowest_key(score_threshold, scores.dtype)
        iou_threshold = ir.let(iou_threshold.astype(working_type(boxes.dtype)))
        tasks = ir.let(batch * classes)

        def pose(task: Value) -> Problem:
            return Problem(
                scores=scores.reshape(tasks, size).row(task),
                floor=floor,
                coordinates=boxes.row(task // classes).row,
                box_dtype=boxes.dtype,
                iou_threshold=iou_threshold,
                limit=limit,
                centered=self.center_point_box,
            )

        winners, starts = ir.scratch((tasks * limit, "int32"), (tasks + 1, "int64"))
        winners = winners.reshape(tasks, limit)
        for task, kept in engine.select(tasks, pose):
            winners.row(task).assign(kept.candidates.part(0, kept.total))
            starts[task + 1] = kept.total
        starts[0] = 0
        for task in ir.loop(tasks):
            starts[task + 1] += starts[task]

        write = self._write_onnx if self.output_format == "onnx" else self._write_tensorflow
        write(engine, scores, winners, starts, results)

    def _write_onnx(
        self,
        engine: Engine,
        scores: Memory,
        winners: Memory,
        starts: Memory,
        results: Sequence[Memory],
    ) -> None:
        rows, count = results
        tasks, classes = winners.shape[0], scores.shape[1]
        count[0] = total = ir.let(starts[tasks])
        for task in engine.each(tasks, total * 3):
            image, label, start = map(ir.let, (task // classes, task % classes, starts[task]))
            for i in ir.loop(starts[task + 1] - start):
                for column, value in enumerate((image, label, winners[task, i])):
                    rows[start + i, column] = value
        if self.pads:
            engine.fill(rows.part(total), PADDING["onnx"])

    def _write_tensorflow(
        self,
        engine: Engine,
        scores: Memory,
        winners: Memory,
        starts: Memory,
        results: Sequence[Memory],
    ) -> None:
        rows, kept_scores, counts = results
        batch, classes, _ = scores.shape
        for array in (rows, kept_scores):
            engine.fill(array, PADDING["tensorflow"])
        for image in engine.each(batch, starts[batch * classes] * 3):
            slot = ir.var(0)
            for label in ir.loop(classes):
                task = image * classes + label
                for i in ir.loop(starts[task + 1] - starts[task]):
                    rows[image, slot, 0] = label
                    rows[image, slot, 1] = winners[task, i]
                    kept_scores[image, slot] = scores[image, label, winners[task, i]]
                    slot += 1
            counts[image] = slot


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
    return operator, (boxes, scores, limit, iou_threshold, score_threshold)
