"""A typical call of each operator, from the shape of its main tensor alone."""

from __future__ import annotations

from typing import Any

from ..core.operands import Spec
from ..core.operator import Call
from ..core.registry import PUBLIC
from ..hosts.measuring import samples


def example(name: str, shape: tuple[int, ...], dtype: str = "float32", **options: Any) -> Call:
    """A call on generated arrays. `options` are the operator's, or `nonzeros`, or `lookups`."""
    describe, arguments, axes = PUBLIC[name]
    if axes and len(shape) != axes.count("x") + 1:
        raise ValueError(f"the shape for {name} is {axes}: {shape}")
    sizes = {key: options.pop(key) for key in ("nonzeros", "lookups") if key in options}
    operator, specs = describe(**arguments(shape, dtype, **sizes) | options)
    return operator, tuple(samples.fill(operator, operator.with_constants(specs, Spec)))
