"""Relay's operators, as nodes of a network."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ....core.extents import same
from ....ir import Index
from ....network import arithmetic, movement, operators
from ....network.arithmetic import scaled
from ....network.graph import Node, UnplannableError
from ....network.movement import permute, reshape, static
from ...layers import calls
from ...layers.calls import Translation, affine, integers


def _product(flips: Sequence[Any], *factors: Node) -> Node:
    def flipped(x: Node, is_flipped: Any) -> Node:
        return permute(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if is_flipped else x

    if any(x.rank < 2 for x in factors):
        raise UnplannableError("a factor is a vector")
    return operators.matmul(*map(flipped, factors, flips))


def _matmul(attrs: Any, a: Node, b: Node) -> Node:
    return _product((attrs.transpose_a, attrs.transpose_b), a, b)


def _reshape(attrs: Any, x: Node, wanted: Sequence[Index] | None = None) -> Node:
    """0 copies an extent, -2 copies the rest, -3 merges two, and -4 splits one."""
    own, codes, shape = (
        list(x.shape),
        iter(integers(attrs.newshape) if wanted is None else wanted),
        list[Index](),
    )
    for code in codes:
        count = 2 if same(code, -3) else len(own) if same(code, -2) else 1
        taken, own = own[:count], own[count:]
        if same(code, -4):
            first, second = next(codes), next(codes)
            shape += [taken[0] // (-first * second) if same(n, -1) else n for n in (first, second)]
        elif same(code, -3):
            shape.append(taken[0] * taken[1])
        else:
            shape += taken if same(code, -2) or (same(code, 0) and not attrs.allowzero) else [code]
    return reshape(x, shape)


def _expand_dims(attrs: Any, x: Node) -> Node:
    axis = int(attrs.axis) % (x.rank + 1)
    return reshape(x, [*x.shape[:axis], *[1] * int(attrs.num_newaxis), *x.shape[axis:]])


def _strided_slice(attrs: Any, x: Node) -> Node:
    if attrs.slice_mode != "end":
        raise UnplannableError("it slices by sizes")
    steps = integers(attrs.strides or ()) + [1] * x.rank
    for axis, *cut in zip(
        integers(attrs.axes or range(x.rank)),
        integers(attrs.begin),
        integers(attrs.end),
        steps,
        strict=False,
    ):
        x = movement.sliced(x, axis, *cut)
    return x


def _take(attrs: Any, x: Node, indices: Any) -> Node:
    if (
        attrs.axis is None
        or int(attrs.batch_dims)
        or not all(isinstance(n, int) for n in indices.flat)
    ):
        raise UnplannableError("its indices are no slice")
    return movement.take(x, indices, int(attrs.axis))


def _pad(attrs: Any, x: Node, filler: Any) -> Node:
    return calls.pad(x, list(map(integers, attrs.pad_width)), str(attrs.pad_mode), filler)


def _upsampling(attrs: Any, x: Node) -> Node:
    layout, scales = str(attrs.layout), (attrs.scale_h, attrs.scale_w)
    if any(scale % 1 for scale in scales):
        raise UnplannableError("it scales by a fraction")
    size = [x.shape[layout.find(axis)] * int(n) for axis, n in zip("HW", scales, strict=True)]
    coordinates = "align_corners" if attrs.align_corners else "asymmetric"
    return calls.resize(x, size, layout, attrs.method, coordinates, "")


def _layer_norm(attrs: Any, x: Node, *weights: Node) -> Node:
    axis = int(attrs.axis) % x.rank
    return scaled(arithmetic.normalize(x, [axis], attrs.epsilon), axis, *affine(attrs, *weights))


def _group_norm(attrs: Any, x: Node, *weights: Node) -> Node:
    axis = int(attrs.axis)
    groups = int(getattr(attrs, "num_groups", 0)) or static(x.shape[axis])
    return scaled(
        arithmetic.group_norm(x, axis, groups, attrs.epsilon), axis, *affine(attrs, *weights)
    )


def _variance(attrs: Any, x: Node, mean: Node) -> Node:
    if attrs.unbiased:
        raise UnplannableError("it is unbiased")
    return arithmetic.variance(x, calls.reduced_axes(attrs, x), bool(attrs.keepdims), mean)


def _depth_to_space(attrs: Any, x: Node) -> Node:
    settings = int(attrs.block_size), attrs.mode == "DCR"
    return calls.channels_last(
        x, attrs.layout, "", lambda x: operators.depth_to_space(x, *settings)
    )


TRANSLATIONS: dict[str, Translation] = calls.TRANSLATIONS | {
    "cast": lambda _, x: x,
    "clip": lambda attrs, x: arithmetic.clip(x, attrs.a_min, attrs.a_max),
    "concatenate": lambda attrs, parts: movement.concat(parts, int(attrs.axis)),
    "copy": lambda _, x: x,
    "dyn.image.resize2d": lambda attrs, x, size, _: calls.resize2d(attrs, x, list(size)),
    "dyn.reshape": lambda attrs, x, shape: _reshape(attrs, x, list(shape)),
    "expand_dims": _expand_dims,
    "image.resize2d": lambda attrs, x: calls.resize2d(attrs, x, integers(attrs.size)),
    "layout_transform": lambda a, x: movement.relaid(x, str(a.src_layout), str(a.dst_layout)),
    "nn.adaptive_max_pool2d": partial(calls.adaptive_pool, "maximum"),
    "nn.batch_matmul": _matmul,
    "nn.bias_add": lambda attrs, x, bias: scaled(x, int(attrs.axis), None, bias),
    "nn.dense": lambda _, x, weights: _product((False, True), x, weights),
    "nn.depth_to_space": _depth_to_space,
    "nn.dropout": lambda _, x: [x],
    "nn.global_avg_pool2d": partial(calls.adaptive_pool, "mean"),
    "nn.global_max_pool2d": partial(calls.adaptive_pool, "maximum"),
    "nn.group_norm": _group_norm,
    "nn.instance_norm": _group_norm,
    "nn.layer_norm": _layer_norm,
    "nn.leaky_relu": calls.leaky_relu,
    "nn.matmul": _matmul,
    "nn.pad": _pad,
    "nn.upsampling": _upsampling,
    "reshape": _reshape,
    "strided_slice": _strided_slice,
    "take": _take,
    "transpose": calls.transpose,
    "variance": _variance,
}
