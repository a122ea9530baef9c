"""A block takes a tile of the result: a range of columns, down a band of rows.

For a few rows at a time, its threads sum the source rows that those cover, with wide coalesced
loads, and stage the sums in shared memory. Each thread then sums across them for one column.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Value
from tvm_vision_ops.ops.resizing.area import Resizing
from tvm_vision_ops.ops.resizing.pixels import real_type
from tvm_vision_ops.ops.resizing.windows import Axis, Window

from .. import vectors
from ..block import Block, launch
from ..intrinsics import address_bits
from . import loads
from .loads import WORD

THREADS = Knob("cuda.resize.threads", 128, 64)
RESIDENT = {32: 4, 64: 3}  # blocks on a processor, by the bits of their sums
ROWS = Knob("cuda.resize.rows", 4, 1, 2)  # of the result, that a thread sums at once
SUM_BYTES = 32  # that it holds for each of them
# Bands grow, to share the set-up, while there are more than this.
BLOCKS_WANTED = Knob("cuda.resize.blocks", 4096, 1024, 16384)
MAX_BAND = 32
MAX_COLUMNS = 1024  # of a tile, in elements


def sum_types(job: Resizing) -> list[tuple[Value, str, str]]:
    """When each pair of types will do, for the sums down and the sums across."""
    types = [(holds, dtype, dtype) for holds, dtype in job.sum_types()]
    return [(types[0][0] & job.has_short_sums(), "uint16", types[0][2]), *types]


class Tiling:
    def __init__(self, job: Resizing, staged: str, dtype: str) -> None:
        self.job, self.dtype, self.depth = job, dtype, job.x.shape[3]
        self.form = loads.Form(job.x.dtype, staged)
        self.per_word = ir.bits_of(WORD) // ir.bits_of(job.x.dtype)
        self.words = max(SUM_BYTES * 8 // ir.bits_of(staged) // self.per_word, 1)
        self.span = THREADS() * self.words * self.per_word  # of a source row, in elements
        self.room = min(self.span * 3 // 4, MAX_COLUMNS)  # for the result's columns
        # A tile's first word and last pixel may be mostly another's.
        spanned = ((self.span - self.per_word) // self.depth - 1) * job.columns.unit
        self.width_most = ir.let(ir.minimum(spanned // job.columns.step, self.room // self.depth))

    def suits(self) -> Value:
        given, resized = (
            shape[2] * self.depth for shape in (self.job.x.shape, self.job.resized_shape)
        )
        is_addressable = self.job.rows.max_taps * given < 2**31 // ROWS()
        return (
            (self.width_most > 0) & (ir.maximum(given, resized) >= THREADS() // 2) & is_addressable
        )

    def resize(self) -> None:
        planes, height, width, _ = self.job.resized_shape
        across = ir.let(ir.ceil_div(width, self.width_most))
        tile_width = ir.let(ir.ceil_div(width, across))
        across = ir.let(ir.ceil_div(width, tile_width))
        steps = planes * across * ir.ceil_div(height, ROWS()) // BLOCKS_WANTED()
        band = ir.let(ir.clamp(steps * ROWS(), ROWS(), MAX_BAND))
        down, taps = ir.let(ir.ceil_div(height, band)), ir.let(self.job.rows.max_taps)
        with launch(planes * down * across, THREADS(), RESIDENT[ir.bits_of(self.dtype)]) as block:
            rest = ir.let(block.index // across)
            left, top = ir.let(block.index % across * tile_width), ir.let(rest % down * band)
            size = ir.let(ir.minimum(height - top, band)), ir.minimum(width - left, tile_width)
            tile = _Tile(self, block, ir.let(rest // down), (top, left), size)
            for row in ir.loop(0, size[0], ROWS()):
                windows = [tile.row_window(ir.let(row + i)) for i in range(ROWS())]
                tile.sum_rows(windows, taps)
                block.sync()
                tile.sum_columns(windows, row)
                block.sync()


class _Table:
    """Values for each of a number of entries, worked out once for the block."""

    def __init__(
        self, block: Block, count: Value, room: int, entry: Callable[[Value], Sequence[Value]]
    ) -> None:
        models: list[Value] = []
        ir.record(lambda: models.extend(entry(ir.constant(0))))
        self.arrays = [block.shared(room, model.dtype) for model in models]
        for i in block.across(count):
            for array, value in zip(self.arrays, entry(i), strict=True):
                array[i] = value

    def __getitem__(self, index: Index) -> list[Value]:
        return [ir.let(array[index]) for array in self.arrays]


def _varying(axis: Axis) -> tuple[str, ...]:
    """The fields in which an axis's windows differ."""
    return ("first", "head", "total", "share") if axis.is_adaptive else ("first", "head")


