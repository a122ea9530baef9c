"""Resize and Upsample, one axis at a time, as a weighted sum of gathered neighbours.

Positions are computed in float32, step by step as onnxruntime does, so that ties fall alike.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ir import compat
from ...ops.resizing.interpolation import COORDINATES
from .tensors import Call, Rule, Tensor

_SINCE_MODES = 11  # before this opset, coordinates are asymmetric, and the scales come second
_CENTRED = "half_pixel", "pytorch_half_pixel"
_CROP = "tf_crop_and_resize"
KERNEL_SIZE = "kernel_size"  # an attribute that sends a node to this package's `resize`


class _Axis(NamedTuple):
    """All but `number` are float32 scalars."""

    number: int
    length: Tensor
    size: Tensor
    scale: Tensor
    crop: Sequence[Tensor]
    known_scale: float | None


class _Resize:
    def __init__(self, call: Call) -> None:
        self.call, self.x, given = call, call[0], call.attributes
        self.is_old = call.opset < _SINCE_MODES
        self.scales, self.sizes = call.optional(1 if self.is_old else 2), call.optional(3)
        if "scales" in given:
            self.scales = call.constant(given["scales"], "float32")
        self.mode, self.policy = given.get("mode", "nearest"), given.get("keep_aspect_ratio_policy")
        self.keeps_aspect = self.sizes is not None and self.policy not in (None, "stretch")
        usual = "asymmetric" if self.is_old else "half_pixel"
        self.coordinates = given.get("coordinate_transformation_mode", usual)
        self.rounding = given.get("nearest_mode", "floor" if self.is_old else "round_prefer_floor")
        self.antialias = bool(given.get("antialias")) and self.mode != "nearest"

    def suits_host(self) -> bool:
        """Whether the hosts are right, and plan it as a layer: an image's plainest enlargements."""
        is_special = self.antialias or self.keeps_aspect or "axes" in self.call.attributes
        is_relays = compat.HAS_RELAY and self.mode == "nearest" and self.x.is_static
        if is_special or (self.is_old and not is_relays):
            return False
        scales = self._known_scales(range(4) if self.x.shape is None else range(self.x.rank))
        if len(scales) != 4 or not {1, None}.issuperset(scales[:2]) or self.x.dtype.kind != "f":
            return False
        if set(scales) == {1}:  # no axis is left to resize
            return False
        is_whole = all(scale is not None and scale % 1 == 0 for scale in scales[2:])
        is_sized = self.sizes is not None and (compat.HAS_RELAY or self._known_sides() is not None)
        if self.mode == "linear":
            is_usual = self.coordinates in (*_CENTRED, "asymmetric", "align_corners")
            return is_usual and (is_whole or is_sized) and 1 not in (self._known_sides() or ())
        floors = (self.coordinates, self.rounding) == ("asymmetric", "floor")
        repeats = floors or (self.coordinates in _CENTRED and self.rounding.startswith("round"))
        floors_alike = is_sized and floors and (None in scales[2:] or self._floors_exactly())
        return self.mode == "nearest" and ((is_whole and repeats) or floors_alike)

    def size_for_kernel(self) -> list[int] | None:
        """For a cubic or antialiased resize of NCHW images, whose sizes give its scales."""
        is_special = (
            self.keeps_aspect
            or "axes" in self.call.attributes
            or self.coordinates not in COORDINATES
        )
        if is_special or not (self.antialias or self.mode == "cubic") or not self.call.is_ranked:
            return None
        shape = self.x.shape or ()
        if len(shape) != 4 or None in shape[1:] or self.x.dtype not in ("float32", "float64"):
            return None
        scales = self._known_scales(range(4))
        if None in scales[1:] or not {1, None}.issuperset(scales[:2]):
            return None
        sizes = [(scale or 0) * (n or 0) for scale, n in zip(scales[2:], shape[2:], strict=True)]
        is_whole = all(size >= 1 and (self.sizes is not None or size % 1 == 0) for size in sizes)
        return list(map(round, sizes)) if is_whole else None

    def _floors_exactly(self) -> bool:
        """Whether onnxruntime's division in float32 picks the pixels that exact arithmetic does."""
        assert self.x.shape and self.sizes
        for length, size in zip(self.x.shape[2:], self.sizes.array[2:], strict=True):
            i = np.arange(size)
            picked = i.astype("float32") / (np.float32(size) / np.float32(length))
            if (np.floor(picked) != i * length // size).any():
                return False
        return True

    def _known_sides(self) -> Sequence[int] | None:
        shape = self.call.node.outputs[0].shape
        is_known = shape is not None and all(isinstance(n, int) for n in shape[2:])
        return list(shape[2:]) if is_known else None

    def _known_scales(self, axes: Sequence[int]) -> list[float | None]:
        given = self.scales if self.sizes is None else self.sizes
        if given is None:
            raise ValueError("it has neither scales nor sizes")
        if given.array is None:
            return [None] * len(axes)
        if self.sizes is None:
            return list(given.array.tolist())
        lengths = (self.x.shape and self.x.shape[axis] for axis in axes)
        scales = [size / n if n else None for size, n in zip(given.array, lengths, strict=True)]
        if not self.keeps_aspect:
            return scales
        choose: Any = min if self.policy == "not_larger" else max
        return [None if None in scales else choose(scales)] * len(axes)

    def _axes(self) -> Iterator[_Axis]:
        x, call = self.x, self.call
        numbers = [axis % x.rank for axis in call.attributes.get("axes", range(x.rank))]
        lengths, known = (
            [x.extent(n).astype("float32") for n in numbers],
            self._known_scales(numbers),
        )
        if self.sizes is None:
            assert self.scales is not None
            scales = [self.scales.take(i) for i in range(len(numbers))]
            sizes = [(a * b).apply("Floor") for a, b in zip(lengths, scales, strict=True)]
        else:
            sizes = [self.sizes.take(i).astype("float32") for i in range(len(numbers))]
            scales = [size / length for size, length in zip(sizes, lengths, strict=True)]
        if self.keeps_aspect:
            common = scales[0].apply("Min" if self.policy == "not_larger" else "Max", *scales[1:])
            scales, sizes = (
                [common] * len(numbers),
                [(common * n + 0.5).apply("Floor") for n in lengths],
            )
        for i, number in enumerate(numbers):
            ends = (i, len(numbers) + i) if self.coordinates == _CROP else ()
            crop = [call[1].take(end).astype("float32") for end in ends]
            if crop or known[i] != 1:
                yield _Axis(number, lengths[i], sizes[i], scales[i], crop, known[i])

    def result(self) -> Tensor:
        x, outside = self.x, []
        if self.mode != "nearest" and x.dtype.kind != "f":
            raise NotImplementedError("only floats can be interpolated")
        for axis in list(self._axes()):
            positions, ones = self._positions(axis), [1] * (self.x.rank - 1 - axis.number)
            if self.mode == "nearest":
                x = x.take(self._nearest(positions, axis).clip(0, axis.length - 1), axis.number)
            else:
                taps, weights, count = self._taps(positions, axis)
                neighbours = x.take(taps.clip(0, axis.length - 1), axis.number)
                weights = weights.astype(x.dtype).reshape([-1, count, *ones])
                x = (neighbours * weights).sum(axis.number + 1)
            if axis.crop:
                outside.append(
                    ((positions < 0) | (positions > axis.length - 1)).reshape([-1, *ones])
                )
        for is_outside in outside:
            x = x.where(is_outside, self.call.attributes.get("extrapolation_value", 0))
        return x

    def _positions(self, axis: _Axis) -> Tensor:
        """Each result's position in the source."""
        i = axis.size.astype("int64").arange().astype("float32")
        span, steps, is_single = axis.length - 1, (axis.size - 1).maximum(1), axis.size < 2
        match self.coordinates:
            case "asymmetric":
                return i / axis.scale
            case "align_corners":
                return i * span / steps
            case "tf_half_pixel_for_nn":
                return (i + 0.5) / axis.scale
            case "half_pixel":
                return (i + 0.5) / axis.scale - 0.5
            case "pytorch_half_pixel":
                return ((i + 0.5) / axis.scale - 0.5).where(is_single, 0)
            case "half_pixel_symmetric":
                offset = axis.length / 2 * (1 - axis.size / (axis.scale * axis.length))
                return offset + (i + 0.5) / axis.scale - 0.5
            case "tf_crop_and_resize":
                start, end = axis.crop
                spread = start * span + i * (end - start) * span / steps
                return spread.where(is_single, (start + end) * 0.5 * span)
        raise ValueError(f"{self.coordinates} is no coordinate_transformation_mode")

    def _nearest(self, positions: Tensor, axis: _Axis) -> Tensor:
        floor, ceiling = positions.apply("Floor"), positions.apply("Ceil")
        if self.is_old:
            return floor.where(axis.scale < 1, ceiling)
        return {
            "floor": floor,
            "ceil": ceiling,
            "round_prefer_floor": floor.where(positions - floor > 0.5, ceiling),
            "round_prefer_ceil": ceiling.where(positions - floor < 0.5, floor),
        }[self.rounding]

    def _taps(self, positions: Tensor, axis: _Axis) -> tuple[Tensor, Tensor, int]:
        """The neighbours of each position, their weights, and how many each has."""
        stretch, given, is_cubic = 1.0, self.call.attributes, self.mode == "cubic"
        if self.antialias:
            if axis.known_scale is None:
                raise NotImplementedError("antialias needs a constant scale")
            stretch = min(axis.known_scale, 1.0)
        radius, column = math.ceil((1 + is_cubic) / stretch), positions.reshape([-1, 1])
        taps = column.apply("Floor") + np.arange(1 - radius, 1 + radius)
        distance = (taps - column).apply("Abs") * stretch
        weights = (
            cubic(distance, given.get("cubic_coeff_a", -0.75))
            if is_cubic
            else (1 - distance).maximum(0)
        )
        if given.get("exclude_outside") and (is_cubic or self.antialias):
            weights = weights.where((taps < 0) | (taps > axis.length - 1), 0)
        return taps, weights / weights.sum(1, keepdims=True).maximum(1e-30), 2 * radius


def cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' kernel."""
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return near.where(distance > 1, far).where(distance > 2, 0)


def _resize(call: Call) -> list[Tensor] | None:
    resize = _Resize(call)
    if size := resize.size_for_kernel():
        call.set(**{KERNEL_SIZE: size})
        return None
    return None if resize.suits_host() else [resize.result()]


RULES: dict[str, Rule] = {"Resize": _resize, "Upsample": _resize}
