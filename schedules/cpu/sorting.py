"""topk and argsort. A thread takes whole lines, or a part of each if they are few and long."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.geometry import key_score, widen
from tvm_vision_ops.ops.sorting import Argsort, Line, Lines, Ranking, TopK

from . import bitonic, llvm, sort, threads
from .selection import Selector
from .simd import Simd

# The first floor comes from the best elements of so many groups, each of up to this size.
GROUPS_PER_RESULT, MAX_GROUPS, GROUP_SIZE = 2, 2048, 128
MIN_PART_PER_RESULT = 64  # elements in a thread's part of a line
MAX_SPARE_SORTED = 64  # candidates past twice the wanted, which cost less to sort than to select


class _Room:
    """One thread's keys and places, each with a second row for the sort."""

    def __init__(self, simd: Simd, operator: Ranking, dtype: str, length: Value) -> None:
        self.simd, self.operator = simd, operator
        size, key_type = ir.let(simd.round_up(length) + simd.lanes), _key_type(dtype)
        arrays = ir.scratch((2 * size, key_type), (2 * size, "int32"))
        self.keys, self.places = (array.reshape(2, size) for array in arrays)

    def sorted(self, count: Value) -> Memory:
        """The places of the first `count` > 0 entries, best first."""
        return sort.sort_descending(self.simd, self.keys, self.places, count)


def _key_type(dtype: str) -> str:
    return f"int{max(ir.bits_of(dtype), 32)}"


def _write(line: Line, order: Memory, count: Value) -> None:
    for rank in ir.loop(count):
        line.put(rank, ir.let(order[rank]))


@strategy.register(Argsort, "llvm")
def argsort(
    operator: Argsort, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    simd, lines = Simd(target), Lines(operator, args, results)
    with llvm.kernel(), ir.when(args[0].size > 0):
        for first, count in threads.ranges(lines.count, threads.workers_for(args[0].size * 8)):
            room = _Room(simd, operator, args[0].dtype, lines.length)
            for number in ir.loop(first, first + count):
                line = lines[number]
                for start, present in simd.chunks(0, lines.length):
                    room.keys[0, start] = operator.key(simd.load(line.x, start, present))
                    room.places[0, start] = simd.ids(start)
                _write(line, room.sorted(ir.let(lines.length)), lines.length)


@strategy.register(TopK, "llvm")
def topk(operator: TopK, target: Target, args: Sequence[Any], results: Sequence[Memory]) -> None:
    simd, lines, dtype = Simd(target), Lines(operator, args, results), args[0].dtype
    with llvm.kernel(), ir.when(results[0].size > 0):
        team, k = threads.workers_for(args[0].size // 2), ir.let(lines.wanted)
        is_shared = (lines.count < team) & (lines.length >= team * k * MIN_PART_PER_RESULT)
        parts = ir.let(ir.select(is_shared, team, 1))
        (winners,) = ir.scratch((ir.select(parts > 1, lines.count * parts * k, 0), "int32"))
        for first, count in threads.ranges(ir.let(lines.count * parts), team):
            room = _Room(simd, operator, dtype, ir.ceil_div(lines.length, parts))
            for task, number, (begin, end) in _parts(first, count, parts, lines.length):
                order = _Best(room, (line := lines[number]).x).between(begin, end, k)
                with ir.when(parts == 1):
                    _write(line, order, k)
                with ir.otherwise():
                    winners.part(task * k).assign(order.part(0, k))
        with ir.when(parts > 1):
            _merge(_Room(simd, operator, dtype, parts * k), lines, winners, ir.let(parts * k))


def _parts(
    first: Value, count: Value, parts: Value, length: Value
) -> Iterator[tuple[Value, Value, tuple[Value, Value]]]:
    """A loop over (task, its line, the ends of its part)."""
    for task in ir.loop(first, first + count):
        number, begin, end = ir.var(task), ir.var(0), ir.var(length)
        with ir.when(parts > 1):  # short lines would feel the divisions
            number.set(task // parts)
            begin.set(task % parts * length // parts)
            end.set((task % parts + 1) * length // parts)
        yield task, ir.let(number), (ir.let(begin), ir.let(end))


def _merge(room: _Room, lines: Lines, winners: Memory, count: Value) -> None:
    """The parts come in order, so a stable sort of their winners breaks ties rightly."""
    for number in ir.loop(lines.count):
        line = lines[number]
        for i in ir.loop(count):
            room.places[0, i] = place = ir.let(winners[number * count + i])
            room.keys[0, i] = room.operator.key(line.x[place])
        _write(line, room.sorted(count), lines.wanted)


class _Best(Selector):
    def __init__(self, room: _Room, x: Memory) -> None:
        dtype = room.keys.dtype
        lowest = ir.var(-(2 ** (ir.bits_of(dtype) - 1)), dtype)
        super().__init__(room.simd, room.keys.row(0), room.places.row(0), lowest)
        self.room, self.operator, self.x = room, room.operator, x
        self.is_float = x.dtype.startswith("float")
        if self.is_float:  # the quick test needs a floor that stands for a float
            worst = -float("inf") if self.operator.descending else float("nan")
            self.floor.set(self.operator.key(ir.let(widen(ir.constant(worst, x.dtype)))))

    def between(self, begin: Value, end: Value, wanted: Value) -> Memory:
        """The places of at least the `wanted` best, best first."""
        self._seed(begin, end, wanted)
        self.scan(begin, end, ir.let(wanted + MAX_SPARE_SORTED // 8))
        with ir.when(self.count > 2 * wanted + MAX_SPARE_SORTED):
            self.raise_floor(wanted, wanted + wanted // 2)
        return self.room.sorted(ir.let(self.count))

    def quick_test(self) -> Callable[[Value], Value]:
        simd, lanes = self.simd, self.simd.lanes
        if not self.is_float:
            floor = ir.let(self.floor)
            return lambda at: simd.bits(self.operator.key(self.x.load(at, lanes)) >= floor) != 0
        descending = self.operator.descending
        bar = ir.let(key_score(self.floor if descending else self.floor ^ -1))

        def has_one_no_worse(index: Value) -> Value:
            vector = widen(self.x.load(index, lanes))
            return simd.bits(vector < bar if descending else vector > bar) != (1 << lanes) - 1

        return has_one_no_worse

    def read(self, index: Value, count: Value) -> tuple[Value, Value]:
        key = self.operator.key(self.simd.load(self.x, index, count))
        return key, key >= self.floor

    def _seed(self, begin: Value, end: Value, wanted: Value) -> None:
        """Takes a good element from each of some groups. The k-th best of those is a floor."""
        lanes, groups = self.simd.lanes, self.simd.round_up(wanted * GROUPS_PER_RESULT)
        better = ir.maximum if self.operator.descending else ir.minimum
        with ir.when((groups <= MAX_GROUPS) & (end - begin >= groups * 2)):
            stop = ir.let(ir.minimum(end, begin + groups * GROUP_SIZE) - lanes + 1)
            for group in llvm.rolled(0, groups, lanes):
                best, index = (
                    ir.var(widen(self.x.load(begin + group, lanes))),
                    ir.var(begin + group),
                )
                with ir.while_(index < stop):
                    best.set(better(widen(self.x.load(index, lanes)), best))
                    index += groups
                self.keys[group] = self.operator.key(best)
            bitonic.sort_ascending(self.simd, self.keys, ir.let(groups // lanes))
            self.floor.set(self.keys[groups - wanted])
