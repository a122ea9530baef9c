"""Elementwise functions, reductions, and the activations and normalisations that they make."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..core import extents, formulas, views
from ..core.extents import same, same_shape
from ..ops.layers import LayerNorm, Reduce, Softmax
from .graph import Node, UnplannableError, constant, derive, layer
from .movement import inverse, move_last, permute, reshape, static, unpermuted, with_rank

Operand = Node | float
_MAX_EXPANDED_ELEMENTS = 1 << 16  # of a constant that is broadcast, to pass through a reshape


def apply(function: str, *given: Operand) -> Node:
    """The result has the layout of the operand that it is likeliest to be fused with."""
    operands = [x if isinstance(x, Node) else constant(x) for x in given]
    if all(x.array is not None for x in operands):
        with np.errstate(all="ignore"):
            return constant(formulas.FUNCTIONS[function](*(x.array for x in operands)))
    operands = [with_rank(x, max(x.rank for x in operands)) for x in operands]
    shape = [extents.broadcast(each) for each in zip(*(x.shape for x in operands), strict=True)]
    leader = max(operands, key=lambda x: (x.array is None, x.size, _is_computed(x)))
    if leader.kind == "permute":
        order = leader.args[0]
        return permute(apply(function, *(permute(x, inverse(order)) for x in operands)), order)
    if leader.kind == "reshape" and same_shape(leader.shape, shape):
        inner = [_before_reshape(x, leader) for x in operands]
        if all(inner):
            return reshape(apply(function, *filter(None, inner)), shape)
    return _as_layer_norm(function, operands) or derive("apply", operands, (function,), shape)


def _is_computed(x: Node) -> bool:
    while x.kind in ("permute", "reshape"):
        (x,) = x.inputs
    return x.kind in ("layer", "apply")


def _before_reshape(x: Node, reshaped: Node) -> Node | None:
    """`x`, which broadcasts to `reshaped`, as it would to the input of that."""
    (inner,), (groups,) = reshaped.inputs, reshaped.args
    if x is reshaped:
        return inner
    if x.array is None:
        is_free = x.kind != "permute" and same_shape(x.shape, reshaped.shape)
        return (
            reshape(x, inner.shape)
            if is_free and views.groups_between(x.shape, inner.shape)
            else None
        )
    own = iter(x.shape)
    expanded, wanted = list[int](), list[int]()
    for old, new in views.partition(inner.shape, groups):
        is_uniform = all([next(own) == 1 for _ in new])  # noqa: C419
        if not is_uniform and not all(isinstance(n, int) for n in old):
            return None
        expanded += (
            [1] * len(new) if is_uniform else map(static, views.resolved(new, math.prod(old)))
        )
        wanted += [1] * len(old) if is_uniform else old
    if math.prod(expanded) > max(x.size, _MAX_EXPANDED_ELEMENTS):
        return None
    return constant(np.broadcast_to(x.array, expanded).reshape(wanted))


add, subtract, multiply = (partial(apply, name) for name in ("add", "subtract", "multiply"))


def divide(a: Operand, b: Node) -> Node:
    is_ordinary = b.array is not None and ((abs(b.array) > 1e-30) & (abs(b.array) < 1e30)).all()
    return multiply(a, apply("divide", 1, b)) if is_ordinary else apply("divide", a, b)


def rsqrt(x: Node) -> Node:
    return apply("divide", 1, apply("sqrt", x))


def power(x: Node, exponent: Node) -> Node:
    if exponent.number not in (1, 2, 3, 4) or exponent.rank > x.rank:
        raise UnplannableError("its exponent is not 1, 2, 3 or 4")
    return functools.reduce(multiply, [x] * int(exponent.number))


def clip(x: Node, low: float, high: float) -> Node:
    return apply("maximum", apply("minimum", x, high), low)


def leaky_relu(x: Node, slope: Operand) -> Node:
    return apply("where_positive", x, x, multiply(x, slope))


def gelu(x: Node) -> Node:
    return multiply(x, add(multiply(apply("erf", multiply(x, 0.5**0.5)), 0.5), 0.5))


def gelu_tanh(x: Node) -> Node:
    """(1 + tanh y) / 2 is the sigmoid of 2y."""
    cubic = multiply(x, add(multiply(multiply(x, x), 0.044715), 1))
    return multiply(x, apply("sigmoid", multiply(cubic, math.sqrt(8 / math.pi))))


def reduce(function: str, x: Node, axes: Sequence[int], keeps_axes: bool = True) -> Node:
    inner, order = unpermuted(x)
    places = sorted({order[axis] for axis in axes})
    result = permute(layer(Reduce, inner, function=function, axes=places), order)
    kept = (n for axis, n in enumerate(result.shape) if keeps_axes or order[axis] not in places)
    return reshape(result, list(kept))


def variance(
    x: Node, axes: Sequence[int], keeps_axes: bool = True, mean: Node | None = None
) -> Node:
    centred = subtract(x, mean or reduce("mean", x, axes))
    return reduce("mean", multiply(centred, centred), axes, keeps_axes)


def softmax(x: Node, axis: int, is_log: bool = False) -> Node:
    return _along_rows(x, [axis], partial(layer, Softmax, is_log=is_log))


def normalize(x: Node, axes: Sequence[int], epsilon: float) -> Node:
    """To a mean of 0 and a variance of 1."""
    inner, order = unpermuted(x)
    places = sorted(order[axis] for axis in axes)
    is_rows = len(axes) == 1 or places == list(range(x.rank - len(axes), x.rank))
    if is_rows and (len(axes) == 1 or all(isinstance(inner.shape[i], int) for i in places)):
        return permute(
            _along_rows(inner, places, partial(layer, LayerNorm, epsilon=epsilon)), order
        )
    scale = rsqrt(add(variance(x, axes), epsilon))
    return multiply(subtract(x, reduce("mean", x, axes)), scale)


def _along_rows(x: Node, axes: Sequence[int], make: Callable[[Node], Node]) -> Node:
    moved = permute(x, order := move_last(x, axes))
    kept = moved.shape[: -len(axes)]
    rows = reshape(moved, [*kept, math.prod(moved.shape[len(kept) :])])
    return permute(reshape(make(rows), moved.shape), inverse(order))


def _as_layer_norm(function: str, operands: Sequence[Node]) -> Node | None:
    """For a LayerNorm that an exporter has spelled out."""
    centred, root = operands[0], operands[-1]
    if function == "multiply" and root.applies("divide") and root.inputs[0].number == 1:
        function, root = "divide", root.inputs[1]
    if not (function == "divide" and centred.applies("subtract") and root.applies("sqrt")):
        return None
    (x, mean), (total,) = centred.inputs, root.inputs
    if not (mean.is_layer(Reduce) and total.applies("add") and len(axes := mean.args[0].axes) == 1):
        return None
    spread, epsilon = total.inputs[0], total.inputs[1].number
    is_match = mean is reduce("mean", x, axes) and spread is variance(x, axes)
    return (
        normalize(x, axes, epsilon)
        if is_match and epsilon and not same(x.shape[axes[0]], 1)
        else None
    )


def scaled(x: Node, axis: int | None, scale: Node | None, shift: Node | None) -> Node:
    """The two go along `axis`, or else along the last axes."""
    x = multiply(x, with_rank(scale, x.rank, axis)) if scale else x
    return add(x, with_rank(shift, x.rank, axis)) if shift else x


def batch_norm(
    x: Node,
    axis: int,
    scale: Node | None,
    shift: Node | None,
    mean: Node,
    spread: Node,
    epsilon: float,
) -> Node:
    factor = scaled(rsqrt(add(spread, epsilon)), None, scale, None)
    return scaled(x, axis, factor, subtract(shift or 0, multiply(mean, factor)))


def group_norm(x: Node, axis: int, groups: int, epsilon: float) -> Node:
    """Over each group of the channels along `axis`, and all other axes but the first."""
    axis %= x.rank
    others = [i for i in range(1, x.rank) if i != axis]
    size = static(x.shape[axis]) // groups

    def group_mean(y: Node) -> Node:
        means = reduce("mean", y, others) if others else y
        rows = reduce("mean", reshape(means, [x.shape[0], groups, size]), [2])
        return reshape(multiply(rows, constant(np.ones(size))), means.shape)

    centred = subtract(x, group_mean(x))
    return multiply(centred, rsqrt(add(group_mean(multiply(centred, centred)), epsilon)))
