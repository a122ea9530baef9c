"""Runs NMS problems on the thread pool, each on no more candidates than it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.greedy import Engine, Problem, Selection

from .. import threads
from ..simd import Simd
from . import hard, soft
from .shortlist import SharedScan, Shortlist

FILL_CHUNK = 1 << 12
# The first shortlist has this many candidates per result, and some to spare.
CANDIDATES_PER_RESULT, SPARE_CANDIDATES = 2, 128
# Reading this many scores again costs as much as one more candidate on the shortlist.
SCORES_PER_CANDIDATE = 256
GROWTH = 4


@dataclass
class CpuEngine(Engine):
    simd: Simd
    shares_scores: bool

    def each(self, count: Index, elements: Index) -> Iterator[Value]:
        return threads.split(count, threads.workers_for(ir.as_value(elements)))

    def fill(self, array: Memory, number: float) -> None:
        flat = array.flatten()
        for chunk in self.each(ir.ceil_div(flat.size, FILL_CHUNK), flat.size):
            start = chunk * FILL_CHUNK
            self.simd.fill(flat.part(start, ir.minimum(flat.size - start, FILL_CHUNK)), number)

    def select(
        self, count: Index, pose: Callable[[Value], Problem]
    ) -> Iterator[tuple[Value, Selection]]:
        with ir.block():
            shared = SharedScan(self.simd, count, pose, _first_guess) if self.shares_scores else None
            for task in threads.claim(count):
                for kept in self._solve(pose(task), task, shared):
                    yield task, kept

    def _solve(self, problem: Problem, task: Value, shared: SharedScan | None) -> Iterator[Selection]:
        """Greedy NMS of the best candidates is the start of greedy NMS of all.

        So a shortlist that fills the limit gives the exact answer. If not, a longer one is tried.
        """
        shortlist = Shortlist.allocate(self.simd, problem)
        wanted, attempt = ir.var(_first_guess(problem)), ir.var(1)
        with ir.while_(attempt > 0):
            with ir.when((attempt == 1) & shared.ran if shared else ir.constant(False, "bool")):
                if shared:
                    shared.merge(task, shortlist)
            with ir.otherwise():
                shortlist.collect(0, problem.size, wanted)
            shortlist.finish(wanted)

            kept = (hard if problem.decay is None else soft).suppress(self.simd, problem, shortlist)
            with ir.when((kept.total >= problem.limit) | shortlist.is_complete()):
                yield kept
                attempt.set(0)
            with ir.otherwise():
                # Aim past the length at which the rate so far would fill the limit.
                shortfall = ir.ceil_div(problem.limit, ir.maximum(kept.total, 1))
                wanted.set(shortlist.count * ir.maximum(shortfall * 2, GROWTH))
                attempt += 1


def _first_guess(problem: Problem) -> Value:
    if problem.decay is not None:  # decay reorders the candidates, so any of them may come next
        return problem.size
    by_limit = problem.limit * CANDIDATES_PER_RESULT + SPARE_CANDIDATES
    return ir.maximum(by_limit, problem.size // SCORES_PER_CANDIDATE)
