"""Runs NMS problems on the thread pool, each on no more candidates than it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.greedy import Engine, Problem, Selection

from .. import threads
from ..simd import Simd
from . import soft, tiers
from .batch import Keeper
from .direct import Direct
from .indexed import Indexed
from .shortlist import Shortlist

FILL_CHUNK = 1 << 12
# The first shortlist has this many candidates per result, and some to spare.
CANDIDATES_PER_RESULT, SPARE_CANDIDATES = 2, 128
GROWTH = 3
# Up to this many candidates, an index costs more than it saves.
DIRECT_MOST = 1200

Pose = Callable[[Value], Problem]
# (a shortlist to fill, how many candidates are wanted, how many were too few)
Supply = Callable[[Shortlist, Value, Value], None]


@dataclass
class CpuEngine(Engine):
    """Gives each problem to one thread."""

    simd: Simd

    def each(self, count: Index, elements: Index) -> Iterator[Value]:
        return threads.split(count, threads.workers_for(ir.as_value(elements)))

    def fill(self, array: Memory, number: float) -> None:
        flat = array.flatten()
        for chunk in self.each(ir.ceil_div(flat.size, FILL_CHUNK), flat.size):
            start = chunk * FILL_CHUNK
            self.simd.fill(flat.part(start, ir.minimum(flat.size - start, FILL_CHUNK)), number)

    def select(self, count: Index, pose: Pose) -> Iterator[tuple[Value, Selection]]:
        for task in threads.claim(count):
            for kept in self.solve(pose(task)):
                yield task, kept

    def solve(
        self, problem: Problem, supply: Supply | None = None, *, is_short: bool = False
    ) -> Iterator[Selection]:
        """Greedy NMS of the best candidates is the start of greedy NMS of all.

        So a shortlist that fills the limit gives the exact answer. If not, a longer one is tried.
        """
        shortlist = Shortlist.allocate(self.simd, problem)
        wanted, searching = ir.var(first_guess(problem)), ir.var(1)
        with ir.while_(searching == 1):
            if supply is None:
                shortlist.collect(0, problem.size, wanted)
            else:
                supply(shortlist, wanted, ir.let(shortlist.count))
            shortlist.finish(wanted)
            kept = self._suppress(problem, shortlist, is_short)
            with ir.when((kept.total >= problem.limit) | shortlist.is_complete()):
                yield kept
                searching.set(0)
            with ir.otherwise():
                wanted.set(shortlist.count * GROWTH)

    def _suppress(self, problem: Problem, shortlist: Shortlist, is_short: bool) -> Selection:
        simd, count = self.simd, ir.let(shortlist.count)
        keeper = Keeper(simd, problem, count)
        # Leaving out a method that cannot be reached saves compile time.
        is_short = is_short or (problem.size <= DIRECT_MOST).static == 1
        with ir.when(count > 0):
            if problem.decay is not None:
                soft.suppress(simd, problem, shortlist, keeper)
                return keeper.selection
            with ir.when(ir.constant(False, "bool") if is_short else count > DIRECT_MOST):
                tiers.suppress(simd, shortlist, Indexed(simd, problem, shortlist, keeper), keeper)
            with ir.otherwise():
                tiers.suppress(simd, shortlist, Direct(simd, problem, shortlist, keeper), keeper)
        return keeper.selection


def first_guess(problem: Problem) -> Value:
    if problem.decay is not None:  # decay reorders the candidates, so any of them may come next
        return problem.size
    return problem.limit * CANDIDATES_PER_RESULT + SPARE_CANDIDATES
