"""Matrix transposition, in square tiles that are shuffled in registers."""

from __future__ import annotations

from collections.abc import Sequence

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value

from . import threads
from .simd import Simd

BLOCK = 64  # rows and columns that a thread takes at a time
QUAD = 4


def transpose(simd: Simd, target: Memory, source: Memory) -> None:
    rows, columns = source.shape
    across = ir.let(ir.ceil_div(columns, BLOCK))
    sides = simd.lanes_of(source.dtype), 4, 1
    choices = [(ir.minimum(rows, columns) >= side, side) for side in dict.fromkeys(sides)]
    for block in threads.split(ir.ceil_div(rows, BLOCK) * across, threads.workers_for(source.size)):
        top, left = ir.let(block // across * BLOCK), ir.let(block % across * BLOCK)
        for side in ir.cases(choices):
            for i in ir.loop(top, ir.minimum(top + BLOCK, rows), side):
                for j in ir.loop(left, ir.minimum(left + BLOCK, columns), side):
                    # A tile at the edge moves back, and writes some elements a second time.
                    row, column = ir.minimum(i, rows - side), ir.minimum(j, columns - side)
                    tile = [ir.let(source.load((row + n, column), side)) for n in range(side)]
                    for n, vector in enumerate(transposed(tile)):
                        target[column + n, row] = vector


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """Transposes a square. Each round swaps the corners of blocks twice as large as the last's."""
    side, rows, size = len(vectors), list(vectors), 1
    if side >= QUAD and ir.bits_of(rows[0].dtype) == 32:
        quads = (transposed_quads(rows[n : n + QUAD]) for n in range(0, side, QUAD))
        rows, size = [row for quad in quads for row in quad], QUAD
    while size < side:
        order = [lane + (side - size) * (lane & size > 0) for lane in range(side)]
        rows = [
            ir.let(ir.shuffle([rows[n & ~size], rows[n | size]], [i + (n & size) for i in order]))
            for n in range(side)
        ]
        size *= 2
    return rows


def transposed_quads(vectors: Sequence[Value]) -> list[Value]:
    """Transposes each 4 x 4 of four vectors. No element leaves its 128 bits, so it is quick."""
    lanes = vectors[0].lanes

    def mixed(a: Value, b: Value, picks: Sequence[int]) -> Value:
        order = [
            first + n % QUAD + n // QUAD * lanes for first in range(0, lanes, QUAD) for n in picks
        ]
        return ir.let(ir.shuffle([a, b], order))

    halves = vectors[:2], vectors[2:]
    pairs = [[mixed(a, b, picks) for a, b in halves] for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mixed(a, b, picks) for a, b in pairs for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def add_transpose(simd: Simd, square: Memory) -> None:
    """Adds a square matrix's transpose to it, in place."""
    size, side = square.shape[0], simd.lanes_of(square.dtype)
    tiles = ir.let(size // side)
    for band in threads.share(ir.let(tiles + 1), threads.workers_for(square.size), ir.TRUE):
        top = ir.let((tiles - band) * side)
        with ir.when(band == 0):  # the rows that fill no tile
            for i in ir.loop(top, size):
                for j in ir.loop(i + 1):
                    square[i, j] = square[j, i] = ir.let(square[i, j] + square[j, i])
        with ir.otherwise():
            for left in ir.loop(0, top + 1, side):
                upper = transposed(
                    [ir.let(square.load((left + n, top), side)) for n in range(side)]
                )
                sums = [ir.let(square.load((top + n, left), side) + upper[n]) for n in range(side)]
                for n, vector in enumerate(sums):
                    square[top + n, left] = vector
                for n, vector in enumerate(transposed(sums)):
                    square[left + n, top] = vector


def interleaved(vectors: list[Value]) -> list[Value]:
    """As many vectors, which hold lane 0 of each, then lane 1 of each, and so on."""
    count, lanes = len(vectors), vectors[0].lanes
    order = [i % count * lanes + i // count for i in range(count * lanes)]
    return [ir.let(ir.shuffle(vectors, order[i : i + lanes])) for i in range(0, len(order), lanes)]
