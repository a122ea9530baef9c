"""box_iou and box_iou_rotated: the IoU of each box in one list with each in another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ... import ir
from ...core import stages
from ...core.operands import FLOATS, Shape, SignatureError, Spec, Tensor
from ...core.operator import Call, Regular, Requirement
from ...core.registry import public
from ...ir import Index, Value
from .geometry import Box, iou, rotated_box, widen
from .rotated import Pair, RotatedBox, enclosed, ratio


class PairwiseIou(Regular):
    width: ClassVar[int]  # the numbers in a box

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        if args[0].dtype != args[1].dtype:
            raise SignatureError(f"a is {args[0].dtype}, but b is {args[1].dtype}")
        return super().requirements(args)

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return ((args[0].shape[0], args[1].shape[0]),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (args[0].dtype,)

    def numbers(self, boxes: Any, row: Index) -> list[Value]:
        return [ir.let(widen(stages.read(boxes, row, n))) for n in range(self.width)]

    def box(self, boxes: Any, row: Index) -> Box:
        raise NotImplementedError


def _operands(width: int) -> tuple[Tensor, ...]:
    return Tensor("a", FLOATS, (("rows", width),)), Tensor("b", FLOATS, (("columns", width),))


class BoxIou(PairwiseIou):
    name, width, operands = "box_iou", 4, _operands(4)

    def box(self, boxes: Any, row: Index) -> Box:
        x1, y1, x2, y2 = self.numbers(boxes, row)
        # The clamp changes no IoU but an inverted box's, and keeps the product from being fused.
        return Box(x1, y1, x2, y2, ir.let(ir.maximum(0, (x2 - x1) * (y2 - y1))))

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        def element(row: Value, column: Value) -> Value:
            return iou(self.box(args[0], row), self.box(args[1], column)).astype(result.dtype)

        return stages.stage(self.name, result.shape, element)


class BoxIouRotated(PairwiseIou):
    name, width, operands = "box_iou_rotated", 5, _operands(5)

    def box(self, boxes: Any, row: Index) -> Box:
        return rotated_box(RotatedBox.of(self.numbers(boxes, row)))

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        def prepared(name: str, boxes: Any, count: Index) -> stages.Several:
            return stages.several(name, [count], lambda i: RotatedBox.of(self.numbers(boxes, i)))

        a, b = map(prepared, "ab", args, result.shape)
        pairs = stages.several(
            "pairs", result.shape, lambda i, j: Pair.of(RotatedBox(*a(i)), RotatedBox(*b(j)))
        )
        outlines = stages.several("outlines", result.shape, lambda *at: Pair(*pairs(*at)).outline())
        areas = stages.several("areas", result.shape, lambda *at: enclosed(*outlines(*at)))
        return stages.stage(
            self.name, result.shape, lambda *at: ratio(*areas(*at)).astype(result.dtype)
        )


def _example(width: int) -> public:
    def arguments(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
        return {name: Spec((n, width), dtype) for name, n in zip("ab", shape, strict=True)}

    return public(arguments, "ROWSxCOLUMNS")


@_example(4)
def box_iou(a: Any, b: Any) -> Call:
    """The [n, m] IoUs of boxes [n, 4] with boxes [m, 4], each (x1, y1, x2, y2).

    As in torchvision, the first corner is the lesser, and two boxes of no area give NaN.
    """
    return BoxIou.shared(), (a, b)


@_example(5)
def box_iou_rotated(a: Any, b: Any) -> Call:
    """The [n, m] IoUs of boxes [n, 5] with boxes [m, 5], each (x, y, width, height, angle).

    x and y are the centre. The angle is in radians, and turns the x axis towards the y axis. A box
    that is not finite, or whose width or height is not positive, has an IoU of 0 with all.
    """
    return BoxIouRotated.shared(), (a, b)
