"""The two ends of a detector: from a camera's frame to its input, and from its boxes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core import stages
from ...core.operands import FLOATS, Shape, Spec, Tensor
from ...core.operator import Regular
from ...ir import Value
from ..detection.geometry import widen, working_type
from .interpolation import Letterbox

FRAME = Tensor("frame", ("uint8",), (("height", "width", 3),))
UPRIGHT = 4  # numbers in a box


@dataclass(frozen=True, eq=False)
class FrameLetterbox(Letterbox):
    reverses_channels: bool = False

    name = "frame_letterbox"
    operands = FRAME, *Letterbox.operands[1:]


@dataclass(frozen=True, eq=False)
class BoxesInFrame(Regular):
    """Undoes a letterbox to `size` as the YOLO family does, with one scale for both axes.

    Upright boxes are clipped to the frame. The rows from `count` on stay zero.
    """

    size: Sequence[int]

    name = "boxes_in_frame"
    operands = (
        Tensor("boxes", FLOATS, (("batch", "boxes", "numbers"),)),
        Tensor("count", ("int32",), (("batch",),)),
        FRAME,
    )

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (args[0].shape,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        """float16 cannot tell the pixels of a large frame apart."""
        return (working_type(args[0].dtype),)

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        boxes, count, frame = args

        def element(image: Value, box: Value, number: Value) -> Value:
            sides = [ir.let(ir.maximum(n, 1)) for n in stages.shape_of(frame)[:2]]
            size = [ir.constant(n) for n in self.size]
            inner = Letterbox.inner_size(sides, size)

            def of_axis(down: Value, across: Value) -> Value:
                return ir.let(ir.select(number % 2 == 0, across, down).astype(result.dtype))

            margin = of_axis(*((whole - own) // 2 for whole, own in zip(size, inner, strict=True)))
            ratios = (
                side.astype(result.dtype) / n for side, n in zip(sides, self.size, strict=True)
            )
            scale, given = (
                ir.let(ir.maximum(*ratios)),
                widen(stages.read(boxes, image, box, number)),
            )
            corner = ir.clamp((given - margin) * scale, 0, of_axis(*sides))
            rotated = ir.select(
                number < UPRIGHT, (given - ir.select(number < 2, margin, 0)) * scale, given
            )
            moved = ir.select(ir.as_value(result.shape[2]) == UPRIGHT, corner, rotated)
            return ir.select(box < stages.read(count, image).astype(ir.INDEX), moved, 0)

        return stages.stage(self.name, result.shape, element)
