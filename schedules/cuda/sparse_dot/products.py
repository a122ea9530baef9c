"""A team walks its part of a slice, a batch of entries at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.sparse_dot import Cut

from .. import vectors
from ..block import Block, each, launch
from ..intrinsics import fetch_add
from ..warp import LANE_BITS, LANES
from .slices import THREADS, Slice, Slices

BATCH = Knob("cuda.sparse_dot.batch", 8, 2, 4)  # rows of X in flight; of vectors, half as many
PANEL = Knob("cuda.sparse_dot.panel", 32, 16, 64, 128)  # columns of X that are kept in the L2 cache


class Panels:
    """How the columns of X are dealt out, if a lane takes `per_lane` neighbours."""

    def __init__(self, width: Value, per_lane: int) -> None:
        self.per_lane, self.width = per_lane, min(PANEL(), LANES * per_lane)
        self.lanes = ir.clamp(width, per_lane, self.width) // per_lane  # those that have columns
        self.count = ir.maximum(ir.ceil_div(width, self.width), 1)
        self.batch = BATCH() if per_lane == 1 else BATCH() // 2


class Team(NamedTuple):
    bits: Value  # it has 2^bits lanes
    column: Value  # this lane's first
    has_column: Value
    begin: Cut
    end: Cut


def _teams(
    slices: Slices, panels: Panels, out: Memory
) -> Iterator[tuple[Block, Value, Slice, Team]]:
    """A launch with a block for each slice of each panel, one panel after another."""
    count = ir.let(slices.count)
    bits = ir.let(sum(ir.select(panels.lanes > 1 << n, 1, 0) for n in range(LANE_BITS)))
    with launch(count * panels.count, THREADS, 4) as block:
        number, shift = ir.let(block.index % count), ir.let(bits.astype("int32"))
        lane = block.thread & (1 << shift) - 1
        column = ir.let(block.index // count * panels.width + lane * panels.per_lane)
        for own in slices.load(block, number, out.dtype):
            work = ir.let(own.matrix.rows.astype("int32") + own.entries)
            share = ir.let(slices.work.astype("int32") // THREADS << shift)
            starts = (ir.minimum(((block.thread >> shift) + n) * share, work) for n in (0, 1))
            begin, end = (_cut(own, ir.let(start)) for start in starts)
            yield block, number, own, Team(shift, column, ir.let(column < out.shape[1]), begin, end)


def _cut(own: Slice, work: Value) -> Cut:
    row = own.matrix.cut(work).row
    return Cut(row, ir.let(work - row))


def _walk[Fetched](
    own: Slice,
    team: Team,
    batch: int,
    fetch: Callable[[list[Value]], Sequence[Fetched]],
    finish_row: Callable[[Value], None],
) -> Iterator[tuple[Value, Value, Fetched]]:
    """A loop over (row, entry, what was fetched for it). It finishes each row that it passes."""
    row, end = ir.var(team.begin.row), team.end

    def finish_rows_before(entry: Value) -> None:
        with ir.while_(
            (row < end.row) & (own.matrix.indptr[ir.minimum(row + 1, end.row)] <= entry)
        ):
            finish_row(ir.let(row))
            row.set(row + 1)

    for start in ir.loop(team.begin.entry, end.entry, batch):
        entries = [ir.let(start.astype("int32") + i) for i in range(batch)]
        fetched = fetch([ir.let(ir.minimum(entry, end.entry - 1)) for entry in entries])
        for entry, value in zip(entries, fetched, strict=True):
            with ir.when(entry < end.entry):
                finish_rows_before(entry)
                yield row, entry, value
    finish_rows_before(end.entry)


def scatter(slices: Slices, panels: Panels, x: Memory, out: Memory) -> None:
    """S.T @ X, with atomic additions to a result that is all zeros."""
    for _, _, own, team in _teams(slices, panels, out):
        with ir.when(team.has_column):
            for row, entry, _ in _walk(own, team, panels.batch, list, lambda _: None):
                term = x[own.first.row + row, team.column].astype(out.dtype)
                term = own.matrix.data[entry] * term
                fetch_add(out.row(own.matrix.column(entry)), team.column, term)


def gather(slices: Slices, panels: Panels, x: Memory, out: Memory) -> None:
    """S @ X. What a team or a block has of a row that ends later is carried there, in order."""
    width = x.shape[1]
    (carries,) = ir.scratch((slices.count * width, out.dtype))
    carries = carries.reshape(ir.let(slices.count), width)
    for block, number, own, team in _teams(slices, panels, out):
        rows = out.part(own.first.row)
        opening, totals = _sum_rows(own, team, panels, x, rows)
        before, carried = _carry_across_teams(block, team, totals)
        with ir.when(team.has_column & (team.end.row > team.begin.row)):
            for i, (earlier, later) in enumerate(zip(before, opening, strict=True)):
                rows[team.begin.row, team.column + i] = earlier + later
        with ir.when(team.has_column & (block.thread + (1 << team.bits) >= THREADS)):
            vectors.store(carries.row(number).part(team.column), carried)
    _carry_across_blocks(slices, carries, out)


def _sum_rows(
    own: Slice, team: Team, panels: Panels, x: Memory, rows: Memory
) -> tuple[Sequence[Value], Sequence[Value]]:
    """Sums a lane's columns. Writes whole rows, and returns its parts of the first and last."""
    count = panels.per_lane
    opening, totals = ([ir.var(0, rows.dtype) for _ in range(count)] for _ in range(2))
    is_aligned = ir.let(vectors.is_aligned(x, count) & vectors.is_aligned(rows, count))

    def fetch(entries: list[Value]) -> list[list[Value]]:
        sources = [x.row(own.matrix.column(entry)).part(team.column) for entry in entries]
        return vectors.load_all(sources, count, is_aligned)

    def finish_row(row: Value) -> None:
        with ir.when(row == team.begin.row):
            for share, total in zip(opening, totals, strict=True):
                share.set(total)
        with ir.otherwise():
            vectors.store(rows.row(row).part(team.column), totals, is_aligned)
        for total in totals:
            total.set(0)

    with ir.when(team.has_column):
        for _, entry, elements in _walk(own, team, panels.batch, fetch, finish_row):
            factor = ir.let(own.matrix.data[entry])
            for total, element in zip(totals, elements, strict=True):
                total += factor * element.astype(rows.dtype)
    return opening, totals


