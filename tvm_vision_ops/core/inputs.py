"""The inputs of a model, and the check of a batch that is meant for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import interop
from .interop import Array
from .operands import Spec, describe


class Inputs(dict[str, Spec]):
    def check(self, batch: Any) -> list[Array]:
        """An array, a sequence of arrays, or a mapping by name, as the model's arguments."""
        if not isinstance(batch, Mapping):
            arrays = batch if isinstance(batch, (tuple, list)) else [batch]
            if len(arrays) != len(self):
                raise ValueError(f"the model takes {list(self)}, but the batch has {len(arrays)}")
            batch = dict(zip(self, arrays, strict=True))
        if set(batch) != set(self):
            raise ValueError(f"the model takes {list(self)}, but the batch has {list(batch)}")
        return [_as_input(name, batch[name], spec) for name, spec in self.items()]


def _as_input(name: str, given: Any, spec: Spec) -> Array:
    array = interop.as_numpy(f"input {name}", given)
    known = ((n, size) for n, size in zip(spec.shape, array.shape, strict=False) if type(n) is int)
    if array.ndim != len(spec.shape) or any(n != size for n, size in known):
        raise ValueError(f"input {name} must be {describe(spec.shape)}: {describe(array.shape)}")
    if not np.can_cast(array.dtype, spec.dtype, "same_kind"):
        raise TypeError(f"input {name} must be {spec.dtype}: {array.dtype}")
    converted = np.asarray(array, spec.dtype, order="C")
    if converted.dtype.kind != "f" and not np.array_equal(converted, array):
        raise ValueError(f"input {name} does not fit {spec.dtype}")
    return converted
