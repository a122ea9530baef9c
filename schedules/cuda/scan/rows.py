"""Scans in which a block takes a tile of consecutive steps.

The tile passes through shared memory, so that warps move contiguous elements while each thread
scans a run of its own.
"""

from __future__ import annotations

from collections.abc import Callable

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Value

from ..block import Block, launch
from ..lookback import LookbackScan
from ..warp import LANE_BITS
from .terms import Terms

THREADS = 256
ITEMS = Knob("cuda.scan.items", 16, 4, 8)


def tile_size() -> int:
    return THREADS * ITEMS()


def scan_short(terms: Terms) -> None:
    """One launch, for contiguous rows that fit a tile. It holds as many whole rows as it can."""
    rows, length, _ = terms.x.shape
    steps = ir.let(tile_size() // length * length)
    with launch(ir.ceil_div(rows * length, steps), THREADS) as block:
        first = ir.let(block.index * steps)
        tile = _Tile(block, terms, first, 0, ir.minimum(rows * length - first, steps))
        period = ir.let(length.astype("int32"))
        start = ir.let(block.thread * ITEMS() % period)

        def restarts() -> Callable[[ir.Variable], None]:
            step = ir.var(start)

            def before_each(running: ir.Variable) -> None:
                running.set(ir.select(step == 0, terms.scan.identity, running))
                step.set(ir.select(step + 1 == period, 0, step + 1))

            return before_each

        has_restart = (start == 0) | (start + ITEMS() > period)
        before, _ = block.scan(tile.run_total(restarts()), terms.monoid, has_restart)
        tile.finish(before, restarts())


def scan_long(terms: Terms) -> None:
    """Two launches, for lines of several tiles."""
    outer, length, inner = terms.x.shape
    lookback = LookbackScan(
        outer * inner, ir.ceil_div(length, tile_size()), terms.monoid, terms.dtype
    )
    lines, tiles = lookback.entries.shape[:2]
    with launch(lines * tiles, THREADS) as block:
        ticket, columns, parts = lookback.claim(block), inner.astype("int32"), tiles.astype("int32")
        column, rest = ir.let(ticket % columns), ir.let(ticket // columns)
        row, part = ir.let(rest // parts), ir.let(rest % parts)
        done = ir.let(part.astype(ir.INDEX) * tile_size())
        tile = _Tile(
            block, terms, row * length + done, column, ir.minimum(length - done, tile_size())
        )
        before, total = block.scan(tile.run_total(), terms.monoid)
        earlier = lookback.total_before(block, row * inner + column, part, total)
        tile.finish(terms.scan.combine(earlier, before))


class _Tile:
    def __init__(self, block: Block, terms: Terms, step: Value, column: Index, size: Value) -> None:
        self.block, self.terms, self.size = block, terms, ir.let(size.astype("int32"))
        x, self.out = terms.from_step(step, column)
        self.staged = block.shared(tile_size() + (tile_size() >> LANE_BITS), self.out.dtype)
        self.places = block.striped(ITEMS())
        elements = [ir.var(terms.scan.identity, x.dtype) for _ in self.places]
        for place, element in zip(self.places, elements, strict=True):
            with ir.when(place < self.size):
                element.set(x[place])
        for place, element in zip(self.places, elements, strict=True):
            self.staged[_skewed(place)] = element
        block.sync()
        self.run = self.staged.part(_skewed(block.thread * ITEMS()), ITEMS())

    def run_total(self, before_each: Callable[[ir.Variable], None] = lambda _: None) -> Value:
        running = ir.var(self.terms.scan.identity, self.terms.dtype)
        for i in range(ITEMS()):
            before_each(running)
            self.terms.advance(running, self.run[i])
        return running

    def finish(
        self, before: Value, before_each: Callable[[ir.Variable], None] = lambda _: None
    ) -> None:
        """Scans this thread's run on from `before`, and writes the tile out."""
        running = ir.var(before)
        for i in range(ITEMS()):
            before_each(running)
            self.run[i] = self.terms.advance(running, self.run[i])
        self.block.sync()
        for place in self.places:
            with ir.when(place < self.size):
                self.out[place] = self.staged[_skewed(place)]


def _skewed(place: Value) -> Value:
    """A gap after every 32 elements puts the threads' runs on different banks."""
    return place + (place >> LANE_BITS)
