"""Engines in which several threads work on one problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.detection.geometry import key_type, scatter, score_key
from tvm_vision_ops.ops.detection.greedy import Problem, Selection, Tasks

from .. import threads
from ..simd import Simd
from . import direct
from .engine import GROWTH, CpuEngine, Pose, first_guess
from .shortlist import Shortlist

# Reading this many scores again costs as much as having collected one more candidate.
SCORES_PER_CANDIDATE = 512
MAX_GROUPS = 8  # merging takes a step per group for each result


class SharingScores(CpuEngine):
    """For a few problems of one size, with far more scores than results: all threads read them."""

    def select(self, tasks: Tasks) -> Iterator[tuple[Value, Selection]]:
        with ir.block():
            pool = _Pool(self.simd, tasks.problems, tasks.pose)
            for task in threads.claim(tasks.problems):
                for kept in self.solve(tasks.pose(task), partial(pool.supply, task)):
                    yield task, kept


class _Pool:
    """A generous shortlist of each part of each problem, so that a retry need not read it all."""

    def __init__(self, simd: Simd, problems: Index, pose: Pose) -> None:
        model = pose(ir.constant(0))
        self.wanted = ir.let(
            ir.maximum(first_guess(model) * GROWTH, model.size // SCORES_PER_CANDIDATE)
        )
        team = threads.workers_for(model.size)
        self.parts = ir.let(ir.select(team * 2 > problems, team, 0))
        tasks = ir.let(self.parts * problems)
        part_size = simd.round_up(ir.ceil_div(model.size, team))
        capacity, dtype = part_size + simd.lanes, key_type(model.scores.dtype)
        keys, candidates, self.counts, self.floors = ir.scratch(
            (tasks * capacity, dtype), (tasks * capacity, "int32"), (tasks, "int64"), (tasks, dtype)
        )
        self.keys, self.candidates = (a.reshape(tasks, capacity) for a in (keys, candidates))
        for task in threads.split(tasks, team):
            problem, begin = pose(task // team), task % team * part_size
            part = Shortlist(simd, problem, self.keys.row(task), self.candidates.row(task))
            part.collect(begin, ir.minimum(begin + part_size, problem.size), self.wanted)
            self.counts[task], self.floors[task] = part.count, part.floor

    def supply(self, problem: Value, into: Shortlist, wanted: ir.Variable, too_few: Value) -> None:
        """Above the highest of their floors, the parts have every candidate between them."""
        tasks = problem * self.parts, (problem + 1) * self.parts
        into.clear()
        for task in ir.loop(*tasks):
            into.floor.set(ir.maximum(into.floor, self.floors[task]))
        for task in ir.loop(*tasks):
            into.extend(self.keys.row(task), self.candidates.row(task), ir.let(self.counts[task]))
        exhausted = (into.count <= too_few + too_few // 2) & (into.floor > into.problem.floor)
        with ir.when((self.parts == 0) | exhausted):
            wanted.set(ir.maximum(wanted, self.wanted))
            into.collect(0, into.problem.size, wanted)


class SharingClasses(CpuEngine):
    """For a problem whose classes never meet: each thread takes some, and a merge follows."""

    def select(self, tasks: Tasks) -> Iterator[tuple[Value, Selection]]:
        for task in ir.loop(tasks.problems):
            problem = tasks.pose(task)
            with ir.when(direct.is_cheaper(self.simd, problem, problem.size, lambda i: i)):
                for kept in self.solve(problem, directly=True):
                    yield task, kept
            with ir.otherwise():
                yield task, self._solve_in_groups(problem)

    def _solve_in_groups(self, problem: Problem) -> Selection:
        classes = problem.classes
        assert classes is not None
        groups, room = ir.let(ir.minimum(threads.workers(), MAX_GROUPS)), problem.limit + 1
        keys, winners, *arrays = ir.scratch(
            (groups * room, key_type(problem.scores.dtype)),
            (groups * room, "int32"),
            *Selection.arrays(problem, problem.limit),
        )
        keys, winners = keys.reshape(groups, room), winners.reshape(groups, room)

        def belongs(group: Value, candidates: Value) -> Value:
            inside = ir.let(ir.minimum(candidates, (problem.size - 1).astype("int32")))
            share = (scatter(classes.of(inside)) >> 16) * groups.astype("uint32")
            return share >> 16 == group.astype("uint32")

        for group in ir.loop(groups, parallel=True):
            for kept in self.solve(replace(problem, eligible=partial(belongs, group))):
                for i in ir.loop(kept.total):
                    winners[group, i] = winner = ir.let(kept.candidates[i])
                    keys[group, i] = score_key(problem.scores[winner])
                keys[group, kept.total], winners[group, kept.total] = problem.floor - 1, 0
        return Selection(ir.var(_merge(keys, winners, problem, arrays[0])), *arrays)


def _merge(keys: Memory, lists: Memory, problem: Problem, out: Memory) -> Value:
    """Merges sorted lists, each ended by a key below the floor. Returns how many it took."""
    groups = lists.shape[0]
    heads, total, merging = ir.local(MAX_GROUPS, ir.INDEX), ir.var(0), ir.var(1)
    for group in ir.loop(groups):
        heads[group] = group * lists.shape[1]
    keys, lists = keys.flatten(), lists.flatten()
    with ir.while_((merging == 1) & (total < problem.limit)):
        leader, key, candidate = ir.var(0), ir.var(keys[heads[0]]), ir.var(lists[heads[0]])
        for group in ir.loop(1, groups):
            other_key, other = ir.let(keys[heads[group]]), ir.let(lists[heads[group]])
            wins = ir.let((other_key > key) | ((other_key == key) & (other < candidate)))
            for best, neighbour in ((leader, group), (key, other_key), (candidate, other)):
                best.set(ir.select(wins, neighbour, best))
        out[total] = candidate
        heads[leader] += 1
        merging.set(ir.select(key >= problem.floor, 1, 0))
        total += merging
    return total
