"""roi_align: a thread for each element of the result, so that a warp's reads lie close together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import stages, strategy
from tvm_vision_ops.core.operands import Spec
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sampling.roi_align import BAD_IMAGE, RoiAlign

from ..block import each, fill
from ..errors import reporting


@strategy.register(RoiAlign, "cuda")
def schedule(
    operator: RoiAlign, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    (out,) = results
    with reporting(IndexError, BAD_IMAGE) as errors:
        fill(errors.flags, 0)
        for place in each(out.size):
            at = stages.unravelled(place, out.shape)
            strays = ir.let(operator.is_stray(args, at[0]))
            errors.report(strays, BAD_IMAGE)
            with ir.when(ir.is_false(strays)):
                pooled = operator.pooled(args, Spec(out.shape, out.dtype))
                out.flatten()[place] = stages.read(pooled, *at)
