"""Boxes together with their classes: in registers, and in arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.detection.geometry import Box, overlap, working_type
from tvm_vision_ops.ops.detection.greedy import Problem

from ..simd import deinterleave, is_any_set


class Item(NamedTuple):
    """One candidate's box and class, or a vector of candidates'."""

    box: Box
    label: Value | None

    def overlap(self, other: Item, threshold: Value) -> Value:
        """Of a vector: `geometry.overlap`, or NaN between different classes."""
        if self.label is None or other.label is None:
            return overlap(self.box, other.box, threshold, is_any_set)
        competes = self.label == other.label
        iou = overlap(self.box, other.box, threshold, lambda near: is_any_set(near & competes))
        return ir.let(ir.select(competes, iou, math.nan))

    def broadcast(self, lanes: int) -> Item:
        label = None if self.label is None else self.label.broadcast(lanes)
        return Item(Box.of([field.broadcast(lanes) for field in self.box.fields]), label)


def _label_types(problem: Problem) -> list[str]:
    return [problem.classes.dtype] if problem.classes else []


class Columns:
    """Items with an array for each field, ready for vector tests."""

    def __init__(self, arrays: Sequence[Memory]) -> None:
        self.arrays = arrays

    @staticmethod
    def dtypes(problem: Problem) -> list[str]:
        return problem.field_types + _label_types(problem)

    @classmethod
    def spill(cls, item: Item) -> Columns:
        """Puts a vector on the stack, so that its lanes can be picked at run time."""
        columns = cls([ir.local(field.lanes, field.dtype) for field in fields_of(item)])
        columns[0] = item
        return columns

    def __getitem__(self, index: Index) -> Item:
        return self._read(lambda array: array[index])

    def __setitem__(self, index: Index, item: Item) -> None:
        for array, field in zip(self.arrays, fields_of(item), strict=True):
            array[index] = field

    def load(self, start: Index, lanes: int) -> Item:
        return self._read(lambda array: array.load(start, lanes))

    def _read(self, read: Callable[[Memory], Value]) -> Item:
        fields = [ir.let(read(array)) for array in self.arrays]
        label = None if len(fields) % 2 else fields.pop()  # a box has an odd number of fields
        return Item(Box.of(fields), label)


def fields_of(item: Item) -> list[Value]:
    return item.box.fields if item.label is None else [*item.box.fields, item.label]


def fetch(problem: Problem, candidates: Memory, lanes: int) -> Item:
    """A vector of the first candidates' items, from the operator's own arguments."""
    width = problem.box_numbers
    rows = ir.local(lanes * width, working_type(problem.box_dtype))
    labels = [ir.local(lanes, dtype) for dtype in _label_types(problem)]
    for lane in ir.loop(lanes):
        candidate = ir.let(candidates[lane])
        rows[lane * width] = problem.coordinates(candidate).load(0, width)
        if problem.classes:
            labels[0][lane] = problem.classes.of(candidate)
    coordinate = deinterleave(rows, 0, width, lanes)
    box = problem.box([coordinate(i) for i in range(width)])
    return Item(box, ir.let(labels[0].load(0, lanes)) if labels else None)
