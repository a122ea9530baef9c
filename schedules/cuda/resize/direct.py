"""For what does not suit tiles: very short rows, very many channels, or very wide windows."""

from __future__ import annotations

from collections.abc import Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.resizing.area import Resizing

from ..block import each, launch
from ..warp import LANES

POOLING_THREADS = Knob("cuda.resize.pooling_threads", 512, 128)


def has_large_windows(job: Resizing) -> Value:
    across, down = job.columns.max_taps, job.rows.max_taps
    return (across >= LANES) & (across * down >= POOLING_THREADS())


def by_threads(job: Resizing) -> None:
    """A thread for each element of the result."""
    for element in each(job.out.size):
        _element(job, job.wide, *_unravel(element, job.resized_shape))


def by_blocks(job: Resizing) -> None:
    """A block for each element. Its warps share the window's rows, and their lanes its columns."""
    dtype, down, across = job.wide, ir.let(job.rows.max_taps), ir.let(job.columns.max_taps)
    with launch(job.out.size, POOLING_THREADS()) as block:
        plane, row, column, part = _unravel(block.index, job.resized_shape)
        y, x = job.windows(row, column, dtype)
        own = ir.var(0, dtype)
        for i in ir.loop(block.warp.index, down, block.warps):
            height = y.factor(y.weight(i), dtype)
            for j in ir.loop(block.warp.lane, ir.select(height > 0, across, 0), LANES):
                with ir.when((width := x.weight(j)) > 0):
                    pixel = job.x[plane, y.first + i, x.first + j, part].astype(dtype)
                    own += pixel * (height * x.factor(width, dtype))
        _, total = block.scan(own)
        with ir.when(block.thread == 0):
            statistics = job.finish.statistics(job.channel(plane, part))
            job.out[job.place(plane, row, column, part)] = job.finish(total, y, x, statistics)


def _unravel(index: Value, shape: Sequence[Value]) -> list[Value]:
    coordinates: list[Value] = []
    for extent in reversed(shape[1:]):
        coordinates.insert(0, ir.let(index % extent))
        index = ir.let(index // extent)
    return [index, *coordinates]


def _element(
    job: Resizing, dtype: str, plane: Value, row: Value, column: Value, part: Value
) -> None:
    """Writes one element of the result, from a sum of `dtype`."""
    y, x = job.windows(row, column, dtype)
    total = ir.var(0, dtype)
    for i, height in y.taps():
        line = ir.var(0, dtype)
        for j, width in x.taps():
            pixel = job.x[plane, ir.let(y.first + i), ir.let(x.first + j), part]
            line += pixel.astype(dtype) * x.factor(width, dtype)
        total += line * y.factor(height, dtype)
    statistics = job.finish.statistics(job.channel(plane, part))
    job.out[job.place(plane, row, column, part)] = job.finish(total, y, x, statistics)
