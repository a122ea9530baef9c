"""box_iou and box_iou_rotated: a box of the first list against a vector of the second at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.geometry import Box
from tvm_vision_ops.ops.detection.iou import BoxIouRotated, PairwiseIou

from . import llvm, threads
from .nms.boxes import Columns, Item
from .simd import Simd

ROTATED_COST = 8  # in plain pairs


@strategy.register(PairwiseIou, "llvm")
def schedule(
    operator: PairwiseIou, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd, (a, b), (out,) = Simd(target), args, results
    is_rotated, columns = isinstance(operator, BoxIouRotated), ir.let(out.shape[1])
    with llvm.kernel(), ir.when(out.size > 0):
        dtypes, room = Box.dtypes(a.dtype, is_rotated=is_rotated), simd.round_up(columns)
        others = Columns(ir.scratch(*((room, dtype) for dtype in dtypes)))
        for column in ir.loop(room):
            others[column] = Item(operator.box(b, ir.minimum(column, columns - 1)), None)
        team, any_overlap = (
            threads.workers_for(out.size * (ROTATED_COST if is_rotated else 1)),
            ir.constant(0, dtypes[0]),
        )
        for first, count in threads.ranges(out.shape[0], team):
            for row in ir.loop(first, first + count):
                own, line = Item(operator.box(a, row), None), out.row(row)
                for start, present in simd.chunks(0, columns):
                    overlaps = others.load(start, simd.lanes).overlap(own, any_overlap)
                    simd.store(line, start, present, overlaps.astype(out.dtype))
