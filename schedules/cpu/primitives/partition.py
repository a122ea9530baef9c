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

from .. import llvm, threads

MIN_PARALLEL_CYCLES = 12_000
MAX_RECTANGLES = 3  # in which one thread looks for blocks
_COUNTER_PITCH = 16  # two cache lines


class Share(NamedTuple):
    start: Value
    stop: Value


class Costs(NamedTuple):
    cell: float
    row: float  # for each thread that works on it: reading and preparing its input
    column: float  # likewise: reading its weights

    def total(self, rows: Index, columns: Index) -> Index:
        return (rows * round(self.cell + 1) + round(self.column)) * columns


def shares(count: Index, cycles_each: Index) -> Iterator[Share]:
    for worker, team in _workers(count * cycles_each):
        yield _share(count, worker, team)


def grid_shares(rows: Index, columns: Index, costs: Costs) -> Iterator[tuple[Share, Share]]:
    """Rectangles, of the shape that is cheapest."""
    for worker, team in _workers(costs.total(rows, columns)):
        grid = _Grid.cheapest(rows, columns, costs, team)
        with ir.when(worker < grid.size):
            yield grid.rectangle(worker)


def grid_blocks(
    rows: Index, columns: Index, costs: Costs, limit: Index
) -> Iterator[Iterator[tuple[Share, Share]]]:
    """For each thread, a loop over blocks of up to `limit` rows of such rectangles.

    It takes those of its own rectangle, and then any that its neighbours have not yet begun, since
    a core that shares its units or its cache may be much the slower.
    """
    (claimed,) = ir.scratch((threads.workers() * _COUNTER_PITCH, "int64"))
    for counter in ir.loop(0, claimed.size, _COUNTER_PITCH):
        claimed[counter] = 0

    def blocks(worker: Value, grid: _Grid) -> Iterator[tuple[Share, Share]]:
        for distance in llvm.rolled(ir.minimum(grid.size, MAX_RECTANGLES)):
            owner = ir.let((worker + distance) % grid.size)
            own, columns = grid.rectangle(owner)
            size = ir.let(own.stop - own.start)
            count, counter = ir.let(ir.ceil_div(size, limit)), claimed.part(owner * _COUNTER_PITCH)
            block = ir.var(llvm.fetch_add(counter, ir.constant(1)))
            with ir.while_(block < count):
                yield Share(*(ir.let(own.start + n) for n in _share(size, block, count))), columns
                block.set(llvm.fetch_add(counter, ir.constant(1)))

    for worker, team in _workers(costs.total(rows, columns)):
        yield blocks(worker, _Grid.cheapest(rows, columns, costs, team))


class _Grid(NamedTuple):
    rows: Index
    columns: Index
    down: Value
    across: Value

    @classmethod
    def cheapest(cls, rows: Index, columns: Index, costs: Costs, team: Value) -> _Grid:
        cell, row, column = (round(cost) + 1 for cost in costs)
        across, least = ir.var(1), ir.var(2**62)
        for parts in llvm.rolled(1, ir.minimum(team, columns) + 1):
            height = ir.let(ir.ceil_div(ir.as_value(rows), team // parts))
            width = ir.let(ir.ceil_div(ir.as_value(columns), parts))
            cost = ir.let(height * (width * cell + row) + width * column)
            with ir.when(cost < least):
                least.set(cost)
                across.set(parts)
        return cls(rows, columns, ir.let(team // across), ir.let(across))

    @property
    def size(self) -> Value:
        return self.down * self.across

    def rectangle(self, number: Value) -> tuple[Share, Share]:
        rows = _share(self.rows, number // self.across, self.down)
        return rows, _share(self.columns, number % self.across, self.across)


def _workers(cycles: Index) -> Iterator[tuple[Value, Value]]:
    if extents.estimate(cycles, MIN_PARALLEL_CYCLES) < MIN_PARALLEL_CYCLES:
        with ir.block():
            yield ir.constant(0), ir.constant(1)
    else:
        team = threads.workers()
        yield from ((worker, team) for worker in ir.loop(team, parallel=True))


def _share(count: Index, part: Value, parts: Value) -> Share:
    return Share(*(ir.let((part + n) * count // parts) for n in (0, 1)))