class _Tile:
    def __init__(
        self,
        tiling: Tiling,
        block: Block,
        plane: Value,
        corner: tuple[Value, Value],
        size: tuple[Value, Value],
    ) -> None:
        self.tiling, self.block, self.plane, job = tiling, block, plane, tiling.job
        (top, self.left), (self.height, self.width) = corner, map(ir.let, size)
        self.job, self.dtype, depth = job, tiling.dtype, tiling.depth
        self.strips = block.shared(ROWS() * tiling.span, tiling.form.staged).reshape(
            ROWS(), tiling.span
        )
        self.y, self.x = job.windows(top, self.left, self.dtype)
        self.origin = ir.let(self.x.first * depth // tiling.per_word * tiling.per_word)
        last = ir.ceil_div((self.left + self.width) * job.columns.step, job.columns.unit)
        self.extent = ir.let(ir.minimum(last, job.columns.size) * depth - self.origin)

        def describe_row(row: Value) -> list[Value]:
            window = job.rows.window(top + row, real_type(self.dtype))
            return [getattr(window, field) for field in _varying(job.rows)]

        self.count = ir.let(self.width * depth)
        self.rows = _Table(block, self.height, MAX_BAND, describe_row)
        self.columns = _Table(block, self.count, tiling.room, self._describe_column)
        start = job.place(plane, top, self.left, 0)
        self.out = job.out.part(start)
        self.pitch = ir.let(job.place(plane, top + 1, self.left, 0) - start)
        block.sync()

    def _describe_column(self, element: Value) -> list[Value]:
        """Its window within the strips, its statistics, and its place if the layout changes."""
        job, depth = self.job, self.tiling.depth
        column, part = element // depth, element % depth
        if job.to_planar and not job.is_planar:  # so that neighbours write side by side
            column, part = element % self.width, element // self.width
        column, part = ir.let(self.left + column), ir.let(part)
        window = job.columns.window(column, real_type(self.dtype))
        window = window._replace(first=(window.first * depth + part - self.origin).astype("int32"))
        values = [getattr(window, field) for field in _varying(job.columns)]
        values += job.finish.statistics(job.channel(self.plane, part))
        if job.to_planar != job.is_planar:
            plane = ir.constant(0)
            values.append(job.place(plane, 0, column, part) - job.place(plane, 0, self.left, 0))
        return values

    def row_window(self, row: Value) -> Window:
        """Past the end of the band, the last row's."""
        values = self.rows[ir.minimum(row, self.height - 1)]
        return self.y._replace(**dict(zip(_varying(self.job.rows), values, strict=True)))

    def sum_rows(self, windows: Sequence[Window], taps: Value) -> None:
        source, per_word = self.job.x, self.tiling.per_word
        length = ir.let(source.shape[2] * self.tiling.depth)
        with ir.when((length % per_word == 0) & (address_bits(source) % 8 == 0)):
            self._sum_rows(dict(enumerate(windows)), taps, loads.aligned)
        with ir.otherwise():
            for row, window in enumerate(windows):  # each element in flight takes a register
                self._sum_rows({row: window}, taps, loads.unaligned)

    def _sum_rows(self, windows: dict[int, Window], taps: Value, load: loads.Loader) -> None:
        tiling, top = self.tiling, next(iter(windows.values())).first
        source = self.job.x.row(self.plane, top).flatten()
        length, stretch = ir.let(source.size.astype("int32")), source.part(self.origin, self.extent)
        starts = [
            (self.block.thread + n * THREADS()) * tiling.per_word for n in range(tiling.words)
        ]
        fetches, form = [load(stretch, ir.let(start)) for start in starts], tiling.form
        sums = {row: [form.zeros() for _ in starts] for row in windows}
        walks = {row: (w.walk(), ir.var((w.first - top) * length)) for row, w in windows.items()}
        for _ in ir.loop(taps):
            words = {row: [fetch(walks[row][1]) for fetch in fetches] for row in windows}
            for row, (walk, offset) in walks.items():
                factor = windows[row].factor(walk.weight, form.dtype)
                for totals, word in zip(sums[row], words[row], strict=True):
                    form.add(totals, word, factor)
                walk.advance()
                offset += ir.select(walk.weight > 0, length, 0)  # a shorter window stays put
        for row, groups in sums.items():
            for start, group in zip(starts, groups, strict=True):
                strip = ir.at(self.strips.address((row, start)), [0], form.dtype, "sums")
                vectors.store(strip, group)

    def sum_columns(self, windows: Sequence[Window], top: Value) -> None:
        job, fields = self.job, _varying(self.job.columns)
        depth = ir.let(self.tiling.depth.astype("int32"))
        # Past the end of the band, the last row is written again.
        rows = [
            self.out.part(ir.minimum(top + i, self.height - 1) * self.pitch) for i in range(ROWS())
        ]
        for element in self.block.across(self.count):
            values = self.columns[element]
            place = values.pop() if job.to_planar != job.is_planar else element
            x = self.x._replace(**dict(zip(fields, values, strict=False)))
            sums = [ir.var(0, self.dtype) for _ in windows]
            for tap, weight in x.taps():
                factor, column = x.factor(weight, self.dtype), ir.let(x.first + tap * depth)
                for row, total in enumerate(sums):
                    total += self.strips[row, column].astype(self.dtype) * factor
            for out, y, total in zip(rows, windows, sums, strict=True):
                out[place] = job.finish(total, y, x, values[len(fields) :])
