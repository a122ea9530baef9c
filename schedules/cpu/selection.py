"""Finds the highest keys in one pass, without sorting: a floor rises as better ones turn up."""

from __future__ import annotations

from collections.abc import Callable

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value

from . import sort
from .simd import Simd

SPAN = Knob("cpu.nms.span", 2048, 8192)  # elements read between two looks at the list's length
# A list this many times longer than wanted is cut back while it is still being collected.
OVERGROWTH = 4


class Selector:
    """Every candidate whose key reaches `floor`, in order. A subclass says what the keys are."""

    def __init__(self, simd: Simd, keys: Memory, candidates: Memory, floor: Value) -> None:
        self.simd, self.keys, self.candidates = simd, keys, candidates
        self.count, self.floor = ir.var(0), ir.var(floor)

    def quick_test(self) -> Callable[[Value], Value]:
        """Of the whole vector at an index: false only if none of it reaches the present floor."""
        raise NotImplementedError

    def read(self, index: Value, count: Value) -> tuple[Value, Value]:
        """The keys of the vector at `index`, and a mask of those that reach the floor."""
        raise NotImplementedError

    def scan(self, begin: Index, end: Index, wanted: Value) -> None:
        """Appends at least the `wanted` best from `begin` to `end`, or all that reach the floor."""
        longest = ir.var(wanted * OVERGROWTH)
        for start in ir.loop(begin, end, SPAN()):
            self._read_span(start, ir.let(ir.minimum(start + SPAN(), end)))
            with ir.when(self.count > longest):
                self.raise_floor(wanted, wanted + wanted // 2)
                longest.set(ir.maximum(longest, self.count * 2))  # ties may have kept it long

    def extend(self, keys: Memory, candidates: Memory, count: Value) -> None:
        """Appends those of other candidates that reach the floor. They may be this list's own."""
        simd = self.simd
        for start in ir.loop(0, count, simd.lanes):
            key, candidate = (array.load(start, simd.lanes) for array in (keys, candidates))
            reaches = (key >= self.floor) & simd.first(count - start)
            simd.append(self.count, reaches, (self.keys, key), (self.candidates, candidate))

    def raise_floor(self, least: Value, most: Value) -> None:
        """Leaves from `least` to `most` candidates, or more if ties force it."""
        count = ir.let(self.count)
        self.floor.set(sort.find_cutoff(self.simd, self.keys, count, least, most))
        self.count.set(0)
        self.extend(self.keys, self.candidates, count)

    def _read_span(self, start: Value, stop: Value) -> None:
        """Notes which vectors have a key worth keeping, then visits those, without branches."""
        simd, is_promising = self.simd, self.quick_test()
        promising, found = ir.local(SPAN() // simd.lanes + 1, "int32"), ir.var(0)
        whole = ir.let(stop - (stop - start) % simd.lanes)
        for index in ir.loop(start, whole, simd.lanes):
            promising[found] = index
            found += ir.select(is_promising(index), 1, 0)
        promising[found] = whole
        for visit in ir.loop(found + ir.select(whole < stop, 1, 0)):
            index = ir.let(promising[visit].astype(ir.INDEX))
            key, passes = self.read(index, ir.let(stop - index))
            passes = passes & simd.first(stop - index)
            simd.append(self.count, passes, (self.keys, key), (self.candidates, simd.ids(index)))
