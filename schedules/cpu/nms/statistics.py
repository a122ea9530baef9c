"""Estimates how boxes are spread, from a sample. A few outliers do not sway it."""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.detection.geometry import working_type
from tvm_vision_ops.ops.detection.greedy import Problem

from ..llvm import popcount
from ..simd import Simd, reduce
from .boxes import fetch

SAMPLE_VECTORS = 8
_FAR = 1e30


class Spread(NamedTuple):
    """Along one axis: the lowest centre, the extent of the centres, and the mean box size."""

    low: Value
    extent: Value
    size: Value


class BoxStats(NamedTuple):
    """Its figures may be anything, NaN included, if the boxes are strange enough."""

    x: Spread
    y: Spread
    classes: Value  # so many equally common classes would match as seldom as these do


def centre(low: Value, high: Value) -> Value:
    return ir.let(low * 0.5 + high * 0.5)


def stats(simd: Simd, problem: Problem, candidates: Memory) -> BoxStats:
    """Each lane measures its part of the sample, and the median lane is believed."""
    dtype, size = working_type(problem.box_dtype), SAMPLE_VECTORS * simd.lanes
    sample = ir.local(size, "int32")
    labels = ir.local(size, problem.classes.dtype) if problem.classes else None
    for i in ir.loop(size):
        sample[i] = candidates[i * candidates.size // size]

    def lanes_of(number: float) -> ir.Variable:
        return ir.var(ir.constant(number, dtype).broadcast(simd.lanes))

    count = lanes_of(0)
    axes = [(lanes_of(_FAR), lanes_of(-_FAR), lanes_of(0)) for _ in "xy"]
    for start in ir.loop(0, size, simd.lanes):
        (x1, y1, x2, y2, area, _), label = fetch(problem, sample.part(start), simd.lanes)
        if labels is not None and label is not None:
            labels[start] = label
        count.set(ir.select(area > 0, count + 1, count))
        for (low, high, total), (near, far) in zip(axes, ((x1, x2), (y1, y2)), strict=True):
            middle = centre(near, far)
            low.set(ir.select(area > 0, ir.minimum(middle, low), low))
            high.set(ir.select(area > 0, ir.maximum(middle, high), high))
            total.set(ir.select(area > 0, total + (far - near), total))

    def spread(low: Value, high: Value, total: Value) -> Spread:
        # On average, k samples span (k - 1) / (k + 1) of their range.
        figures = low, (high - low) * (count + 1) / (count - 1), total / count
        return Spread(*(_median(simd, ir.select(count > 1, f, math.nan)) for f in figures))

    x, y = (spread(*axis) for axis in axes)
    classes = ir.constant(1, dtype) if labels is None else _classes(simd, labels, dtype)
    return BoxStats(x, y, classes)


def _median(simd: Simd, vector: Value) -> Value:
    """The median of the lanes that are not NaN."""
    values = ir.local(simd.lanes, vector.dtype)
    values[0] = vector = ir.let(vector)
    is_number = vector <= math.inf
    half = ir.let((popcount(simd.bits(is_number)) // 2).astype("int32"))
    below = ir.var(ir.constant(0, "int32").broadcast(simd.lanes))
    for lane in ir.loop(simd.lanes):
        below.set(ir.select(vector > values[lane], below + 1, below))
    return reduce(ir.maximum, ir.select(is_number & (below <= half), vector, -_FAR))


def _classes(simd: Simd, labels: Memory, dtype: str) -> Value:
    size, step = SAMPLE_VECTORS * simd.lanes, SAMPLE_VECTORS - 1
    matches = ir.var(ir.constant(0, "int32").broadcast(simd.lanes))
    for probe in ir.loop(0, size, step):
        for start in ir.loop(0, size, simd.lanes):
            same = labels.load(start, simd.lanes) == labels[probe]
            matches.set(ir.select(same, matches + 1, matches))
    pairs = size * len(range(0, size, step))
    return pairs / ir.maximum(reduce(operator.add, matches), 1).astype(dtype)
