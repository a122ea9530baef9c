"""The operators whose attributes Relay and Relax spell alike, as nodes of a network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...core.extents import same
from ...ir import Index, compat
from ...network import arithmetic, movement, operators
from ...network.arithmetic import apply
from ...network.graph import Node, UnplannableError
from ...network.movement import relaid, reshape, static
from ...ops.layers.base import Window
from .reader import Reading

# From the attributes, and the nodes of all the arguments.
type Translation = Callable[..., Reading]


def integers(values: Any) -> list[int]:
    return [int(value) for value in values]


def plain(function: Callable[..., Reading]) -> Translation:
    """The translation of an operator without attributes."""
    return lambda attrs, *inputs: function(*inputs)


def channels_last(x: Node, layout: str, result_layout: str, make: Callable[[Node], Node]) -> Node:
    return relaid(make(relaid(x, str(layout), "NHWC")), "NHWC", str(result_layout or layout))


def _windows(sizes: Sequence[Index], attrs: Any) -> list[Window]:
    strides, dilations, padding = (
        integers(n) * 4 for n in (attrs.strides, attrs.dilation, attrs.padding)
    )
    return [
        Window(static(sizes[i]), strides[i], dilations[i], padding[i], padding[i + 2])
        for i in (0, 1)
    ]


def _conv(attrs: Any, x: Node, weights: Node) -> Node:
    kernel, groups = relaid(weights, str(attrs.kernel_layout), "HWIO"), int(attrs.groups)
    if groups > 1 and same(kernel.shape[3], groups) and _is_multiplier(attrs, x):
        kernel = reshape(movement.permute(kernel, [0, 1, 3, 2]), [*kernel.shape[:2], 1, -1])
    make = partial(
        operators.conv, weights=kernel, windows=_windows(kernel.shape, attrs), groups=groups
    )
    return channels_last(x, attrs.data_layout, attrs.out_layout, make)


def _is_multiplier(attrs: Any, x: Node) -> bool:
    """Relay's depthwise weights may be [channels, multiplier] in place of [outputs, 1]."""
    return same(x.shape[str(attrs.data_layout).find("C")], int(attrs.groups))


def _conv_transpose(attrs: Any, x: Node, weights: Node) -> Node:
    kernel, extra = (
        relaid(weights, str(attrs.kernel_layout), "HWIO"),
        integers(attrs.output_padding) * 2,
    )
    settings = kernel, _windows(kernel.shape, attrs), int(attrs.groups), extra[:2]
    return channels_last(
        x, attrs.data_layout, attrs.out_layout, lambda x: operators.conv_transpose(x, *settings)
    )


def _pool(is_mean: bool, attrs: Any, x: Node) -> Node:
    windows = _windows(integers(attrs.pool_size), attrs)
    counted = [
        (w.before, w.after) if is_mean and attrs.count_include_pad else (0, 0) for w in windows
    ]
    if attrs.ceil_mode:  # in Relax, no window starts in the padding after the image
        limits = [
            w.after + w.stride if compat.HAS_RELAY else max(w.span, w.after + 1) for w in windows
        ]
        windows = [
            w._replace(after=min(w.after + w.stride, n) - 1)
            for w, n in zip(windows, limits, strict=True)
        ]
    make = partial(operators.mean_pool, counted=counted) if is_mean else operators.max_pool
    return channels_last(x, attrs.layout, attrs.out_layout, lambda x: make(x, windows))


def adaptive_pool(function: str, attrs: Any, x: Node) -> Node:
    if not (size := integers(getattr(attrs, "output_size", [1]) or ()) * 2):
        raise UnplannableError("it has no size")
    make = partial(operators.adaptive_pool, function, size=size[:2])
    return channels_last(x, attrs.layout, attrs.out_layout, make)


def resize(
    x: Node, size: Sequence[Index], layout: str, method: str, coordinates: str, rounding: str
) -> Node:
    if method not in ("nearest_neighbor", "linear", "bilinear"):
        raise UnplannableError(f"its method is {method}")
    rounding = rounding or ("round" if coordinates == "align_corners" else "floor")
    if rounding == "round" and compat.HAS_RELAY:  # Relax rounds ties to even
        rounding = "round_prefer_ceil"
    settings = size, str(coordinates), str(rounding) if method == "nearest_neighbor" else None
    return channels_last(x, layout, layout, lambda x: operators.resize(x, *settings))


