"""Sorting and selection within a block, least key first.

A key is a list of words, the most significant first. A key that ends in its own position sorts
stably, and is distinct from all others, which selection needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value

from .block import Block
from .intrinsics import all_ones, fetch_add
from .warp import LANE_BITS, LANES, Warp

type Key = Sequence[Value]

DIGIT_BITS = 11
BATCH = 8  # keys that a thread loads before it looks at any
WORD = "uint64"  # of keys in memory


def greatest(words: int) -> Key:
    """No real key is this one."""
    return [ir.let(all_ones(WORD))] * words


def reversed_order(key: Value) -> Value:
    """From rising signed integers to the bits of falling unsigned ones, or back."""
    return key ^ ((1 << ir.bits_of(key.dtype) - 1) - 1)


def key_of(rank: Value, place: Value) -> Key:
    """The highest `rank` comes first. An int32 shares a word with the place."""
    high, low = ir.let(reversed_order(rank)).view(f"u{rank.dtype}").astype(WORD), place.astype(WORD)
    return [high << 32 | low] if rank.dtype == "int32" else [high, low]


def place_of(key: Key) -> Value:
    return ir.let((key[-1] % 2**31).astype("int32"))


def precedes(a: Key, b: Key) -> Value:
    first = a[0] < b[0]
    return first if len(a) == 1 else first | (a[0] == b[0]) & precedes(a[1:], b[1:])


def choose(condition: Value, a: Key, b: Key) -> Key:
    condition = ir.let(condition)
    return [ir.let(ir.select(condition, *pair)) for pair in zip(a, b, strict=True)]


def load(keys: Memory, index: Index) -> Key:
    """Loads a key from an array of shape [keys, words]."""
    return [ir.let(keys[index, word]) for word in range(keys.shape[1].static or 0)]


def store(keys: Memory, index: Index, key: Key) -> None:
    for word, value in enumerate(key):
        keys[index, word] = value


def assign(variables: Sequence[ir.Variable], key: Key) -> None:
    for variable, value in zip(variables, key, strict=True):
        variable.set(value)


def _order(key: Key, other: Key, comes_first: Value) -> Key:
    return choose(precedes(other, key) == comes_first, other, key)


def _exchange(warp: Warp, key: Key, flips: Sequence[int]) -> Key:
    """For each flip in turn, orders the keys of lanes i and i ^ flip."""
    for flip in flips:
        other = [warp.read(word, warp.lane ^ flip) for word in key]
        key = _order(key, other, warp.lane < warp.lane ^ flip)
    return key


def _halvings(bits: int) -> list[int]:
    return [1 << place for place in reversed(range(bits))]


def sort_warp(warp: Warp, key: Key) -> Key:
    """A bitonic network, in which each merge starts by folding its run in half."""
    for bits in range(LANE_BITS):
        key = _exchange(warp, key, [(2 << bits) - 1, *_halvings(bits)])
    return key


def sort_block(block: Block, key: Key, count: Value) -> Key:
    """One key to a thread. Those of the threads from `count` on must be the greatest."""
    mine, run = [ir.var(word) for word in sort_warp(block.warp, key)], ir.var(LANES, "int32")
    with block.phase():
        keys = _shared_keys(block, block.threads, len(key))
        with ir.while_(run < count):
            flip, distance = ir.var(2 * run - 1), ir.var(run)
            with ir.while_(distance >= LANES):
                store(keys, block.thread, mine)
                block.sync()
                partner = ir.let(block.thread ^ flip)
                assign(mine, _order(mine, load(keys, partner), block.thread < partner))
                block.sync()
                distance.set(distance >> 1)
                flip.set(distance)
            assign(mine, _exchange(block.warp, mine, _halvings(LANE_BITS)))
            run += run
    return mine


def least(block: Block, key: Key) -> Key:
    """The least of all threads' keys."""
    warp = block.warp

    def least_in_warp(key: Key) -> Key:
        for flip in _halvings(LANE_BITS):
            other = [warp.read(word, warp.lane ^ flip) for word in key]
            key = choose(precedes(other, key), other, key)
        return key

    with block.phase():
        leaders, key = _shared_keys(block, block.warps, len(key)), least_in_warp(key)
        with ir.when(warp.lane == 0):
            store(leaders, warp.index, key)
        block.sync()
        return least_in_warp(load(leaders, warp.lane % block.warps))


