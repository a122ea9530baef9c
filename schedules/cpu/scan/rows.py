"""Scans along the contiguous axis: within each vector, then from vector to vector.

A row is cut into blocks. The carry into a block is the one into the block before, combined with
that block's total, whether one thread walks the whole row or several take a segment each.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value, Variable
from tvm_vision_ops.ops.scan import Scan, accumulator_type, sums_may_overflow, term

from .. import threads
from ..simd import Simd, prefix, reduce, shift_up

BLOCK = Knob("cpu.scan.block", 2048, 64, 512, 8192)
# Numbers within this factor of one are far from float64's limits.
SAFE_MAGNITUDE = 1e300


def scan_rows(scan: Scan, simd: Simd, x: Memory, out: Memory) -> None:
    rows, length = x.shape
    dtype = accumulator_type(out.dtype)
    blocks = ir.let(ir.ceil_div(length, BLOCK()))
    team = threads.workers_for(x.size)
    whole_rows = threads.divides_well(rows, team) | (blocks == 1)
    segment_blocks = ir.let(ir.ceil_div(blocks, ir.select(whole_rows, 1, team)))
    segments = ir.let(ir.ceil_div(blocks, segment_blocks))
    early_blocks = ir.let((segments - 1) * segment_blocks)  # those with a segment after theirs
    summaries, carries = ir.scratch(
        (rows * early_blocks * len(_Summary._fields), dtype),
        (ir.select(segments > 1, rows * segments, 0), dtype),
    )
    summaries = summaries.reshape(rows, early_blocks, len(_Summary._fields))
    carries = carries.reshape(rows, segments)

    def line(row: Value) -> _Line:
        return _Line(scan, simd, x.row(row), out.row(row))

    with ir.when(segments > 1):
        for task in ir.loop(rows * early_blocks, parallel=True):
            row, block = ir.let(task // early_blocks), ir.let(task % early_blocks)
            for field, value in enumerate(line(row).sweep(block, None)):
                summaries[row, block, field] = value
        for row in ir.loop(rows):
            carry = ir.var(scan.identity, dtype)
            for block in ir.loop(early_blocks):
                summary = _Summary(
                    *(summaries[row, block, i] for i in range(len(_Summary._fields)))
                )
                line(row).advance(carry, block, summary, writes=False)
                carries[row, block // segment_blocks + 1] = carry

    # Short rows are many, so a worker's share of them is one plain loop.
    shares = ir.let(ir.select(segments > 1, rows, ir.minimum(rows, team)))
    share_rows = ir.let(ir.ceil_div(rows, shares))
    for task in threads.split(shares * segments, team):
        share, segment = ir.let(task // segments), ir.let(task % segments)
        first, last = segment * segment_blocks, ir.minimum((segment + 1) * segment_blocks, blocks)
        for row in ir.loop(share * share_rows, ir.minimum((share + 1) * share_rows, rows)):
            carry, this = ir.var(scan.identity, dtype), line(row)
            with ir.when(segment > 0):
                carry.set(carries[row, segment])
            for block in ir.loop(first, last):
                this.advance(carry, block, this.sweep(block, carry), writes=True)


class _Summary(NamedTuple):
    """A block's total. Any group of its terms has a magnitude from `shrink` to `stretch`."""

    total: Value
    shrink: Value
    stretch: Value


@dataclass
class _Line:
    """One row. Positions count in the order of the scan, so from the end if it is reversed."""

    scan: Scan
    simd: Simd
    x: Memory
    out: Memory

    def __post_init__(self) -> None:
        self.dtype = accumulator_type(self.out.dtype)
        self.lanes = self.simd.lanes // (2 if ir.bits_of(self.dtype) == 64 else 1)
        self.identity = ir.constant(self.scan.identity, self.dtype).broadcast(self.lanes)
        self.bounds_products = not self.scan.regroups_safely(self.out.dtype)
        self.bounds_sums = not self.bounds_products and sums_may_overflow(self.x, self.out)

    def sweep(self, block: Value, carry: Value | None) -> _Summary:
        """Summarises a block and, given the carry into it, writes its results."""
        combine = self.scan.combine
        total, shrink, stretch = (ir.var(self.identity) for _ in _Summary._fields)
        running = None if carry is None else ir.var(carry.broadcast(self.lanes))
        for position, count in self.simd.chunks(*self._bounds(block), self.lanes):
            terms = self._load(position, count)
            total.set(combine(total, terms))
            if self.bounds_sums:
                stretch += ir.absolute(terms)
            if self.bounds_products:
                shrink.set(shrink * ir.minimum(ir.absolute(terms), 1))
                stretch.set(stretch * ir.maximum(ir.absolute(terms), 1))
            if running is not None:
                within = prefix(combine, terms)
                before = shift_up(within, 1, self.identity) if self.scan.exclusive else within
                self._store(position, count, combine(running, before))
                running.set(combine(running, within[self.lanes - 1]))
        return _Summary(*(reduce(combine, lanes) for lanes in (total, shrink, stretch)))

    def advance(self, carry: Variable, block: Value, summary: _Summary, *, writes: bool) -> None:
        """Moves `carry` past a block. One that regrouping could overflow is redone term by term."""
        with ir.when(self._in_range(carry, summary)):
            carry.set(self.scan.combine(carry, summary.total))
        with ir.otherwise():
            for position in ir.loop(*self._bounds(block)):
                index, before = self._index(position, 1), ir.let(carry)
                carry.set(self.scan.combine(before, term(self.x[index], self.x, self.out)))
                if writes:
                    self.out[index] = before if self.scan.exclusive else carry

    def _in_range(self, carry: Value, summary: _Summary) -> Value:
        if not (self.bounds_sums or self.bounds_products):
            return ir.TRUE
        size = ir.let(ir.absolute(carry))
        if self.bounds_sums:  # after a NaN, any grouping gives NaN
            return (summary.stretch + size < SAFE_MAGNITUDE) | ir.is_false(size >= 0)
        no_overflow = summary.stretch * ir.maximum(size, 1) < SAFE_MAGNITUDE
        no_underflow = summary.shrink * ir.minimum(size, 1) > 1 / SAFE_MAGNITUDE
        return no_overflow & (no_underflow | (size == 0))

    def _bounds(self, block: Value) -> tuple[Value, Value]:
        return block * BLOCK(), ir.let(ir.minimum((block + 1) * BLOCK(), self.x.size))

    def _index(self, position: Value, count: Index) -> Value:
        return self.x.size - position - count if self.scan.reverse else position

    def _in_scan_order(self, vector: Value) -> Value:
        return ir.shuffle([vector], range(self.lanes)[::-1]) if self.scan.reverse else vector

    def _load(self, position: Value, count: Index) -> Value:
        elements = self.simd.load(self.x, self._index(position, count), count, self.lanes)
        present = self.simd.first(count, self.lanes)
        terms = ir.let(ir.select(present, term(elements, self.x, self.out), self.identity))
        return ir.let(self._in_scan_order(terms))

    def _store(self, position: Value, count: Index, results: Value) -> None:
        in_place = self._in_scan_order(ir.let(results))
        self.simd.store(self.out, self._index(position, count), count, in_place)
