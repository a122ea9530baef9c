"""gather: rows of a table, by index."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import ir
from ..core import stages
from ..core.operands import (
    FLOATS,
    INDICES,
    INTEGERS,
    Limit,
    Shape,
    SignatureError,
    Spec,
    Tensor,
    dtype_name,
)
from ..core.operator import Call, Regular, Requirement
from ..core.registry import public
from ..ir import Index, Memory, Value
from ..ir.compat import tir

MODES = "raise", "clip", "wrap", "skip"
BAD_ROW = "gather: indices has a row that is out of range"
DTYPES = (*FLOATS, *INTEGERS, "bool")


class Stride(Limit):
    """A stride in elements, of either sign."""

    def constant(self, number: Any) -> int:
        return int(number)


@dataclass(frozen=True, eq=False)
class Gather(Regular):
    mode: str
    sort: bool | None  # None leaves it to the schedule
    out_dtype: str | None
    # Only the array function knows the rest.
    home: str = "memory"  # or "file" for a mapped one, or "host" for a GPU's pinned table
    keeps_skipped: bool = False

    name = "gather"
    operands = (
        Tensor("table", DTYPES, may_be_pinned=True),
        Tensor("indices", INDICES),
        Stride("row stride", optional=True),
        Stride("element stride", optional=True),
    )

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        table, indices = args[:2]
        rows, rank = stages.shape_of(table)[0], len(indices.shape)

        def check(given: Memory) -> None:
            for i in ir.loop(given.size):
                index = ir.let(given.flatten()[i].astype(ir.INDEX))
                is_inside = (index < rows) & ((index >= ir.let(-rows)) | (self.mode == "skip"))
                ir.require(is_inside if self.is_checked else rows > 0, BAD_ROW, IndexError)

        if self.is_checked or not rows.static:
            indices = stages.checked(indices, check)

        def element(*at: Value) -> Value:
            index, count = stages.read(indices, *at[:rank]).astype(ir.INDEX), ir.maximum(rows, 1)
            wraps = self.mode in ("raise", "wrap")
            row = (
                Value(tir.floormod(index.expr, count.expr))
                if wraps
                else ir.clamp(index, 0, count - 1)
            )
            given = stages.read(table, row, *at[rank:]).astype(result.dtype)
            return ir.select(index < 0, 0, given) if self.mode == "skip" else given

        return stages.stage(self.name, result.shape, element)

    @property
    def is_checked(self) -> bool:
        """Whether an index can be out of range."""
        return self.mode in ("raise", "skip")

    @property
    def reads_result(self) -> bool:
        return self.keeps_skipped

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        table = args[0]
        if not table.shape:
            raise SignatureError("table must have at least one axis")
        # C leaves it open what an integer makes of a float that is out of its range.
        if self.out_dtype and table.dtype in FLOATS and self.out_dtype not in FLOATS:
            raise SignatureError(f"out_dtype must be a float, as the table is: {self.out_dtype}")
        return iter(())

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return ((*args[1].shape, *args[0].shape[1:]),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (self.out_dtype or args[0].dtype,)


class Lookup:
    """One call, with the indices flattened, and each row of the table and of the result."""

    def __init__(self, operator: Gather, args: Sequence[Any], out: Memory) -> None:
        table, indices, row_stride, stride = args
        self.operator, self.mode = operator, operator.mode
        self.rows, self.count = ir.let(table.shape[0]), ir.let(indices.size)
        self.least = ir.let(-self.rows)  # as a formula, TVM would add it to an index, and overflow
        self.width = ir.let(math.prod(table.shape[1:]))
        self.indices: Memory = indices.reshape(self.count)
        self.table: Memory = replace(
            table, shape=(self.width,), stride=1 if stride is None else stride
        )
        self.pitch = self.width if row_stride is None else row_stride
        self.out = out.reshape(self.count, self.width)
        self.row_bytes = self.width * (ir.bits_of(self.table.dtype) // 8)
        self.is_checked = operator.is_checked
        if not self.is_checked:
            self.require((self.count == 0) | (self.rows > 0))

    def is_stray(self, index: Value) -> Value:
        """Whether an index, or each of a vector, is out of range in a mode that `is_checked`."""
        index = ir.let(index.astype(ir.INDEX))
        if self.mode == "skip":
            return index >= self.rows
        # By the signs of the distances to both ends, since SSE2 cannot compare 64-bit integers.
        place, rows = (ir.let(number.view("uint64")) for number in (index, self.rows))
        return ir.let(((place + rows) | (rows - 1 - place)).view(ir.INDEX)) < 0

    def require(self, holds: Value) -> None:
        ir.require(holds, BAD_ROW, IndexError)

    def resolve(self, index: Value) -> Value:
        """The row that an index stands for. It is -1 if it is to be skipped."""
        index = ir.let(index.astype(ir.INDEX))
        if self.mode == "clip":
            return ir.let(ir.clamp(index, 0, self.rows - 1))
        if self.mode == "wrap":
            rest = ir.var(index)
            with ir.when((index < self.least) | (index >= self.rows)):
                rest.set(Value(tir.truncmod(index.expr, ir.maximum(self.rows, 1).expr)))
            index = ir.let(rest)
        if self.mode == "skip":
            return ir.let(ir.maximum(index, -1))
        return ir.let(index + (self.rows & index >> 63))

    def converted(self, elements: Value) -> Value:
        """Elements of the table, as the result takes them."""
        return elements if self.out.is_boolean else self.table.as_numbers(elements)

    def row(self, row: Index) -> Memory:
        return replace(self.table, offset=ir.let(self.pitch * row))

    def sources(self, index: Value) -> Iterator[Memory | None]:
        """Runs the body with the row to copy, with None to write zeros, or not at all."""
        row = self.resolve(index)
        choices = [(row >= 0 if self.mode == "skip" else ir.TRUE, True)]
        for is_read in ir.cases(choices + [(ir.TRUE, False)] * (not self.operator.keeps_skipped)):
            yield self.row(row) if is_read else None


def _example(shape: tuple[int, ...], dtype: str, lookups: int = 1 << 16) -> dict[str, Any]:
    return {"table": Spec(shape, dtype), "indices": Spec((lookups,), "int64")}


@public(_example)
def gather(
    table: Any, indices: Any, *, mode: str = "raise", sort: Any = "auto", out_dtype: Any = None
) -> Call:
    """The rows `table[indices]`, for indices of any shape, converted to `out_dtype`.

    An index that is out of range raises IndexError in the modes `"raise"`, where negative ones
    count from the end, and `"skip"`, where they give zeros or leave their row of `out` alone.
    `"clip"` and `"wrap"` are NumPy's. `sort` says whether to read the rows in the table's order.
    It never changes the result.
    """
    if mode not in MODES:
        raise ValueError(f"mode must be {' or '.join(MODES)}: {mode!r}")
    if sort not in ("auto", True, False):
        raise ValueError(f"sort must be auto or True or False: {sort!r}")
    dtype = None if out_dtype is None else dtype_name("out_dtype", out_dtype, FLOATS + INTEGERS)
    operator = Gather.shared(mode, None if sort == "auto" else bool(sort), dtype)
    return operator, (table, indices, None, None)
