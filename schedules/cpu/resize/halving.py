"""Exactly half the size, and nothing else changed: four pixels to one, with constant shuffles."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ops.resizing.area import Resizing

from .. import threads
from ..simd import Simd

DEPTHS = 1, 3, 4
_SUM_TYPES = {"uint8": "uint16", "uint16": "uint32", "float32": "float32", "float64": "float64"}


def suits(simd: Simd, job: Resizing) -> Value:
    (_, height, width, depth), dtype = job.resized_shape, job.x.dtype
    if dtype not in _SUM_TYPES or not job.finish.is_plain or job.is_planar != job.to_planar:
        return ir.FALSE
    is_half = (job.x.shape[1] == 2 * height) & (job.x.shape[2] == 2 * width)
    is_half &= (job.rows.step == 2) & (job.columns.step == 2)  # aligned corners change these
    has_kernel = sum(ir.select(depth == n, 1, 0) for n in DEPTHS) > 0
    return is_half & has_kernel & (width * depth >= _lanes(simd, dtype))


def halve(simd: Simd, job: Resizing) -> None:
    planes, height, width, depth = job.resized_shape
    pairs = job.x.reshape(planes * height, 2, ir.let(2 * width * depth))
    rows = job.out.reshape(planes * height, ir.let(width * depth))
    for row in threads.split(planes * height, threads.workers_for(job.x.size // 8)):
        for channels in ir.cases([(depth == n, n) for n in DEPTHS]):
            _halve_row(pairs.row(row), rows.row(row), channels, _lanes(simd, rows.dtype))


def _lanes(simd: Simd, dtype: str) -> int:
    return simd.lanes_of(_SUM_TYPES[dtype])


def _halve_row(pair: Memory, out: Memory, depth: int, lanes: int) -> None:
    """Steps take whole pixels, so their vectors may overlap. The last one ends with the row."""
    step = lanes // depth * depth
    for start in ir.loop(0, out.size - lanes, step):
        out[start] = _means(pair, start, depth, lanes)
    last = ir.let(out.size - step)
    for start in (ir.maximum(last - step, 0), last):
        out[start] = _means(pair, start, depth, step)


def _means(pair: Memory, start: Value, depth: int, lanes: int) -> Value:
    dtype = _SUM_TYPES[pair.dtype]
    left = [min(i // depth * 2 * depth + i % depth, 2 * lanes - depth - 1) for i in range(lanes)]
    upper, lower = (pair.load((row, 2 * start), 2 * lanes).astype(dtype) for row in (0, 1))
    if dtype.startswith("float"):
        sums = ir.let(upper * 0.25 + lower * 0.25)
    else:
        sums = ir.let(upper + lower)
    total = ir.let(ir.shuffle([sums], left) + ir.shuffle([sums], [i + depth for i in left]))
    return total if dtype.startswith("float") else (total + 1 + (total >> 2 & 1)) >> 2
