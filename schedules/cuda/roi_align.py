"""roi_align: a thread for each element of the result, so that a warp reads adjacent channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.roi_align import BAD_IMAGE, Bin, RoiAlign, is_stray

from .block import each, fill
from .errors import reporting


@strategy.register(RoiAlign, "cuda")
def schedule(
    operator: RoiAlign, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    out, channels = results[0].flatten(), args[0].shape[3]
    with reporting(IndexError, BAD_IMAGE) as errors:
        fill(errors.flags, 0)
        for place in each(out.size):
            number = ir.let(place // channels)
            strays = ir.let(is_stray(args, number // (operator.height * operator.width)))
            errors.report(strays, BAD_IMAGE)
            with ir.when(ir.is_false(strays)):
                out[place] = Bin(operator, args, number).pooled(ir.let(place % channels))
