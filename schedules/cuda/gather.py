"""gather: threads take consecutive words of the result, whichever rows those are in.

Sorting is a pass into buckets by the leading bits of the row. It is for tables in the host's
memory, where translating scattered addresses costs more than the copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.gather import BAD_ROW, Gather, Lookup

from .block import each, fill, launch
from .errors import reporting
from .intrinsics import address_bits, fetch_add

THREADS = Knob("cuda.gather.threads", 256, 128, 512)
ITEMS = Knob("cuda.gather.items", 4, 1, 8)
WORD = "uint64"
BUCKETS = 2048
MAX_SORTED_ROW_BYTES, MIN_SORTED_COUNT = 512, 1 << 14


def tile_size() -> int:
    return THREADS() * ITEMS()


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
    pays = (lookup.row_bytes <= MAX_SORTED_ROW_BYTES) & (lookup.count >= MIN_SORTED_COUNT)
    wanted = pays & (operator.home == "host") if operator.sort is None else ir.TRUE & operator.sort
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
    with launch(1, THREADS()) as block:
        own = ends.part(block.thread * (share := BUCKETS // THREADS()))
        counts = [ir.let(own[i]) for i in range(share)]
        before, _ = block.scan(ir.let(sum(counts[1:], counts[0])))
        for i, count in enumerate(counts):
            own[i], before = before, ir.let(before + count)
    for place in each(lookup.count):
        places[enter(place)] = place
    return places


class _Unit(NamedTuple):
    """A word's worth of a row, or one element."""

    source: Memory
    target: Memory
    is_read: Value
    is_written: Value


def _copy(lookup: Lookup, order: Callable[[Value], Value]) -> None:
    table, out = lookup.table, lookup.out
    per_word = ir.bits_of(WORD) // ir.bits_of(table.dtype)
    is_copy = (table.dtype, table.is_boolean) == (out.dtype, out.is_boolean)
    is_whole = (lookup.width % per_word == 0) & is_copy
    for size in ir.cases([(is_whole, per_word), (ir.TRUE, 1)]):
        per_row = ir.let(lookup.width // size)
        with launch(ir.ceil_div(lookup.count * per_row, tile_size()), THREADS()) as block:
            numbers = (
                ir.let(block.index * tile_size() + place) for place in block.striped(ITEMS())
            )
            units = [_unit(lookup, order, number, per_row, size) for number in numbers]
            with ir.when(((address_bits(table) | address_bits(out)) % 8 == 0) & (size > 1)):
                _move(lookup, units, lambda array: ir.at(array.address(0), [1], WORD, "word"))
            with ir.otherwise():
                for i in ir.loop(size):
                    _move(lookup, units, partial(Memory.part, start=i))


def _unit(
    lookup: Lookup, order: Callable[[Value], Value], number: Value, per_row: Value, size: int
) -> _Unit:
    inside = ir.let(ir.minimum(number, lookup.count * per_row - 1))
    place = ir.let(order(ir.let(inside // per_row)).astype(ir.INDEX))
    row, column = lookup.resolve(lookup.indices[place]), ir.let(inside % per_row * size)
    is_written = (number == inside) & ((row >= 0) | (not lookup.operator.keeps_skipped))
    return _Unit(
        lookup.row(row).part(column), lookup.out.row(place).part(column), row >= 0, is_written
    )


def _move(lookup: Lookup, units: Sequence[_Unit], view: Callable[[Memory], Memory]) -> None:
    """All loads, and then all stores."""
    sources = [view(unit.source) for unit in units]
    values = [ir.var(0, source.dtype) for source in sources]
    for unit, source, value in zip(units, sources, values, strict=True):
        with ir.when(unit.is_read):
            value.set(source[0])
    for unit, value in zip(units, values, strict=True):
        with ir.when(unit.is_written):
            view(unit.target)[0] = lookup.converted(value)
