"""Scans in which a thread runs down a line, beside the threads of the neighbouring lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value

from ..block import launch
from . import rows
from .terms import Terms

THREADS = Knob("cuda.scan.column_threads", 128, 64, 256)
BATCH = Knob("cuda.scan.batch", 16, 4, 32)  # loads that a thread has in flight
# Lines are cut into segments until there are this many, unless that makes them very short.
SEGMENTS_WANTED = Knob("cuda.scan.segments", 1 << 17, 1 << 14, 1 << 19)
MIN_STEPS = 32
# Cutting means reading twice, in three launches, which a few segments do not repay.
MIN_CUTS = 5


def scan(terms: Terms) -> None:
    outer, length, inner = terms.x.shape
    lines = outer * inner
    wanted = SEGMENTS_WANTED() // ir.maximum(lines, 1)
    cuts = ir.minimum(ir.minimum(wanted, length // MIN_STEPS), rows.tile_size())
    with ir.when(cuts < MIN_CUTS):
        scan_whole(terms)
    with ir.otherwise():
        _scan_in_segments(terms, cuts)


def scan_whole(terms: Terms) -> None:
    """One launch, which regroups nothing."""
    for _, x, out in _segments(terms, 1):
        _run(terms, ir.var(terms.scan.identity, terms.dtype), x, out)


def _scan_in_segments(terms: Terms, cuts: Value) -> None:
    """Three launches: total each segment, scan the totals, and scan each segment on from there."""
    lines = terms.x.shape[0] * terms.x.shape[2]
    arrays = ir.scratch(*[(lines * cuts, terms.dtype)] * 2)
    totals, carries = (array.reshape(lines, ir.let(cuts), 1) for array in arrays)
    for segment, x, _ in _segments(terms, cuts):
        running = ir.var(terms.scan.identity, terms.dtype)
        _run(terms, running, x, None)
        totals[segment] = running
    rows.scan_short(Terms(replace(terms.scan, exclusive=True, reverse=False), totals, carries))
    for segment, x, out in _segments(terms, cuts):
        _run(terms, ir.var(carries[segment]), x, out)


def _segments(terms: Terms, cuts: Index) -> Iterator[tuple[tuple[Value, Value], Memory, Memory]]:
    """A launch with a thread for each segment: its (line, number), its input and its output."""
    outer, length, inner = terms.x.shape
    cuts = ir.let(cuts)
    count, steps = ir.let(outer * cuts * inner), ir.let(ir.ceil_div(length, cuts))
    with launch(ir.ceil_div(count, THREADS()), THREADS()) as block:
        thread = ir.let(block.index * THREADS() + block.thread)
        with ir.when(thread < count):
            column, rest = ir.let(thread % inner), ir.let(thread // inner)
            row, cut = ir.let(rest // cuts), ir.let(rest % cuts)
            x, out = terms.from_step(row * length + cut * steps, column)
            size = ir.let(ir.clamp(length - cut * steps, 0, steps))
            yield (row * inner + column, cut), x.reshape(size), out


def _run(terms: Terms, running: ir.Variable, x: Memory, out: Memory | None) -> None:
    whole = ir.let(x.size // BATCH() * BATCH())
    for begin, end, batch in ((0, whole, BATCH()), (whole, x.size, 1)):
        for start in ir.loop(begin, end, batch):
            for i, element in enumerate([ir.let(x[start + i]) for i in range(batch)]):
                result = terms.advance(running, element)
                if out is not None:
                    out[start + i] = result
