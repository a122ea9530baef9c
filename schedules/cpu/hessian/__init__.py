"""hessian and conv2d_hessian.

`gram` multiplies columns that `packing` lays out, tap by tap, a slab of rows at a time. Each
product of two different columns is computed once and written to one of its two places, with zero in
the other. Adding the transpose then makes the result exactly symmetric.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.hessian import Hessian, Patches

from .. import llvm
from ..simd import Simd
from ..transpose import add_transpose, transpose
from . import depthwise, shifts, unfolded


@strategy.register(Hessian, "llvm")
def schedule(
    operator: Hessian, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd = Simd(target)
    with llvm.kernel():
        patches = Patches(operator, args[0], results[0])
        with ir.when((patches.rows == 0) | (patches.x.size == 0)):
            simd.fill(patches.out, 0)
        with ir.otherwise():
            images = _interleaved(simd, patches)
            designs = [
                (design.suits(simd, patches), design.multiply) for design in (depthwise, shifts)
            ]
            for multiply in ir.cases([*designs, (ir.TRUE, unfolded.multiply)]):
                multiply(simd, patches, images)
            for group in ir.loop(patches.groups):
                add_transpose(simd, patches.out.row(group))


def _interleaved(simd: Simd, patches: Patches) -> Memory:
    """The input as [images, height, width, channels]."""
    if not patches.is_planar:
        return patches.x
    count, channels, height, width = patches.x.shape
    (room,) = ir.scratch((patches.x.size, patches.x.dtype))
    planes = patches.x.reshape(count, channels, height * width)
    for image in ir.loop(count):
        transpose(simd, room.reshape(count, height * width, channels).row(image), planes.row(image))
    return room.reshape(count, height, width, channels)
