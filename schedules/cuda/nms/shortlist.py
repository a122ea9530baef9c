"""The candidates that take part, as keys in no order. The least key is the best candidate.

A key is the score followed by the candidate's place among equal scores, so none are equal.
"""

from __future__ import annotations

from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.geometry import is_number, key_score, key_type, score_key
from tvm_vision_ops.ops.detection.greedy import Problem, Tasks

from .. import sort
from ..block import Block, launch
from ..intrinsics import fetch_add
from ..sort import WORD, Key

THREADS = Knob("cuda.nms.filter.threads", 256, 128, 512)
ITEMS = Knob("cuda.nms.filter.items", 8, 4, 16)


def tile_size() -> int:
    return THREADS() * ITEMS()


@dataclass(frozen=True)
class Shortlist:
    problem: Problem
    keys: Memory  # [candidates, words]

    def key(self, score: Value, candidate: Value) -> Key:
        return sort.key_of(score_key(score), self._transpose(candidate, back=False))

    def score(self, key: Key) -> Value:
        high = ir.let((key[0] >> 32).astype("uint32") if len(key) == 1 else key[0])
        return key_score(sort.reversed_order(high.view(key_type(self.problem.scores.dtype))))

    def candidate(self, key: Key) -> Value:
        return self._transpose(sort.place_of(key), back=True)

    def ranked(self) -> Value:
        """How many of the best take part."""
        count, top_k = self.keys.shape[0], self.problem.top_k
        count = count if top_k is None else ir.minimum(count, top_k)
        return ir.let(ir.select(self.problem.limit > 0, count, 0).astype("int32"))

    def _transpose(self, number: Value, *, back: bool) -> Value:
        """Under a quota, ties go class by class, while candidates may be numbered box by box."""
        number, quota = ir.let(number.astype("int32")), self.problem.quota
        if quota is None or not quota.is_interleaved:
            return number
        classes = ir.let(ir.maximum(quota.classes, 1).astype("int32"))
        boxes = ir.let(ir.maximum(self.problem.size.astype("int32") // classes, 1))
        inner, outer = (boxes, classes) if back else (classes, boxes)
        return ir.let(number % inner * outer + number // inner)


class Shortlists:
    """Making them launches the filter, which adds to `counts`."""

    def __init__(self, tasks: Tasks, model: Problem, counts: Memory) -> None:
        words = ir.bits_of(key_type(model.scores.dtype)) // 32
        (keys,) = ir.scratch((tasks.problems * tasks.size * words, WORD))
        self.keys, self.counts = keys.reshape(tasks.problems, tasks.size, words), counts
        tiles = ir.let(ir.ceil_div(ir.as_value(tasks.size), tile_size()))
        with launch(tiles * tasks.problems, THREADS()) as block:
            index, parts = ir.let(block.index.astype("int32")), tiles.astype("int32")
            task, first = (
                ir.let((index // parts).astype(ir.INDEX)),
                ir.let(index % parts * tile_size()),
            )
            problem = tasks.pose(task)
            with ir.when(first < problem.size):
                self._filter(block, task, Shortlist(problem, self.keys.row(task)), first)

    def of(self, task: Value, problem: Problem) -> Shortlist:
        return Shortlist(problem, self.keys.row(task).part(0, self.counts[task].astype(ir.INDEX)))

    def _filter(self, block: Block, task: Value, shortlist: Shortlist, first: Value) -> None:
        problem = shortlist.problem
        last, lowest = ir.let((problem.size - 1).astype("int32")), ir.let(problem.floor)
        candidates = [ir.let(first + place) for place in block.striped(ITEMS())]
        scores = [ir.let(problem.scores[ir.let(ir.minimum(i, last))]) for i in candidates]
        flags = []
        for candidate, score in zip(candidates, scores, strict=True):
            passes = (candidate <= last) & (score_key(score) >= lowest) & is_number(score)
            flags.append(flag := ir.var(passes))
            if problem.eligible:
                with ir.when(flag):
                    flag.set(problem.eligible(candidate))
        slots, count = block.pack(flags)
        with ir.when(count > 0):
            start = block.elect(lambda: fetch_add(self.counts, task, count.astype(WORD)), "int32")
            for candidate, score, flag, slot in zip(candidates, scores, flags, slots, strict=True):
                with ir.when(flag):
                    sort.store(shortlist.keys, start + slot, shortlist.key(score, candidate))
