"""combined_nms: NMS within each class, then the best of all classes, as in TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from ... import ir
from ...core.operands import (
    FLOATS,
    Limit,
    Shape,
    Tensor,
    Threshold,
    fraction,
    integer,
    limit_or_none,
)
from ...core.operator import Call, Operator, Requirement
from ...core.registry import public
from ...ir import Memory, Value
from .base import MAX_BOXES, example_boxes
from .best_class import Scores, best_classes
from .geometry import lowest_key, make_box, widen, working_type
from .greedy import Classes, Engine, Problem, Quota, Suppression, Tasks

PADDING = 0


class Pairs(NamedTuple):
    """An image's (box, class) pairs, numbered box by box unless `is_by_class`."""

    scores: Memory
    label: Callable[[Value], Value]
    box: Callable[[Value], Memory]
    is_centered: bool = False
    is_by_class: bool = False
    extras: Callable[[Value], Memory] | None = None  # more numbers that come out with a box

    def by_class_and_box(self, classes: Value) -> Scores:
        boxes = ir.let(self.scores.size // ir.maximum(classes, 1))
        down, across = (boxes, 1) if self.is_by_class else (1, classes)
        return Scores(boxes, lambda label, box: self.scores[label * down + box * across])

    def is_chosen(self, pair: Value, classes: Value, labels: Memory) -> Value:
        """Whether a pair has the class that `labels` gives its box."""
        last, count = (ir.let(n.astype("int32")) for n in (self.scores.size - 1, classes))
        pair = ir.let(ir.minimum(pair.astype("int32"), last))
        label = ir.let(self.label(pair))
        box = pair - label * ir.let((last + 1) // count) if self.is_by_class else pair // count
        return labels[ir.let(box)] == label


@dataclass(frozen=True, eq=False)
class Detector(Suppression):
    """One problem per image, with a candidate for each (box, class) pair.

    Posed so, the search ends at `max_total`, and never looks at the boxes of lesser scores.
    """

    max_total: int
    clip_boxes: bool = False
    multi_label: bool = True
    class_agnostic: bool = False

    is_rotated = False
    rules = (  # the last three operands
        Limit("max_output_per_class"),
        Threshold("iou_threshold"),
        Threshold("score_threshold", optional=True),
    )

    @property
    def result_count(self) -> int:
        return 4

    def sizes(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        """How many images, boxes and classes there are."""
        raise NotImplementedError

    def pairs(self, engine: Engine, args: Sequence[Any]) -> Callable[[Value], Pairs]:
        raise NotImplementedError

    def for_any_size(self) -> Operator:
        return self.shared(*astuple(replace(self, max_total=0)))

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        _, boxes, classes = self.sizes(args)
        yield 0 <= self.max_total <= MAX_BOXES, "max_total must be from 0 to 2^30"
        yield classes >= 0, "head has no room for the numbers of a box"
        yield boxes * classes <= MAX_BOXES, "scores has more than 2^30 entries per image"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        slots = args[0].shape[0], self.max_total
        return (*slots, 5 if self.is_rotated else 4), slots, slots, slots[:1]

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return args[0].dtype, args[-4].dtype, "float32", "int32"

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
        """The first `background` classes take no part, and the others are numbered from zero."""
        per_class, iou_threshold, score_threshold = args[-3:]
        out_boxes, out_scores, out_classes, counts, *out_extras = results
        (batch, size, classes), pairs_of = self.sizes(args), self.pairs(engine, args)
        max_total = out_scores.shape[1]
        if not self.multi_label:
            _, best = best_classes(
                engine,
                lambda image: pairs_of(image).by_class_and_box(classes),
                (batch, classes, size),
                args[-4].dtype,
            )

        def pose(image: Value) -> Problem:
            pairs = pairs_of(image)
            each = ir.let(ir.clamp(per_class, 0, max_total if self.class_agnostic else size))
            problem = Problem(
                scores=pairs.scores,
                floor=lowest_key(score_threshold, pairs.scores.dtype, inclusive=inclusive),
                coordinates=pairs.box,
                box_dtype=args[0].dtype,
                iou_threshold=ir.let(iou_threshold.astype(working_type(args[0].dtype))),
                limit=ir.let(ir.minimum(each * ir.minimum(classes, 1), size * classes)),
                centered=pairs.is_centered,
                is_rotated=self.is_rotated,
            )
            if not self.multi_label:
                labels = best.row(image)
                problem = replace(problem, eligible=lambda i: pairs.is_chosen(i, classes, labels))
            if background is not None:
                problem = replace(problem, eligible=lambda i: pairs.label(i) >= background)
            if self.class_agnostic:
                return problem
            return replace(
                problem,
                limit=ir.let(ir.minimum(each * classes, max_total)),
                classes=Classes(pairs.label, "int32"),
                quota=Quota(classes, each, is_interleaved=not pairs.is_by_class),
            )

        room = ir.minimum(size * classes, max_total)
        for image, kept in engine.select(Tasks(batch, size * classes, room, pose)):
            for _ in engine.once():
                counts[image] = kept.total
            pairs = pairs_of(image)
            for slot in engine.across(kept.total):
                pair = ir.let(kept.candidates[slot])
                for n, corner in enumerate(self._written(pairs.box(pair), pairs.is_centered)):
                    out_boxes[image, slot, n] = (
                        ir.clamp(corner, 0, 1) if self.clip_boxes else corner
                    )
                out_scores[image, slot] = pairs.scores[pair]
                out_classes[image, slot] = pairs.label(pair) - (
                    0 if background is None else background
                )
                if pairs.extras:
                    out_extras[0].row(image, slot).assign(pairs.extras(pair))
            for array in (out_boxes, out_scores, out_classes, *out_extras):
                padding = array.row(image).part(kept.total).flatten()
                for i in engine.across(padding.size):
                    padding[i] = PADDING

    def _written(self, box: Memory, is_centered: bool) -> Sequence[Value]:
        """A result's box: corners, unless it is rotated."""
        numbers = [widen(box[i]) for i in range(5 if self.is_rotated else 4)]
        if self.is_rotated or not is_centered:
            return numbers
        return make_box(numbers, centered=True).fields[:4]


class CombinedNms(Detector):
    name = "combined_nms"
    operands = (
        Tensor("boxes", FLOATS, (("batch", "boxes", 4), ("batch", "boxes", "1 or classes", 4))),
        Tensor("scores", FLOATS, (("batch", "boxes", "classes"),)),
        *Detector.rules,
    )

    def sizes(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        batch, boxes, classes = args[1].shape
        return batch, boxes, classes

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        if len(args[0].shape) == 4:
            versions, classes = ir.as_value(args[0].shape[2]), args[1].shape[2]
            yield (versions == 1) | (versions == classes), "boxes must be shared, or one per class"

    def pairs(self, engine: Engine, args: Sequence[Any]) -> Callable[[Value], Pairs]:
        (boxes, scores), (batch, size, classes) = args[:2], self.sizes(args)
        versions = boxes.shape[2] if len(boxes.shape) == 4 else ir.constant(1)
        corners: Memory = boxes.reshape(batch, size * versions, 4)
        divisor = ir.maximum(classes, 1).astype("int32")

        def of(image: Value) -> Pairs:
            def box(pair: Value) -> Memory:
                shared = pair.astype("int32") // divisor
                return corners.row(image, ir.select(versions == 1, shared, pair))

            return Pairs(
                scores.row(image).flatten(), lambda pair: pair.astype("int32") % divisor, box
            )

        return of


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


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    rules = {"score_threshold": 0.05, "max_output_per_class": 100, "max_total": 100}
    return example_boxes(shape[:2], shape, dtype) | rules


@public(_example, "BATCHxBOXESxCLASSES")
def combined_nms(
    boxes: Any,
    scores: Any,
    max_output_per_class: Any,
    max_total: int,
    iou_threshold: Any,
    score_threshold: Any,
    *,
    clip_boxes: bool = False,
    multi_label: bool = True,
    class_agnostic: bool = False,
) -> Call:
    """Each image's best `max_total` detections after NMS within each class, best first.

    `scores` is [batch, n, classes]. `boxes` is [batch, n, 4], or [batch, n, q, 4] with q = 1 or a
    box for each class. Returns boxes [batch, max_total, 4], scores and float32 classes
    [batch, max_total], all zero-padded, and an int32 count [batch]. Of equal scores the lower
    class comes first, then the lower box. `clip_boxes` clamps the results' corners to [0, 1].
    `max_total` is a shape, so it cannot be a tensor. The other rules are those of `nms`.

    Without `multi_label`, a box has only its best class. With `class_agnostic`, all boxes compete
    as if of one class.
    """
    flags = bool(clip_boxes), bool(multi_label), bool(class_agnostic)
    operator = CombinedNms.shared(integer("max_total", max_total), *flags)
    limit = limit_or_none("max_output_per_class", max_output_per_class)
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return operator, (boxes, scores, limit, iou_threshold, score_threshold)