def _carry_across_teams(
    block: Block, team: Team, own: Sequence[Value]
) -> tuple[Sequence[Value], Sequence[Value]]:
    """A segmented scan. Returns the carry into this team's first row, and that out of its last."""
    count, rows = len(own), block.shared(THREADS, "int32")
    sums = block.shared(THREADS * count, own[0].dtype).reshape(THREADS, count)
    thread, distance, totals = block.thread, ir.var(1 << team.bits), [ir.var(n) for n in own]
    rows[thread] = team.end.row
    vectors.store(sums.row(thread), totals)
    block.sync()
    with ir.while_(distance < THREADS):
        other = ir.let(ir.maximum(thread - distance, 0))
        with ir.when((thread >= distance) & (rows[other] == team.end.row)):
            for total, earlier in zip(totals, vectors.load(sums.row(other), count), strict=True):
                total += earlier
        block.sync()
        vectors.store(sums.row(thread), totals)
        block.sync()
        distance += distance
    previous = ir.let(thread - (1 << team.bits))
    before = vectors.load(sums.row(ir.maximum(previous, 0)), count)
    return [ir.let(ir.select(previous >= 0, n, 0)) for n in before], totals


def _carry_across_blocks(slices: Slices, carries: Memory, out: Memory) -> None:
    """The slice in which a row ends collects from those before it."""
    count, width = carries.shape
    for thread in each(count * width):
        with ir.when((slices.errors.flags[0] | slices.errors.flags[1]) == 0):
            number, column = ir.let(thread // width), ir.let(thread % width)
            row = ir.let(slices.cuts[number, 0])
            with ir.when((number > 0) & (row < slices.cuts[number + 1, 0])):
                total, since = ir.var(0, out.dtype), (slices.matrix.bound(row) + row) // slices.work
                for earlier in ir.loop(since, number):
                    total += carries[earlier, column]
                out[row, column] = total + out[row, column]
