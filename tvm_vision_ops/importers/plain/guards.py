"""Run-time checks on the inputs for which a host's kernel would stray in memory, or trap.

Each guard returns the input to put in the place of one of the node's own, or None if it needs none.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import errors
from .tensors import Call, Tensor, calls

DOMAIN = "tvo"
CHECKED = "Checked"  # a node of that domain, for the operators in `ops.checked`
IS_CHECKED = "is_checked"  # an attribute of a Gather: its indices are in range, and not negative


def insert(model: Any) -> None:
    from_shapes: set[Any] = set()  # the hosts follow these as formulas, which a guard would hide
    for call in calls(model):
        known = (x.array is not None or x.value in from_shapes for x in call.inputs)
        if call.kind in ("Shape", "Size") or (call.inputs and all(known)):
            from_shapes.update(call.node.outputs)
        elif call.kind in _GUARDS and not call.is_final:
            place, guard = _GUARDS[call.kind]
            given = call.optional(place)
            if given is None or (given.value in from_shapes and call.kind not in _INDEXING):
                continue
            with errors.naming(call.name, call.kind):
                checked = guard(call, given)
            if checked is not None:
                call.substitute({place: checked})
                model.opset_imports[DOMAIN] = 1


def _checked(x: Tensor, other: Tensor, problem: str, *, of_indices: bool = False) -> Tensor:
    """`other` says which elements are faults, or for indices, how long the axes are."""
    message = f"{x.call.kind}: {problem}"
    result = x.apply(CHECKED, other, message=message, of_indices=int(of_indices))
    x.call.made[-1].domain = DOMAIN
    return result


def _along_axis(call: Call, indices: Tensor) -> Tensor | None:
    return _indices(call, [call.attributes.get("axis", 0)])


def _coordinates(call: Call, indices: Tensor) -> Tensor | None:
    first, depth = call.attributes.get("batch_dims", 0), (indices.shape or [None])[-1]
    if depth is None:
        raise NotImplementedError("the last extent of the indices must be static")
    return _indices(call, list(range(first, first + depth)))


def _indices(call: Call, axes: list[int]) -> Tensor | None:
    """Negative ones also come to count from the end, which only Gather does on both hosts."""
    x, known = call[0], call[1].array
    lengths: list[Any] = [x.shape and x.shape[axis] for axis in axes]
    if known is not None and None not in lengths:
        least = [-n if call.kind == "Gather" else 0 for n in lengths]
        if ((known >= least) & (known < lengths)).all():
            return None
    if call.kind == "Gather":
        call.set(**{IS_CHECKED: 1})
    extents = x.extents().take(axes) if None in lengths else call.constant(lengths, "int64")
    return _checked(call[1], extents, "an index is out of range", of_indices=True)


def _divisor(call: Call, b: Tensor) -> Tensor | None:
    a = call[0]
    if b.dtype.kind not in "iu" or (b.array is not None and b.array.all()):
        return None
    if b.dtype.kind == "i":  # the quotient of the lowest integer by -1 wraps, and must not trap
        # Both hosts' simplifiers overflow on a comparison with that integer.
        is_lowest = a.apply("BitwiseXor", a.like(np.iinfo(a.dtype).min)).equals(0)
        b = b.where(is_lowest & b.equals(-1), 1)
    return _checked(b, b.equals(0), "an integer is divided by zero")


def _count(call: Call, count: Tensor) -> Tensor | None:
    length = call[0].extent(call.attributes.get("axis", -1))
    if count.array is not None and length.array is not None and 0 <= count.array <= length.array:
        return None
    return _checked(count, (count < 0) | (count > length), "k is not within the axis")


def _new_shape(call: Call, shape: Tensor) -> Tensor | None:
    rank = None if call[0].shape is None else call[0].rank
    if shape.array is not None or rank is None or not (shape.shape and shape.shape[0]):
        return None
    size, extents = call[0].extents().reduce("Prod", 0), shape
    if rank and not call.attributes.get("allowzero"):
        own = call[0].extents().take(np.arange(shape.shape[0]).clip(0, rank - 1).tolist())
        extents = shape.where(shape.equals(0), own)
    open_count, given = (extents < 0).astype("int64").sum(0), extents.apply("Abs").reduce("Prod", 0)
    taken = given.where(open_count.equals(1), size / given.maximum(1) * given)
    faults = (extents < -1) | (open_count > 1) | (taken < size) | (taken > size)
    return _checked(shape, faults, "the shape does not fit the tensor")


def _sizes(call: Call, sizes: Tensor) -> Tensor | None:
    return None if sizes.array is not None else _checked(sizes, sizes < 0, "a size is negative")


def _step(call: Call, step: Tensor) -> Tensor | None:
    return None if step.array else _checked(step, step.equals(0), "the step is zero")


def _lengths(call: Call, lengths: Tensor) -> Tensor:
    faults = (lengths < 0) | (lengths > call[0].extent(call.attributes.get("time_axis", 0)))
    return _checked(lengths, faults, "a length is not within the axis")


# For each kind of node: the place of the input, and its guard.
type _Guards = dict[str, tuple[int, Callable[[Call, Tensor], Tensor | None]]]
_INDEXING: _Guards = {
    **dict.fromkeys(("Gather", "GatherElements", "Scatter", "ScatterElements"), (1, _along_axis)),
    **dict.fromkeys(("GatherND", "ScatterND"), (1, _coordinates)),
}
_GUARDS: _Guards = _INDEXING | {
    "ConstantOfShape": (0, _sizes),
    "Div": (1, _divisor),
    "Expand": (1, _sizes),
    "Mod": (1, _divisor),
    "Range": (2, _step),
    "Reshape": (1, _new_shape),
    "ReverseSequence": (1, _lengths),
    "Tile": (1, _sizes),
    "TopK": (1, _count),
}
