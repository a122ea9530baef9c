"""argsort: each thread takes whole rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.argsort import Argsort
from tvm_vision_ops.ops.detection.base import MAX_BOXES
from tvm_vision_ops.ops.detection.geometry import key_type

from . import llvm, sort, threads
from .simd import Simd


@strategy.register(Argsort, "llvm")
def schedule(
    operator: Argsort, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd, x, order = Simd(target), operator.rows(args[0]), operator.rows(results[0])
    ir.require(x.shape[1] <= MAX_BOXES, "argsort: a row has more than 2^30 elements")
    with llvm.kernel():
        length = ir.let(x.shape[1])
        room = ir.let(simd.round_up(length) + simd.lanes)
        for first, count in threads.ranges(ir.let(x.shape[0]), threads.workers_for(x.size * 4)):
            arrays = ir.scratch((2 * room, key_type(x.dtype)), (2 * room, "int32"))
            keys, places = (array.reshape(2, room) for array in arrays)
            for row in ir.loop(first, first + count):
                for start, present in simd.chunks(0, length):
                    keys[0, start] = operator.key(simd.load(x.row(row), start, present))
                    places[0, start] = simd.ids(start)
                order.row(row).assign(
                    sort.sort_descending(simd, keys, places, length).part(0, length)
                )
