"""The arithmetic that decides an NMS: how scores are ordered, and how much two boxes overlap.

Every function works on scalars and on vectors alike.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ... import ir
from ...ir import Value
from .rotated import WIDE, Pair, RotatedBox

_GOLDEN = 0x9E3779B1  # 2^32 over the golden ratio: multiplying by it scatters integers
_BOUND_MARGIN = 1.001  # covers the rounding in a bound on the IoU


def working_type(dtype: str) -> str:
    return "float32" if dtype == "float16" else dtype


def widen(value: Value) -> Value:
    return value.astype(working_type(value.dtype))


def key_type(dtype: str) -> str:
    return f"int{ir.bits_of(working_type(dtype))}"


def _flip_negatives(bits: Value) -> Value:
    """Converts sign-and-magnitude integers to two's complement, or back."""
    magnitude_bits = 2 ** (ir.bits_of(bits.dtype) - 1) - 1
    return ir.select(bits < 0, (bits ^ magnitude_bits) + 1, bits)


def score_key(score: Value) -> Value:
    """An integer that orders as the score does. Neighbouring floats get neighbouring keys."""
    return _flip_negatives(ir.let(widen(score).view(key_type(score.dtype))))


def key_score(key: Value) -> Value:
    return ir.let(_flip_negatives(ir.let(key))).view(f"float{ir.bits_of(key.dtype)}")


def infinity_key(dtype: str) -> Value:
    """Infinity and NaN are made from keys, because TVM's C back end cannot write them."""
    bits = np.array(np.inf, working_type(dtype)).view(key_type(dtype))
    return ir.var(int(bits), key_type(dtype))


def is_number(score: Value) -> Value:
    return widen(score) <= key_score(infinity_key(score.dtype))


def lowest_key(threshold: Value | None, dtype: str, *, inclusive: bool = False) -> Value:
    """The key of the lowest score of `dtype` that passes `threshold`."""
    infinity = infinity_key(dtype)
    if threshold is None:
        return ir.let(-infinity)
    rounded = ir.let(threshold.astype(working_type(dtype)))
    # Past infinity lie the keys of NaNs, which no score reaches.
    key = ir.select(is_number(rounded), score_key(rounded), infinity + 1)
    return ir.let(key if inclusive else key + 1)


def just_below(iou_threshold: Value) -> Value:
    """The t for which `iou > t` means `iou >= iou_threshold`."""
    threshold = ir.let(iou_threshold)
    return ir.select(threshold <= 0, -1, key_score(score_key(threshold) - 1))


def scatter(label: Value) -> Value:
    """A hash of a class, whose leading bits spread consecutive integers evenly."""
    golden = ir.constant(_GOLDEN, "uint32")
    is_float = label.dtype.startswith("float")
    if is_float:  # equal floats have equal bits, but for the two zeros
        label = widen(ir.let(ir.select(label == 0, 0, label)))
        label = ir.let(label.view(f"uint{ir.bits_of(label.dtype)}"))
    word = ir.let(label.astype("uint32"))
    if ir.bits_of(label.dtype) == 64:
        high = ir.let((label >> 32).astype("uint32") * golden)
        word = ir.let(word + (high ^ (high >> 15)))
    return ir.let((word ^ (word >> 16) if is_float else word) * golden)


class Box(NamedTuple):
    """Ordered corners. `area` is NaN for a box that overlaps nothing.

    For a `rotated` box, the other fields are of an upright one around it.
    """

    x1: Value
    y1: Value
    x2: Value
    y2: Value
    area: Value
    rotated: RotatedBox | None = None

    @property
    def fields(self) -> list[Value]:
        return [self.x1, self.y1, self.x2, self.y2, self.area, *(self.rotated or ())]

    @staticmethod
    def of(fields: Sequence[Value]) -> Box:
        x1, y1, x2, y2, area, *rest = fields
        return Box(x1, y1, x2, y2, area, RotatedBox(*rest) if rest else None)

    @staticmethod
    def dtypes(dtype: str, *, is_rotated: bool) -> list[str]:
        """Of the `fields`, for coordinates of `dtype`."""
        return [working_type(dtype)] * (9 if is_rotated else 5) + [WIDE] * (2 * is_rotated)


def rotated_box(box: RotatedBox) -> Box:
    return make_box(box.bounds(), centered=False)._replace(rotated=box)


def make_box(coordinates: list[Value], *, centered: bool) -> Box:
    """A box from two opposite corners, or from its centre and its size."""
    a, b, c, d = (ir.let(widen(value)) for value in coordinates)
    if centered:
        # Halving is exact, so a fused multiply-add changes nothing. A negative size is no box.
        width, height = ir.maximum(c, 0), ir.maximum(d, 0)
        corners = a - width * 0.5, b - height * 0.5, a + width * 0.5, b + height * 0.5
    else:
        # The operands' order lets a NaN at either end through to a corner.
        corners = ir.minimum(a, c), ir.minimum(b, d), ir.maximum(c, a), ir.maximum(d, b)
    x1, y1, x2, y2 = map(ir.let, corners)
    area = ir.let((x2 - x1) * (y2 - y1))
    infinity, nan = (ir.let(key_score(infinity_key(area.dtype) + n)) for n in (0, 1))
    return Box(x1, y1, x2, y2, ir.let(ir.select((area > 0) & (area < infinity), area, nan)))


def iou(a: Box, b: Box) -> Value:
    """Of upright boxes: rounded at each step as onnxruntime rounds it, or NaN for none."""
    intersection = _intersection(a, b)
    return intersection / (ir.let(a.area + b.area) - intersection)


def _intersection(a: Box, b: Box) -> Value:
    width = ir.let(ir.minimum(a.x2, b.x2) - ir.maximum(a.x1, b.x1))
    height = ir.let(ir.minimum(a.y2, b.y2) - ir.maximum(a.y1, b.y1))
    # Clamping after the product, not before, keeps it from fusing with a subtraction.
    return ir.let(ir.maximum(ir.maximum(width, 0) * height, 0))


def overlap(a: Box, b: Box, threshold: Value, is_due: Callable[[Value], Value] = ir.let) -> Value:
    """The IoU, which may be given as 0 where it is not above `threshold`.

    That of rotated boxes is worked out only if `is_due`, given where a cheap bound on it is above.
    """
    if a.rotated is None or b.rotated is None:
        return ir.let(iou(a, b))
    areas = [ir.let(box.width * box.height) for box in (a.rotated, b.rotated)]
    most = ir.let(ir.minimum(_intersection(a, b), ir.minimum(*areas)))
    may_exceed = most * _BOUND_MARGIN > threshold * (areas[0] + areas[1] - most)
    result = ir.var(ir.constant(0, most.dtype).broadcast(most.lanes))
    with ir.when(is_due(may_exceed & (a.area + b.area > 0))):
        result.set(Pair.of(a.rotated, b.rotated).iou())
    return result
