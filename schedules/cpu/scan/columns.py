"""Scans along an outer axis: every lane runs down a column of its own.

Threads take strips of columns. Where there are too few, the columns are cut into segments too.
"""

from __future__ import annotations

import sys

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.scan import Scan, accumulator_type, sums_may_overflow, term

from .. import threads
from ..simd import Simd

# Threads on narrower strips fight over cache lines; a wider one's sums leave the first-level cache.
MIN_STRIP_COLUMNS = 256
MAX_STRIP_COLUMNS = Knob("cpu.scan.strip_columns", 2048, 256, 8192)
# A vector runs down a tile in a register. Many rows of a wide tile would evict one another.
TILE_ELEMENTS = Knob("cpu.scan.tile_elements", 1024, 256, 2048)
MIN_TILE_ROWS = Knob("cpu.scan.tile_rows", 4, 2, 8)
# An array with too few columns for two strips is cut into segments if it has this many elements.
MIN_SEGMENTED_ELEMENTS = 1 << 17
SEGMENT_ELEMENTS = 1 << 14


def scan_columns(scan: Scan, simd: Simd, x: Memory, out: Memory) -> None:
    outer, length, inner = x.shape
    dtype = accumulator_type(out.dtype)
    team = threads.workers_for(x.size)
    few = (outer * inner < 2 * MIN_STRIP_COLUMNS) & (x.size >= MIN_SEGMENTED_ELEMENTS)
    cuts = ir.let(few if scan.regroups_safely(out.dtype) else False, "bool")
    segment_rows = ir.let(
        ir.select(cuts, ir.ceil_div(ir.constant(SEGMENT_ELEMENTS), inner), length)
    )
    segments = ir.let(ir.ceil_div(length, segment_rows))
    even_share = simd.round_up(ir.ceil_div(inner, ir.ceil_div(team, outer * segments)))
    strip_columns = ir.let(ir.clamp(even_share, MIN_STRIP_COLUMNS, MAX_STRIP_COLUMNS()))
    strips = ir.let(ir.ceil_div(inner, strip_columns))
    tile_rows = ir.let(
        ir.maximum(TILE_ELEMENTS() // ir.minimum(strip_columns, inner), MIN_TILE_ROWS())
    )
    (carries,) = ir.scratch((ir.select(cuts, outer * segments * inner, 0), dtype))
    carries = carries.reshape(outer, segments, inner)

    def run(task: Value, *, writes: bool) -> None:
        """Either writes a strip's results, or leaves its totals in `carries`."""
        plane, segment = ir.let(task // strips // segments), ir.let(task // strips % segments)
        left = ir.let(task % strips * strip_columns)
        width = ir.let(ir.minimum(strip_columns, inner - left))
        source, target = x.row(plane), out.row(plane)
        running = ir.local(MAX_STRIP_COLUMNS(), dtype)
        simd.fill(running.part(0, simd.round_up(width)), scan.identity)
        if writes:
            with ir.when(segment > 0):
                running.assign(carries.row(plane, segment - 1).part(left, width))
        bottom = ir.let(ir.minimum((segment + 1) * segment_rows, length))
        for top in ir.loop(segment * segment_rows, bottom, tile_rows):
            for column, count in simd.chunks(0, width):
                value = ir.var(running.load(column, simd.lanes))
                for step in ir.loop(top, ir.minimum(top + tile_rows, bottom)):
                    row, before = length - 1 - step if scan.reverse else step, ir.let(value)
                    elements = simd.load(source.row(row), left + column, count)
                    value.set(scan.combine(before, term(elements, x, out)))
                    if writes:
                        result = before if scan.exclusive else value
                        simd.store(target.row(row), left + column, count, result)
                running[column] = value
        if not writes:
            carries.row(plane, segment).part(left).assign(running.part(0, width))

    tasks = ir.let(outer * segments * strips)
    with ir.when(segments > 1):
        for task in ir.loop(tasks, parallel=True):
            run(task, writes=False)
        _scan_totals(scan, carries, x, out, segment_rows)
    for task in threads.split(tasks, team):
        run(task, writes=True)


def _scan_totals(scan: Scan, totals: Memory, x: Memory, out: Memory, segment_rows: Value) -> None:
    """A carry that may have overflowed only by regrouping is redone term by term."""
    planes, segments, columns = totals.shape
    for plane in ir.loop(planes):
        for segment in ir.loop(segments - 1):
            for column in ir.loop(columns):
                before = ir.var(scan.identity, totals.dtype)
                with ir.when(segment > 0):
                    before.set(totals[plane, segment - 1, column])
                carry = ir.var(scan.combine(before, totals[plane, segment, column]))
                if sums_may_overflow(x, out):
                    with ir.when(_is_finite(before) & ir.is_false(_is_finite(carry))):
                        carry.set(before)
                        for step in ir.loop(segment * segment_rows, (segment + 1) * segment_rows):
                            row = x.shape[1] - 1 - step if scan.reverse else step
                            carry.set(scan.combine(carry, x[plane, row, column]))
                totals[plane, segment, column] = carry


def _is_finite(number: Value) -> Value:
    return ir.absolute(number) <= sys.float_info.max
