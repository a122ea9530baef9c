"""The upper triangle of XᵀX, or some of its rows.

A slab of X is packed into panels, each one vector wide. A tile of sums, half a panel tall and three
wide, stays in registers while it runs down the slab.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm, threads
from ..simd import Simd

# Rows. Half a panel of them stays in the first cache.
SLAB = Knob("cpu.hessian.slab", 384, 32, 192, 512)
TILE_PANELS = Knob("cpu.hessian.tile_panels", 3, 1, 2)
# Of a task. Its panels stay in the second cache.
BLOCK_PANELS = Knob("cpu.hessian.block_panels", 24, 12, 48)
BLOCK_HALVES = Knob("cpu.hessian.block_halves", 8, 2, 32)
SLABS_PER_ROUND = 64  # that a float32 sum takes in before it is moved to a float64
# Up to this many, each thread has sums of its own, and its own rows.
MAX_PRIVATE_SUMS = Knob("cpu.hessian.private_sums", 1 << 18, 0, 1 << 21)

# (panels [panel, row, lane], the first row of X, how many). Spare lanes must be filled with zeros.
Pack = Callable[[Memory, Value, Value], None]


@dataclass(frozen=True)
class Gram:
    """Rows `top` to `top + height`. `top` is a multiple of the lanes."""

    simd: Simd
    dtype: str
    width: Value
    top: Index
    height: Value

    @property
    def lanes(self) -> int:
        return self.simd.lanes_of(self.dtype)

    @property
    def panels(self) -> Value:
        return ir.ceil_div(self.width, self.lanes)

    @property
    def shape(self) -> tuple[Value, Value]:
        """The sums' shape. An odd pitch, in vectors, spreads a tile's rows over the cache."""
        return ir.ceil_div(self.height, self.lanes) * self.lanes, (self.panels | 1) * self.lanes

    def compute(self, sums: Memory, rows: Value, pack: Pack) -> None:
        """Sums `rows` > 0. What lies left of a row's diagonal panel is left as it was."""
        with ir.block():
            team = threads.workers_for(rows * sums.size // 64)
            is_private = (sums.size <= MAX_PRIVATE_SUMS()) & (rows >= team * SLAB() // 2)
            copies = ir.let(ir.select(is_private, team, 1))
            each_round = ir.let(copies * SLAB() * SLABS_PER_ROUND)
            is_long = ir.let(rows > each_round)
            shape = ir.let(ir.select(is_long, sums.shape[0], 0)), sums.shape[1]
            sizes = ((copies - 1) * sums.size, self.dtype), (shape[0] * shape[1], "float64")
            spare, totals = ir.scratch(*sizes)
            spare, totals = spare.reshape(copies - 1, *sums.shape), totals.reshape(*shape)
            for done in ir.loop(0, rows, each_round):
                count = ir.let(ir.minimum(rows - done, each_round))
                used = ir.let(ir.minimum(copies, count))
                self._round(sums, spare, used, team, done, count, pack)
                with ir.when((used > 1) | is_long):
                    self._merge(sums, spare.part(0, used - 1), totals, done > 0)

    def _merge(self, sums: Memory, spare: Memory, totals: Memory, continues: Value) -> None:
        """Adds the other threads' copies to `sums`, and earlier rounds if `totals` has rows."""
        for place in self._vectors():
            total = ir.var(sums.load(place, self.lanes))
            for copy in ir.loop(spare.shape[0]):
                total += spare.load((copy, *place), self.lanes)
            with ir.when(totals.shape[0] > 0):
                wide = ir.var(total.astype("float64"))
                with ir.when(continues):
                    wide += totals.load(place, self.lanes)
                totals[place] = wide
                total.set(wide)
            sums[place] = total

    def _vectors(self) -> Iterator[tuple[Value, Value]]:
        for row in ir.loop(self.height):
            for panel in ir.loop((self.top + row) // self.lanes, self.panels):
                yield row, ir.let(panel * self.lanes)

    def _round(
        self,
        sums: Memory,
        spare: Memory,
        used: Value,
        team: Value,
        first: Value,
        count: Value,
        pack: Pack,
    ) -> None:
        with ir.when((used > 1) | (team == 1)):
            for copy in threads.split(used, used):
                start, stop = (ir.let(first + count * (copy + n) // used) for n in (0, 1))
                own = llvm.either(copy == 0, sums, spare.row(copy - 1))
                for panels, row, size in self._slabs(start, stop):
                    pack(panels, row, size)
                    for task in ir.loop(self._tasks):
                        self._task(own, panels, task, size, row == start)
        with ir.otherwise():
            for panels, row, size in self._slabs(first, ir.let(first + count)):
                for worker in ir.loop(team, parallel=True):
                    begin, end = (ir.let(size * (worker + n) // team) for n in (0, 1))
                    part = panels.flatten().part(begin * self.lanes).reshape(*panels.shape)
                    pack(part, ir.let(row + begin), ir.let(end - begin))
                for task in threads.claim(self._tasks):
                    self._task(sums, panels, task, size, row == first)

    def _slabs(self, start: Value, stop: Value) -> Iterator[tuple[Memory, Value, Value]]:
        """Slabs of about equal size. A spare row keeps the panels from aliasing in the cache."""
        (panels,) = ir.scratch((self.panels * (SLAB() + 1) * self.lanes, self.dtype))
        step = ir.let(ir.ceil_div(stop - start, ir.let(ir.ceil_div(stop - start, SLAB()))))
        for row in ir.loop(start, stop, step):
            size = ir.let(ir.minimum(stop - row, step))
            yield panels.reshape(self.panels, SLAB() + 1, self.lanes), ir.let(row), size

    @property
    def _bands(self) -> Value:
        return ir.ceil_div(self.height, BLOCK_HALVES() * self.lanes // 2)

    @property
    def _tasks(self) -> Value:
        return ir.let(self._bands * ir.ceil_div(self.panels, BLOCK_PANELS()))

    def _task(self, sums: Memory, panels: Memory, task: Value, rows: Value, is_new: Value) -> None:
        half, bands = self.lanes // 2, ir.let(self._bands)
        # The blocks on the right reach furthest down, so they go first.
        right = ir.let(self.panels - task // bands * BLOCK_PANELS())
        first = ir.let(task % bands * BLOCK_HALVES() * half)
        for row in ir.loop(first, ir.minimum(first + BLOCK_HALVES() * half, self.height), half):
            diagonal = ir.let((self.top + row) // self.lanes)
            factors = panels.row(diagonal).flatten().part(row % self.lanes)
            for panel in llvm.rolled(
                ir.maximum(right - BLOCK_PANELS(), diagonal), right, TILE_PANELS()
            ):
                counts = [(right - panel >= n, n) for n in range(TILE_PANELS(), 0, -1)]
                for count in ir.cases(counts):
                    places = [
                        (row + i, (panel + n) * self.lanes)
                        for i in range(half)
                        for n in range(count)
                    ]
                    for place in places:
                        llvm.prefetch(sums, place)
                    tile = self._tile(factors, panels.part(panel), count, rows)
                    with ir.when(ir.is_false(is_new)):
                        for place, total in zip(places, tile, strict=True):
                            total += sums.load(place, self.lanes)
                    for place, total in zip(places, tile, strict=True):
                        sums[place] = total

    def _tile(self, factors: Memory, panels: Memory, count: int, rows: Value) -> list[ir.Variable]:
        lanes, zeros = self.lanes, ir.constant(0, self.dtype).broadcast(self.lanes)
        tile = [[ir.var(zeros) for _ in range(count)] for _ in range(lanes // 2)]
        for row in llvm.rolled(rows):
            vectors = [ir.let(panels.load((n, row, 0), lanes)) for n in range(count)]
            for i, totals in enumerate(tile):
                factor = ir.let(factors[row * lanes + i].broadcast(lanes))
                for total, vector in zip(totals, vectors, strict=True):
                    total += factor * vector
        return [total for totals in tile for total in totals]
