"""A layer's weights as panels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents
from tvm_vision_ops.core.extents import ceil_div, known, round_up
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm
from ..primitives.machine import Machine
from ..primitives.paired_tile import PairedTile
from ..primitives.tile import LINE, Lookahead, Tile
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

    With a paired tile, the scales of the terms come before all of those.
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

    def weights(self, packed: Memory, panel: Panel, plane: Index = 0) -> Memory:
        columns = panel.group * round_up(known(self.outputs), self.tile.machine.lanes)
        columns += panel.number * self.tile.width
        start = (columns * self.planes + plane * panel.tile.width) * self.tile.panel_rows(
            self.depth
        )
        return shifted(packed, start + (round_up(known(self.depth), LINE) if self.is_paired else 0))


def tiles(
    panel: Panel, weights: Memory, depth: Index, count: Value, spread: int
) -> Iterator[tuple[Value, Lookahead | None]]:
    """A loop over the tiles of `count` rows: each one's first row, and what it should prefetch.

    That is a part of the next panel, which is `spread` over so many tiles, unless that is 0.
    """
    tile = panel.tile
    for number in llvm.rolled(ir.ceil_div(count, tile.rows)):
        pace, size = ceil_div(tile.width, spread or 1), tile.panel_rows(depth) * tile.width
        ahead = shifted(weights, size + ir.minimum(number, spread) * (pace * depth))
        yield ir.let(number * tile.rows), Lookahead(ahead, pace) if spread else None
