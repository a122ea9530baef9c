"""The scan across blocks, in a single pass over the data.

Each tile posts one total, and waits for totals that earlier tiles post. They form a Fenwick tree of
radix 32: the last tile of 32 posts the total of all 32, the last of 1,024 that of all 1,024, and so
on. So a tile reads one warp's worth for each digit of its number, no chain of waiting is longer
than that number has digits, and floats are grouped in the same way on every run.
"""

from __future__ import annotations

import functools

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Value

from .block import Block, fill
from .intrinsics import fetch_add, poll, post
from .warp import LANE_BITS, LANES, Monoid

DIGITS = 7  # of a tile's number. Each takes a warp, and one more warp posts.
_POSTED = 1 << 32  # a word holds 32 bits of a total under this mark, so it needs no fence


class LookbackScan:
    """For `rows` independent scans of `tiles` each. Making one launches a kernel to clear it."""

    def __init__(self, rows: Index, tiles: Value, monoid: Monoid, dtype: str) -> None:
        self.monoid, self.dtype, self.words = monoid, dtype, ir.bits_of(dtype) // 32
        (self.memory,) = ir.scratch((rows * tiles * self.words + 1, "uint64"))
        self.entries = self.memory.reshape(rows, ir.let(tiles), self.words)
        fill(self.memory, 0)

    def claim(self, block: Block) -> Value:
        """Numbers the blocks as they start, so that none waits for one that has yet to."""
        counter = self.memory.size - 1
        return block.elect(lambda: fetch_add(self.memory, counter, 1), "int32")

    def total_before(self, block: Block, row: Value, tile: Value, own: Value) -> Value:
        """Enters this tile's `own` total, and returns that of the row's earlier tiles."""
        warp, combine = block.warp, self.monoid.combine
        assert block.warps > DIGITS
        parts = block.shared(DIGITS, self.dtype)
        with ir.when(warp.index == DIGITS):
            total, shift = ir.var(own), ir.var(0, "int32")
            with ir.while_((tile >> shift) % LANES == LANES - 1):
                total.set(combine(self._earlier_in_group(block, row, tile, shift), total))
                shift += LANE_BITS
            with ir.when(warp.lane < self.words):
                bits = total.view(f"uint{ir.bits_of(self.dtype)}").astype("uint64")
                half = (bits >> (warp.lane * 32).astype("uint64")) % _POSTED
                post(self.entries.row(row, tile), warp.lane, half + _POSTED)
        with ir.when(warp.index < DIGITS):
            part = self._earlier_in_group(block, row, tile, warp.index * LANE_BITS)
            with ir.when(warp.lane == 0):
                parts[warp.index] = part
        block.sync()
        return ir.let(functools.reduce(combine, (parts[i] for i in reversed(range(DIGITS)))))

    def _earlier_in_group(self, block: Block, row: Value, tile: Value, shift: Value) -> Value:
        """Among groups of 2^shift tiles: the total of those before this tile's, of the same 32."""
        warp, group = block.warp, ir.let(tile >> shift)
        total, digit = ir.var(self.monoid.identity, self.dtype), ir.let(group % LANES)
        with ir.when(digit > 0):
            with ir.when(warp.lane < digit):
                total.set(self._await(row, ((group - digit + warp.lane + 1) << shift) - 1))
            total.set(warp.reduce(total, self.monoid.combine))
        return total

    def _await(self, row: Value, tile: Value) -> Value:
        entry, words = self.entries.row(row, tile), [ir.var(0, "uint64") for _ in range(self.words)]
        with ir.while_(words[0] & words[-1] < _POSTED):
            for i, word in enumerate(words):
                word.set(poll(entry, i))
        bits = words[0].astype("uint32") if self.words == 1 else words[1] << 32 | words[0] % _POSTED
        return ir.let(bits).view(self.dtype)
