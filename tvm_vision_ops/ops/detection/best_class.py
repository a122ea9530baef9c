"""Each box's best class."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ... import ir
from ...ir import Index, Memory, Value
from .geometry import widen, working_type
from .greedy import Engine

CHUNK = 512  # boxes that go through the classes together


class Scores(NamedTuple):
    """Those of one image."""

    boxes: Index
    at: Callable[[Value, Value], Value]  # of a class and a box


def best_classes(
    engine: Engine,
    scores_of: Callable[[Value], Scores],
    shape: tuple[Value, Value, Value],
    dtype: str,
    *,
    first: int = 0,
    floor: float = -float("inf"),
) -> list[Memory]:
    """The highest score and the first class that has it, each [batch, boxes].

    `shape` is (batch, classes, boxes). Classes count from `first` on, and scores from `floor` up. A
    box with no such score gets `floor` and class 0.
    """
    batch, classes, boxes = shape
    arrays = ir.scratch((batch * boxes, working_type(dtype)), (batch * boxes, "int32"))
    arrays, chunks = [a.reshape(batch, boxes) for a in arrays], ir.ceil_div(boxes, CHUNK)
    for task in engine.each(batch * chunks, batch * classes * boxes // 4):
        image, start = ir.let(task // chunks), ir.let(task % chunks * CHUNK)
        (best, labels), scores = (a.row(image).part(start) for a in arrays), scores_of(image)
        count = ir.let(ir.minimum(scores.boxes - start, CHUNK))
        for i in engine.across(count):
            best[i], labels[i] = floor, 0
        for step in ir.loop(classes - first):
            label = ir.let(classes - 1 - step)
            number = ir.let(label.astype("int32"))
            for i in engine.across(count):
                # All are loaded first: LLVM does not vectorise a load that is behind a condition.
                loads = widen(scores.at(label, start + i)), best[i], labels[i]
                score, rival, leader = map(ir.let, loads)
                labels[i] = ir.select(score >= rival, number, leader)
                best[i] = ir.maximum(score, rival)
    return arrays
