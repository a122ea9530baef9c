"""get_valid_counts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core.operands import FLOATS, Shape, Spec, Tensor, Threshold, integer
from ...core.operator import Call, Requirement
from ...core.registry import public
from .base import BoxOperator
from .geometry import widen

PADDING = -1

DATA = Tensor("data", FLOATS, (("batch", "boxes", "columns"),), compiles_per_width=True)


def column_requirements(
    columns: ir.Index, score_index: int, id_index: int
) -> Iterator[Requirement]:
    yield score_index >= 0 and columns > score_index, f"score_index {score_index} is not a column"
    yield columns > id_index, f"id_index {id_index} is not a column"


@dataclass(frozen=True, eq=False)
class GetValidCounts(BoxOperator):
    id_index: int
    score_index: int

    name = "get_valid_counts"
    result_count = 3
    operands = (DATA, Threshold("score_threshold"))

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        yield from column_requirements(args[0].shape[2], self.score_index, self.id_index)

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        shape = args[0].shape
        return shape[:1], shape, shape[:2]

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return "int32", args[0].dtype, "int32"

    def is_valid(self, column: Callable[[int], ir.Value], threshold: ir.Value) -> ir.Value:
        """Whether a row passes, or each of a vector of rows, given a reader of its columns."""
        score = widen(column(self.score_index))
        passes = score > threshold.astype(score.dtype)
        return passes if self.id_index < 0 else passes & (widen(column(self.id_index)) >= 0)

    def define(self, args: Sequence[Any], results: Sequence[ir.Memory]) -> None:
        data, threshold = args
        counts, out, indices = results
        batch, boxes, _ = data.shape
        out.fill(PADDING)
        indices.fill(PADDING)
        for image in ir.loop(batch):
            slot = ir.var(0)  # the exclusive prefix sum of the flags
            for box in ir.loop(boxes):
                row = data.row(image, box)
                with ir.when(self.is_valid(row.__getitem__, threshold)):
                    out.row(image, slot).assign(row)
                    indices[image, slot] = box
                    slot += 1
            counts[image] = slot


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    return {"data": Spec(shape, dtype), "score_threshold": 0.5}


@public(_example, "BATCHxBOXESxCOLUMNS")
def get_valid_counts(
    data: Any, score_threshold: Any = 0, id_index: int = 0, score_index: int = 1
) -> Call:
    """Moves each image's valid rows to the front, in order. Returns (count, data, indices).

    `data` is [batch, boxes, columns]. A row is valid if its score is above `score_threshold`, and
    its class is not negative; a negative `id_index` means that there is no class column. `count`
    is int32 [batch], and `indices` is int32 [batch, boxes]: where each row came from. Rows and
    indices past the count are -1.
    """
    operator = GetValidCounts.shared(
        integer("id_index", id_index), integer("score_index", score_index)
    )
    return operator, (data, score_threshold)
