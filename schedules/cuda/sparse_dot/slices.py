"""A block's slice of the matrix, checked as it is loaded into shared memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Value
from tvm_vision_ops.ops.sparse_dot import BAD_COLUMN, BAD_INDPTR, Csr, Cut

from ..block import Block, each
from ..errors import Errors

THREADS = 256
ITEMS = Knob("cuda.sparse_dot.items", 8, 2, 4, 5, 7)
MIN_ITEMS = 2  # for a wide X, where a whole warp takes each


class Slice(NamedTuple):
    """Its rows and entries count from `first`. The row after its last one may begin in it."""

    matrix: Csr
    first: Cut
    entries: Value


class Slices:
    """Making them launches the search for the cuts, which also clears the errors."""

    def __init__(self, matrix: Csr, lanes: Value, errors: Errors) -> None:
        self.matrix, self.errors = matrix, errors
        work = THREADS * ir.clamp(ITEMS() * 8 // lanes, MIN_ITEMS, ITEMS())
        count = ir.maximum(ir.ceil_div(matrix.rows + matrix.data.size, work), 1)
        (cuts,) = ir.scratch((2 * (count + 1), ir.INDEX))
        self.count, self.work, self.cuts = count, ir.let(work), cuts.reshape(ir.let(count + 1), 2)
        for number in each(count + 1):
            self.cuts[number, 0], self.cuts[number, 1] = matrix.cut(ir.let(number * self.work))
            with ir.when(number == 0):
                errors.flags.fill(0)
                errors.flags[0] = ir.select(matrix.has_sound_ends(), 0, 1)

    def load(self, block: Block, number: Value, dtype: str) -> Iterator[Slice]:
        """Runs the body unless the slice is malformed."""
        matrix, errors = self.matrix, self.errors
        first, last = (Cut(*(ir.let(self.cuts[number + n, i]) for i in (0, 1))) for n in (0, 1))
        rows, entries = ir.let(last.row - first.row), ir.let(last.entry - first.entry)
        is_inside = (first.entry >= 0) & (last.entry <= matrix.data.size)
        fits = (rows >= 0) & (entries >= 0) & (rows <= self.work) & (entries <= self.work - rows)
        falls, strays = ir.var(ir.is_false(is_inside & fits)), ir.var(ir.FALSE)
        room = THREADS * ITEMS()
        data, indices = block.shared(room, dtype), block.shared(room, matrix.indices.dtype)
        indptr = block.shared(room + 1, "int32")
        with ir.when(is_inside & fits):
            with ir.when(entries > 0):  # all loads, and then all stores
                places = [ir.let(block.thread + n * THREADS) for n in range(ITEMS())]
                sources = [ir.let(first.entry + ir.minimum(n, entries - 1)) for n in places]
                loaded = [(ir.let(matrix.data[n]), ir.let(matrix.indices[n])) for n in sources]
                for place, (factor, column) in zip(places, loaded, strict=True):
                    data[place], indices[place] = factor, column
                    strays.set(strays | matrix.is_stray(column))
            for place in block.across(rows):
                start, end = (matrix.bound(first.row + place + n) for n in (0, 1))
                falls.set(falls | (end < start) | (end < first.entry) | (end > last.entry))
                indptr[place + 1] = end - first.entry
            with ir.when(block.thread == 0):
                indptr[0] = 0
        errors.report(falls, BAD_INDPTR)
        errors.report(strays, BAD_COLUMN)
        with ir.when(ir.is_false(block.any(falls | strays))):
            own = Csr(data, indices, indptr.reshape(rows + 1), matrix.columns)
            yield Slice(own, first, ir.let(entries.astype("int32")))
