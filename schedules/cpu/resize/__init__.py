"""resize_area, a row of the result at a time.

1. `vertical` sums the source rows that it covers into a strip, with contiguous vectors.
2. `horizontal` sums the strip's columns, by permuting stretches of it in registers.
3. `layouts` writes the row out.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.resizing.area import ResizeArea, Resizing
from tvm_vision_ops.ops.resizing.pixels import real_type

from .. import llvm, threads
from ..simd import Simd
from . import halving, horizontal, interpolation, vertical  # noqa: F401 (that one registers itself)
from .layouts import Rows

# Whether each special design is used where it applies.
HALVES = Knob("cpu.resize.halving", 1, 0)
PAIRS = Knob("cpu.resize.pairs", 1, 0)


@strategy.register(ResizeArea, "llvm")
def schedule(
    operator: ResizeArea, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd = Simd(target)
    with llvm.kernel(), ir.when(results[0].size > 0):
        job = Resizing(operator, args[0], results[0])
        designs = [
            (HALVES.allows(halving.suits(simd, job)), partial(halving.halve, simd, job)),
            (PAIRS.allows(horizontal.suits_pairs(simd, job)), partial(_resize, simd, job, "int16")),
            *((holds, partial(_resize, simd, job, dtype)) for holds, dtype in job.sum_types()),
        ]
        for resize in ir.cases(designs):
            resize()


def _resize(simd: Simd, job: Resizing, dtype: str) -> None:
    plan = (horizontal.Pairs if dtype == "int16" else horizontal.Plan)(simd, job, dtype)
    team = threads.workers_for(job.x.size + job.out.size)
    for first, count in threads.ranges(Rows.count(job), team):
        rows, (strip,) = Rows(simd, job), ir.scratch((plan.strip_size + vertical.SPARE, dtype))
        for line in ir.loop(first, first + count):
            for plane, window, result in rows.of(line, real_type(dtype)):
                vertical.sum_rows(simd, job.x.row(plane), window, strip, plan.bias)
                plan.sum_columns(strip, window, plane, result)
