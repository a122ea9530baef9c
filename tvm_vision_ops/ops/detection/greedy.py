"""Greedy NMS: the one problem that the whole family poses, and its plain solution.

An operator of the family says where its scores and boxes lie, asks an `Engine` to select among
them, and writes out the selection. A schedule is a faster `Engine`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ... import ir
from ...ir import Memory, Value
from .base import BoxOperator
from .geometry import Box, key_score, make_box, overlap, rotated_box, widen, working_type
from .rotated import RotatedBox


class Classes(NamedTuple):
    """Only candidates of equal class compete."""

    of: Callable[[Value], Value]
    dtype: str


class Quota(NamedTuple):
    """Each of so many `classes` keeps at most `each`. The lower class wins a tie of scores.

    Candidate i is of class i % `classes` if they are interleaved. If not, they come class by class.
    """

    classes: Value
    each: Value
    is_interleaved: bool


@dataclass(frozen=True)
class Problem:
    """Candidates are numbered by their place in `scores`, and ranked by score, then by number."""

    scores: Memory
    floor: Value  # the lowest key that takes part: see `geometry.score_key`
    coordinates: Callable[[Value], Memory]  # a candidate's `box_numbers`
    box_dtype: str
    iou_threshold: Value  # a kept candidate suppresses a lesser one whose IoU is above this
    limit: Value  # on the number kept
    centered: bool = False
    is_rotated: bool = False  # then a box is its centre, its size and its angle
    classes: Classes | None = None
    quota: Quota | None = None
    top_k: Value | None = None  # only so many of the best take part
    eligible: Callable[[Value], Value] | None = None  # whether a candidate takes part at all
    suppresses: Callable[[Value], Value] | None = None  # whether a kept one affects others
    decay: Value | None = None  # soft-NMS: a competitor's score is scaled by exp(decay * IoU^2)
    wants_ranks: bool = False

    @property
    def size(self) -> Value:
        return self.scores.shape[0]

    @property
    def box_numbers(self) -> int:
        return 5 if self.is_rotated else 4

    @property
    def field_types(self) -> list[str]:
        return Box.dtypes(self.box_dtype, is_rotated=self.is_rotated)

    @property
    def upright_threshold(self) -> Value:
        """For a spatial index: one box suppresses another only if this upright IoU is exceeded."""
        return ir.let(ir.minimum(self.iou_threshold, 0)) if self.is_rotated else self.iou_threshold

    def box(self, coordinates: list[Value]) -> Box:
        """Under a negative threshold all boxes overlap enough, so they all become the same box."""
        all_overlap = ir.let(self.iou_threshold < 0)

        def or_unit(given: Sequence[Value], unit: Sequence[int]) -> list[Value]:
            return [ir.let(ir.select(all_overlap, *pair)) for pair in zip(unit, given, strict=True)]

        if self.is_rotated:
            return rotated_box(RotatedBox.of(or_unit(coordinates, (0, 0, 1, 1, 0))))
        box = make_box(coordinates, centered=self.centered)
        return Box.of(or_unit(box.fields, (0, 0, 1, 1, 1)))

    def decayed(self, score: Value, overlap: Value) -> Value:
        assert self.decay is not None
        overlap = overlap.astype(score.dtype)
        return score * ir.exp(ir.let(self.decay.astype(score.dtype) * overlap) * overlap)

    def outlasts(self, decayed: Value, overlap: Value) -> Value:
        """In soft-NMS: whether a candidate that a kept one has touched is still in the running."""
        return (overlap <= self.iou_threshold) & (decayed >= key_score(self.floor))


class Selection(NamedTuple):
    """The kept candidates, best first. The arrays hold `total` entries."""

    total: ir.Variable
    candidates: Memory
    ranks: Memory  # among all who took part; only if the problem wants them
    scores: Memory  # after decay; only for soft-NMS

    @staticmethod
    def arrays(problem: Problem, capacity: Value) -> list[tuple[ir.Index, str]]:
        return [
            (capacity, "int32"),
            (capacity if problem.wants_ranks else 0, "int32"),
            (0 if problem.decay is None else capacity, working_type(problem.scores.dtype)),
        ]


class Tasks(NamedTuple):
    """Independent problems, and the room that any one of them needs."""

    problems: ir.Index
    size: ir.Index
    limit: ir.Index  # from `Engine.bound`
    pose: Callable[[Value], Problem]


class Engine:
    """Runs the parts of an NMS operator. This one does so serially, in quadratic time.

    `each`, `select` and `fill` are the operator's steps. An iteration of the first two may belong
    to a team of threads, which shares its work in `across`, `once` and `offsets`. Outside the
    steps an operator computes only sizes, since there a GPU's host could read no tensor.
    """

    def bound(self, limit: Value, most: ir.Index) -> Value:
        """Outside the steps: `limit`, or if that cannot be read yet, the `most` that it can be."""
        return ir.let(limit)

    def each(self, count: ir.Index, elements: ir.Index) -> Iterator[Value]:
        """A loop over independent iterations, which write about so many `elements` in all."""
        return ir.loop(count)

    def select(self, tasks: Tasks) -> Iterator[tuple[Value, Selection]]:
        """A loop over the problems, with what each keeps."""
        for task in ir.loop(tasks.problems):
            yield task, _select(tasks.pose(task))

    def fill(self, array: Memory, number: float, start: ir.Index = 0) -> None:
        array.part(start).fill(number)

    def across(self, count: ir.Index) -> Iterator[Value]:
        """A loop over independent iterations, within a step."""
        return ir.loop(count)

    def once(self) -> Iterator[Value]:
        return self.across(1)

    def offsets(
        self, count: ir.Index, length: Callable[[Value], Value], total: ir.Variable
    ) -> Iterator[tuple[Value, Value]]:
        """`across` pieces laid end to end, with where each starts. Adds them up in `total`."""
        for piece in ir.loop(count):
            start = ir.let(total)
            total += length(piece)
            yield piece, start

    def pack(
        self, count: ir.Index, stays: Callable[[Value], Value], total: ir.Variable
    ) -> Iterator[tuple[Value, Value]]:
        """`offsets` for the pieces that stay, which have length one."""
        for piece, slot in self.offsets(count, lambda i: ir.select(stays(i), 1, 0), total):
            with ir.when(stays(piece)):
                yield piece, slot


class Suppression(BoxOperator):
    """An operator of the NMS family."""

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        raise NotImplementedError

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        self.suppress(Engine(), args, results)


_OUT = -1  # the rank of a candidate that is out of the running


def _select(problem: Problem) -> Selection:
    """Keeps the best candidate left and thins out its competitors, until none is left."""
    size, quota = problem.size, problem.quota
    scores, ranks, tally, *arrays = ir.scratch(
        (size, working_type(problem.scores.dtype)),
        (size, "int32"),
        (quota.classes if quota else 0, "int32"),
        *Selection.arrays(problem, size),
    )
    kept = Selection(total := ir.var(0), *arrays)
    scores.assign(problem.scores)
    tally.fill(0)
    _rank(problem, scores, ranks)

    best = ir.var(_best_left(problem, scores, ranks))
    with ir.while_((best >= 0) & (total < problem.limit)):
        kept.candidates[total] = best
        if problem.wants_ranks:
            kept.ranks[total] = ranks[best]
        if problem.decay is not None:
            kept.scores[total] = scores[best]
        ranks[best] = _OUT
        with ir.when(take_quota(problem, tally, best)):
            total += 1
            with ir.when(is_suppressor(problem, best)):
                _thin_out(problem, best, scores, ranks)
        best.set(_best_left(problem, scores, ranks))
    return kept


def take_quota(problem: Problem, tally: Memory, candidate: Value) -> Value:
    """Counts `candidate` against its class in `tally`, and says whether there was room for it."""
    if problem.quota is None or problem.classes is None:
        return ir.TRUE
    label = ir.let(problem.classes.of(candidate))
    tally[label] += 1
    return tally[label] <= problem.quota.each


def is_suppressor(problem: Problem, candidate: Value) -> Value:
    return problem.suppresses(candidate) if problem.suppresses else ir.TRUE


def _is_ahead(problem: Problem, scores: Memory, a: Value, b: Value) -> Value:
    earlier = a < b
    if problem.quota and problem.classes:
        class_a, class_b = problem.classes.of(a), problem.classes.of(b)
        earlier = (class_a < class_b) | ((class_a == class_b) & earlier)
    return (scores[a] > scores[b]) | ((scores[a] == scores[b]) & earlier)


def _rank(problem: Problem, scores: Memory, ranks: Memory) -> None:
    def takes_part(candidate: Value) -> Value:
        passes = scores[candidate] >= key_score(problem.floor)
        return passes & problem.eligible(candidate) if problem.eligible else passes

    for i in ir.loop(problem.size):
        ranks[i] = _OUT
        with ir.when(takes_part(i)):
            rank = ir.var(0)
            for j in ir.loop(problem.size):
                rank += ir.select(takes_part(j) & _is_ahead(problem, scores, j, i), 1, 0)
            ranks[i] = (
                rank if problem.top_k is None else ir.select(rank < problem.top_k, rank, _OUT)
            )


def _best_left(problem: Problem, scores: Memory, ranks: Memory) -> Value:
    best = ir.var(-1)
    for i in ir.loop(problem.size):
        with ir.when(ranks[i] != _OUT):
            with ir.when((best < 0) | _is_ahead(problem, scores, i, ir.maximum(best, 0))):
                best.set(i)
    return best


def _thin_out(problem: Problem, kept: Value, scores: Memory, ranks: Memory) -> None:
    def box(candidate: Value) -> Box:
        coordinates = problem.coordinates(candidate)
        return problem.box([widen(coordinates[i]) for i in range(problem.box_numbers)])

    classes, kept_box = problem.classes, box(kept)
    for other in ir.loop(problem.size):
        live = ranks[other] != _OUT
        with ir.when(live & (classes.of(other) == classes.of(kept)) if classes else live):
            iou = overlap(kept_box, box(other), problem.iou_threshold)
            if problem.decay is not None:
                with ir.when(iou > 0):
                    scores[other] = problem.decayed(scores[other], iou)
            faded = scores[other] < key_score(problem.floor)
            with ir.when((iou > problem.iou_threshold) | faded):
                ranks[other] = _OUT
