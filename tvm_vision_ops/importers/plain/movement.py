"""Nodes that only move elements."""

from __future__ import annotations

from .tensors import Call, Rule, Tensor


def _pad(call: Call) -> list[Tensor] | None:
    """The modes that copy elements, where they wrap, crop or name their axes."""
    x, mode, amounts = call[0], call.attributes.get("mode", "constant"), call.optional(1)
    named = call.optional(3)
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


RULES: dict[str, Rule] = {"OneHot": _one_hot, "Pad": _pad}
