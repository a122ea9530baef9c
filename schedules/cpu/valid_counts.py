"""get_valid_counts: flag the rows chunk by chunk, sum the chunks' counts, and scatter.

With images enough to go round, a thread does all three for one chunk before the next, while it is
cached. Otherwise the threads share each image's chunks, and meet once to sum the counts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.valid_counts import PADDING, GetValidCounts

from . import llvm, threads
from .simd import Simd, deinterleave

CHUNK_ROWS = Knob("cpu.valid_counts.chunk_rows", 1024, 128, 4096)
# Rows up to this wide are loaded whole and shuffled; from wider ones each score is picked out.
SHUFFLED_COLUMNS = Knob("cpu.valid_counts.shuffled_columns", 8, 0)


@strategy.register(GetValidCounts, "llvm")
def schedule(
    operator: GetValidCounts, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    data, threshold = args
    compaction = _Compaction(operator, Simd(target), data, threshold, *results)
    with llvm.kernel():
        team = threads.workers_for(data.size)
        with ir.when(threads.divides_well(data.shape[0], team)):
            compaction.by_image(team)
        with ir.otherwise():
            compaction.by_chunk()


@dataclass
class _Compaction:
    operator: GetValidCounts
    simd: Simd
    data: Memory
    threshold: Value
    counts: Memory
    out: Memory
    indices: Memory

    def by_image(self, team: Value) -> None:
        images, boxes, _ = self.data.shape
        for image in threads.split(images, team):
            valid, start = ir.local(CHUNK_ROWS(), "int32"), ir.var(0)
            for begin in ir.loop(0, boxes, CHUNK_ROWS()):
                count = self._flag(image, begin, valid)
                self._scatter(image, begin, valid.part(0, count), ir.let(start))
                start += count
            self.counts[image] = start

    def by_chunk(self) -> None:
        images, boxes, _ = self.data.shape
        chunks = ir.let(ir.ceil_div(boxes, CHUNK_ROWS()))
        tasks = ir.let(images * chunks)
        valid, counts, starts = ir.scratch(
            (tasks * CHUNK_ROWS(), "int32"), (tasks, ir.INDEX), (tasks, ir.INDEX)
        )
        valid = valid.reshape(tasks, CHUNK_ROWS())

        def locate(task: Value) -> tuple[Value, Value]:
            return ir.let(task // chunks), ir.let(task % chunks * CHUNK_ROWS())

        for task in ir.loop(tasks, parallel=True):
            counts[task] = self._flag(*locate(task), valid.row(task))
        for image in ir.loop(images):
            total = ir.var(0)
            for task in ir.loop(image * chunks, (image + 1) * chunks):
                starts[task] = total
                total += counts[task]
            self.counts[image] = total
        for task in ir.loop(tasks, parallel=True):
            self._scatter(
                *locate(task), valid.row(task).part(0, counts[task]), ir.let(starts[task])
            )

    def _end(self, begin: Value) -> Value:
        return ir.let(ir.minimum(begin + CHUNK_ROWS(), self.data.shape[1]))

    def _flag(self, image: Value, begin: Value, valid: Memory) -> Value:
        """Lists a chunk's valid rows, and counts them."""
        simd, rows, count = self.simd, self.data.row(image), ir.var(0)
        for row, present in simd.chunks(begin, self._end(begin)):
            flags = self.operator.is_valid(self._column_reader(rows, row, present), self.threshold)
            simd.append(count, flags & simd.first(present), (valid, simd.ids(row)))
        return ir.let(count)

    def _column_reader(self, rows: Memory, row: Value, present: Index) -> Callable[[int], Value]:
        width = rows.shape[1].static
        if isinstance(present, int) and width is not None and width <= SHUFFLED_COLUMNS():
            return deinterleave(rows.flatten(), row * width, width, self.simd.lanes)
        return lambda column: self.simd.load(rows.column(column), row, present)

    def _scatter(self, image: Value, begin: Value, valid: Memory, start: Value) -> None:
        """Moves a chunk's valid rows to `start`, and pads as many rows as it rejected."""
        simd, rows, packed = self.simd, self.data.row(image), self.out.row(image).part(start)
        for i in ir.loop(valid.size):
            simd.copy(packed.row(i), rows.row(valid[i]))
        simd.copy(self.indices.row(image).part(start), valid)
        # The padding grows from the back, so no chunk needs to know the total.
        rejected = ir.let(self._end(begin) - begin - valid.size)
        first = ir.let(rows.shape[0] - (begin - start) - rejected)
        for array in (self.out, self.indices):
            simd.fill_part_of(self.data.size, array.row(image).part(first, rejected), PADDING)
