"""Makes an index that is out of range an error at run time, where the hosts wrap, clip or stray."""

from __future__ import annotations

from typing import Any

import onnx_ir

from .tensors import Call, Tensor

DOMAIN = "tvo"
# A node of that domain. It returns its input if that is all zeros, and otherwise raises.
REQUIRE_ZEROS = "RequireZeros"
_ALONG_AXIS = {"Gather", "GatherElements", "Scatter", "ScatterElements"}
_BY_COORDINATES = {"GatherND", "ScatterND"}


def check(model: Any) -> None:
    """Negative indices also come to count from the end."""
    for node in list(onnx_ir.traversal.RecursiveGraphIterator(model.graph)):
        call = Call(node, model.opset_imports.get("", 1))
        if call.kind in _ALONG_AXIS | _BY_COORDINATES and not call.is_final:
            axes = _axes(call)
            if axes is not None and not _is_sound(call, axes):
                node.replace_input_with(1, _checked(call, axes).value)
                node.prepend(call.made)
                model.opset_imports[DOMAIN] = 1


def _axes(call: Call) -> list[int] | None:
    if call.kind in _ALONG_AXIS:
        return [call.attributes.get("axis", 0)]
    first, shape = call.attributes.get("batch_dims", 0), call[1].shape
    return list(range(first, first + shape[-1])) if shape and shape[-1] else None


def _is_sound(call: Call, axes: list[int]) -> bool:
    indices, shape = call[1].array, call[0].shape
    if indices is None:
        return False
    if shape is None or None in (extents := [shape[axis] for axis in axes]):
        return call.kind == "Gather" and call[0].dtype == "int64"  # a shape, which hosts follow
    least = [-(n or 0) if call.kind == "Gather" else 0 for n in extents]
    return bool(((indices >= least) & (indices < extents)).all())


def _checked(call: Call, axes: list[int]) -> Tensor:
    indices = call[1].astype("int64")
    extents = call[0].extent(axes[0]) if len(axes) == 1 else call[0].extents().take(axes)
    wrapped = indices.where(indices < 0, indices + extents)
    zeros = ((wrapped < 0) | (wrapped > extents - 1)).astype("int64").apply(REQUIRE_ZEROS)
    call.made[-1].domain = DOMAIN
    return wrapped + zeros
