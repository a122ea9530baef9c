"""yolo_nms: `combined_nms` straight on a YOLO model's raw head."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ... import ir
from ...core.operands import (
    FLOATS,
    Spec,
    Tensor,
    declared,
    describe,
    fraction,
    integer,
    limit_or_none,
)
from ...core.operator import Call
from ...core.registry import public
from ...ir import Memory, Value
from .combined import Detector, Pairs
from .geometry import key_score, lowest_key, widen, working_type
from .greedy import Engine

BOX = 4  # numbers: the centre and the size


class YoloV8Nms(Detector):
    """A row for each number of the boxes, and then one for each class."""

    name = "yolov8_nms"
    operands = (Tensor("head", FLOATS, (("batch", "4 + classes", "boxes"),)), *Detector.rules)

    def sizes(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        batch, rows, boxes = args[0].shape
        return batch, boxes, rows - BOX

    def pairs(self, engine: Engine, args: Sequence[Any]) -> Callable[[Value], Pairs]:
        head, divisor = args[0], ir.maximum(args[0].shape[2], 1).astype("int32")

        def of(image: Value) -> Pairs:
            rows = head.row(image)
            return Pairs(
                rows.part(BOX).flatten(),
                label=lambda pair: pair.astype("int32") // divisor,
                box=lambda pair: rows.column(ir.let(pair.astype("int32") % divisor)),
                is_centered=True,
                is_by_class=True,
            )

        return of


class YoloV5Nms(Detector):
    """A row for each box: its numbers, its objectness, and its chance of being of each class."""

    name = "yolov5_nms"
    operands = (Tensor("head", FLOATS, (("batch", "boxes", "5 + classes"),)), *Detector.rules)

    def sizes(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        batch, boxes, columns = args[0].shape
        return batch, boxes, columns - BOX - 1

    def pairs(self, engine: Engine, args: Sequence[Any]) -> Callable[[Value], Pairs]:
        """Only the few rows that may be objects are read any further."""
        head, threshold, (batch, boxes, classes) = args[0], args[-1], self.sizes(args)
        objects, scores, counts = ir.scratch(
            (batch * boxes, "int32"),
            (batch * boxes * classes, working_type(head.dtype)),
            (batch, ir.INDEX),
        )
        objects, scores = objects.reshape(batch, boxes), scores.reshape(batch, boxes, classes)
        for image in engine.each(batch, batch * boxes):
            count, least = ir.var(0), ir.let(key_score(lowest_key(threshold, head.dtype)))
            objectness = head.row(image).column(BOX)
            for box, slot in engine.pack(boxes, lambda i: widen(objectness[i]) >= least, count):  # noqa: B023
                objects[image, slot] = box
            for slot in engine.across(count):
                row, products = head.row(image, objects[image, slot]), scores.row(image, slot)
                factor = ir.let(widen(row[BOX]))
                for label in ir.loop(classes):
                    products[label] = widen(row[BOX + 1 + label]) * factor
            for _ in engine.once():
                counts[image] = count
        divisor = ir.maximum(classes, 1).astype("int32")

        def of(image: Value) -> Pairs:
            def box(pair: Value) -> Memory:
                row: Memory = head.row(image, objects[image, pair.astype("int32") // divisor])
                return row

            return Pairs(
                scores.row(image).part(0, counts[image]).flatten(),
                label=lambda pair: pair.astype("int32") % divisor,
                box=box,
                is_centered=True,
            )

        return of


LAYOUTS: dict[str, type[Detector]] = {"yolov5": YoloV5Nms, "yolov8": YoloV8Nms}


def check_layout(layout: str, shape: Sequence[Any]) -> None:
    """Either layout can be read as the other, and would give nonsense."""
    _, boxes, classes = LAYOUTS[layout](0).sizes([Spec(tuple(shape), "")])
    if type(boxes) is type(classes) is int and boxes and classes > max(4 * boxes, 256):
        raise ValueError(
            f"as a {layout} head, {describe(tuple(shape))} has {boxes} boxes of {classes} classes: "
            "it is transposed, or of the other layout"
        )


@public(lambda shape, dtype: {"head": Spec(shape, dtype), "layout": "yolov8"})
def yolo_nms(
    head: Any,
    layout: str,
    *,
    iou_threshold: Any = 0.45,
    score_threshold: Any = 0.25,
    max_total: int = 100,
    max_output_per_class: Any = None,
) -> Call:
    """`combined_nms` of a raw head, which is read in place. The resulting boxes are corners.

    A `"yolov8"` head is [batch, 4 + classes, n], and a `"yolov5"` head [batch, n, 5 + classes].
    Each box is its centre and its size. In the second, an objectness follows: it must pass
    `score_threshold` too, and it multiplies the box's scores.
    """
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be {' or '.join(LAYOUTS)}: {layout!r}")
    if len(shape := declared(head)[0]) == 3:
        check_layout(layout, shape)
    limit = limit_or_none("max_output_per_class", max_output_per_class)
    operator = LAYOUTS[layout].shared(integer("max_total", max_total))
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return operator, (head, limit, iou_threshold, score_threshold)
