"""Matrix transposition, through a tile in shared memory so that both sides are coalesced."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory

from .block import launch
from .warp import LANES

THREADS = 256


def transpose(target: Memory, source: Memory) -> None:
    rows, columns = source.shape
    across = ir.let(ir.ceil_div(columns, LANES))
    with launch(ir.ceil_div(rows, LANES) * across, THREADS) as block:
        top, left = ir.let(block.index // across * LANES), ir.let(block.index % across * LANES)
        tile = block.shared(LANES * (LANES + 1), source.dtype).reshape(LANES, LANES + 1)
        lane, steps = block.warp.lane, [block.warp.index + i for i in range(0, LANES, block.warps)]
        for i in steps:
            with ir.when((top + i < rows) & (left + lane < columns)):
                tile[i, lane] = source[top + i, left + lane]
        block.sync()
        for i in steps:
            with ir.when((left + i < columns) & (top + lane < rows)):
                target[left + i, top + lane] = tile[lane, i]