def _shared_keys(block: Block, count: int, words: int) -> Memory:
    return block.shared(count * words, WORD).reshape(count, words)


def _each_key(block: Block, keys: Memory) -> Iterator[Key]:
    """A loop over all keys, shared by the threads. Its body is emitted several times."""
    count = ir.let(keys.shape[0].astype("int32"))
    for start in ir.loop(block.thread, count, block.threads * BATCH):
        places = [ir.let(start.astype("int32") + i * block.threads) for i in range(BATCH)]
        batch = [load(keys, ir.let(ir.minimum(place, count - 1))) for place in places]
        for place, key in zip(places, batch, strict=True):
            with ir.when(place < count):
                yield key


class Cut(NamedTuple):
    """A place in the order of keys, and how many precede it."""

    key: Key
    rank: Value


def find_cut(block: Block, keys: Memory, rank: Value, slack: Value) -> Cut:
    """Radix selection: a cut at `rank`, or at most `slack` before it.

    Each pass counts one more digit of the keys that share the cut's prefix. The same arguments
    give the same cut, so blocks agree on one without a word between them.
    """
    count, words = keys.shape[0], keys.shape[1].static or 0
    prefix = [ir.var(ir.select(rank >= count, word, 0)) for word in greatest(words)]
    before = ir.var(ir.select(rank >= count, count, 0).astype("int32"))
    with block.phase():
        histogram = block.shared(1 << DIGIT_BITS, "int32")
        for word in range(words):
            unknown = ir.var(ir.bits_of(WORD), WORD)
            with ir.while_((rank - before > slack) & (unknown > 0)):
                bits = ir.let(ir.minimum(unknown, DIGIT_BITS))
                unknown.set(unknown - bits)
                for i in block.across(histogram.size):
                    histogram[i] = 0
                block.sync()
                for key in _each_key(block, keys):
                    digit = ir.let((key[word] ^ prefix[word]) >> unknown)
                    matches = digit >> bits == 0
                    for earlier in range(word):
                        matches &= key[earlier] == prefix[earlier]
                    with ir.when(matches):
                        fetch_add(histogram, digit, 1)
                block.sync()
                digit, passed = _locate(block, histogram, rank - before)
                prefix[word] += digit.astype(WORD) << unknown
                before += passed
    return Cut(prefix, before)


def _locate(block: Block, histogram: Memory, rank: Value) -> tuple[Value, Value]:
    """The bin that holds `rank`, and the total of the bins before it."""
    share = (1 << DIGIT_BITS) // block.threads
    counts = [ir.let(histogram[block.thread * share + i]) for i in range(share)]
    before, _ = block.scan(ir.let(sum(counts[1:], counts[0])))
    with block.phase():
        found = block.shared(2, "int32")
        for i, count in enumerate(counts):
            with ir.when((before <= rank) & (rank < before + count)):
                found[0], found[1] = block.thread * share + i, before
            before = ir.let(before + count)
        block.sync()
        return ir.let(found[0]), ir.let(found[1])


def sort_between(block: Block, keys: Memory, low: Cut, high: Cut) -> Key:
    """The keys from one cut to another, in order, one to a thread. They must fit the block."""
    count, key = ir.let(high.rank - low.rank), [ir.var(word) for word in greatest(len(low.key))]
    with block.phase():
        found, tally = _shared_keys(block, block.threads, len(key)), block.shared(1, "int32")
        with ir.when(block.thread == 0):
            tally[0] = 0
        block.sync()
        for each in _each_key(block, keys.part(0, ir.select(count > 0, keys.shape[0], 0))):
            with ir.when(precedes(each, low.key) != precedes(each, high.key)):
                store(found, fetch_add(tally, 0, 1), each)
        block.sync()
        with ir.when(block.thread < count):
            assign(key, load(found, block.thread))
    return sort_block(block, key, count)
