"""combined_nms: NMS within each class, then the best of all classes, as in TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ir
from ..ir import Memory, Value
from .geometry import lowest_key, widen, working_type
from .greedy import Classes, Engine, Problem, Quota, Suppression, Tasks
from .operands import FLOATS, Limit, Shape, Tensor, Threshold, integer, limit_or_none
from .operator import MAX_BOXES, Call, Requirement

PADDING = 0


@dataclass(frozen=True, eq=False)
class CombinedNms(Suppression):
    """One problem per image, with a candidate for each (box, class) pair.

    Posed so, the search ends at `max_total`, and never looks at the boxes of lesser scores.
    """

    max_total: int
    clip_boxes: bool = False

    name = "combined_nms"
    result_count = 4
    operands = (
        Tensor("boxes", FLOATS, (("batch", "boxes", 4), ("batch", "boxes", "1 or classes", 4))),
        Tensor("scores", FLOATS, (("batch", "boxes", "classes"),)),
        Limit("max_output_per_class"),
        Threshold("iou_threshold"),
        Threshold("score_threshold", optional=True),
    )

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        _, boxes, classes = args[1].shape
        yield 0 <= self.max_total <= MAX_BOXES, "max_total must be from 0 to 2^30"
        yield boxes * classes <= MAX_BOXES, "scores has more than 2^30 entries per image"
        if len(args[0].shape) == 4:
            versions = ir.as_value(args[0].shape[2])
            yield (versions == 1) | (versions == classes), "boxes must be shared, or one per class"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        slots = args[1].shape[0], self.max_total
        return (*slots, 4), slots, slots, slots[:1]

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return args[0].dtype, args[1].dtype, "float32", "int32"

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        self._detect(engine, args, results)

    def _detect(
        self,
        engine: Engine,
        args: Sequence[Any],
        results: Sequence[Memory],
        *,
        background: Value | None = None,
        inclusive: bool = False,
    ) -> None:
        """The first `background` columns of the scores are not classes."""
        boxes, scores, per_class, iou_threshold, score_threshold = args
        out_boxes, out_scores, out_classes, counts = results
        batch, size, columns = scores.shape
        versions = boxes.shape[2] if len(boxes.shape) == 4 else ir.constant(1)
        corners: Memory = boxes.reshape(batch, size * versions, 4)
        divisor = ir.maximum(columns, 1).astype("int32")
        first_class = 0 if background is None else background

        def column(candidate: Value) -> Value:
            return candidate.astype("int32") % divisor

        def coordinates(image: Value, candidate: Value) -> Memory:
            shared = candidate.astype("int32") // divisor
            return corners.row(image, ir.select(versions == 1, shared, candidate))

        def pose(image: Value) -> Problem:
            quota = Quota(columns, ir.let(ir.clamp(per_class, 0, size)))
            return Problem(
                scores=scores.row(image).flatten(),
                floor=lowest_key(score_threshold, scores.dtype, inclusive=inclusive),
                coordinates=lambda candidate: coordinates(image, candidate),
                box_dtype=boxes.dtype,
                iou_threshold=ir.let(iou_threshold.astype(working_type(boxes.dtype))),
                limit=ir.let(ir.minimum(quota.each * columns, self.max_total)),
                classes=Classes(column, "int32"),
                quota=quota,
                eligible=None if background is None else lambda i: column(i) >= background,
            )

        room = ir.minimum(size * columns, self.max_total)
        for image, kept in engine.select(Tasks(batch, size * columns, room, pose)):
            for _ in engine.once():
                counts[image] = kept.total
            for slot in engine.across(kept.total):
                candidate = ir.let(kept.candidates[slot])
                for i in ir.loop(4):
                    corner = widen(coordinates(image, candidate)[i])
                    out_boxes[image, slot, i] = (
                        ir.clamp(corner, 0, 1) if self.clip_boxes else corner
                    )
                out_scores[image, slot] = scores.row(image).flatten()[candidate]
                out_classes[image, slot] = column(candidate) - first_class
            for array in (out_boxes, out_scores, out_classes):
                padding = array.row(image).part(kept.total).flatten()
                for i in engine.across(padding.size):
                    padding[i] = PADDING


@dataclass(frozen=True, eq=False)
class RegularNms(CombinedNms):
    """Relay's regular_non_max_suppression, which follows TFLite.

    A score equal to the threshold passes, the last `num_classes` columns of the scores are the
    classes, and the results are float32 (boxes, classes, scores) and the count.
    """

    num_classes: int = 0

    name = "regular_non_max_suppression"

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        fits = self.num_classes >= 0 and args[1].shape[2] >= self.num_classes
        yield fits, "num_classes is not within the columns of scores"

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return "float32", "float32", "float32", "int32"

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        boxes, scores, per_class, *thresholds = args
        per_class = ir.select(per_class < 0, scores.shape[1], per_class)
        self._detect(
            engine,
            (boxes, scores, per_class, *thresholds),
            [results[i] for i in (0, 2, 1, 3)],
            background=(scores.shape[2] - self.num_classes).astype("int32"),
            inclusive=True,
        )


def combined_nms(
    boxes: Any,
    scores: Any,
    max_output_per_class: Any,
    max_total: int,
    iou_threshold: Any,
    score_threshold: Any,
    *,
    clip_boxes: bool = False,
) -> Call:
    """Each image's best `max_total` detections after NMS within each class, best first.

    `scores` is [batch, n, classes]. `boxes` is [batch, n, 4], or [batch, n, q, 4] with q = 1 or a
    box for each class. Returns boxes [batch, max_total, 4], scores and float32 classes
    [batch, max_total], all zero-padded, and an int32 count [batch]. Of equal scores the lower
    class comes first, then the lower box. `clip_boxes` clamps the results' corners to [0, 1].
    `max_total` is a shape, so it cannot be a tensor. The other rules are those of `nms`.
    """
    operator = CombinedNms.shared(integer("max_total", max_total), bool(clip_boxes))
    limit = limit_or_none("max_output_per_class", max_output_per_class)
    return operator, (boxes, scores, limit, iou_threshold, score_threshold)
