"""Scatters of whole rows, with which exporters merge the levels of a feature pyramid."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .tensors import Call, Rule, Tensor

MIN_ROW = 64  # elements. Narrower rows cost little more than their numbers


def _scatter(call: Call) -> None:
    if call.attributes.get("reduction") == "none":
        call.set(reduction=None)


def _scatter_nd(call: Call) -> list[Tensor] | None:
    """Each scatter in a chain would copy the whole tensor, so row numbers are scattered instead."""
    _scatter(call)
    chain, users = [call], [Call(use.node, call.opset) for use in call.node.outputs[0].uses()]
    if not _scatters_rows(call) or (len(users) == 1 and _scatters_rows(users[0])):
        return None
    while (source := _sole_source(chain[0])) and _scatters_rows(source):
        chain.insert(0, source)
    if len(chain) == 1:
        return None

    def own(x: Tensor) -> Tensor:
        return Tensor(call, x.value, x.dtype)

    first, origin = own(chain[0][0]), chain[0][0].value.producer()
    numbers, count = first.extent(0).arange(), first.extent(0)
    if origin is not None and origin.op_type == "ConstantOfShape":  # one of its rows will do
        filler = Call(origin, call.opset).attributes.get("value")
        shape: Any = (1, *(first.shape or ())[1:])
        row = np.full(shape, 0 if filler is None else filler.numpy().item(), first.dtype)
        rows = own(Call(origin, call.opset)[0]).take(0)
        first, numbers, count = first.like(row), rows.arange().minimum(0), count.like(1)
    for link in chain:
        length = own(link[1]).extent(0)
        numbers = numbers.apply("ScatterND", own(link[1]), length.arange() + count)
        count = count + length
    return [first.apply("Concat", *(own(link[2]) for link in chain), axis=0).take(numbers)]


def _scatters_rows(call: Call) -> bool:
    if call.kind != "ScatterND" or call.attributes or not call.is_ranked:
        return False
    row: Any = (call[0].shape or ())[1:]
    return (call[1].shape or ())[1:] == (1,) and None not in row and math.prod(row) >= MIN_ROW


def _sole_source(call: Call) -> Call | None:
    """What makes the first input, if nothing else reads that."""
    value = call[0].value
    is_sole = (
        value.producer() is not None and len(value.uses()) == 1 and not value.is_graph_output()
    )
    return Call(value.producer(), call.opset) if is_sole else None


def _scatter_elements(call: Call) -> list[Tensor] | None:
    """Indices that are a column, expanded to the width of the data, scatter whole rows."""
    _scatter(call)
    x, source = call[0], call[1].value.producer()
    if source is None or source.op_type != "Expand" or not call.is_ranked:
        return None
    column, row = Call(source, call.opset)[0].shape, (x.shape or ())[1:]
    is_whole = None not in row and all((y.shape or ())[1:] == row for y in call.inputs)
    is_one_each = column is not None and column[1:] == (1,) * len(row) and len(column) == x.rank
    if call.attributes.get("axis", 0) % x.rank or not (row and is_whole and is_one_each):
        return None
    rows = Tensor(call, source.inputs[0], call[1].dtype).astype("int64").reshape([-1, 1])
    rows = rows.apply(
        "Expand",
        call.make("Concat", [call[1].extents().take([0]), rows.like([1])], "int64", axis=0),
    )
    options = {name: value for name, value in call.attributes.items() if name == "reduction"}
    return [x.apply("ScatterND", rows, call[2], **options)]


RULES: dict[str, Rule] = {"ScatterElements": _scatter_elements, "ScatterND": _scatter_nd}
