"""Scans of many small planes, where setting a line up would cost more than scanning it."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.scan import Scan, accumulator_type, term

from .. import llvm, threads
from ..simd import Simd

MAX_ROW = Knob("cpu.scan.short_row", 20, 4, 64)  # elements
MAX_PLANE, MIN_PLANES = 4096, 8  # elements that stay in the first cache, and planes to share
# Each of these has code of its own. At a constant length, LLVM makes vectors of several rows.
KNOWN_LENGTHS, KNOWN_WIDTHS = range(2, 9), range(1, 5)


def suits(x: Memory) -> Value:
    outer, length, inner = x.shape
    is_small = length <= MAX_ROW() if inner.static == 1 else length * inner <= MAX_PLANE
    return is_small & (outer >= MIN_PLANES)


def scan_planes(scan: Scan, simd: Simd, x: Memory, out: Memory) -> None:
    outer, length, inner = x.shape
    designs: list[tuple[Value, tuple[Index, Index]]]
    if inner.static == 1:
        designs = [(length == n, (n, 1)) for n in KNOWN_LENGTHS]
    else:
        designs = [(inner == n, (length, n)) for n in KNOWN_WIDTHS]
    for first, count in threads.ranges(outer, threads.workers_for(x.size)):
        for shape in ir.cases([*designs, (ir.TRUE, (length, inner))]):
            source, target = (array.reshape(outer, *shape) for array in (x, out))
            for plane in ir.loop(first, first + count):
                _scan_plane(scan, simd, source.row(plane), target.row(plane))


def _scan_plane(scan: Scan, simd: Simd, x: Memory, out: Memory) -> None:
    length, inner = x.shape
    lanes = min(inner.static or simd.lanes, simd.lanes)
    for column, count in [(0, lanes)] if inner.static == lanes else simd.chunks(0, inner, lanes):
        running = ir.var(ir.constant(scan.identity, accumulator_type(out.dtype)).broadcast(lanes))
        for step in ir.loop(length) if length.static else llvm.rolled(length):
            row, before = length - 1 - step if scan.reverse else step, ir.let(running)
            elements = simd.load(x.row(row), column, count, lanes)
            running.set(scan.combine(before, term(elements, x, out)))
            simd.store(out.row(row), column, count, before if scan.exclusive else running)
