"""Runs each step of an NMS operator as launches, with a block for a team."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value, compat
from tvm_vision_ops.ops.detection.geometry import working_type
from tvm_vision_ops.ops.detection.greedy import Engine, Problem, Selection, Tasks

from ..block import Block, fill, launch
from . import chunks, soft
from .shortlist import Shortlists

TEAM_THREADS = 256  # in the steps that only write results
CHUNK_BOXES = Knob("cuda.nms.chunk_boxes", 512, 256)  # a block has a thread for each
MAX_CHUNK_BYTES = 2048  # of one coordinate
# Problems get more than one block each while there are fewer than this in all.
BLOCKS_WANTED = Knob("cuda.nms.blocks", 256, 32, 1024)


class CudaEngine(Engine):
    block: Block  # of the step that is being emitted

    def bound(self, limit: Value, most: Index) -> Value:
        return ir.as_value(most) if compat.reads_memory(limit.expr) else limit

    def each(self, count: Index, elements: Index) -> Iterator[Value]:
        with launch(count, TEAM_THREADS) as self.block:
            yield self.block.index

    def fill(self, array: Memory, number: float, start: Index = 0) -> None:
        fill(array, number, start)

    def across(self, count: Index) -> Iterator[Value]:
        return self.block.across(count)

    def offsets(
        self, count: Index, length: Callable[[Value], Value], total: ir.Variable
    ) -> Iterator[tuple[Value, Value]]:
        block, count = self.block, ir.let(count)
        for first in ir.loop(0, count, block.threads):
            piece, own = ir.let(first + block.thread), ir.var(0)
            with ir.when(piece < count):
                own.set(length(piece))
            before, all_lengths = block.scan(own)
            with ir.when(piece < count):
                yield piece, ir.let(total + before)
            total += all_lengths
        block.sync()

    def select(self, tasks: Tasks) -> Iterator[tuple[Value, Selection]]:
        model, problems = _model(tasks), ir.as_value(tasks.problems)
        room = MAX_CHUNK_BYTES * 8 // ir.bits_of(working_type(model.box_dtype))
        threads = min(CHUNK_BOXES(), room // 2 if model.is_rotated else room)
        arrays = Selection.arrays(model, problems * tasks.limit)
        counters, *kept = ir.scratch((problems * (1 + chunks.COUNTERS), "uint64"), *arrays)
        fill(counters, 0)
        shortlists = Shortlists(tasks, model, counters.part(0, problems))
        boards = counters.part(problems).reshape(problems, chunks.COUNTERS)

        workers = ir.constant(1)
        if model.decay is None:
            useful = ir.ceil_div(ir.as_value(tasks.size), chunks.step(threads))
            workers = ir.maximum(ir.minimum(BLOCKS_WANTED() // ir.maximum(problems, 1), useful), 1)
        with launch(problems * workers, threads) as self.block:
            task = ir.let(self.block.index % problems)
            shortlist = shortlists.of(task, tasks.pose(task))
            selection = Selection(ir.var(0), *(array.part(task * tasks.limit) for array in kept))
            if model.decay is None:
                is_last = chunks.suppress(self.block, shortlist, boards.row(task), selection)
            else:
                is_last = soft.suppress(self.block, shortlist, selection)
            with ir.when(is_last):
                yield task, selection


def _model(tasks: Tasks) -> Problem:
    """A problem for its types and options alone. The code that poses it is thrown away."""
    posed: list[Problem] = []
    ir.record(lambda: posed.append(tasks.pose(ir.constant(0))))
    return posed[0]
