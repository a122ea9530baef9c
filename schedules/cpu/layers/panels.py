"""A layer's weights as panels, and the products of a block of input rows with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents
from tvm_vision_ops.core.extents import ceil_div, known, round_up
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm
from ..primitives import paired_tile
from ..primitives.machine import Machine
from ..primitives.paired_tile import PairedTile
from ..primitives.tile import LINE, Lookahead, Runs, Tile
from .operands import shifted


def tile_of(machine: Machine, packing: Mapping[str, int]) -> Tile:
    return (PairedTile if packing["paired"] else Tile)(machine, packing["rows"], packing["vectors"])


class Panel(NamedTuple):
    tile: Tile
    group: Value
    number: Value  # within its group
    channel: Value  # of the result
    size: Index  # how many channels

    def vectors(self) -> list[tuple[int, Index]]:
        """Each one's first column, and how many of its lanes are channels."""
        return [(column, self.size - column) for column in self.tile.columns]


@dataclass(frozen=True)
class Panels:
    """Packed weights run by group, then panel, then plane. Only Winograd has several planes.

    With a paired tile, the scales of each group's and plane's terms come before all of those.
    """

    tile: Tile
    depth: Index
    outputs: Index  # of a group
    groups: int = 1
    planes: int = 1

    @property
    def is_paired(self) -> bool:
        return isinstance(self.tile, PairedTile)

    @property
    def per_group(self) -> Index:
        return (self.outputs + self.tile.width - 1) // self.tile.width

    @property
    def count(self) -> Index:
        return self.groups * self.per_group

    @property
    def bytes(self) -> int:
        depth, outputs = (extents.estimate(n, 256) for n in (self.depth, self.outputs))
        return 4 * self.groups * self.planes * depth * outputs

    def select(self, index: Value) -> Iterator[Panel]:
        """Runs the body for one panel. It is emitted again for a last panel that is narrower."""
        tile = self.tile
        group = ir.let(index // self.per_group if self.groups > 1 else 0)
        number = ir.let(index - group * self.per_group)
        channel = ir.let(group * self.outputs + number * tile.width)
        whole, rest = self.outputs // tile.width, self.outputs % tile.width
        last = replace(
            tile, vectors=ceil_div(extents.estimate(rest, tile.width), tile.machine.lanes)
        )
        if extents.same(rest, 0) or extents.same(whole, 0):
            is_whole = ir.as_value(extents.same(rest, 0), "bool")
        else:
            is_whole = number < whole
        for own, size in ir.cases([(is_whole, (tile, tile.width)), (ir.TRUE, (last, rest))]):
            yield Panel(own, group, number, channel, size)

    def terms(self, packed: Memory, group: Index, plane: Index) -> Memory:
        return shifted(packed, (group * self.planes + plane) * self._terms_size)

    def weights(self, packed: Memory, panel: Panel, plane: Index = 0) -> Memory:
        columns = panel.group * round_up(known(self.outputs), self.tile.machine.lanes)
        columns += panel.number * self.tile.width
        start = (columns * self.planes + plane * panel.tile.width) * self.tile.panel_rows(
            self.depth
        )
        return shifted(packed, start + self.groups * self.planes * self._terms_size)

    @property
    def _terms_size(self) -> int:
        return round_up(known(self.depth), LINE) if self.is_paired else 0


@dataclass
class Block:
    """Some rows of the left factor, given by `runs`. For a paired tile they are first copied."""

    panels: Panels
    runs: Runs
    count: Value
    prepared: Memory
    is_padded: bool = False  # whether rows may be read up to a whole tile, past `count`

    def prepare(self, terms: Memory) -> None:
        if not self.panels.is_paired:
            return
        machine, tile = self.panels.tile.machine, self.panels.tile
        rows = ir.let(ir.ceil_div(self.count, tile.rows) * tile.rows)
        for i in llvm.rolled(rows):
            runs = self.runs([self._row(i)])
            paired_tile.gather_row(machine, self.prepared.row(i), runs, terms)
        for i in llvm.rolled(rows):
            paired_tile.scale_row(machine, self.prepared.row(i), known(self.panels.depth))

    def multiply(
        self, panel: Panel, weights: Memory, target: Callable[[Value], Memory], tiles: int
    ) -> Iterator[Value]:
        """Writes each tile to `target` of its first row, and then yields that row's number.

        Weights too large for the cache are prefetched, a panel ahead, over about so many `tiles`.
        """
        tile, depth = panel.tile, self.panels.depth
        for number in llvm.rolled(ir.ceil_div(self.count, tile.rows)):
            first, ahead = ir.let(number * tile.rows), None
            if tiles:
                pace, size = ceil_div(tile.width, tiles), tile.panel_rows(depth) * tile.width
                ahead = Lookahead(
                    shifted(weights, size + ir.minimum(number, tiles) * (pace * depth)), pace
                )
            if isinstance(tile, PairedTile):
                tile.multiply_prepared(
                    target(first), self.prepared.part(first), known(depth), weights, ahead
                )
            else:
                rows: Sequence[Value] = [self._row(first + i) for i in range(tile.rows)]
                tile.multiply(target(first), self.runs(rows), weights, ahead)
            yield first

    def _row(self, number: Value) -> Value:
        return ir.let(number if self.is_padded else ir.minimum(number, self.count - 1))
