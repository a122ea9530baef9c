"""Stable sorting and selection of integer keys. Every array has a spare vector at its end."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value

from . import bitonic
from .llvm import bit_length
from .simd import Simd, prefix, reduce

# Up to this many keys, a sorting network beats the passes of a radix sort.
MAX_NETWORK = 1024
MIN_DIGIT_BITS, MAX_DIGIT_BITS = 6, 13

# How far a key is below the highest, as an unsigned integer.
Distance = Callable[[Value], Value]


def table_size(simd: Simd, buckets: Index) -> Index:
    return buckets + 1 + simd.lanes


def counting_sort(
    simd: Simd, count: Value, bucket_of: Callable[[Value], Value], buckets: Value, starts: Memory
) -> Iterator[tuple[Value, Value]]:
    """A loop over (item, its place in bucket order). `starts` gets where each bucket starts.

    The loop only reads the table. Counting up in it would make each item wait for the last.
    """
    with ir.block():
        (arrivals,) = ir.scratch((count, "int32"))
        zeros = ir.constant(0, starts.dtype).broadcast(simd.lanes)
        for bucket in ir.loop(0, buckets + 1, simd.lanes):
            starts[bucket] = zeros
        for item in ir.loop(count):
            next_bucket = ir.let(bucket_of(item)) + 1
            arrivals[item] = earlier = ir.let(starts[next_bucket])
            starts[next_bucket] = earlier + 1
        before = ir.var(zeros)
        for bucket in ir.loop(0, buckets + 1, simd.lanes):
            sums = prefix(operator.add, starts.load(bucket, simd.lanes))
            starts[bucket] = before + sums
            before += sums[simd.lanes - 1]
        for item in ir.loop(count):
            yield item, ir.let(starts[ir.let(bucket_of(item))] + arrivals[item])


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
    unsigned = f"uint{ir.bits_of(keys.dtype)}"
    low, high = (key.view(unsigned) for key in key_range(simd, keys.row(0), count))
    bits = ir.let(bit_length(high - low))

    def distance(key: Value) -> Value:
        return high - key.view(unsigned)

    row = ir.var(0)  # where the values are: still the first, unless the network sorts them
    with ir.when(count <= MAX_NETWORK):
        row.set(ir.select(_network_sort(simd, keys, values, count, distance, bits), 1, 0))
    with ir.when(row == 0):
        row.set(_radix_sort(simd, keys, values, count, distance, bits))
    return values.row(row)


def _network_sort(
    simd: Simd, keys: Memory, values: Memory, count: Value, distance: Distance, bits: Value
) -> Value:
    """Sorts one word per item: the leading bits of its key, then its position.

    Leaves the result in the second row, and says whether those bits were nearly enough.
    """
    lanes, position_bits = simd.lanes, ir.let(bit_length(count - 1))
    dropped = ir.let(
        ir.maximum(bits + position_bits - 32, 0).astype(f"uint{ir.bits_of(keys.dtype)}")
    )
    shift, words = ir.let(position_bits.astype("uint32")), ir.local(MAX_NETWORK, "uint32")
    for start in ir.loop(0, count, lanes):
        leading = (distance(keys.load((0, start), lanes)) >> dropped).astype("uint32")
        word = (leading << shift) | simd.ids(start).view("uint32")
        words[start] = ir.select(simd.first(count - start), word, 2**32 - 1)
    bitonic.sort_ascending(simd, words, ir.let(ir.ceil_div(count, lanes)))

    def item_of(word: Value) -> Value:
        return ir.let((word & ((1 << shift) - 1)).astype(ir.INDEX))

    # Keys that differ only in the dropped bits may be out of order. Insertion mends a few.
    moves_left, farthest = ir.var(count), ir.var(0, dropped.dtype)
    for place in ir.loop(count):
        word = ir.let(words[place])
        current = ir.let(distance(keys[0, item_of(word)]))
        with ir.when(current < farthest):
            slot, is_moving = ir.var(place), ir.var(moves_left > 0)
            with ir.while_(is_moving):
                words[slot] = words[slot - 1]
                slot += -1
                moves_left += -1
                before = ir.let(distance(keys[0, item_of(words[ir.maximum(slot - 1, 0)])]))
                is_moving.set((slot > 0) & (before > current))
            words[slot] = word
        farthest.set(ir.maximum(farthest, current))
    for place in ir.loop(count):
        values[1, place] = values[0, item_of(words[place])]
    return moves_left > 0


def _radix_sort(
    simd: Simd, keys: Memory, values: Memory, count: Value, distance: Distance, bits: Value
) -> Value:
    """Least digit first, over only the bits in which keys differ. Returns the row it ends in."""
    unsigned = f"uint{ir.bits_of(keys.dtype)}"
    widest = ir.clamp(bit_length(count), MIN_DIGIT_BITS, MAX_DIGIT_BITS)
    passes = ir.let(ir.maximum(ir.ceil_div(bits, ir.let(widest)), 1))
    digit_bits = ir.let(ir.ceil_div(bits, passes))
    buckets = ir.let(1 << digit_bits)
    table = ir.local((1 << MAX_DIGIT_BITS) + 2 * simd.lanes, "int32")

    def sort_by_digit(digit: Value, *, moves_keys: bool) -> None:
        source, target = digit & 1, (digit + 1) & 1
        old_keys, new_keys = keys.row(source), keys.row(target)
        old_values, new_values = values.row(source), values.row(target)
        shift, mask = (ir.let(n.astype(unsigned)) for n in (digit * digit_bits, buckets - 1))

        def bucket_of(item: Value) -> Value:
            return ((distance(old_keys[item]) >> shift) & mask).astype(ir.INDEX)

        for item, place in counting_sort(simd, count, bucket_of, buckets, table):
            if moves_keys:
                new_keys[place] = old_keys[item]
            new_values[place] = old_values[item]

    for digit in ir.loop(passes - 1):
        sort_by_digit(digit, moves_keys=True)
    sort_by_digit(passes - 1, moves_keys=False)
    return passes & 1
