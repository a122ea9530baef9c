"""gather: threads take consecutive words of the result, whichever rows those are in.

Sorting is a pass into buckets by the leading bits of the row. It is for tables in the host's
memory, where translating scattered addresses costs more than the copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tvm_vision_ops import ir, strategy
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.host import Target
from tvm_vision_ops.ops.gather import BAD_ROW, Gather, Lookup

from .block import each, fill, launch
from .errors import reporting
from .intrinsics import address_bits, fetch_add

THREADS, ITEMS = 256, 4
TILE = THREADS * ITEMS
WORD = "uint64"
BUCKETS = 8 * THREADS
SORTED_ROW_BYTES_MOST, SORTED_COUNT_LEAST = 512, 1 << 14


@strategy.register(Gather, "cuda")
def schedule(
    operator: Gather, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    lookup = Lookup(operator, args, results[0])
    if lookup.is_checked:
        with reporting(IndexError, BAD_ROW) as errors:
            fill(errors.flags, 0)
            for place in each(lookup.count):
                errors.report(lookup.is_stray(lookup.indices[place]), BAD_ROW)
    pays = (lookup.row_bytes <= SORTED_ROW_BYTES_MOST) & (lookup.count >= SORTED_COUNT_LEAST)
    wanted = (
        pays & (operator.home == "host")
        if operator.sort is None
        else ir.constant(operator.sort, "bool")
    )
    for sorts in ir.cases([(wanted & (lookup.count < 2**31), True), (ir.TRUE, False)]):
        order = _table_order(lookup, args[1].size).__getitem__ if sorts else lambda step: step
        _copy(lookup, order)


def _table_order(lookup: Lookup, count: Value) -> Memory:
    """The places of the indices, bucket by bucket."""
    ends, places = ir.scratch((BUCKETS, "int32"), (count, lookup.indices.dtype))
    rows_each = ir.let(lookup.rows // BUCKETS + 1)

    def enter(place: Value) -> Value:
        row = ir.maximum(lookup.resolve(lookup.indices[place]), 0)
        return fetch_add(ends, ir.let(row // rows_each), 1)

    fill(ends, 0)
    for place in each(lookup.count):
        enter(place)
    with launch(1, THREADS) as block:
        own = ends.part(block.thread * (share := BUCKETS // THREADS))
        counts = [ir.let(own[i]) for i in range(share)]
        before, _ = block.scan(ir.let(sum(counts[1:], counts[0])))
        for i, count in enumerate(counts):
            own[i], before = before, ir.let(before + count)
    for place in each(lookup.count):
        places[enter(place)] = place
    return places


def _copy(lookup: Lookup, order: Callable[[Value], Value]) -> None:
    """A thread's unit is a word's worth of elements, which aligned rows move in one piece."""
    table, out = lookup.table, lookup.out
    per_word = ir.bits_of(WORD) // ir.bits_of(table.dtype)
    is_whole = (lookup.width % per_word == 0) & (table.dtype == out.dtype)
    for size in ir.cases([(is_whole, per_word), (ir.TRUE, 1)]):
        units = ir.let(lookup.width // size)
        total = ir.let(lookup.count * units)
        with launch(ir.ceil_div(total, TILE), THREADS) as block:
            tasks = []
            for place in block.striped(ITEMS):
                unit = ir.let(ir.minimum(block.index * TILE + place, total - 1))
                position = ir.let(order(ir.let(unit // units)).astype(ir.INDEX))
                row = lookup.resolve(lookup.indices[position])
                is_written = (block.index * TILE + place < total) & (
                    (row >= 0) | (not lookup.operator.keeps_skipped)
                )
                column = ir.let(unit % units * size)
                tasks.append(
                    (row, lookup.row(row).part(column), out.row(position).part(column), is_written)
                )
            is_aligned = ((address_bits(table) | address_bits(out)) % 8 == 0) & (size > 1)
            for as_words in ir.cases([(is_aligned, True), (ir.TRUE, False)]):
                for i in ir.loop(1 if as_words else size):
                    _move(tasks, partial(_word, i) if as_words else partial(_element, i))


def _word(i: Value, array: Memory) -> Memory:
    return ir.at(array.address(0), [1], WORD, "word")


def _element(i: Value, array: Memory) -> Memory:
    return replace(array, offset=array.offset + i)


def _move(
    tasks: Sequence[tuple[Value, Memory, Memory, Value]], view: Callable[[Memory], Memory]
) -> None:
    """All loads, and then all stores."""
    values = []
    for row, source, _, _ in tasks:
        unit = view(source)
        values.append(ir.var(0, unit.dtype))
        with ir.when(row >= 0):
            values[-1].set(unit[0])
    for value, (_, _, target, is_written) in zip(values, tasks, strict=True):
        with ir.when(is_written):
            view(target)[0] = value
