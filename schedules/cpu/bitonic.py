"""A bitonic sorting network on vectors of unsigned integers."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value

from .simd import Simd


def sort_ascending(simd: Simd, array: Memory, vectors: Value) -> None:
    """Sorts so many whole vectors in place.

    Every comparison sends the lesser value forward, so vectors missing from a power of two act as
    if they held the greatest value, and their comparisons are left out.
    """
    lanes = simd.lanes
    for i in ir.loop(vectors):
        vector = array.load(i * lanes, lanes)
        for level in range(1, lanes.bit_length()):
            vector = _clean(_exchange(vector, 2**level - 1), 2**level // 4)
        array[i * lanes] = vector

    run = ir.var(1)  # vectors in each sorted run
    with ir.while_(run < vectors):
        _compare_vectors(simd, array, vectors, ir.let(run), mirrored=True)
        distance = ir.var(run >> 1)
        with ir.while_(distance > 0):
            _compare_vectors(simd, array, vectors, ir.let(distance), mirrored=False)
            distance.set(distance >> 1)
        for i in ir.loop(vectors):
            array[i * lanes] = _clean(array.load(i * lanes, lanes), lanes // 2)
        run += run


def _exchange(vector: Value, flip: int) -> Value:
    """Orders each pair of lanes i and i ^ flip."""
    vector, lanes = ir.let(vector), vector.lanes
    partner = ir.let(ir.shuffle([vector], [lane ^ flip for lane in range(lanes)]))
    choice = [lane + lanes * (lane > lane ^ flip) for lane in range(lanes)]
    return ir.shuffle([ir.minimum(vector, partner), ir.maximum(vector, partner)], choice)


def _clean(vector: Value, distance: int) -> Value:
    """Sorts each bitonic stretch of 2 * `distance` lanes."""
    return _clean(_exchange(vector, distance), distance // 2) if distance else vector


def _compare_vectors(
    simd: Simd, array: Memory, vectors: Value, distance: Value, *, mirrored: bool
) -> None:
    """Orders each element against the one `distance` vectors on, or against its mirror image."""
    lanes = simd.lanes

    def facing(vector: Value) -> Value:
        return ir.shuffle([vector], range(lanes)[::-1]) if mirrored else vector

    # Counting through the later vectors of the pairs skips exactly the pairs that are incomplete.
    later = ir.var(distance)
    with ir.while_(later < vectors):
        back = ir.let(later * lanes)
        front = ir.let((later ^ (2 * distance - 1 if mirrored else distance)) * lanes)
        a, b = ir.let(array.load(front, lanes)), ir.let(facing(array.load(back, lanes)))
        array[front], array[back] = ir.minimum(a, b), facing(ir.maximum(a, b))
        later.set((later + 1) | distance)
