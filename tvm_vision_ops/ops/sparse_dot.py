"""sparse_dot: the product of a CSR matrix and a dense matrix or vector.

Every form is one of two. With S the CSR matrix, `S @ X` gathers rows of X, and `S.T @ X` scatters
them. X may be stored transposed, and so may the result.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import ir
from ..core.operands import INDICES, NO_LIMIT, Extent, Shape, Spec, Tensor
from ..core.operator import Call, Operator, Requirement
from ..core.registry import public
from ..ir import Index, Memory, Value

REALS = "float32", "float64"
BAD_INDPTR = "sparse_dot: indptr must start at 0, never decrease, and end within data"
BAD_COLUMN = "sparse_dot: indices has a column that is out of range"


@dataclass(frozen=True, eq=False)
class SparseDot(Operator):
    scatters: bool
    flips_dense: bool
    flips_result: bool

    name = "sparse_dot"
    operands = (
        Tensor("dense", REALS, (("dense rows",), ("dense rows", "dense columns"))),
        Tensor("data", REALS, (("non-zeros",),)),
        Tensor("indices", INDICES, (("non-zeros",),)),
        Tensor("indptr", INDICES, (("row bounds",),)),
        Extent("shape[0]", optional=True, least=0),
        Extent("shape[1]", optional=True, least=0),
    )

    def checks_as_it_writes(self, shape: Sequence[int], *, on_gpu: bool) -> bool:
        return on_gpu or len(shape) == 1 or 1 in shape

    def define(self, args: Sequence[Any], results: Sequence[Memory]) -> None:
        product = Product(self, args, results[0])
        matrix, x, out = product.matrix, product.x, product.out
        ir.require(matrix.has_sound_ends(), BAD_INDPTR)
        for row in ir.loop(matrix.rows):
            ir.require(matrix.bound(row) <= matrix.bound(row + 1), BAD_INDPTR)
        out.fill(0)
        for row in ir.loop(matrix.rows):
            for entry in ir.loop(matrix.bound(row), matrix.bound(row + 1)):
                column = matrix.column(entry)
                ir.require(ir.is_false(matrix.is_stray(column)), BAD_COLUMN)
                source, target = (row, column) if self.scatters else (column, row)
                for j in ir.loop(product.width):
                    factor = x[(j, source) if self.flips_dense else (source, j)].astype(out.dtype)
                    place = (j, target) if self.flips_result else (target, j)
                    out[place] += matrix.data[entry].astype(out.dtype) * factor

    def sides(self, dense: Any) -> tuple[Any, Any]:
        """The rows and the columns of X."""
        rows, columns = (*dense.shape, 1)[:2]
        return (columns, rows) if self.flips_dense and len(dense.shape) == 2 else (rows, columns)

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        dense, _, _, indptr, rows, columns = args
        yield indptr.shape[0] > 0, "indptr is empty"
        if rows is not None:
            yield indptr.shape[0] == rows + 1, "indptr and shape disagree on the rows"
        inner = indptr.shape[0] - 1 if self.scatters else columns
        if inner is not None:
            yield self.sides(dense)[0] == inner, "a and b disagree on the axis that is summed"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        dense, _, _, indptr, _, columns = args
        length = columns if self.scatters else indptr.shape[0] - 1
        if isinstance(length, int) and length < 0:
            raise ValueError("sparse_dot: indptr is empty")
        shape = (length, self.sides(dense)[1])[: len(dense.shape)]
        return (shape[::-1] if self.flips_result else shape,)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (max(args[0].dtype, args[1].dtype, key=ir.bits_of),)


class Cut(NamedTuple):
    """A place in a walk through the matrix: so many rows are finished, and so many entries."""

    row: Value
    entry: Value


@dataclass(frozen=True)
class Csr:
    data: Memory
    indices: Memory
    indptr: Memory
    columns: Value

    @property
    def rows(self) -> Value:
        return self.indptr.size - 1

    def bound(self, row: Index) -> Value:
        return ir.let(self.indptr[row].astype(ir.INDEX))

    def column(self, entry: Index) -> Value:
        return ir.let(self.indices[entry].astype(ir.INDEX))

    def is_stray(self, column: Value) -> Value:
        """Whether a column, or each of a vector of them, is out of range."""
        unsigned, most = f"u{column.dtype}", min(1 << ir.bits_of(column.dtype) - 1, NO_LIMIT)
        return column.view(unsigned) >= ir.let(ir.minimum(self.columns, most).astype(unsigned))

    def has_sound_ends(self) -> Value:
        last = self.bound(self.rows)
        return (self.bound(0) == 0) & (last >= 0) & (last <= self.data.size)

    def cut(self, work: Value, row_cost: int = 1) -> Cut:
        """Where a walk stands after so much `work`: one for each entry, `row_cost` for each row.

        Cuts at equal steps balance any matrix, and may fall inside a row.
        """
        row, left = ir.var(0, work.dtype), ir.var(self.rows.astype(work.dtype))
        with ir.while_(left > 0):
            half = ir.let((left + 1) >> 1)
            probe = ir.let(row + half)
            is_done = self.indptr[probe] <= work - probe * row_cost
            row.set(ir.select(is_done, probe, row))
            left.set(left - half)
        end = self.indptr[ir.minimum(row + 1, self.rows)]
        return Cut(ir.let(row), ir.let(ir.minimum(work - row * row_cost, end).astype(work.dtype)))


class Product:
    """One call. `x` and `out` are matrices as they are stored, and `width` is X's."""

    def __init__(self, operator: SparseDot, args: Sequence[Any], out: Memory) -> None:
        dense, data, indices, indptr = args[:4]
        self.operator, self.is_vector = operator, len(dense.shape) == 1
        self.inner, self.width = map(ir.as_value, operator.sides(dense))
        self.length = out.shape[-1 if operator.flips_result else 0]
        self.matrix = Csr(data, indices, indptr, self.length if operator.scatters else self.inner)
        self.x: Memory = dense.reshape(*self._sides(self.inner, operator.flips_dense))
        self.out = out.reshape(*self._sides(self.length, operator.flips_result))

    def _sides(self, rows: Value, is_flipped: bool) -> tuple[Value, Value]:
        return (self.width, rows) if is_flipped else (rows, self.width)


