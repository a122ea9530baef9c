"""topk and argsort as a merge sort, in which each run keeps only as many keys as are wanted.

A block sorts each first run. In each later launch a thread finds one key's place among its own run
and the neighbouring one, by binary search.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sorting import Lines, Ranking

from . import sort
from .block import each, launch

RUN = Knob("cuda.sorting.run", 256, 64, 1024)  # a block has a thread for each key


@strategy.register(Ranking, "cuda")
def schedule(
    operator: Ranking, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    lines, words = Lines(operator, args, results), 1 + (ir.bits_of(args[0].dtype) == 64)
    (keys,) = ir.scratch((2 * args[0].size * words, sort.WORD))
    keys = keys.reshape(2, lines.count, lines.length, words)  # the passes alternate between the two
    with ir.when(results[0].size > 0):
        _sort_runs(operator, lines, keys.row(0))
        passes = ir.var(0)
        with ir.while_((RUN() << passes) < lines.length):
            done = ir.let(passes)
            _merge(lines, keys.row(done & 1), keys.row((done + 1) & 1), ir.let(RUN() << done))
            passes += 1
        side = ir.let(passes & 1)
        for entry in each(results[0].size):
            number, rank = ir.let(entry // lines.wanted), ir.let(entry % lines.wanted)
            lines[number].put(rank, sort.place_of(sort.load(keys.row(side, number), rank)))


def _sort_runs(operator: Ranking, lines: Lines, keys: Memory) -> None:
    runs = ir.let(ir.ceil_div(lines.length, RUN()))
    with launch(lines.count * runs, RUN()) as block:
        number, start = ir.let(block.index // runs), ir.let(block.index % runs * RUN())
        count = ir.let(ir.minimum(lines.length - start, RUN()).astype("int32"))
        place = ir.let(start + ir.minimum(block.thread, count - 1))
        own = sort.key_of(operator.key(lines[number].x[place]), place)
        key = sort.choose(block.thread < count, own, sort.greatest(len(own)))
        key = sort.sort_block(block, key, count)
        with ir.when((block.thread < count) & (block.thread < lines.wanted)):
            sort.store(keys.row(number), place, key)


def _merge(lines: Lines, source: Memory, target: Memory, run: Value) -> None:
    """Merges each pair of runs. A run begins at a multiple of `run`, however few keys it keeps."""
    runs, kept = ir.let(ir.ceil_div(lines.length, run)), ir.let(ir.minimum(run, lines.wanted))
    for entry in each(lines.count * runs * kept):
        own, rank = ir.let(entry // kept % runs), ir.let(entry % kept)
        number = ir.let(entry // kept // runs)
        with ir.when(own * run + rank < lines.length):
            keys, other = source.row(number), ir.let((own ^ 1) * run)
            key, low = sort.load(keys, own * run + rank), ir.var(0)
            high = ir.var(ir.clamp(lines.length - other, 0, kept))
            with ir.while_(low < high):
                middle = ir.let((low + high) >> 1)
                is_before = ir.let(sort.precedes(sort.load(keys, other + middle), key))
                low.set(ir.select(is_before, middle + 1, low))
                high.set(ir.select(is_before, high, middle))
            with ir.when(rank + low < lines.wanted):
                sort.store(target.row(number), (own >> 1) * 2 * run + rank + low, key)
