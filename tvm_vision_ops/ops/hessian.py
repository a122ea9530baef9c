"""hessian and conv2d_hessian: 2 XᵀX / rows, where the rows of X are a layer's inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from .. import ir
from ..core import stages
from ..core.operands import FLOATS, Shape, SignatureError, Spec, Tensor, integer
from ..core.operator import Call, Regular, Requirement
from ..core.registry import public
from ..ir import Index, Memory, Value

Pair = Sequence[int]  # (down, across)


class Sweep(NamedTuple):
    """How a kernel moves along one axis of an image."""

    size: Any
    taps: int
    stride: int
    dilation: int
    before: int  # padding, as is `after`
    after: int

    @property
    def slack(self) -> Any:
        return self.size + self.before + self.after - (self.taps - 1) * self.dilation - 1

    @property
    def stops(self) -> Any:
        return self.slack // self.stride + 1

    def place(self, stop: Index, tap: Index) -> Any:
        return stop * self.stride + tap * self.dilation - self.before


class Geometry(NamedTuple):
    images: Any
    down: Sweep
    across: Sweep
    channels: Any
    groups: int

    @property
    def rows(self) -> Any:
        return self.images * self.down.stops * self.across.stops

    @property
    def taps(self) -> int:
        return self.down.taps * self.across.taps

    @property
    def depth(self) -> Any:
        """The channels of a group."""
        return self.channels // self.groups if self.groups > 1 else self.channels

    @property
    def width(self) -> Any:
        return self.depth * self.taps


@dataclass(frozen=True, eq=False)
class Hessian(Regular):
    """The dense form is the convolution of images of one pixel."""

    name = "hessian"
    operands: ClassVar[tuple[Tensor, ...]] = (Tensor("x", FLOATS),)

    @property
    def is_planar(self) -> bool:
        return False

    def geometry(self, shape: Sequence[Any]) -> Geometry:
        point = Sweep(1, 1, 1, 1, 0, 0)
        return Geometry(math.prod(shape[:-1]), point, point, shape[-1], 1)

    def compute(self, args: Sequence[Any], result: Spec) -> Any:
        x, shape = args[0], stages.shape_of(args[0])
        geometry = self.geometry(shape)
        rows, down, across = ir.as_value(geometry.rows), geometry.down, geometry.across

        def element(group: Index, row: Value, column: Value) -> Value:
            """An element of X, which is never built: this is im2col."""
            channel, tap = group * geometry.depth + column // geometry.taps, column % geometry.taps
            line = row // across.stops
            y = down.place(line % down.stops, tap // across.taps)
            z = across.place(row % across.stops, tap % across.taps)
            inside = ir.clamp(y, 0, down.size - 1), ir.clamp(z, 0, across.size - 1)
            given = stages.read(x, *self.coordinates(shape, line // down.stops, *inside, channel))
            return ir.select((y == inside[0]) & (z == inside[1]), given.astype("float64"), 0)

        def term(*position: Value) -> Value:
            group, i, j, row = [ir.constant(0), *position][-4:]
            low, high = (element(group, row, pick(i, j)) for pick in (ir.minimum, ir.maximum))
            return low * (2 / ir.maximum(rows, 1).astype("float64")) * high

        totals = stages.sums("products", result.shape, {"row": rows}, term, "float64")

        def rounded(*at: Value) -> Value:  # Relax leaves a sum of no terms unwritten
            return ir.select(rows > 0, stages.read(totals, *at), 0).astype(result.dtype)

        return stages.stage(self.name, result.shape, rounded)

    def coordinates(self, shape: Sequence[Value], *at: Value) -> list[Value]:
        """Where (image, y, x, channel) lies in the input."""
        image, *_, channel = at
        return [
            *(image // math.prod(shape[n + 1 : -1]) % shape[n] for n in range(len(shape) - 1)),
            channel,
        ]

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        if not args[0].shape:
            raise SignatureError("x must have at least one axis")
        return iter(())

    def shapes(self, args: Sequence[Any]) -> tuple[Shape, ...]:
        geometry = self.geometry(args[0].shape)
        return ((geometry.groups, geometry.width, geometry.width)[geometry.groups == 1 :],)

    def dtypes(self, args: Sequence[Any]) -> tuple[str, ...]:
        return (max("float32", args[0].dtype, key=ir.bits_of),)


@dataclass(frozen=True, eq=False)
class Conv2dHessian(Hessian):
    kernel_size: Pair
    stride: Pair
    padding: Sequence[int]  # top, left, bottom, right
    dilation: Pair
    groups: int
    layout: str

    name = "conv2d_hessian"
    operands = (Tensor("x", FLOATS, (("N", "H or C", "W or H", "C or W"),)),)

    @property
    def is_planar(self) -> bool:
        return self.layout == "NCHW"

    def geometry(self, shape: Sequence[Any]) -> Geometry:
        images, height, width, channels = (shape[self.layout.index(axis)] for axis in "NHWC")
        down, across = (
            Sweep(size, self.kernel_size[i], self.stride[i], self.dilation[i], *self.padding[i::2])
            for i, size in enumerate((height, width))
        )
        return Geometry(images, down, across, channels, self.groups)

    def coordinates(self, shape: Sequence[Value], *at: Value) -> list[Value]:
        return [at["NHWC".index(axis)] for axis in self.layout]

    def requirements(self, args: Sequence[Any]) -> Iterator[Requirement]:
        geometry = self.geometry(args[0].shape)
        yield geometry.channels % self.groups == 0, "groups must divide the channels of x"
        for sweep in (geometry.down, geometry.across):
            yield sweep.slack >= 0, "kernel_size, once dilated, is larger than x with its padding"


class Column(NamedTuple):
    channel: Value
    down: Value  # taps
    across: Value


class Patches:
    """One call. X is never built: its columns are in (channel, tap down, tap across) order."""

    def __init__(self, operator: Hessian, x: Memory, out: Memory) -> None:
        self.geometry = geometry = operator.geometry(x.shape)
        self.is_planar, self.groups = operator.is_planar, geometry.groups
        self.rows, self.width = ir.as_value(geometry.rows), ir.as_value(geometry.width)
        sides = geometry.down.size, geometry.across.size
        image = (geometry.channels, *sides) if self.is_planar else (*sides, geometry.channels)
        self.x = x.reshape(geometry.images, *image)
        self.out = out.reshape(self.groups, self.width, self.width)

    def gain(self) -> Value:
        """A power of two by which X is multiplied first, so that no sum exceeds the result."""
        rows = ir.let(ir.maximum(self.rows, 1).astype("float32"))
        exponent = (ir.let(rows.view("uint32")) >> 23) - 127  # the logarithm, rounded down
        bits = ir.let(127 - (exponent + 1 >> 1) << 23)
        return ir.let(ir.let(bits.view("float32")).astype(self.out.dtype))

    def scale(self) -> Value:
        """The factor from sums under the `gain` to the result, which is zero with no rows."""
        gain = ir.let(self.gain().astype("float64"))
        return ir.let(2 / ir.let(ir.maximum(self.rows, 1).astype("float64")) / ir.let(gain * gain))

    def column(self, group: Value, index: Value) -> Column:
        taps, across = self.geometry.taps, self.geometry.across.taps
        channel, tap = group * self.geometry.depth + index // taps, ir.let(index % taps)
        return Column(*map(ir.let, (channel, tap // across, tap % across)))

    def corner(self, row: Value) -> tuple[Value, Value, Value]:
        """The image of a row's patch, and where in it that starts, perhaps in the padding."""
        down, across = self.geometry.down, self.geometry.across
        line = ir.let(row // across.stops)
        y, x = down.place(line % down.stops, 0), across.place(row % across.stops, 0)
        return ir.let(line // down.stops), ir.let(y), ir.let(x)

    def offset(self, image: Index, y: Value, x: Value, channel: Index) -> Value:
        """The offset of an element of the images. It is linear in each coordinate."""
        place = (channel, y, x) if self.is_planar else (y, x, channel)
        offset = ir.as_value(image)
        for extent, coordinate in zip(self.x.shape[1:], place, strict=True):
            offset = offset * extent + coordinate
        return ir.let(offset)


def _integers(name: str, given: Any, lengths: tuple[int, ...], least: int) -> tuple[int, ...]:
    numbers = tuple(integer(name, n) for n in (given if hasattr(given, "__len__") else [given]))
    if len(numbers) not in lengths or not all(least <= n < 2**31 for n in numbers):
        counts = " or ".join(map(str, lengths))
        raise ValueError(f"{name} must be {counts} integers from {least} to 2^31 - 1: {given!r}")
    return numbers * (lengths[-1] // len(numbers))


@public(lambda shape, dtype: {"x": Spec(shape, dtype)})
def hessian(x: Any) -> Call:
    """2 XᵀX / rows, where X is `x` with all axes but the last flattened into rows.

    The result is exactly symmetric, and zero if there are no rows. It is float32, or float64 if
    `x` is.
    """
    return Hessian.shared(), (x,)


@public(lambda shape, dtype: {"x": Spec(shape, dtype), "kernel_size": 3, "padding": 1})
def conv2d_hessian(
    x: Any,
    kernel_size: Any,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    layout: str | None = None,
) -> Call:
    """The `hessian` of the patches that a convolution sees, zero padding included.

    The columns are in (channel, ky, kx) order, as in torch's `unfold`. With several groups the
    result is [groups, d, d]. `padding` may also be (top, left, bottom, right). `layout` is NHWC
    by default, but must be given for a torch tensor.
    """
    if layout is None and any(kind.__module__ == "torch" for kind in type(x).__mro__):
        raise ValueError('give the layout of a torch tensor: layout="NCHW" or "NHWC"')
    layout = "NHWC" if layout is None else layout
    if layout not in ("NHWC", "NCHW"):
        raise ValueError(f"layout must be NHWC or NCHW: {layout!r}")
    operator = Conv2dHessian.shared(
        _integers("kernel_size", kernel_size, (1, 2), 1),
        _integers("stride", stride, (1, 2), 1),
        _integers("padding", padding, (1, 2, 4), 0),
        _integers("dilation", dilation, (1, 2), 1),
        *_integers("groups", groups, (1,), 1),
        layout,
    )
    return operator, (x,)
