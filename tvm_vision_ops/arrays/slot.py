"""Where a model's input goes on its way to TVM's virtual machine."""

from __future__ import annotations

from typing import Any

from ..core.interop import Array
from ..ir import compat


class Slot:
    """TVM's own kernels count on an alignment that NumPy does not give, so they get a copy."""

    def __init__(self, device: Any, may_be_unaligned: bool) -> None:
        self._device, self._may_be_unaligned = device, may_be_unaligned
        self._shape: tuple[int, ...] | None = None

    def tensor(self, array: Array) -> Any:
        """A tensor for a contiguous, writable array. It serves until the next call."""
        self._array = array
        if array.shape != self._shape:
            self._copy = compat.empty(array.shape, array.dtype.name, self._device)
            self._shape, self._on = array.shape, compat.unaligned_tensors(self._copy)
        is_in_place = self._may_be_unaligned and array.size
        return self._on(array) if is_in_place else self._copy.copyfrom(array)
