"""The matrices of Winograd's minimal filtering along one axis: y = A [(G g) * (B d)].

With a stride of two, the even and the odd taps are two filters of stride one, each with matrices of
its own (the polyphase decomposition).
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from tvm_vision_ops import ir
from tvm_vision_ops.core.interop import Array
from tvm_vision_ops.ir import Value

MAX_POINTS = 8
# The points come in pairs ±p. These keep rounding errors small, and float32 holds their powers.
_PAIRS = {0: (), 1: (1,), 2: (5 / 8, 3 / 2), 3: (1 / 2, 1, 2)}


class Filtering(NamedTuple):
    """Each product uses the row of `weights` at its own place, or else the last."""

    inputs: Array  # B: [products, inputs]
    weights: Array  # G: [distinct weights, taps]
    outputs: Array  # A: [outputs, products]
    parities: list[list[int]]  # inputs that are combined before the sign of a point matters
    pairs: list[list[int]]  # products at opposite points

    @property
    def size(self) -> int:
        return len(self.outputs)

    @property
    def span(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def products(self) -> int:
        return len(self.inputs)

    def transform_inputs(self, vectors: Sequence[Value]) -> list[Value]:
        return _apply(self.inputs, vectors, self.parities)

    def transform_products(self, vectors: Sequence[Value]) -> list[Value]:
        return _apply(self.outputs, vectors, self.pairs)


@functools.cache
def filtering(size: int, taps: int, stride: int) -> Filtering | None:
    """Transforms for `size` outputs. None if that is too inaccurate, or has no such form."""
    if taps == 1:
        size = 1
    if stride > min(2, taps) or size + -(-taps // stride) - 1 > MAX_POINTS:
        return None
    span = (size - 1) * stride + taps
    inputs, weights, outputs, pairs = list[Array](), [], [], list[list[int]]()
    for phase in range(stride):
        b, g, a, own = _matrices(size, len(range(phase, taps, stride)))
        pairs += [[sum(map(len, inputs)) + i for i in pair] for pair in own]
        inputs.append(b @ np.eye(span)[phase::stride])
        weights.append(g @ np.eye(taps)[phase::stride])
        outputs.append(a)
    if stride == taps == 2:
        return None  # nothing is saved
    parities = [list(range(start, span, 2 * stride)) for start in range(2 * stride)]
    return Filtering(np.vstack(inputs), np.vstack(weights), np.hstack(outputs), parities, pairs)


def _matrices(size: int, taps: int) -> tuple[Array, Array, Array, list[list[int]]]:
    """Toom-Cook at stride one, with infinity as the last point."""
    if taps == 1:
        return np.eye(size), np.ones((1, 1)), np.eye(size), [[i] for i in range(size)]
    count = size + taps - 2  # of finite points
    points = np.array(
        [sign * p for p in _PAIRS[count // 2] for sign in (1, -1)] + [0] * (count % 2)
    )
    others = [np.delete(points, i) for i in range(count)]
    b = [np.append(polynomial.polyfromroots(roots), 0) for roots in others]
    scales = np.array([np.prod(p - roots) for p, roots in zip(points, others, strict=True)])
    g = np.vstack([np.vander(points, taps, increasing=True) / scales[:, None], np.eye(taps)[-1]])
    a = np.vstack([np.vander(points, size, increasing=True), np.eye(size)[-1]]).T
    pairs = [[i, i + 1] for i in range(0, count - 1, 2)] + [
        [i] for i in range(count // 2 * 2, count + 1)
    ]
    return np.vstack([*b, polynomial.polyfromroots(points)]), g, a, pairs


def _apply(matrix: Array, vectors: Sequence[Value], groups: Sequence[Sequence[int]]) -> list[Value]:
    """matrix @ vectors. Rows share a sum over a group of columns, if up to a factor."""

    @functools.cache
    def partial_sum(terms: tuple[tuple[float, int], ...]) -> Value:
        return _sum([(factor, vectors[column]) for factor, column in terms])

    results = []
    for row in matrix.tolist():
        parts = [[(row[i], i) for i in group if row[i]] for group in groups]
        factored = (
            (part[-1][0], tuple((f / part[-1][0], i) for f, i in part)) for part in parts if part
        )
        results.append(_sum([(factor, partial_sum(terms)) for factor, terms in factored]))
    return results


def _sum(terms: Sequence[tuple[float, Value]]) -> Value:
    """Starts from a term that needs no multiplication, so that each other is one instruction."""
    (factor, vector), *rest = sorted(terms, key=lambda term: term[0] != 1)
    total = vector if factor == 1 else vector * factor
    for factor, vector in rest:
        total = (
            total + vector
            if factor == 1
            else total - vector
            if factor == -1
            else vector * factor + total
        )
    return ir.let(total)
