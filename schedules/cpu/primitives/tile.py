"""The matrix tile: a few rows of a product, one panel of weights wide, summed in registers.

A panel is the weights of a few vectors of outputs, packed row after row.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.extents import ceil_div
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm
from .machine import Machine

LINE = 16  # floats in a cache line
MAX_ROWS = 8  # each takes a general register for its address
MIN_PRODUCTS_PER_ITERATION = 24


class Run(NamedTuple):
    """A stretch of the sum, in which each row of the left factor is contiguous."""

    rows: Sequence[Memory]
    start: Index
    length: Index


class Lookahead(NamedTuple):
    """Weights to prefetch while a tile is summed: `pace` of them for each row of its own panel."""

    weights: Memory
    pace: int

    def fetch(self, row: Index, rows: int) -> None:
        for line in range(0, rows * self.pace, LINE):
            llvm.prefetch(self.weights, row * self.pace + line)


@dataclass(frozen=True)
class Tile:
    machine: Machine
    rows: int
    vectors: int

    @property
    def width(self) -> int:
        return self.vectors * self.machine.lanes

    @classmethod
    def max_rows(cls, machine: Machine, vectors: int) -> int:
        """Beside the sums, the registers hold a row of the panel and one factor."""
        return min((machine.registers - vectors - 1) // vectors, MAX_ROWS)

    @property
    def cycles(self) -> float:
        """For each term, on a core with two multipliers of four cycles' latency, and two loads."""
        return max(self.rows * self.vectors / 2, (self.rows + self.vectors) / 2, 4) + 0.3

    @property
    def overhead(self) -> float:
        """The cycles to begin a tile, and to store it."""
        return 12 + self.rows * self.vectors / 2

    def panel_rows(self, depth: Index) -> Index:
        return depth

    def multiply(
        self, target: Memory, runs: Iterable[Run], panel: Memory, ahead: Lookahead | None
    ) -> None:
        """Writes the tile to the first rows and columns of the matrix `target`."""
        sums = [[ir.var(self.machine.zeros()) for _ in self.columns] for _ in range(self.rows)]
        for rows, start, length in runs:
            for k, unrolled in self._steps(length):
                if ahead:
                    ahead.fetch(start + k, unrolled)
                for term in range(unrolled):
                    factors = [row[k + term] for row in rows]
                    self.add_term(sums, factors, self.panel_row(panel, start + k + term))
        for i, row in enumerate(sums):
            for column, total in zip(self.columns, row, strict=True):
                target[i, column] = total

    @property
    def columns(self) -> range:
        return range(0, self.width, self.machine.lanes)

    def panel_row(self, panel: Memory, k: Index) -> list[Value]:
        start = ir.let(k * self.width)
        return [ir.let(panel.load(start + column, self.machine.lanes)) for column in self.columns]

    def add_term(
        self, sums: Sequence[Sequence[ir.Variable]], factors: Sequence[Value], row: Sequence[Value]
    ) -> None:
        for totals, factor in zip(sums, factors, strict=True):
            spread = ir.let(factor.broadcast(self.machine.lanes))
            for total, vector in zip(totals, row, strict=True):
                total += spread * vector

    def _steps(self, length: Index) -> Iterator[tuple[Value, int]]:
        """A small tile takes several terms in an iteration, to hide the loop's own instructions."""
        wanted = ceil_div(MIN_PRODUCTS_PER_ITERATION, self.rows * self.vectors)
        counts = range(1, min(wanted, 3) + 2 * (wanted > 2) + 1)
        unrolled = max(n for n in counts if math.gcd(n, length if type(length) is int else 1) == n)
        return ((k, unrolled) for k in llvm.rolled(0, length, unrolled))