def _is_triple(side: Any) -> bool:
    return (
        isinstance(side, (tuple, list))
        and len(side) == 3
        and not isinstance(side[0], (int, float, list))
    )


def _example(shape: tuple[int, ...], dtype: str, nonzeros: int | None = None) -> dict[str, Any]:
    rows, columns, width = shape
    entries = (rows * 16 if nonzeros is None else nonzeros,)
    matrix = Spec(entries, dtype), Spec(entries, "int32"), Spec((rows + 1,), "int32")
    dense = Spec((columns, width)[: 1 + (width != 1)], dtype)
    return {"a": matrix, "b": dense, "shape": (rows, columns)}


@public(_example, "ROWSxCOLUMNSxWIDTH")
def sparse_dot(
    a: Any,
    b: Any,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    shape: Sequence[Any] | None = None,
) -> Call:
    """`a @ b`, where one side is a CSR matrix, given as the triple (data, indices, indptr).

    The other is a dense matrix or vector. `shape` is the CSR matrix's. It is needed only where the
    result has that matrix's number of columns, which the triple does not tell. The array function
    also takes SciPy's and torch's matrices as they are.

    A row's columns may come in any order, and repeat. A malformed matrix raises ValueError.
    """
    is_left, is_right = _is_triple(a), _is_triple(b)
    matrix, dense = (a, b) if is_left else (b, a)
    if is_left == is_right:
        raise TypeError("just one of a and b must be a CSR matrix, or its (data, indices, indptr)")
    if is_left:
        flags = bool(transpose_a), bool(transpose_b), False
    else:
        flags = not transpose_b, not transpose_a, True
    if shape is None and flags[0]:
        raise ValueError("shape is needed, since the result has the CSR matrix's number of columns")
    if shape is not None and not (hasattr(shape, "__len__") and len(shape) == 2):
        raise TypeError(f"shape must be a pair (rows, columns): {shape!r}")
    return SparseDot.shared(*flags), (dense, *matrix, *((None, None) if shape is None else shape))
