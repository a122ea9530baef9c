"""Nearest and bilinear resizing of channels-last images.

Coordinates are exact fractions, so a tie between two neighbours falls as the rounding mode says.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Value
from tvm_vision_ops.ops.layers import Resize

from .. import llvm
from ..primitives import partition
from ..primitives.machine import Machine
from .operands import Output, Tensor, shifted


class _Sample(NamedTuple):
    places: list[Value]  # the one or two neighbours
    weight: Value  # of the second


def resize(layer: Resize, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    source, (batch, height, width, channels) = tensors[0], output.shape
    _, down, across, _ = source.view.axes
    offsets, weights = ir.scratch((2 * width, "int64"), (width, "float32"))
    for x in llvm.rolled(width):
        places, weights[x] = _sample(layer, x, across.extent, width)
        for i, place in enumerate(places):
            offsets[2 * x + i] = across.offset(place)
    for share in partition.shares(batch * height, width * (channels // 4 + 4)):
        for row in ir.loop(*share):
            places, weight = _sample(layer, ir.let(row % height), down.extent, height)
            lines = [source.pixels(row // height, y) for y in places]
            for x in llvm.rolled(width):
                corners = [
                    [shifted(line, offsets[2 * x + i]) for i in range(len(places))]
                    for line in lines
                ]
                write = output.row(row * width + x)
                for channel, count in machine.chunks(channels):
                    edges = [
                        _blend([machine.load(c, channel, count) for c in pair], weights[x])
                        for pair in corners
                    ]
                    write(channel, count, _blend(edges, weight))


def _blend(vectors: Sequence[Value], weight: Value) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    return ir.let(vectors[0] * ir.let(1.0 - weight) + vectors[1] * weight)


def _sample(layer: Resize, index: Value, before: Index, after: Index) -> _Sample:
    top, bottom = (ir.let(n) for n in _coordinate(layer.coordinates, index, before, after))
    if layer.rounding is None:
        top = ir.let(ir.clamp(top, 0, (before - 1) * bottom))
        first = ir.let(top // bottom)
        weight = (top - first * bottom).astype("float32") / bottom.astype("float32")
        return _Sample([first, ir.let(ir.minimum(first + 1, before - 1))], ir.let(weight))
    bias: dict[str, Index] = {
        "floor": 0,
        "round_prefer_floor": bottom - 1,
        "round_prefer_ceil": bottom,
        "ceil": 2 * bottom - 1,
    }
    nearest = ir.maximum(2 * top + bias[layer.rounding], 0) // (2 * bottom)
    return _Sample([ir.let(ir.minimum(nearest, before - 1))], ir.constant(0, "float32"))


def _coordinate(mode: str, index: Value, before: Index, after: Index) -> tuple[Index, Index]:
    """Where a pixel of the result lies in the input, as a numerator and a denominator."""
    if mode == "asymmetric":
        return index * before, after
    if mode == "align_corners":
        return index * (before - 1), ir.maximum(after - 1, 1)
    centre = (2 * index + 1) * before
    if mode == "tf_half_pixel_for_nn":
        return centre, 2 * after
    is_shifted = ir.as_value(after) > 1 if mode == "pytorch_half_pixel" else ir.TRUE
    return ir.select(is_shifted, centre - after, 0), 2 * after
