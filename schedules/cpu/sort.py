"""Stable sorting and selection of integer keys. Every array has a spare vector at its end."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value

from .llvm import bit_length
from .simd import Simd, prefix, reduce

# Up to this many keys, comparing all pairs beats clearing and summing the radix tables.
RANK_SORT_MOST = 96
DIGIT_BITS_LEAST, DIGIT_BITS_MOST = 6, 11


def table_size(simd: Simd, buckets: Index) -> Index:
    return buckets + 2 + simd.lanes


def counting_sort(
    simd: Simd, count: Value, bucket_of: Callable[[Value], Value], buckets: Value, table: Memory
) -> Iterator[tuple[Value, Value]]:
    """A loop over (item, its place in bucket order). It leaves in `table` where each bucket starts."""
    for start in ir.loop(0, buckets + 2, simd.lanes):
        table[start] = ir.constant(0, table.dtype).broadcast(simd.lanes)
    for item in ir.loop(count):
        table[ir.let(bucket_of(item)) + 2] += 1
    before = ir.var(ir.constant(0, table.dtype).broadcast(simd.lanes))
    for start in ir.loop(0, buckets + 2, simd.lanes):
        sums = prefix(operator.add, 0, table.load(start, simd.lanes))
        table[start] = before + sums
        before += sums[simd.lanes - 1]
    # Entry b + 1 now holds the start of bucket b, and ends up at the start of bucket b + 1.
    for item in ir.loop(count):
        entry = ir.let(bucket_of(item)) + 1
        place = ir.let(table[entry])
        table[entry] = place + 1
        yield item, place


def key_range(simd: Simd, keys: Memory, count: Value) -> tuple[Value, Value]:
    """The lowest and the highest of `count` > 0 keys."""
    keys[count] = first = ir.let(keys[0].broadcast(simd.lanes))
    low, high = ir.var(first), ir.var(first)
    for start in ir.loop(0, count, simd.lanes):
        low.set(ir.minimum(low, keys.load(start, simd.lanes)))
        high.set(ir.maximum(high, keys.load(start, simd.lanes)))
    return reduce(ir.minimum, low), reduce(ir.maximum, high)


def count_from(simd: Simd, keys: Memory, count: Value, cutoff: Value) -> Value:
    """How many keys are at least `cutoff`."""
    tally = ir.var(ir.constant(0, "int32").broadcast(simd.lanes))
    for start, present in simd.chunks(0, count):
        reached = keys.load(start, simd.lanes) >= cutoff
        counted = reached if isinstance(present, int) else reached & simd.first(present)
        tally.set(ir.select(counted, tally + 1, tally))
    return reduce(operator.add, tally).astype(ir.INDEX)


def find_cutoff(simd: Simd, keys: Memory, count: Value, least: Value, most: Value) -> Value:
    """By bisection, a key that from `least` to `most` keys reach; more only if ties force it."""
    low, high = map(ir.var, key_range(simd, keys, count))
    reaching = ir.var(count)
    with ir.while_((reaching > most) & (low < high)):
        middle = ir.let((low >> 1) + (high >> 1) + ((low | high) & 1))
        above = count_from(simd, keys, count, middle)
        enough = ir.let(above >= least)
        low.set(ir.select(enough, middle, low))
        high.set(ir.select(enough, high, middle - 1))
        reaching.set(ir.select(enough, above, reaching))
    return ir.let(low)


def sort_descending(simd: Simd, keys: Memory, values: Memory, count: Value) -> Memory:
    """Orders the values by their keys, and returns them.

    Both arrays are [2, capacity], with the input in the first row. Both are overwritten.
    """
    row = ir.var(1)
    with ir.when(count <= RANK_SORT_MOST):
        _rank_sort(simd, keys.row(0), values, count)
    with ir.otherwise():
        row.set(_radix_sort(simd, keys, values, count))
    return values.row(row)


def _rank_sort(simd: Simd, keys: Memory, values: Memory, count: Value) -> None:
    """An item's place is the number of items ahead of it."""
    places = ir.local(simd.lanes, "int32")
    for start in ir.loop(0, count, simd.lanes):
        own, items = ir.let(keys.load(start, simd.lanes)), ir.let(simd.ids(start))
        ahead = ir.var(ir.constant(0, "int32").broadcast(simd.lanes))
        for other in ir.loop(count):
            key = ir.let(keys[other])
            wins = (own < key) | ((own == key) & (items > other.astype("int32")))
            ahead.set(ir.select(wins, ahead + 1, ahead))
        places[0] = ahead
        for lane in ir.loop(ir.minimum(count - start, simd.lanes)):
            values[1, places[lane]] = values[0, start + lane]


def _radix_sort(simd: Simd, keys: Memory, values: Memory, count: Value) -> Value:
    """Least digit first, over only the bits in which keys differ. Returns the row it ends in."""
    unsigned = f"uint{ir.bits_of(keys.dtype)}"
    low, high = (key.view(unsigned) for key in key_range(simd, keys.row(0), count))
    bits = ir.let(bit_length(high - low))
    widest = ir.clamp(bit_length(count), DIGIT_BITS_LEAST, DIGIT_BITS_MOST)
    passes = ir.let(ir.ceil_div(bits, ir.let(widest)))
    digit_bits = ir.let(ir.ceil_div(bits, ir.maximum(passes, 1)))
    buckets = ir.let(1 << digit_bits)
    table = ir.local((1 << DIGIT_BITS_MOST) + 2 * simd.lanes, "int32")

    def sort_by_digit(digit: Value) -> None:
        source, target = digit & 1, (digit + 1) & 1
        old_keys, new_keys = keys.row(source), keys.row(target)
        old_values, new_values = values.row(source), values.row(target)
        shift, mask = (ir.let(n.astype(unsigned)) for n in (digit * digit_bits, buckets - 1))

        def bucket_of(item: Value) -> Value:
            return (((high - old_keys[item].view(unsigned)) >> shift) & mask).astype(ir.INDEX)

        for item, place in counting_sort(simd, count, bucket_of, buckets, table):
            new_keys[place] = old_keys[item]
            new_values[place] = old_values[item]

    for digit in ir.loop(passes):
        sort_by_digit(digit)
    return passes & 1
