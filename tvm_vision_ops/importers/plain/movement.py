"""Nodes that only move elements."""

from __future__ import annotations

import numpy as np

from .tensors import Call, Rule, Tensor


def _pad(call: Call) -> list[Tensor] | None:
    """The modes that copy elements, where they wrap, crop or name their axes."""
    x, mode, amounts = call[0], call.attributes.get("mode", "constant"), call.optional(1)
    named = call.optional(3)
    if amounts is not None and amounts.array is not None and not amounts.array.any():
        return [x]
    if mode == "constant" or amounts is None or amounts.array is None:
        return None
    if mode != "wrap" and named is None and (amounts.array >= 0).all():
        return None
    axes = range(x.rank) if named is None else named.numbers("axes")
    for axis, before, after in zip(axes, *amounts.array.reshape(2, -1).tolist(), strict=True):
        if before or after:
            length = call[0].extent(axis) + min(before, 0) + min(after, 0)
            i = (length + max(before, 0) + max(after, 0)).arange() - max(before, 0)
            if mode == "edge":
                i = i.clip(0, length - 1)
            else:
                period = length if mode == "wrap" else (length * 2 - 2).maximum(1)
                i = i + period * max(before, 0)
                i = i - i / period * period
                i = i if mode == "wrap" else i.minimum(period - i)
            x = x.take(i - min(before, 0), axis)
    return [x]


def _one_hot(call: Call) -> list[Tensor]:
    indices, depth = call[0].astype("int64"), call[1].astype("int64").reshape([1]).take(0)
    rank, values = call[0].rank, call[2]
    axis = call.attributes.get("axis", -1) % (rank + 1)
    shape = [call[0].extent(n) for n in range(rank)]
    hot = indices.where(indices < 0, indices + depth).reshape([*shape[:axis], 1, *shape[axis:]])
    is_hot = hot.equals(depth.arange().reshape([-1] + [1] * (rank - axis)))
    return [values.take(0).where(is_hot, values.take(1))]


def _depth_to_space(call: Call) -> list[Tensor] | None:
    """A transposition, for dynamic extents, which Relay's own cannot take."""
    x, side = call[0], call.attributes["blocksize"]
    if x.is_static:
        return None
    channels, rows, columns = x.extent(1) / side**2, x.extent(2), x.extent(3)
    parts: list[Tensor | int]
    if call.attributes.get("mode", "DCR") == "DCR":
        parts, order = [side, side, channels], [0, 3, 4, 1, 5, 2]
    else:
        parts, order = [channels, side, side], [0, 1, 4, 2, 5, 3]
    blocks = x.reshape([0, *parts, rows, columns]).apply("Transpose", perm=order)
    return [blocks.reshape([0, channels, rows * side, columns * side])]


def _space_to_depth(call: Call) -> list[Tensor] | None:
    """A transposition, for dynamic extents and for the order CRD, which neither host knows."""
    x, side, is_usual = call[0], call.attributes["blocksize"], call.attributes.get("mode") != "CRD"
    if x.is_static and is_usual:
        return None
    rows, columns = x.extent(2) / side, x.extent(3) / side
    order = [0, 3, 5, 1, 2, 4] if is_usual else [0, 1, 3, 5, 2, 4]
    blocks = x.reshape([0, 0, rows, side, columns, side]).apply("Transpose", perm=order)
    return [blocks.reshape([0, x.extent(1) * side**2, rows, columns])]


def _unsqueeze(call: Call) -> None:
    """Relay needs a vector of axes, of which none is negative."""
    named = call.optional(1)
    given = call.attributes.get("axes") if named is None else named.array
    if given is None or call[0].shape is None:
        return
    axes = sorted(int(axis) % (call[0].rank + np.size(given)) for axis in np.ravel(given))
    if named is None:
        call.set(axes=axes)
    elif axes != given.tolist():
        call.substitute({1: call.constant(axes, "int64")})


def _split(call: Call) -> list[Tensor] | None:
    return [call[0]] if len(call.node.outputs) == 1 else None


RULES: dict[str, Rule] = {
    "DepthToSpace": _depth_to_space,
    "OneHot": _one_hot,
    "Pad": _pad,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Unsqueeze": _unsqueeze,
}
