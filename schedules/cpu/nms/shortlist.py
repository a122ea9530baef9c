"""Finds the best candidates, in one pass over the scores and without sorting them."""

from __future__ import annotations

from collections.abc import Callable

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.detection.geometry import key_score, key_type, score_key, widen
from tvm_vision_ops.ops.detection.greedy import Problem

from .. import sort
from ..selection import Selector
from ..simd import Simd


class Shortlist(Selector):
    """Every candidate whose key reaches `floor`, in the order that breaks ties."""

    def __init__(self, simd: Simd, problem: Problem, keys: Memory, candidates: Memory) -> None:
        super().__init__(simd, keys, candidates, problem.floor)
        self.problem = problem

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
        self.scan(begin, end, ir.let(self._within_top_k(wanted)))

    def quick_test(self) -> Callable[[Value], Value]:
        simd, scores, bar = self.simd, self.problem.scores, ir.let(key_score(self.floor))
        return lambda index: simd.bits(widen(scores.load(index, simd.lanes)) >= bar) != 0

    def read(self, index: Value, count: Value) -> tuple[Value, Value]:
        simd, eligible = self.simd, self.problem.eligible
        score = ir.let(widen(simd.load(self.problem.scores, index, count)))
        key = ir.let(score_key(score))
        # The floats rule out NaN. The keys are right even where denormals are flushed to zero.
        passes = (score >= key_score(self.floor)) & (key >= self.floor)
        return key, passes & eligible(ir.let(simd.ids(index))) if eligible else passes

    def finish(self, wanted: Value) -> None:
        """Cuts the list to about `wanted`, and to exactly the problem's `top_k`."""
        top_k = self.problem.top_k
        least = ir.let(self._within_top_k(wanted))
        most = ir.let(self._within_top_k(least + least // 2))
        with ir.when(self.count > most):
            self.raise_floor(least, most)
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
