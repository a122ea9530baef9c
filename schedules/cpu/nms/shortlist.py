"""Finds the best candidates, in one pass over the scores and without sorting them."""

from __future__ import annotations

from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.detection.geometry import key_score, key_type, score_key, widen
from tvm_vision_ops.ops.detection.greedy import Problem

from .. import sort
from ..simd import Simd

SPAN = Knob("cpu.nms.span", 2048, 8192)  # scores read between two looks at the list's length
# A list this many times longer than wanted is cut back while it is still being collected.
OVERGROWTH = 4


@dataclass
class Shortlist:
    """Every candidate whose key reaches `floor`, in the order that breaks ties."""

    simd: Simd
    problem: Problem
    keys: Memory
    candidates: Memory

    def __post_init__(self) -> None:
        self.count, self.floor = ir.var(0), ir.var(self.problem.floor)

    @classmethod
    def allocate(cls, simd: Simd, problem: Problem) -> Shortlist:
        capacity = problem.size + simd.lanes
        keys, candidates = ir.scratch(
            (capacity, key_type(problem.scores.dtype)), (capacity, "int32")
        )
        return cls(simd, problem, keys, candidates)

    def clear(self) -> None:
        self.count.set(0)
        self.floor.set(self.problem.floor)

    def collect(self, begin: Index, end: Index, wanted: Value) -> None:
        """Starts over with at least the `wanted` best from `begin` to `end`, or all there are."""
        self.clear()
        wanted = ir.let(self._within_top_k(wanted))
        longest = ir.var(wanted * OVERGROWTH)
        for start in ir.loop(begin, end, SPAN()):
            self._read_span(start, ir.let(ir.minimum(start + SPAN(), end)))
            with ir.when(self.count > longest):
                self._raise_floor(wanted, wanted + wanted // 2)
                longest.set(ir.maximum(longest, self.count * 2))  # ties may have kept it long

    def extend(self, keys: Memory, candidates: Memory, count: Value) -> None:
        """Appends those of other candidates that reach the floor. They may be this list's own."""
        simd = self.simd
        for start in ir.loop(0, count, simd.lanes):
            key, candidate = (array.load(start, simd.lanes) for array in (keys, candidates))
            reaches = (key >= self.floor) & simd.first(count - start)
            simd.append(self.count, reaches, (self.keys, key), (self.candidates, candidate))

    def finish(self, wanted: Value) -> None:
        """Cuts the list to about `wanted`, and to exactly the problem's `top_k`."""
        top_k = self.problem.top_k
        least = ir.let(self._within_top_k(wanted))
        most = ir.let(self._within_top_k(least + least // 2))
        with ir.when(self.count > most):
            self._raise_floor(least, most)
        if top_k is not None:
            with ir.when(self.count > top_k):
                self._drop_last_ties(self.count - top_k)
        if self.problem.quota and self.problem.quota.is_interleaved:
            self._order_by_class()

    def is_complete(self) -> Value:
        """Whether the list has every candidate that takes part."""
        has_all, top_k = self.floor == self.problem.floor, self.problem.top_k
        return has_all if top_k is None else has_all | (self.count >= top_k)

    def _within_top_k(self, count: Value) -> Value:
        bounded = ir.minimum(count, self.problem.size)
        return bounded if self.problem.top_k is None else ir.minimum(bounded, self.problem.top_k)

    def _read_span(self, start: Value, stop: Value) -> None:
        """Notes which vectors have a score worth keeping, then visits those, without branches."""
        simd, scores, eligible = self.simd, self.problem.scores, self.problem.eligible
        bar = ir.let(key_score(self.floor))
        promising, found = ir.local(SPAN() // simd.lanes + 1, "int32"), ir.var(0)
        whole = ir.let(stop - (stop - start) % simd.lanes)
        for index in ir.loop(start, whole, simd.lanes):
            promising[found] = index
            found += ir.select(simd.bits(widen(scores.load(index, simd.lanes)) >= bar) != 0, 1, 0)
        promising[found] = whole
        for visit in ir.loop(found + ir.select(whole < stop, 1, 0)):
            index = ir.let(promising[visit].astype(ir.INDEX))
            score = ir.let(widen(simd.load(scores, index, stop - index)))
            key, candidate = ir.let(score_key(score)), ir.let(simd.ids(index))
            # The floats rule out NaN. The keys are right even where denormals are flushed to zero.
            passes = (score >= bar) & (key >= self.floor) & simd.first(stop - index)
            passes = passes & eligible(candidate) if eligible else passes
            simd.append(self.count, passes, (self.keys, key), (self.candidates, candidate))

    def _raise_floor(self, least: Value, most: Value) -> None:
        count = ir.let(self.count)
        self.floor.set(sort.find_cutoff(self.simd, self.keys, count, least, most))
        self.count.set(0)
        self.extend(self.keys, self.candidates, count)

    def _drop_last_ties(self, excess: Value) -> None:
        """Removes the last `excess` candidates that lie exactly on the floor."""
        count = ir.let(self.count)
        above = sort.count_from(self.simd, self.keys, count, self.floor + 1)
        room = ir.var(count - above - excess)
        self.count.set(0)
        for i in ir.loop(count):
            key = ir.let(self.keys[i])
            self.keys[self.count], self.candidates[self.count] = key, self.candidates[i]
            room += ir.select(key == self.floor, -1, 0)
            self.count += ir.select((key > self.floor) | (room >= 0), 1, 0)

    def _order_by_class(self) -> None:
        quota, classes = self.problem.quota, self.problem.classes
        assert quota and classes
        count = ir.let(self.count)
        with ir.block():
            keys, candidates, table = ir.scratch(
                (count, self.keys.dtype),
                (count, "int32"),
                (sort.table_size(self.simd, quota.classes), "int32"),
            )
            keys.assign(self.keys.part(0, count))
            candidates.assign(self.candidates.part(0, count))
            for i, place in sort.counting_sort(
                self.simd, count, lambda i: classes.of(candidates[i]), quota.classes, table
            ):
                self.keys[place], self.candidates[place] = keys[i], candidates[i]
