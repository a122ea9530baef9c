"""Runs NMS problems on the thread pool, each on no more candidates than it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.detection.greedy import Engine, Problem, Selection, Tasks

from .. import threads
from ..simd import Simd
from . import direct, soft, tiers
from .batch import Keeper
from .indexed import Indexed
from .shortlist import Shortlist

FILL_CHUNK = 1 << 12
# The first shortlist has this many candidates per result, and some to spare.
CANDIDATES_PER_RESULT = Knob("cpu.nms.candidates_per_result", 2, 8, 32)
SPARE_CANDIDATES = 128
GROWTH = 3

Pose = Callable[[Value], Problem]
# (a shortlist to fill, how many are wanted, which it may raise, and how many were too few)
Supply = Callable[[Shortlist, ir.Variable, Value], None]


@dataclass
class CpuEngine(Engine):
    """Gives each problem to one thread."""

    simd: Simd

    def each(self, count: Index, elements: Index) -> Iterator[Value]:
        return threads.split(count, threads.workers_for(ir.as_value(elements)))

    def fill(self, array: Memory, number: float, start: Index = 0) -> None:
        flat = array.part(start).flatten()
        for chunk in self.each(ir.ceil_div(flat.size, FILL_CHUNK), flat.size):
            first = chunk * FILL_CHUNK
            self.simd.fill(flat.part(first, ir.minimum(flat.size - first, FILL_CHUNK)), number)

    def select(self, tasks: Tasks) -> Iterator[tuple[Value, Selection]]:
        for task in threads.claim(tasks.problems):
            for kept in self.solve(tasks.pose(task)):
                yield task, kept

    def solve(
        self, problem: Problem, supply: Supply | None = None, *, directly: bool = False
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
            keeper = Keeper(self.simd, problem, ir.let(shortlist.count))
            with ir.when(shortlist.count > 0):
                self._suppress(problem, shortlist, keeper, directly)
            with ir.when((keeper.total >= problem.limit) | shortlist.is_complete()):
                yield keeper.selection
                searching.set(0)
            with ir.otherwise():
                wanted.set(shortlist.count * GROWTH)

    def _suppress(
        self, problem: Problem, shortlist: Shortlist, keeper: Keeper, directly: bool
    ) -> None:
        simd = self.simd
        if problem.decay is not None:
            soft.suppress(simd, problem, shortlist, keeper)
            return
        if directly or (problem.size <= direct.MAX_ALWAYS).static:
            is_direct = ir.TRUE  # the other method is not even compiled
        else:
            count = ir.let(shortlist.count)
            is_direct = direct.is_cheaper(simd, problem, count, shortlist.candidates.__getitem__)
        with ir.when(is_direct):
            tiers.suppress(simd, shortlist, direct.Direct(simd, problem, shortlist, keeper), keeper)
        with ir.otherwise():
            tiers.suppress(simd, shortlist, Indexed(simd, problem, shortlist, keeper), keeper)


def first_guess(problem: Problem) -> Value:
    if problem.decay is not None:  # decay reorders the candidates, so any of them may come next
        return problem.size
    return problem.limit * CANDIDATES_PER_RESULT() + SPARE_CANDIDATES
