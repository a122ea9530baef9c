"""yolo_nms: `combined_nms` straight on a YOLO model's raw head."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core.operands import (
    FLOATS,
    Shape,
    Spec,
    Tensor,
    declared,
    describe,
    fraction,
    integer,
    limit_or_none,
)
from ...core.operator import Call, Requirement
from ...core.registry import public
from ...ir import Memory, Value
from .combined import Detector, Pairs
from .geometry import key_score, lowest_key, widen, working_type
from .greedy import Engine

BOX = 4  # numbers: the centre and the size
STRIDES = 8, 16, 32  # of YOLOX's grids
_CELLS = sum((STRIDES[-1] // stride) ** 2 for stride in STRIDES)  # for each of the coarsest grid's


@dataclass(frozen=True, eq=False)
class YoloNms(Detector):
    extra: int = 0  # numbers at the end of each box's, which come out as a fifth result

    @property
    def result_count(self) -> int:
        return 5 if self.extra else 4

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        shapes = super().shapes(args)
        return (*shapes, (*shapes[1], self.extra))[: self.result_count]

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (*super().dtypes(args), args[0].dtype)[: self.result_count]

    def _with_extras(self, pairs: Pairs, numbers: Callable[[Value], Memory]) -> Pairs:
        """`numbers` gives all of the head's that belong to a pair's box."""

        def extras(pair: Value) -> Memory:
            own = numbers(pair)
            return own.part(own.shape[0] - self.extra)

        return pairs._replace(extras=extras) if self.extra else pairs


class YoloV8Nms(YoloNms):
    """A row for each number of the boxes, and then one for each class."""

    name = "yolov8_nms"
    operands = (Tensor("head", FLOATS, (("batch", "4 + classes", "boxes"),)), *Detector.rules)

    def sizes(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        batch, rows, boxes = args[0].shape
        return batch, boxes, rows - BOX - self.is_rotated - self.extra

    def pairs(self, engine: Engine, args: Sequence[Any]) -> Callable[[Value], Pairs]:
        head, (_, boxes, classes) = args[0], self.sizes(args)
        divisor = ir.maximum(boxes, 1).astype("int32")

        def of(image: Value) -> Pairs:
            rows: Memory = head.row(image)

            def numbers(pair: Value) -> Memory:
                return rows.column(ir.let(pair.astype("int32") % divisor))

            pairs = Pairs(
                rows.part(BOX, classes).flatten(),
                label=lambda pair: pair.astype("int32") // divisor,
                box=lambda pair: self._box(numbers(pair), classes),
                is_centered=True,
                is_by_class=True,
            )
            return self._with_extras(pairs, numbers)

        return of

    def _box(self, numbers: Memory, classes: Value) -> Memory:
        return numbers


class OrientedYoloNms(YoloV8Nms):
    """The row after the classes has the angles."""

    name, is_rotated = "yolov8_obb_nms", True

    def _box(self, numbers: Memory, classes: Value) -> Memory:
        return _listed([*(numbers[n] for n in range(BOX)), numbers[BOX + classes]])


def _listed(numbers: Sequence[Value]) -> Memory:
    array = ir.local(len(numbers), working_type(numbers[0].dtype))
    for place, number in enumerate(numbers):
        array[place] = number
    return array


class YoloV5Nms(YoloNms):
    """A row for each box: its numbers, its objectness, and its chance of being of each class."""

    name = "yolov5_nms"
    operands = (Tensor("head", FLOATS, (("batch", "boxes", "5 + classes"),)), *Detector.rules)

    def sizes(self, args: Sequence[Any]) -> tuple[Any, Any, Any]:
        batch, boxes, columns = args[0].shape
        return batch, boxes, columns - BOX - 1 - self.extra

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
            def place(pair: Value) -> Value:
                return ir.let(objects[image, pair.astype("int32") // divisor])

            def box(pair: Value) -> Memory:
                return self._box(head.row(image, number := place(pair)), number, boxes)

            pairs = Pairs(
                scores.row(image).part(0, counts[image]).flatten(),
                label=lambda pair: pair.astype("int32") % divisor,
                box=box,
                is_centered=True,
            )
            return self._with_extras(pairs, lambda pair: head.row(image, place(pair)))

        return of

    def _box(self, numbers: Memory, number: Value, boxes: Value) -> Memory:
        return numbers


@dataclass(frozen=True, eq=False)
class YoloXNms(YoloV5Nms):
    """A centre is an offset from its cell of a grid, and a size is a logarithm, both in strides."""

    columns: int = 0  # of the coarsest grid, or 0 if it is square

    name = "yolox_nms"

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        boxes = args[0].shape[1]
        columns = self.columns or self._side(boxes)
        fits = (
            boxes % (_CELLS * columns) == 0 if self.columns else boxes == _CELLS * columns * columns
        )
        yield (
            fits,
            "the boxes do not fill YOLOX's grids: for an image that is not square, give image_size",
        )

    def _side(self, boxes: Any) -> Any:
        if isinstance(boxes, int):
            return math.isqrt(boxes // _CELLS)
        return (ir.sqrt((boxes // _CELLS).astype("float64")) + 0.5).astype(ir.INDEX)

    def _box(self, numbers: Memory, number: Value, boxes: Value) -> Memory:
        """The grids come finest first, each row by row."""
        cell, stride = ir.var(number.astype(ir.INDEX)), ir.var(STRIDES[0])
        for finer in STRIDES[:-1]:
            cells = ir.let(boxes // _CELLS * (STRIDES[-1] // finer) ** 2)
            with ir.when((stride == finer) & (cell >= cells)):
                cell.set(cell - cells)
                stride.set(2 * finer)
        columns = ir.let((self.columns or self._side(boxes)) * STRIDES[-1] // stride)
        x, y, width, height = (ir.let(widen(numbers[n])) for n in range(BOX))
        centre = x + (cell % columns).astype(x.dtype), y + (cell // columns).astype(x.dtype)
        return _listed(
            [n * stride.astype(x.dtype) for n in (*centre, ir.exp(width), ir.exp(height))]
        )


LAYOUTS: dict[str, type[YoloNms]] = {
    "yolov5": YoloV5Nms,
    "yolov8": YoloV8Nms,
    "yolov8-obb": OrientedYoloNms,
    "yolox": YoloXNms,
}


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
    multi_label: bool = True,
    class_agnostic: bool = False,
    extra: int = 0,
    image_size: Sequence[int] | None = None,
) -> Call:
    """`combined_nms` of a raw head, which is read in place. The resulting boxes are corners.

    A `"yolov8"` head is [batch, 4 + classes, n], and a `"yolov5"` head [batch, n, 5 + classes].
    Each box is its centre and its size. In the second, an objectness follows: it must pass
    `score_threshold` too, and it multiplies the box's scores. A `"yolov8-obb"` head has an angle
    after the classes, and its resulting boxes are as `nms_rotated` takes them. A `"yolox"` head is
    like YOLOv5's, with its boxes not yet decoded: give its `image_size` unless that is square.

    The last `extra` numbers of each box, such as mask coefficients or keypoints, come out as a
    fifth result, [batch, max_total, extra].
    """
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be {' or '.join(LAYOUTS)}: {layout!r}")
    if len(shape := declared(head)[0]) == 3:
        check_layout(layout, shape)
    if integer("extra", extra) < 0:
        raise ValueError(f"extra is negative: {extra}")
    options = [False, bool(multi_label), bool(class_agnostic), int(extra)]
    if image_size is not None and layout == "yolox":
        if len(image_size) != 2 or any(n <= 0 or n % STRIDES[-1] for n in image_size):
            raise ValueError(f"image_size must be two multiples of {STRIDES[-1]}: {image_size}")
        options.append(integer("image_size", image_size[1]) // STRIDES[-1])
    limit = limit_or_none("max_output_per_class", max_output_per_class)
    operator = LAYOUTS[layout].shared(integer("max_total", max_total), *options)
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return operator, (head, limit, iou_threshold, score_threshold)
