"""resize_area, in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.resizing.area import ResizeArea, Resizing

from . import direct, tiles


@strategy.register(ResizeArea, "cuda")
def schedule(
    operator: ResizeArea, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    with ir.when(results[0].size > 0):
        job = Resizing(operator, args[0], results[0])
        tilings = [(holds, tiles.Tiling(job, *types)) for holds, *types in tiles.sum_types(job)]
        designs = [(holds & tiling.suits(), partial(tiling.resize)) for holds, tiling in tilings]
        designs.append((direct.has_large_windows(job), partial(direct.by_blocks, job)))
        for resize in ir.cases([*designs, (ir.TRUE, partial(direct.by_threads, job))]):
            resize()