def resize2d(attrs: Any, x: Node, size: Sequence[Index]) -> Node:
    modes = attrs.method, attrs.coordinate_transformation_mode, attrs.rounding_method
    return resize(x, size, attrs.layout, *modes)


def reduced_axes(attrs: Any, x: Node) -> list[int]:
    axes = [axis % x.rank for axis in integers(range(x.rank) if attrs.axis is None else attrs.axis)]
    if getattr(attrs, "exclude", False):
        axes = [axis for axis in range(x.rank) if axis not in axes]
    if not axes:
        raise UnplannableError("it reduces no axis")
    return axes


def _reduce(function: str, attrs: Any, x: Node) -> Node:
    return arithmetic.reduce(function, x, reduced_axes(attrs, x), bool(attrs.keepdims))


def affine(attrs: Any, scale: Node, shift: Node) -> tuple[Node | None, Node | None]:
    return scale if attrs.scale else None, shift if attrs.center else None


def batch_norm(attrs: Any, x: Node, scale: Node, shift: Node, *moments: Node) -> Reading:
    if getattr(attrs, "training", False):
        raise UnplannableError("it is in training mode")
    mean, spread = moments
    settings = *affine(attrs, scale, shift), mean, spread, float(attrs.epsilon)
    return [arithmetic.batch_norm(x, int(attrs.axis), *settings), *moments]


def transpose(attrs: Any, x: Node) -> Node:
    return movement.permute(
        x, [axis % x.rank for axis in integers(attrs.axes or range(x.rank)[::-1])]
    )


def _squeeze(attrs: Any, x: Node) -> Node:
    if attrs.axis is None:
        return reshape(x, [n for n in map(static, x.shape) if n != 1])
    gone = {axis % x.rank for axis in integers(attrs.axis) if static(x.shape[axis]) == 1}
    return reshape(x, [n for axis, n in enumerate(x.shape) if axis not in gone])


def _split(attrs: Any, x: Node) -> Reading:
    cuts = attrs.indices_or_sections
    parts = movement.split(
        x, int(attrs.axis), integers(cuts) if hasattr(cuts, "__len__") else int(cuts)
    )
    return parts[0] if len(parts) == 1 and not compat.HAS_RELAY else parts


def pad(x: Node, amounts: Sequence[Sequence[int]], mode: str, filler: float) -> Node:
    if mode not in ("constant", "reflect"):
        raise UnplannableError(f"its mode is {mode}")
    return movement.pad(x, amounts, filler if mode == "constant" else None)


def leaky_relu(attrs: Any, x: Node) -> Node:
    return arithmetic.leaky_relu(x, float(attrs.alpha))


def _prelu(attrs: Any, x: Node, slopes: Node) -> Node:
    return arithmetic.leaky_relu(
        x, movement.with_rank(reshape(slopes, [-1]), x.rank, int(attrs.axis))
    )


_FUNCTIONS = "add subtract multiply maximum minimum abs sqrt exp log tanh erf sigmoid"

TRANSLATIONS: dict[str, Translation] = {
    **{name: plain(partial(apply, name)) for name in _FUNCTIONS.split()},
    "divide": plain(arithmetic.divide),
    "negative": plain(partial(arithmetic.multiply, -1)),
    "power": plain(arithmetic.power),
    "rsqrt": plain(arithmetic.rsqrt),
    "nn.relu": lambda _, x: apply("maximum", x, 0),
    "nn.prelu": _prelu,
    "nn.softmax": lambda attrs, x: arithmetic.softmax(x, int(attrs.axis)),
    "nn.log_softmax": lambda attrs, x: arithmetic.softmax(x, int(attrs.axis), is_log=True),
    "nn.batch_norm": batch_norm,
    "nn.conv2d": _conv,
    "nn.conv2d_transpose": _conv_transpose,
    "nn.max_pool2d": partial(_pool, False),
    "nn.avg_pool2d": partial(_pool, True),
    "nn.adaptive_avg_pool2d": partial(adaptive_pool, "mean"),
    "nn.batch_flatten": lambda _, x: reshape(x, [x.shape[0], -1]),
    "sum": partial(_reduce, "sum"),
    "mean": partial(_reduce, "mean"),
    "max": partial(_reduce, "maximum"),
    "split": _split,
    "squeeze": _squeeze,
    "stack": lambda attrs, parts: movement.stack(parts, int(attrs.axis or 0)),
}
