"""Calls an operator on arrays.

Small kernels take less time than Python does to look at their arguments. So whatever follows from
the shapes, dtypes and numbers of a call is worked out once, as a plan.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..ir import host
from ..ops.operands import Tensor
from ..ops.operator import Operator
from . import interop, kernels
from .interop import Array
from .outputs import RECYCLED_BYTES_LEAST, allocate_large

PLANS_MOST = 4096

# (the kernel with its numbers bound, each result's (allocator, shape, dtype), whether to trim)
_Plan = tuple[Callable[..., None], list[tuple[Any, Any, Any]], bool]
_plans: dict[tuple[Any, ...], _Plan] = {}
_PLAIN = frozenset({float, int, type(None)})


def run(operator: Operator, args: Sequence[Any], out: Any) -> Any:
    signature: list[Any] = [operator]
    arrays = []
    for arg in args:
        kind = type(arg)
        if kind is np.ndarray and arg.flags.carray:
            signature += arg.shape, arg.dtype
            arrays.append(arg)
        elif kind in _PLAIN:
            signature += arg, kind
        else:
            return _convert_and_run(operator, args, out)
    key = tuple(signature)
    plan = _plans.get(key) or _make_plan(key, operator, args)
    if plan is None:
        return _convert_and_run(operator, args, out)

    function, allocations, trims = plan
    if out is None:
        results = [allocate(shape, dtype) for allocate, shape, dtype in allocations]
    else:
        results = [_destination(out, arrays, allocations)]
    try:
        function(*arrays, *results)
    except Exception:
        operator.check(kernels.specs_of(args))  # says it better, if the arguments are to blame
        raise

    if out is not None:
        destination = interop.as_numpy("out", out)
        if not np.may_share_memory(destination, results[0]):
            destination[...] = results[0]
        return out
    if trims:
        return results[0][: results[1].item()].copy()
    return results[0] if len(results) == 1 else tuple(results)


def _make_plan(key: tuple[Any, ...], operator: Operator, given: Sequence[Any]) -> _Plan | None:
    """None if an argument has to be converted first."""
    args, numbers, has_empty = list(given), [], False
    kind: list[Any] = []
    for place, operand in enumerate(operator.operands):
        arg = args[place]
        if arg is None and operand.optional:
            kind.append(None)
        elif isinstance(operand, Tensor):
            if type(arg) is not np.ndarray or not arg.dtype.isnative:
                return None
            kind += arg.dtype, arg.ndim, operand.compiles_per_width and arg.shape[-1:]
            has_empty |= not arg.size
        elif type(arg) is np.ndarray:
            return None
        else:
            args[place] = number = operand.constant(arg)
            numbers.append(number)
    function, dtypes, trims = kernels.compiled(operator, args, tuple(kind))

    allocations = []
    shapes: Any = operator.shapes(args)
    for shape, dtype in zip(shapes, dtypes):  # noqa: B905 (strict= is slow)
        size = prod(shape) * dtype.itemsize
        allocations.append(
            (np.empty if size < RECYCLED_BYTES_LEAST else allocate_large, shape, dtype)
        )
        has_empty |= not size
    if len(_plans) >= PLANS_MOST:
        _plans.clear()
    function = partial(host.call_with_empty_arrays, function) if has_empty else function
    _plans[key] = plan = partial(function, *numbers), allocations, trims
    return plan


def _convert_and_run(operator: Operator, given: Sequence[Any], out: Any) -> Any:
    """For anything but writable, contiguous NumPy arrays and Python's own numbers."""
    args = list(given)
    for place, operand in enumerate(operator.operands):
        arg = args[place]
        if isinstance(operand, Tensor):
            if arg is not None or not operand.optional:
                args[place] = interop.for_reading(interop.as_numpy(operand.name, arg))
        elif type(arg) not in _PLAIN:
            args[place] = operand.constant(interop.as_number(operand.name, arg))
    results = run(operator, args, out)
    if out is not None:
        return out
    if isinstance(results, tuple):
        return tuple(interop.like(given[0], result) for result in results)
    return interop.like(given[0], results)


def _destination(out: Any, inputs: Sequence[Array], allocations: Sequence[Any]) -> Array:
    """Where the kernel writes what belongs in `out`: there, or in a stand-in to be copied."""
    if len(allocations) != 1:
        raise TypeError("out is only for operators with one result of fixed size")
    array, (allocate, shape, dtype) = interop.as_numpy("out", out), allocations[0]
    if not (hasattr(out, "__dlpack__") and array.flags.writeable):
        raise ValueError("out must be a writable array")
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"out must be {dtype} {shape} (got {array.dtype} {array.shape})")
    overlaps = any(np.may_share_memory(array, other) for other in inputs)
    return array if array.flags.carray and not overlaps else allocate(shape, dtype)
