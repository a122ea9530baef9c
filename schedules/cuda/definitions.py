"""The regular operators whose definitions suit a GPU as they are: a thread for each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops.core import stages, strategy
from tvm_vision_ops.core.operands import Spec
from tvm_vision_ops.core.operator import Regular
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.iou import PairwiseIou
from tvm_vision_ops.ops.resizing.frames import BoxesInFrame
from tvm_vision_ops.ops.resizing.interpolation import Resize

from .block import each


@strategy.register(BoxesInFrame, "cuda")
@strategy.register(PairwiseIou, "cuda")
@strategy.register(Resize, "cuda")
def schedule(
    operator: Regular, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    (out,) = results
    for place in each(out.size):
        last = operator.compute(args, Spec(out.shape, out.dtype))
        out.flatten()[place] = stages.read(last, *stages.unravelled(place, out.shape))
