"""Calls an operator on arrays. Those on the CPU are all seen as NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from threading import get_ident
from typing import Any

import numpy as np
from numpy import ndarray

from ..core import interop, machine, pool
from ..core.interop import Array
from ..core.operands import Spec, Tensor
from ..core.operator import Operator
from ..core.workload import observers
from ..ir import compat
from ..ir.memory import NO_ROOM
from . import autograd, cuda, dynamo, kernels
from .outputs import MIN_RECYCLED_BYTES, allocate_large
from .plans import PLAIN, Plans, check_out

# (the kernel with its numbers bound, each result's (allocator, shape, dtype), whether to trim)
_Plan = tuple[Callable[..., None], list[tuple[Any, Any, Any]], bool]
_plans: Plans[_Plan] = Plans()
_NOT_WRITABLE = "out must be a writable array"


def run(operator: Operator, args: Sequence[Any], out: Any) -> Any:
    """A small call spends most of its time here, so this avoids helpers and comprehensions."""
    key: tuple[Any, ...] = (operator,)
    arrays = []
    for arg in args:
        kind = type(arg)
        if kind is ndarray and arg.flags.carray:
            key += arg.shape, arg.dtype
            arrays.append(arg)
        elif kind in PLAIN:
            key += arg, kind
        else:
            return _convert_and_run(operator, args, out)
    plan = _plans.get(key) or _make_plan(key, operator, args)
    if plan is None:
        return _convert_and_run(operator, args, out)

    function, allocations, trims = plan
    if out is None:
        for allocate, shape, dtype in allocations:
            arrays.append(allocate(shape, dtype))
    else:
        destination = out if type(out) is ndarray else _as_destination(out)
        arrays.append(_target(operator, destination, arrays, allocations))
    try:
        if get_ident() == pool.main_thread:
            function(*arrays)
        else:
            pool.run_brief(function, *arrays)
    except Exception as error:
        if NO_ROOM in str(error):  # one of the pool's threads cannot pass on an error's type
            raise MemoryError(NO_ROOM) from None
        operator.check(_specs(args))  # says it better, if the arguments are to blame
        raise

    if out is not None:
        if arrays[-1] is not destination:
            destination[...] = arrays[-1]
        return out
    if trims:
        return arrays[-2][: arrays[-1].item()].copy()
    return arrays[-1] if len(allocations) == 1 else tuple(arrays[-len(allocations) :])


@cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name  # NumPy takes microseconds over it


def _specs(args: Sequence[Any]) -> list[Any]:
    return [Spec(a.shape, _name(a.dtype)) if isinstance(a, np.ndarray) else a for a in args]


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
    function, dtypes, trims = kernels.compiled(
        operator, tuple(kind), partial(_specs, args), machine.host_target(), kernels.build_for_cpu
    )
    for observer in observers:
        observer.called(operator, args)

    allocations = []
    shapes: Any = operator.shapes(args)
    for shape, dtype in zip(shapes, dtypes):  # noqa: B905 (strict= is slow)
        size = prod(shape) * dtype.itemsize
        allocations.append(
            (np.empty if size < MIN_RECYCLED_BYTES else allocate_large, shape, dtype)
        )
        has_empty |= not size
    function = partial(compat.call_with_empty_arrays, function) if has_empty else function
    return _plans.add(key, (partial(function, *numbers), allocations, trims))


def _convert_and_run(operator: Operator, given: Sequence[Any], out: Any) -> Any:
    """For anything but writable, contiguous NumPy arrays and Python's own numbers."""
    if autograd.is_tracked(given):
        return autograd.call(run, operator, given, out)
    if any(map(dynamo.is_traced, given)):
        return dynamo.traced().run(operator, given, out)
    if (device := cuda.device_of(given[0])) >= 0:
        return cuda.run(given[0], device, operator, given, out)
    args = list(given)
    for place, operand in enumerate(operator.operands):
        arg = args[place]
        if isinstance(operand, Tensor):
            if arg is not None or not operand.optional:
                args[place] = interop.for_reading(interop.as_numpy(operand.name, arg))
        elif type(arg) not in PLAIN:
            args[place] = operand.constant(interop.as_number(operand.name, arg))
    results = run(operator, args, out)
    if out is not None:
        return out
    if isinstance(results, tuple):
        return tuple(interop.like(given[0], result) for result in results)
    return interop.like(given[0], results)


def _as_destination(out: Any) -> Array:
    array = interop.as_numpy("out", out)
    if not hasattr(out, "__dlpack__"):
        raise ValueError(_NOT_WRITABLE)
    autograd.before_writing(out)
    return array


def _target(
    operator: Operator, out: Array, inputs: Sequence[Array], allocations: Sequence[Any]
) -> Array:
    """Where the kernel writes what belongs in `out`: there, or in a stand-in to be copied."""
    allocate, shape, dtype = allocations[0]
    if not out.flags.writeable:
        raise ValueError(_NOT_WRITABLE)
    check_out(out, len(allocations), shape, dtype)
    is_direct = out.flags.carray and not operator.checks_as_it_writes(shape, on_gpu=False)
    for other in inputs:
        is_direct = is_direct and not np.may_share_memory(out, other)
    if is_direct:
        return out
    return out.copy() if operator.reads_result else allocate(shape, dtype)
