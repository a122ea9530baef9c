"""deform_conv2d: a convolution in which each tap, at each position, is moved by an offset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ... import ir
from ...core import stages
from ...core.operands import FLOATS, Shape, Spec, Tensor, pair
from ...core.operator import Call, Requirement
from ...core.registry import public
from ...ir import Value
from ..detection.geometry import working_type
from . import taps
from .base import Sampling
from .taps import Tap


@dataclass(frozen=True, eq=False)
class DeformConv(Sampling):
    stride: Sequence[int]
    padding: Sequence[int]  # top, left, bottom, right
    dilation: Sequence[int]
    starts_at_zero: bool = False  # as in Relay, a tap before the first pixel is zero, however near
    layout: str = "NCHW"  # `offset` and `mask` are channels-first in either

    name = "deform_conv2d"

    @property
    def operands(self) -> tuple[Tensor, ...]:  # type: ignore[override]
        return (
            Tensor("x", FLOATS, (self.in_layout("batch", "height", "width", "channels"),)),
            Tensor("offset", FLOATS, (("batch", "offsets", "rows", "columns"),)),
            Tensor("weight", FLOATS, (("outputs", "inputs", "kernel height", "kernel width"),)),
            Tensor("bias", FLOATS, (("outputs",),), optional=True),
            Tensor("mask", FLOATS, (("batch", "masks", "rows", "columns"),), optional=True),
        )

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        yield from super().requirements(args)
        _, *sides, channels = self.channels_last(args[0].shape)
        offset, (outputs, inputs, *kernel), sizes = args[1].shape, args[2].shape, Sizes(self, args)
        yield from taps.image_requirements(*sides)
        yield inputs * sizes.taps * channels > 0, "weight and x must not be empty in an image"
        yield sizes.groups * inputs == channels, "weight's inputs must divide the channels of x"
        yield sizes.groups * sizes.outputs == outputs, "the groups must divide weight's outputs"
        is_whole = sizes.offset_groups * sizes.taps * 2 == offset[1]
        yield is_whole, "offset must have two channels for each tap of each of its groups"
        is_whole = sizes.offset_groups * sizes.per_offset_group == channels
        yield is_whole, "offset's groups must divide the channels of x"
        if args[4] is not None:
            yield args[4].shape[1] * 2 == offset[1], "mask must have half of offset's channels"
        for axis, (side, count) in enumerate(zip(sides, kernel, strict=True)):
            room = side + sum(self.padding[axis::2]) - self.dilation[axis] * (count - 1) - 1
            spare = room - (offset[2 + axis] - 1) * self.stride[axis]
            fits = (spare >= 0) & (spare < self.stride[axis])
            yield fits, "offset must have the height and the width of the result"

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        return (
            self.in_layout(args[0].shape[0], args[1].shape[2], args[1].shape[3], args[2].shape[0]),
        )

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (args[0].dtype,)

    def usual_position(self, axis: int, place: Value, tap: Value) -> Value:
        """Where a tap would lie without its offset."""
        return place * self.stride[axis] + tap * self.dilation[axis] - self.padding[axis]

    def taps(self, position: Value, side: Value) -> list[Tap]:
        position = ir.let(position)
        return taps.linear(
            ir.select(position < 0, -2, position) if self.starts_at_zero else position, side
        )

    def sample(self, args: Sequence[Any], image: Value, channel: Value, *at: Value) -> Value:
        """One element of the matrix that the weights multiply. `at` is (tap, row, column)."""
        (x, offset, weight, _, mask), sizes = args, Sizes(self, args)
        tap, *position = at
        own = ir.let(channel // sizes.per_offset_group * sizes.taps + tap)
        dtype, across = working_type(str(x.dtype)), stages.shape_of(weight)[3]

        def along(axis: int, within: Value) -> list[Tap]:
            usual = ir.let(self.usual_position(axis, position[axis], within)).astype(dtype)
            moved = usual + stages.read(offset, image, own * 2 + axis, *position).astype(dtype)
            return self.taps(moved, self.channels_last(stages.shape_of(x))[1 + axis])

        corners = taps.corners(along(0, tap // across), along(1, tap % across))
        total = taps.interpolate(
            lambda y, z: stages.read(x, *self.in_layout(image, y, z, channel)), corners
        )
        if mask is None:
            return total
        return total * stages.read(mask, image, own, *position).astype(dtype)

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        (x, _, weight, bias, _), sizes = args, Sizes(self, args)
        dtype, across = working_type(result.dtype), stages.shape_of(weight)[3]
        images, rows, columns, _ = self.channels_last(result.shape)
        shape = images, self.channels_last(stages.shape_of(x))[3], sizes.taps, rows, columns
        samples = stages.stage("samples", shape, lambda *at: self.sample(args, *at))

        def term(*at: Value) -> Value:
            (image, row, column, output), (own, tap) = self.channels_last(at[:4]), at[4:]
            channel = ir.let(output // sizes.outputs * sizes.inputs + own)
            factor = stages.read(weight, output, own, tap // across, tap % across).astype(dtype)
            return stages.read(samples, image, channel, tap, row, column) * factor

        over = {"input": sizes.inputs, "tap": sizes.taps}
        totals = stages.sums("products", result.shape, over, term, dtype)

        def element(*at: Value) -> Value:
            total = stages.read(totals, *at)
            if bias is not None:
                total += stages.read(bias, self.channels_last(at)[3]).astype(dtype)
            return total.astype(result.dtype)

        return stages.stage(self.name, result.shape, element)


class Sizes:
    """What follows from the shapes. `inputs` and `outputs` are those of one group."""

    def __init__(self, operator: DeformConv, args: Sequence[Any]) -> None:
        x, offset, (outputs, self.inputs, height, width) = map(stages.shape_of, args[:3])
        channels = operator.channels_last(x)[3]
        self.taps, self.groups = height * width, channels // ir.maximum(self.inputs, 1)
        self.outputs = outputs // ir.maximum(self.groups, 1)
        self.offset_groups = offset[1] // ir.maximum(self.taps * 2, 1)
        self.per_offset_group = channels // ir.maximum(self.offset_groups, 1)


def from_torchvision(x: Any, weight: Any, offset: Any, mask: Any, bias: Any, *rest: Any) -> Call:
    """The call for the arguments of torchvision's native operator."""
    *window, _, _, has_mask = rest  # the groups follow from the shapes
    operator = DeformConv(window[:2], window[2:4] * 2, window[4:])
    return operator, (x, offset, weight, bias, mask if has_mask else None)


def _example(shape: tuple[int, ...], dtype: str) -> dict[str, Any]:
    batch, channels, *sides = shape
    shapes = {"x": shape, "weight": (channels, channels, 3, 3)}
    shapes |= {"offset": (batch, 18, *sides), "mask": (batch, 9, *sides)}
    return {name: Spec(own, dtype) for name, own in shapes.items()} | {"padding": 1}


@public(_example)
def deform_conv2d(
    x: Any,
    offset: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    mask: Any = None,
) -> Call:
    """Deformable convolution of NCHW images, with torchvision's arguments.

    `weight` is [outputs, channels / groups, kh, kw]. `offset` is [batch, 2 * g * kh * kw, h, w]: a
    (y, x) for each tap, in each of g groups of channels. `mask` has a factor for each of those. A
    tap whose offset is not finite is zero.
    """
    numbers = pair("stride", stride, least=1), pair("padding", padding, least=0) * 2
    operator = DeformConv.shared(*numbers, pair("dilation", dilation, least=1))
    return operator, (x, offset, weight, bias, mask)
