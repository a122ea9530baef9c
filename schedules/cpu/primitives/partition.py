"""Divides a layer's work among the threads, in equal and contiguous shares.

A thread then takes the same rows of the image in each layer, and finds them in its own cache.
Costs are rough numbers of cycles.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents
from tvm_vision_ops.ir import Index, Value

from .. import threads

MIN_PARALLEL_CYCLES = 12_000


class Share(NamedTuple):
    start: Value
    stop: Value


class Costs(NamedTuple):
    cell: float
    row: float  # for each thread that works on it: reading and preparing its input
    column: float  # likewise: reading its weights


def shares(count: Index, cycles_each: Index) -> Iterator[Share]:
    for worker, team in _workers(count * cycles_each):
        yield _share(count, worker, team)


def grid_shares(rows: Index, columns: Index, costs: Costs) -> Iterator[tuple[Share, Share]]:
    """Rectangles, of the shape that is cheapest."""
    cell, row, column = (round(cost) + 1 for cost in costs)
    for worker, team in _workers(rows * columns * cell + columns * column):
        across, least = ir.var(1), ir.var(2**62)
        for parts in ir.loop(1, ir.minimum(team, columns) + 1):
            height = ir.let(ir.ceil_div(ir.as_value(rows), team // parts))
            width = ir.let(ir.ceil_div(ir.as_value(columns), parts))
            cost = ir.let(height * (width * cell + row) + width * column)
            with ir.when(cost < least):
                least.set(cost)
                across.set(parts)
        down = ir.let(team // across)
        with ir.when(worker < down * across):
            yield _share(rows, worker // across, down), _share(columns, worker % across, across)


def blocks(share: Share, limit: Index) -> Iterator[Share]:
    """Cuts a share into the fewest blocks of about equal size, none above `limit`."""
    size = ir.let(share.stop - share.start)
    count = ir.let(ir.ceil_div(size, limit))
    for block in ir.loop(count):
        start, stop = _share(size, block, count)
        yield Share(ir.let(share.start + start), ir.let(share.start + stop))


def _workers(cycles: Index) -> Iterator[tuple[Value, Value]]:
    if extents.estimate(cycles, MIN_PARALLEL_CYCLES) < MIN_PARALLEL_CYCLES:
        with ir.block():
            yield ir.constant(0), ir.constant(1)
    else:
        team = threads.workers()
        yield from ((worker, team) for worker in ir.loop(team, parallel=True))


def _share(count: Index, part: Value, parts: Value) -> Share:
    return Share(*(ir.let((part + n) * count // parts) for n in (0, 1)))
