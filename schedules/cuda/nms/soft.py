"""Soft-NMS. Each kept box reorders the rest, so one block takes a problem, a result at a time.

A single pass decays the scores, in their keys, and finds the next leader.
"""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.detection.geometry import iou
from tvm_vision_ops.ops.detection.greedy import Selection

from .. import sort
from ..block import Block
from ..sort import Key
from .index import Item
from .shortlist import Shortlist


def suppress(block: Block, shortlist: Shortlist, kept: Selection) -> Value:
    """As `chunks.suppress`, but the only block is always the last."""
    problem, keys = shortlist.problem, shortlist.keys
    end = sort.find_cut(block, keys, shortlist.ranked(), ir.constant(0)).key
    gone = sort.greatest(len(end))
    leader = [ir.var(word) for word in gone]

    def revise(i: Value, key: Key) -> None:
        sort.store(keys, i, key)
        sort.assign(leader, sort.choose(sort.precedes(key, leader), key, leader))

    for i in block.across(keys.shape[0]):
        key = sort.load(keys, i)
        revise(i, sort.choose(sort.precedes(key, end), key, gone))
    sort.assign(leader, sort.least(block, leader))

    with ir.while_(sort.precedes(leader, gone) & (kept.total < problem.limit)):
        winner = shortlist.candidate(leader)
        with ir.when(block.thread == 0):
            kept.candidates[kept.total], kept.scores[kept.total] = winner, shortlist.score(leader)
        kept.total.set(kept.total + 1)
        item = Item.read(problem, winner, ir.TRUE)
        sort.assign(leader, gone)
        for i in block.across(keys.shape[0]):
            key = sort.load(keys, i)
            with ir.when(sort.precedes(key, gone)):
                revise(i, _decay(shortlist, key, winner, item))
        sort.assign(leader, sort.least(block, leader))
    return ir.TRUE


def _decay(shortlist: Shortlist, key: Key, winner: Value, kept: Item) -> Key:
    """A candidate's key once `winner` has been kept."""
    problem, candidate, gone = shortlist.problem, shortlist.candidate(key), sort.greatest(len(key))
    revised = [ir.var(word) for word in sort.choose(candidate == winner, gone, key)]
    other = Item.read(problem, candidate, ir.TRUE)
    competes = kept.suppresses & (candidate != winner)
    if kept.label is not None and other.label is not None:
        competes &= other.label == kept.label
    with ir.when(competes):
        overlap = ir.let(iou(kept.box, other.box))
        with ir.when(overlap > 0):
            score = ir.let(problem.decayed(shortlist.score(key), overlap))
            lasts = problem.outlasts(score, overlap)
            sort.assign(revised, sort.choose(lasts, shortlist.key(score, candidate), gone))
    return revised
