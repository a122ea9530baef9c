"""A matrix tile for cores whose adders work beside their multipliers, as AMD's Zen does.

Winograd's inner product (1968) takes two terms with one multiplication and two additions:

    a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1

The last two products belong to a row or a column alone, so they are summed once. With two of every
three terms taken so, all four units are busy, and a core does three terms in the time of two.

The additions are accurate only if a and b are of one size. So each term, each column of the weights
and each row of the input is first scaled by a power of two, which is exact.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tvm_vision_ops import ir
from tvm_vision_ops.core.extents import ceil_div, round_up
from tvm_vision_ops.core.interop import Array
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm, simd
from .machine import Machine
from .tile import LINE, Lookahead, Run, Tile

_EXPONENT = 0x7F800000
# A row is scaled until its largest element is about 1, and a typical one is then about this.
_TYPICAL = 0.25


def pitch(depth: int) -> int:
    """The pitch of prepared rows. An odd number of lines spreads them over the cache's sets."""
    return (ceil_div(depth, LINE) + 1 | 1) * LINE


@dataclass(frozen=True)
class PairedTile(Tile):
    """Terms 2i and 2i + 1 are a pair, for i < depth // 3.

    A prepared row ends in the sum of its pairs' products, and the inverse of its scale. A panel
    ends in the same two for each column.
    """

    @classmethod
    def max_rows(cls, machine: Machine, vectors: int) -> int:
        """Beside the sums, the registers hold three rows of the panel, and four temporaries."""
        return (machine.registers - 3 * vectors - 4) // vectors

    @property
    def cycles(self) -> float:
        return max(self.rows * self.vectors / 2.5, (self.rows + self.vectors) / 1.8, 3) + 0.1

    @property
    def overhead(self) -> float:
        return 12 + self.rows * self.vectors * 1.5

    def panel_rows(self, depth: Index) -> Index:
        return depth + 2

    def multiply_prepared(
        self, target: Memory, rows: Memory, depth: int, panel: Memory, ahead: Lookahead | None
    ) -> None:
        """As `multiply`, of the first rows of a matrix that `prepare` has written."""
        lanes, pairs, numbers = self.machine.lanes, depth // 3, range(self.rows)
        corrections, last = self.panel_row(panel, depth), pitch(depth) - 1
        sums = [[ir.var(column - rows[i, last - 1]) for column in corrections] for i in numbers]
        for pair in llvm.rolled(pairs):
            if ahead:
                ahead.fetch(pair * 3, 3)
            single = 2 * pairs + pair
            b0, b1, b2 = (self.panel_row(panel, k) for k in (2 * pair, 2 * pair + 1, single))
            for i, totals in enumerate(sums):
                a0, a1 = (ir.let(rows[i, 2 * pair + n].broadcast(lanes)) for n in (0, 1))
                for total, first, second in zip(totals, b0, b1, strict=True):
                    total += (a0 + second) * (a1 + first)
                self.add_term([totals], [rows[i, single]], b2)
        for k in range(3 * pairs, depth):
            self.add_term(sums, [rows[i, k] for i in numbers], self.panel_row(panel, k))
        scales = self.panel_row(panel, depth + 1)
        for i, totals in enumerate(sums):
            for column, total, scale in zip(self.columns, totals, scales, strict=True):
                target[i, column] = ir.let(total * scale) * rows[i, last]


def balance(weights: Array) -> tuple[Array, Array]:
    """For matrices [..., depth, outputs]: the scale of each term, and the rows of their panels."""
    terms = _power_of_two(weights / _power_of_two(weights, axis=-2), axis=-1)
    terms /= terms.max(axis=-2, keepdims=True)
    terms[..., 1::4, :] *= -1  # so that the products of positive inputs do not pile up
    columns = _power_of_two(weights / terms, axis=-2) / np.float32(_TYPICAL)
    scaled, paired = weights / terms / columns, weights.shape[-2] // 3 * 2
    pairs = scaled[..., 0:paired:2, :], scaled[..., 1:paired:2, :]
    products = np.einsum("...ko,...ko->...o", *pairs, dtype="float64")[..., None, :]
    # An input that nothing uses must not set its row's scale, and an unused output stays zero.
    columns *= weights.any(axis=-2, keepdims=True)
    rows = np.concatenate([scaled, -products, columns], axis=-2, dtype="float32")
    return terms[..., 0] * weights.any(axis=-1), rows


def _power_of_two(weights: Array, axis: int) -> Array:
    """The one nearest to the root mean square along `axis`."""
    squares = np.mean(np.square(weights, dtype="float64"), axis, keepdims=True)
    nearest: Array = np.exp2(np.rint(np.log2(np.where(squares > 0, squares, 1)) / 2))
    return nearest.astype("float32")


def gather_row(machine: Machine, row: Memory, runs: Iterable[Run], terms: Memory) -> None:
    """The first step of preparing a row: copies it with its terms scaled, and finds its scale."""
    largest = ir.var(ir.constant(0, "int32").broadcast(machine.lanes))
    for (source,), start, length in runs:
        for index, count in machine.chunks(length):
            scales = machine.load(terms, start + index, count)
            vector = ir.let(machine.load(source, index, count) * scales)
            largest.set(ir.maximum(largest, vector.view("int32") & _EXPONENT))
            machine.store(row, start + index, count, vector)
    exponent = ir.minimum(simd.reduce(ir.maximum, largest), _EXPONENT - (2 << 23))
    row[row.shape[0] - 1] = ir.let(exponent).view("float32")


def scale_row(machine: Machine, row: Memory, depth: int) -> None:
    """The second step: scales the row, and sums the products of its pairs."""
    lanes, paired, products = machine.lanes, depth // 3 * 2, ir.var(machine.zeros())
    bits = ir.let(_EXPONENT - (1 << 23) - ir.let(row[row.shape[0] - 1]).view("int32"))
    scale = ir.let(bits.view("float32").broadcast(lanes))
    for index, count in machine.chunks(paired):
        row[index] = vector = ir.let(row.load(index, lanes) * scale)
        vector = machine.padded(vector, count, 0.0)
        products += vector * ir.shuffle([vector], [lane ^ 1 for lane in range(lanes)])
    for index in llvm.rolled(round_up(paired, lanes), depth, lanes):
        row[index] = row.load(index, lanes) * scale
    row[row.shape[0] - 2] = simd.reduce(Value.__add__, products) * 0.5
