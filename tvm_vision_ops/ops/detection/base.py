"""What the operators on boxes share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...core.operands import Spec, Tensor
from ...core.operator import Operator, Requirement

# Boxes are numbered in 32 bits, with room to spare for rounding up to whole vectors.
MAX_BOXES = 2**30


class BoxOperator(Operator):
    """An operator whose first tensor has an axis named "boxes"."""

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        operand, first = self.operands[0], args[0]
        assert isinstance(operand, Tensor) and isinstance(first, Spec)
        boxes = first.shape[operand.layout(first.shape).index("boxes")]
        yield boxes <= MAX_BOXES, f"{operand.name} has more than 2^30 boxes"


def example_boxes(boxes: tuple[int, ...], scores: tuple[int, ...], dtype: str) -> dict[str, Any]:
    """The arguments that the examples of most of these operators have."""
    return {"boxes": Spec((*boxes, 4), dtype), "scores": Spec(scores, dtype), "iou_threshold": 0.5}
