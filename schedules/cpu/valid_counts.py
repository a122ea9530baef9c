"""get_valid_counts: flag the rows chunk by chunk, sum the chunks' counts, and scatter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvm_vision_ops import ir, strategy
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.host import Target
from tvm_vision_ops.ops.valid_counts import PADDING, GetValidCounts

from . import llvm, threads
from .simd import Simd, deinterleave

CHUNK_ROWS = 512
# Images go in rounds of about this many elements per worker, so that the scatter finds them cached.
ROUND_ELEMENTS = 1 << 17
# Rows up to this wide are loaded whole and shuffled; from wider ones each score is picked out.
SHUFFLED_COLUMNS = 8


@strategy.register(GetValidCounts, "llvm")
def schedule(
    operator: GetValidCounts, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    data, threshold = args
    batch, boxes, columns = data.shape
    with llvm.kernel():
        team = threads.workers_for(data.size)
        per_round = ir.let(ir.maximum(team * ROUND_ELEMENTS // ir.maximum(boxes * columns, 1), 1))
        for first in ir.loop(0, batch, per_round):
            images = ir.minimum(per_round, batch - first)
            parts = [array.part(first, images) for array in (data, *results)]
            _compact(operator, Simd(target), team, threshold, *parts)


def _compact(
    operator: GetValidCounts,
    simd: Simd,
    team: Value,
    threshold: Value,
    data: Memory,
    counts: Memory,
    out: Memory,
    indices: Memory,
) -> None:
    images, boxes, _ = data.shape
    chunks = ir.let(ir.ceil_div(boxes, CHUNK_ROWS))
    tasks = ir.let(images * chunks)
    valid, starts = ir.scratch((tasks * CHUNK_ROWS, "int32"), (images * (chunks + 1), "int64"))
    valid, starts = valid.reshape(tasks, CHUNK_ROWS), starts.reshape(images, chunks + 1)

    def locate(task: Value) -> tuple[Value, Value, Value, Value]:
        image, chunk = ir.let(task // chunks), ir.let(task % chunks)
        return image, chunk, chunk * CHUNK_ROWS, ir.let(ir.minimum((chunk + 1) * CHUNK_ROWS, boxes))

    for task in threads.split(tasks, team):
        image, chunk, begin, end = locate(task)
        rows, found, count = data.row(image), valid.row(task), ir.var(0)
        for row, present in simd.chunks(begin, end):
            flags = operator.is_valid(_column_reader(simd, rows, row, present), threshold)
            simd.append(count, flags & simd.first(present), (found, simd.ids(row)))
        starts[image, chunk + 1] = count

    for image in ir.loop(images):
        starts[image, 0] = 0
        for chunk in ir.loop(chunks):
            starts[image, chunk + 1] += starts[image, chunk]
        counts[image] = starts[image, chunks]

    for task in threads.split(tasks, team):
        image, chunk, begin, end = locate(task)
        start = ir.let(starts[image, chunk])
        found = valid.row(task).part(0, starts[image, chunk + 1] - start)
        rows, packed = data.row(image), out.row(image).part(start)
        for i in ir.loop(found.size):
            simd.copy(packed.row(i), rows.row(found[i]))
        simd.copy(indices.row(image).part(start), found)
        # A chunk pads as many rows as it rejected, after those of the chunks before it.
        padding = starts[image, chunks] + begin - start, end - begin - found.size
        for array in (out, indices):
            simd.fill(array.row(image).part(*padding), PADDING)


def _column_reader(simd: Simd, rows: Memory, row: Value, present: Index) -> Callable[[int], Value]:
    width = rows.shape[1].static
    if isinstance(present, int) and width is not None and width <= SHUFFLED_COLUMNS:
        return deinterleave(rows.flatten(), row * width, width, simd.lanes)
    return lambda column: simd.load(rows.column(column), row, present)
