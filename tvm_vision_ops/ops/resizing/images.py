"""What all resizes share: the layouts of images, their shapes, and the options of the result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.operands import (
    FLOATS,
    Extent,
    Shape,
    SignatureError,
    Tensor,
    choice,
    declared,
    dtype_name,
)
from ...core.operator import Regular, Requirement

DTYPES = ("uint8", "uint16", "int32", *FLOATS)
IS_PLANAR = {"NHWC": False, "HWC": False, "NCHW": True, "CHW": True}
# Of an image, and of a row's elements. A sum of so many int32 still fits 64 bits.
MAX_PIXELS = 2**31 - 1
COLOURS, CHANNELS_USUAL = (1, 3, 4), 16  # an image's channels, and the most that raise no doubt


class ImageResize(Regular):
    """A subclass has these attributes among its fields."""

    layout: str
    out_dtype: str | None
    out_layout: str
    mean: Sequence[float] | None
    std: Sequence[float] | None

    operands = Tensor("x", DTYPES), Extent("size[0]"), Extent("size[1]")

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        if not 2 <= len(args[0].shape) <= 4:
            raise SignatureError(f"x must have 2, 3 or 4 axes, not {len(args[0].shape)}")
        _, height, width, channels = extents(args[0].shape, self.layout)
        yield height * width > 0, "x has no pixels"
        yield height * width <= MAX_PIXELS, "x has 2^31 pixels or more"
        for name, columns in (("x", width), ("size", args[2])):
            yield columns * channels <= MAX_PIXELS, f"a row of {name} has 2^31 elements or more"
        for extent in args[1:]:
            yield extent > 0, "size must be positive"
        for name, numbers in (("mean", self.mean), ("std", self.std)):
            if numbers and len(numbers) > 1:
                yield channels == len(numbers), f"{name} must have one number for each channel"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        x, *size = args
        if all(isinstance(n, int) for n in size) and math.prod(size) > MAX_PIXELS:
            raise ValueError(f"size has 2^31 pixels or more: {size}")
        channels = extents(x.shape, self.layout)[3:] if len(x.shape) > 2 else ()
        image = (*channels, *size) if IS_PLANAR[self.out_layout] else (*size, *channels)
        return ((*x.shape[:-3], *image),)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        keeps_type = args[0].dtype in FLOATS or not (self.mean or self.std)
        return (self.out_dtype or (args[0].dtype if keeps_type else "float32"),)


def extents(shape: Sequence[Any], layout: str) -> tuple[Any, ...]:
    """(images, height, width, channels), whatever the rank."""
    if len(shape) == 2:
        return 1, *shape, 1
    a, b, c = shape[-3:]
    return math.prod(shape[:-3]), *((b, c, a) if IS_PLANAR[layout] else (a, b, c))


def image_options(
    x: Any, layout: str | None, out_dtype: Any, out_layout: str | None, mean: Any, std: Any
) -> tuple[Any, Any, Any, Any, Any]:
    """These five, checked, and with their defaults."""
    layout = choice("layout", _default_layout(x) if layout is None else layout, IS_PLANAR)
    out_layout = choice("out_layout", layout if out_layout is None else out_layout, IS_PLANAR)
    out_dtype = None if out_dtype is None else dtype_name("out_dtype", out_dtype, DTYPES)
    statistics = _numbers("mean", mean), _numbers("std", std)
    _check_units(x, *statistics)
    return layout, out_dtype, out_layout, *statistics


def size_pair(size: Any) -> tuple[Any, Any]:
    try:
        height, width = size
    except (TypeError, ValueError):
        raise TypeError(f"size must be a pair (height, width): {size!r}") from None
    return height, width


def _numbers(name: str, given: Any) -> tuple[float, ...] | None:
    if given is None:
        return None
    try:
        numbers = tuple(np.asarray(given, "float64").ravel().tolist())
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number, or one for each channel: {given!r}") from None
    if not numbers or not all(map(math.isfinite, numbers)) or (name == "std" and 0 in numbers):
        raise ValueError(f"{name} must be finite{' and not 0' * (name == 'std')}: {given!r}")
    return numbers


def _default_layout(x: Any) -> str:
    shape = declared(x)[0]
    if len(shape) > 2 and shape[-3] in COLOURS and min(shape[-2:]) > CHANNELS_USUAL:
        raise ValueError(f'x looks channels-first: {list(shape)}. Pass layout="NCHW" or "NHWC"')
    return "NHWC"


def _check_units(x: Any, mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
    are_fractions = mean and std and all(0 < n < 1 for n in (*mean, *std))
    if are_fractions and "int" in str(dtype := declared(x)[1]):
        raise ValueError(
            f"mean and std are for pixels from 0 to 1, but x is {dtype}: give them in its units, "
            "such as 255 times as large"
        )
