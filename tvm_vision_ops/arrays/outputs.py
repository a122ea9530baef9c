"""Memory for results.

The C library hands large blocks straight back to the system, and faulting in a fresh one takes
several times longer than these kernels take to fill it. So the last few are kept for reuse.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np

from ..core.interop import Array

MIN_RECYCLED_BYTES, MAX_RECYCLED_BYTES = 4 << 20, 256 << 20
_spare: deque[Array] = deque(maxlen=3)


class _Loan:
    """The base of an array on a recycled block. It dies with the last view of that array."""

    def __init__(self, block: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._block, self._return_to = block, _spare
        aligned = -(-block.ctypes.data // 64) * 64
        self.__array_interface__ = {
            "data": (aligned, False),
            "shape": shape,
            "typestr": dtype.str,
            "version": 3,
        }

    def __del__(self) -> None:
        self._return_to.append(self._block)


def allocate_large(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize + 64
    if size > MAX_RECYCLED_BYTES:
        try:
            return np.empty(shape, dtype)
        except (MemoryError, ValueError):
            raise MemoryError(f"no memory for a {dtype} result of size {shape}") from None
    return np.asarray(_Loan(_block(size), shape, dtype))


def _block(size: int) -> Array:
    # Taking a block out is atomic, so threads need no lock.
    for _ in range(len(_spare)):
        try:
            block = _spare.popleft()
        except IndexError:
            break
        if size <= block.size <= 2 * size:
            return block
        _spare.append(block)
    return np.empty(size, "uint8")
