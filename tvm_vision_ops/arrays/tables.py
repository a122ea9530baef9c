"""`gather` on tables that must stay where they are: strided, mapped from a file, or pinned."""

from __future__ import annotations

import functools
import itertools
import mmap
from typing import Any

import numpy as np

from .. import ops
from ..core import interop
from ..core.interop import Array
from ..ops.gather import Gather
from . import autograd, cuda, dynamo
from .runner import run


@functools.wraps(ops.gather)
def gather(
    table: Any,
    indices: Any,
    *,
    mode: str = "raise",
    sort: Any = "auto",
    out_dtype: Any = None,
    out: Any = None,
) -> Any:
    if dynamo.is_dynamo_tracing():
        options = {"mode": mode, "sort": sort, "out_dtype": out_dtype, "out": out}
        return dynamo.traced().whole("gather", table, indices, **options)
    operator, args = _operator(mode, sort, out_dtype), (table, indices, None, None)
    keeps_skipped = mode == "skip" and out is not None
    is_plain = type(table) is type(indices) is np.ndarray and table.flags.carray
    if is_plain and not (keeps_skipped or _is_mapped(table)):
        return run(operator, args, out)

    def at_home(home: str) -> Any:
        return Gather.shared(operator.mode, operator.sort, operator.out_dtype, home, keeps_skipped)

    if dynamo.is_traced(table) or cuda.device_of(table) >= 0 or autograd.is_tracked([table]):
        return run(at_home("memory"), args, out)
    if (device := cuda.device_of(indices)) >= 0:
        return cuda.run(indices, device, at_home("host"), args, out)
    array = interop.as_numpy("table", table)
    is_mapped = _is_mapped(array)
    is_direct = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    if is_direct or (out is not None and np.may_share_memory(array, interop.as_numpy("out", out))):
        args = array, *args[1:]
    else:
        args = _strided(array, indices, is_mapped)
    result = run(at_home("file" if is_mapped else "memory"), args, out)
    return interop.like(table, result) if out is None else out


@functools.cache
def _operator(mode: str, sort: Any, out_dtype: Any) -> Any:
    return ops.gather(None, None, mode=mode, sort=sort, out_dtype=out_dtype)[0]


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


def _strided(table: Array, indices: Any, is_mapped: bool) -> tuple[Any, ...]:
    """Arguments that describe `table` by its strides, unless its rows have no single one."""
    size, axes = table.itemsize, list(zip(table.shape, table.strides, strict=True))[1:]
    axes = [(extent, stride) for extent, stride in axes if extent > 1] or [(1, size)]
    is_even = all(outer == n * inner for (_, outer), (n, inner) in itertools.pairwise(axes))
    if is_even and table.flags.aligned and table.dtype.isnative:
        step = axes[-1][1] // size
        strides = table.strides[0] // size, None if step == 1 else step
        return interop.as_if_contiguous(table), indices, *strides
    if is_mapped:
        raise ValueError(
            "table is mapped from a file, so it is not copied: it must be aligned, in native byte "
            "order, and have one stride within a row"
        )
    return table, indices, None, None
