"""non_max_suppression: TVM's classic NMS, on rows that hold class, score and corners."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ... import ir
from ...core.operands import (
    INTEGERS,
    NO_LIMIT,
    Limit,
    Shape,
    Spec,
    Tensor,
    Threshold,
    fraction,
    integer,
    saturated,
)
from ...core.operator import Call, Requirement
from ...core.registry import public
from ...ir import Memory, Value
from .geometry import is_number, just_below, lowest_key, widen, working_type
from .greedy import Classes, Engine, Problem, Selection, Suppression, Tasks
from .valid_counts import DATA, PADDING, column_requirements


@dataclass(frozen=True, eq=False)
class ClassicNms(Suppression):
    force_suppress: bool
    coord_start: int
    score_index: int
    id_index: int
    return_indices: bool
    invalid_to_bottom: bool
    soft: bool = False
    # Relay's dialect. An IoU threshold <= 0 passes the rows through, and a row of negative class
    # suppresses nothing and is invalid to `invalid_to_bottom`.
    relay: bool = False

    name = "non_max_suppression"
    operands = (
        DATA,
        Tensor("valid_count", INTEGERS, (("batch",),)),
        Tensor("indices", INTEGERS, (("batch", "boxes"),), optional=True),
        Limit("max_output_size"),
        Threshold("iou_threshold"),
        Limit("top_k"),
        Threshold("soft_nms_sigma", optional=True),
        Threshold("score_threshold", optional=True),
    )

    @property
    def returns_rows(self) -> bool:
        return self.soft or not self.return_indices

    @property
    def result_count(self) -> int:
        return self.returns_rows + 2 * self.return_indices

    @property
    def leaves_gaps(self) -> bool:
        """Whether a dropped row keeps its place in the order of scores."""
        return not (self.soft or self.return_indices or self.invalid_to_bottom)

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        columns, start = args[0].shape[2], self.coord_start
        yield from column_requirements(columns, self.score_index, self.id_index)
        yield start >= 0 and columns >= start + 4, f"coord_start {start} leaves no four columns"
        yield args[2] is not None or not self.return_indices, "return_indices needs indices"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        shape = args[0].shape
        return (shape,) * self.returns_rows + (shape[:2], (shape[0], 1)) * self.return_indices

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        dtype: str = args[0].dtype
        return (dtype,) * self.returns_rows + ("int32", "int32") * self.return_indices

    def suppress(self, engine: Engine, args: Sequence[Any], results: Sequence[Memory]) -> None:
        data, valid_count, indices, limit, iou_threshold, top_k, sigma, score_threshold = args
        batch, boxes, _ = data.shape
        dtype = working_type(data.dtype)
        iou_threshold = iou_threshold.astype(dtype)
        bypassed = ir.as_value(iou_threshold <= 0 if self.relay else False, "bool")
        limit = ir.select(limit < 0, boxes, ir.minimum(limit, boxes))

        def valid_rows(image: Value) -> Memory:
            count = saturated(valid_count[image])
            rows: Memory = data.row(image).part(0, ir.clamp(count, 0, boxes))
            return rows

        def pose(image: Value) -> Problem:
            rows = valid_rows(image)
            problem = Problem(
                scores=rows.column(self.score_index),
                floor=lowest_key(score_threshold, dtype),
                coordinates=lambda row: rows.row(row).part(self.coord_start, 4),
                box_dtype=data.dtype,
                iou_threshold=ir.let(just_below(iou_threshold)),
                limit=ir.let(ir.select(ir.let(bypassed), 0, limit)),
                top_k=ir.let(ir.select(top_k > 0, top_k, NO_LIMIT)),
                decay=None if sigma is None else ir.let(ir.select(sigma > 0, -0.5 / sigma, 0)),
                wants_ranks=self.leaves_gaps,
            )
            return self._with_classes(problem, rows)

        for array in results[: self.returns_rows + self.return_indices]:
            engine.fill(array, PADDING)
        for image, kept in engine.select(Tasks(batch, boxes, engine.bound(limit, boxes), pose)):
            self._write(engine, image, kept, data, indices, results)
        if bypassed.static != 0:
            places, scores = ir.scratch((batch * boxes, "int32"), (batch * boxes, data.dtype))
            for image in engine.each(batch, 0):
                with ir.when(bypassed & (limit > 0)):
                    lists = (array.part(image * boxes) for array in (places, scores))
                    kept = self._pass_through(engine, valid_rows(image), *lists)
                    self._write(engine, image, kept, data, indices, results)

    def _with_classes(self, problem: Problem, rows: Memory) -> Problem:
        if self.id_index < 0:
            return problem
        classes = Classes(lambda row: widen(rows[row, self.id_index]), working_type(rows.dtype))
        return replace(
            problem,
            classes=None if self.force_suppress else classes,
            suppresses=(lambda row: classes.of(row) >= 0) if self.relay else None,
        )

    def _pass_through(
        self, engine: Engine, rows: Memory, places: Memory, scores: Memory
    ) -> Selection:
        """Every row that has a score, in its place."""
        given, total = rows.column(self.score_index), ir.var(0)
        for row, slot in engine.pack(given.size, lambda row: is_number(given[row]), total):
            places[slot], scores[slot] = row, given[row]
        return Selection(total, places, places, scores)

    def _write(
        self,
        engine: Engine,
        image: Value,
        kept: Selection,
        data: Memory,
        indices: Memory,
        results: Sequence[Memory],
    ) -> None:
        if self.return_indices:
            for slot in engine.across(kept.total):
                results[-2][image, slot] = indices[image, kept.candidates[slot]]
            for _ in engine.once():
                results[-1][image, 0] = kept.total
        if not self.returns_rows:
            return

        def has_class(slot: Value) -> Value:
            return widen(data[image, kept.candidates[slot], self.id_index]) >= 0

        if self.relay and self.id_index >= 0 and not (self.leaves_gaps or self.soft):
            moves = engine.pack(kept.total, has_class, ir.var(0))
        else:
            slots = engine.across(kept.total)
            moves = ((slot, kept.ranks[slot] if self.leaves_gaps else slot) for slot in slots)
        for slot, place in moves:
            out = results[0].row(image, place)
            out.assign(data.row(image, kept.candidates[slot]))
            if self.soft:
                out[self.score_index] = kept.scores[slot]


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    counts, indices = Spec(shape[:1], "int32"), Spec(shape[:2], "int32")
    return {"data": Spec(shape, dtype), "valid_count": counts, "indices": indices}


@public(_example, "BATCHxBOXESxCOLUMNS")
def non_max_suppression(
    data: Any,
    valid_count: Any,
    indices: Any,
    max_output_size: Any = -1,
    iou_threshold: Any = 0.5,
    force_suppress: bool = False,
    top_k: Any = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
    soft_nms_sigma: Any = 0.0,
    score_threshold: Any = 0.0,
) -> Call:
    """TVM's NMS, on the first `valid_count` rows of each image of `data` [batch, n, columns].

    Of the `top_k` best rows, one is dropped if its IoU with a better kept row is at or above
    `iou_threshold`, and they share a class (always, with `force_suppress` or a negative
    `id_index`). At most `max_output_size` are kept. -1 is no limit. All padding is -1.

    With `return_indices`, returns the kept rows' `indices` as int32 [batch, n], and their count
    [batch, 1]. Otherwise returns `data` sorted by score, with dropped rows blanked in place, or
    moved to the end by `invalid_to_bottom`.

    A positive `soft_nms_sigma` selects soft-NMS: competitors under the IoU threshold have their
    scores scaled by exp(-IoU^2 / (2 sigma)), and last while those stay above `score_threshold`.
    The rows are then packed, carry the decayed scores, and come before the indices, if any.
    """
    soft = not (isinstance(soft_nms_sigma, (float, numbers.Real)) and soft_nms_sigma <= 0)
    operator = ClassicNms.shared(
        bool(force_suppress),
        integer("coord_start", coord_start),
        integer("score_index", score_index),
        integer("id_index", id_index),
        bool(return_indices),
        bool(invalid_to_bottom),
        soft,
    )
    # TVM's importers pass any tensor for indices that go unused.
    indices = indices if return_indices else None
    softness = (soft_nms_sigma, score_threshold) if soft else (None, None)
    iou_threshold = fraction("iou_threshold", iou_threshold)
    return operator, (data, valid_count, indices, max_output_size, iou_threshold, top_k, *softness)
