"""gather: rows are asked for well before they are copied, so that many misses overlap.

In memory that is all it takes, and sorting only moves the misses from the reads to the writes. It
pays where the rows are still on disk: there, runs of pages are requested ahead, in order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tvm_vision_ops import ir, strategy
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ir.host import Target
from tvm_vision_ops.ir.memory import CACHE_LINE
from tvm_vision_ops.ops.gather import Gather, Lookup

from . import llvm, pages, sort, threads
from .simd import CACHED_BYTES_MOST, Simd
from .spans import Span, spans

LINES_AHEAD, ROWS_AHEAD_LEAST = 64, 4
SPAN_BYTES = 256  # longer rows take a loop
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
            team = threads.workers_for(lookup.count * (lookup.row_bytes // 16 + 1))
            for start, count in threads.ranges(lookup.count, team):
                walks = [(sorts, partial(_in_table_order, is_cold)), (ir.TRUE, _as_given)]
                for walk in ir.cases(walks):
                    walk(simd, lookup, start, count)


def _as_given(simd: Simd, lookup: Lookup, start: Value, count: Value) -> None:
    _copy(simd, lookup, lambda step: step, start, ir.let(start + count))


def _in_table_order(is_cold: Value, simd: Simd, lookup: Lookup, start: Value, count: Value) -> None:
    for first in ir.loop(start, start + count, SORTED_BATCH):
        size = ir.let(ir.minimum(start + count - first, SORTED_BATCH))
        room, dtype = ir.let(size + simd.lanes), lookup.indices.dtype
        keys, places = (a.reshape(2, room) for a in ir.scratch(*[(2 * room, dtype)] * 2))
        # The order within a page is of no use, and fewer bits take fewer passes.
        shift = ir.let(ir.maximum(llvm.bit_length(pages.SIZE // lookup.row_bytes) - 1, 0))
        for i in ir.loop(size):
            keys[0, i], places[0, i] = -1 - (lookup.resolve(lookup.indices[first + i]) >> shift), i
        places = sort.sort_descending(simd, keys, places, size)

        def order(step: Value, first: Value = first, places: Memory = places) -> Value:
            return ir.let(first + places[step])

        stride = ir.let(
            ir.select(is_cold, REQUESTED_BYTES // (lookup.row_bytes + pages.SIZE) + 1, size)
        )
        for begin in ir.loop(0, size, stride):
            end = ir.let(ir.minimum(begin + stride, size))
            for _ in ir.cases([(is_cold, None)]):
                pages.request(lookup, (lookup.indices[order(i)] for i in ir.loop(begin, end)))
            _copy(simd, lookup, order, begin, end)


def _copy(simd: Simd, lookup: Lookup, order: Order, begin: Value, end: Value) -> None:
    size = ir.bits_of(lookup.table.dtype) // 8
    most = SPAN_BYTES // size if isinstance(lookup.table.stride, int) else 1
    is_far = ir.let(lookup.rows * lookup.row_bytes > CACHED_BYTES_MOST)

    def steps(distance: Index, prefetch: Callable[[Memory], None]) -> Iterator[tuple[Any, Memory]]:
        for step in llvm.rolled(begin, end):
            with ir.when(is_far):
                later = order(ir.minimum(step + distance, end - 1))
                prefetch(lookup.row(lookup.indices[later]))  # a stray address does no harm
            place = order(step)
            for source in lookup.sources(lookup.indices[place]):
                yield source, lookup.out.row(place)

    def move(span: Span, source: Memory | None, target: Memory) -> None:
        zeros = [ir.constant(0, target.dtype).broadcast(span.lanes)] * len(span.starts)
        span.store(target, zeros if source is None else span.load(source))

    for span in spans(lookup.width, most, exact=CACHE_LINE // size):
        for source, target in steps(
            LINES_AHEAD // -(-span.most * size // CACHE_LINE), span.prefetch
        ):
            move(span, source, target)
    for _ in ir.cases([(lookup.width > most, None)]):
        lanes = min(CACHE_LINE // size, most)
        line, last = Span(ir.constant(lanes), lanes), ir.let(lookup.width - lanes)

        def prefetch(row: Memory) -> None:
            for place in ir.loop(
                0, ir.minimum(lookup.width, LINES_AHEAD // ROWS_AHEAD_LEAST * lanes), lanes
            ):
                llvm.prefetch(row, place)
            llvm.prefetch(row, lookup.width - 1)

        distance = ir.let(
            ir.maximum(LINES_AHEAD * CACHE_LINE // lookup.row_bytes, ROWS_AHEAD_LEAST)
        )
        for source, target in steps(distance, prefetch):
            for start in ir.loop(0, lookup.width, lanes):
                place = ir.let(ir.minimum(start, last))
                move(line, source and source.part(place), target.part(place))
