"""gather: rows are asked for well before they are copied, so that many misses overlap.

In memory that is all it takes, and sorting only moves the misses from the reads to the writes. It
pays where the rows are still on disk: there, runs of pages are requested ahead, in order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ir.memory import CACHE_LINE
from tvm_vision_ops.ops.gather import Gather, Lookup

from . import llvm, pages, sort, threads
from .simd import MAX_CACHED_BYTES, Simd
from .spans import Span, spans

LINES_AHEAD = Knob("cpu.gather.lines_ahead", 64, 4, 16, 32, 128, 256)
MIN_ROWS_AHEAD = 4
SPAN_LINES = 4  # longer rows take a loop
SORTED_BATCH = 1 << 22  # indices that are sorted together
REQUESTED_BYTES = 16 << 20  # of pages that are asked for before any is read

# From a step of the walk to its place among the indices.
Order = Callable[[Value], Value]


@strategy.register(Gather, "llvm")
def schedule(
    operator: Gather, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd = Simd(target)
    with llvm.kernel():
        lookup = Lookup(operator, args, results[0])
        if lookup.is_checked:
            load = partial(simd.load, lookup.indices)
            lookup.require(threads.none(simd, lookup.count, lambda *at: lookup.is_stray(load(*at))))
        with ir.when(lookup.out.size > 0):
            is_cold = pages.are_cold(lookup) if operator.home == "file" else ir.FALSE
            sorts = is_cold if operator.sort is None else ir.constant(operator.sort, "bool")
            is_far = lookup.rows * lookup.row_bytes > MAX_CACHED_BYTES()
            cost = lookup.row_bytes // 16 + ir.select(is_far, 4, 2)  # of a row, in elements written
            team = threads.workers_for(lookup.count * cost)
            for start, count in threads.ranges(lookup.count, team):
                for is_sorted in ir.cases([(sorts, True), (ir.TRUE, False)]):
                    if is_sorted:
                        _in_table_order(simd, lookup, start, count, is_cold)
                    else:
                        _Walk(lookup, lambda step: step, start, ir.let(start + count)).copy()


def _in_table_order(simd: Simd, lookup: Lookup, start: Value, count: Value, is_cold: Value) -> None:
    for first in ir.loop(start, start + count, SORTED_BATCH):
        size = ir.let(ir.minimum(start + count - first, SORTED_BATCH))
        order = _sort(simd, lookup, first, size)
        requested = REQUESTED_BYTES // (lookup.row_bytes + pages.SIZE) + 1
        stride = ir.let(ir.select(is_cold, requested, size))
        for begin in ir.loop(0, size, stride):
            end = ir.let(ir.minimum(begin + stride, size))
            if lookup.operator.home == "file":
                with ir.when(is_cold):
                    pages.request(lookup, (lookup.indices[order(i)] for i in ir.loop(begin, end)))
            _Walk(lookup, order, begin, end).copy()


def _sort(simd: Simd, lookup: Lookup, first: Value, size: Value) -> Order:
    room, dtype = ir.let(size + simd.lanes), lookup.indices.dtype
    keys, places = (array.reshape(2, room) for array in ir.scratch(*[(2 * room, dtype)] * 2))
    # The order within a page is of no use, and fewer bits take fewer passes.
    shift = ir.let(ir.maximum(llvm.bit_length(pages.SIZE // lookup.row_bytes) - 1, 0))
    for i in ir.loop(size):
        keys[0, i], places[0, i] = -1 - (lookup.resolve(lookup.indices[first + i]) >> shift), i
    places = sort.sort_descending(simd, keys, places, size)
    return lambda step: ir.let(first + places[step])


class _Walk(NamedTuple):
    lookup: Lookup
    order: Order
    begin: Value
    end: Value

    def copy(self) -> None:
        table, width = self.lookup.table, self.lookup.width
        per_line = CACHE_LINE * 8 // ir.bits_of(table.dtype) if isinstance(table.stride, int) else 1
        with ir.when(width > SPAN_LINES * per_line):
            self._copy_long_rows(per_line)
        for span in spans(width, SPAN_LINES * per_line, exact=per_line):
            distance = LINES_AHEAD() // -(-span.most // per_line)
            for source, target in self._rows(distance, span.prefetch):
                self._move(span, source, target, 0)

    def _copy_long_rows(self, per_line: int) -> None:
        width, line = self.lookup.width, Span(ir.constant(per_line), per_line)

        def prefetch(row: Memory) -> None:
            head = ir.minimum(width, LINES_AHEAD() // MIN_ROWS_AHEAD * per_line)
            for place in ir.loop(0, head, per_line):
                llvm.prefetch(row, place)
            llvm.prefetch(row, width - 1)

        distance = ir.let(ir.maximum(LINES_AHEAD() * per_line // width, MIN_ROWS_AHEAD))
        for source, target in self._rows(distance, prefetch):
            for start in ir.loop(0, width, per_line):
                self._move(line, source, target, ir.let(ir.minimum(start, width - per_line)))

    def _rows(
        self, distance: Index, prefetch: Callable[[Memory], None]
    ) -> Iterator[tuple[Memory | None, Memory]]:
        """A loop over (the row to copy, or None for zeros; where to)."""
        lookup = self.lookup
        is_far = ir.let(lookup.rows * lookup.row_bytes > MAX_CACHED_BYTES())
        for step in ir.loop(self.begin, self.end):
            with ir.when(is_far):
                later = self.order(ir.minimum(step + distance, self.end - 1))
                prefetch(lookup.row(lookup.indices[later]))  # a stray address does no harm
            place = self.order(step)
            for source in lookup.sources(lookup.indices[place]):
                yield source, lookup.out.row(place)

    def _move(self, span: Span, source: Memory | None, target: Memory, start: Index) -> None:
        vectors = [ir.constant(0, target.dtype).broadcast(span.lanes)] * len(span.starts)
        if source is not None:
            vectors = list(map(self.lookup.converted, span.load(source.part(start))))
        span.store(target.part(start), vectors)
