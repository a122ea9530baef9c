"""Calls an operator on CUDA arrays. It waits for the GPU only where the host needs its work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...core import interop
from ...core.operands import Spec, Tensor
from ...core.operator import Operator
from .. import autograd, kernels
from ..plans import PLAIN, Plans, check_out
from .kernels import build, device_target
from .libraries import Library, library_of

# A trimmed result is a view, unless that would hide more rows than this, and more than it shows.
MAX_WASTED_ROWS = 1 << 17
_BYTES = np.dtype("uint8")


class _Plan(NamedTuple):
    function: Callable[..., int]  # of the addresses alone
    allocations: list[tuple[tuple[int, ...], Any]]  # each result's shape and dtype, then scratch's
    trims: bool


_plans: Plans[_Plan] = Plans()


def run(model: Any, device: int, operator: Operator, given: Sequence[Any], out: Any) -> Any:
    """The results are the kind of array that `model` is, which is on `device`."""
    library = library_of(model)
    if switch := library.switch_to(device):
        with switch:
            return run(model, device, operator, given, out)
    try:
        return _run(library, model, device, operator, given, out)
    except (TypeError, ValueError, IndexError):
        raise
    except Exception as error:
        if not library.is_capturing():
            raise
        raise RuntimeError(
            f"this call of {operator.name} cannot be captured in a CUDA graph: it waits for the "
            "GPU, to read a count, a number or the result of a check"
        ) from error


def _run(
    library: Library, model: Any, device: int, operator: Operator, given: Sequence[Any], out: Any
) -> Any:
    signature: list[Any] = [operator, library, device]
    args, arrays, reads_host = list(given), [], False
    for place, operand in enumerate(operator.operands):
        arg = args[place]
        if isinstance(operand, Tensor) and not (arg is None and operand.optional):
            pinned = library.pinned(arg, device) if operand.may_be_pinned else None
            arg = _adopt(library, device, operand.name, arg) if pinned is None else pinned
            reads_host |= pinned is not None
            args[place] = arg = arg if library.is_contiguous(arg) else _copy(library, device, arg)
            signature += tuple(arg.shape), arg.dtype
            arrays.append(arg)
        else:
            if type(arg) not in PLAIN:
                args[place] = arg = _as_number(library, device, operand, arg)
            signature += arg, type(arg)
    key = tuple(signature)
    plan = _plans.get(key) or _plans.add(key, _make_plan(library, device, operator, args))

    if out is None:
        results = [library.empty(shape, dtype, device) for shape, dtype in plan.allocations]
        with library.stream(device):
            plan.function(*map(library.address, arrays + results))
    else:
        autograd.before_writing(out)
        _run_into(library, device, operator, plan, arrays, _adopt(library, device, "out", out))
    if reads_host:  # whose memory no stream protects from being freed or rewritten
        library.wait(device)
    if out is not None:
        return out
    if plan.trims:
        return library.like(model, _trim(library, device, results[0], library.item(results[1])))
    if len(results) == 2:
        return library.like(model, results[0])
    return tuple([library.like(model, result) for result in results[:-1]])


def _adopt(library: Library, device: int, name: str, array: Any) -> Any:
    if library.device_of(array) != device:
        raise TypeError(f"{name} must be an array on CUDA device {device}, as the others are")
    return library.adopt(array)


def _copy(library: Library, device: int, array: Any) -> Any:
    contiguous = library.empty(tuple(array.shape), array.dtype, device)
    library.copy(array, contiguous)
    return contiguous


def _as_number(library: Library, device: int, operand: Any, scalar: Any) -> Any:
    if library.device_of(scalar) < 0:
        return operand.constant(interop.as_number(operand.name, scalar))
    array = _adopt(library, device, operand.name, scalar)
    interop.check_one_element(operand.name, prod(array.shape))
    return operand.constant(library.item(array))


def _spec(array: Any) -> Spec:
    return Spec(tuple(array.shape), str(array.dtype).removeprefix("torch."))


def _make_plan(library: Library, device: int, operator: Operator, args: Sequence[Any]) -> _Plan:
    kind: list[Any] = [device]
    extents: list[Any] = []
    specs, numbers = list(args), []
    for place, operand in enumerate(operator.operands):
        arg = args[place]
        if arg is None and operand.optional:
            kind.append(None)
        elif isinstance(operand, Tensor):
            shape, dtype = specs[place] = _spec(arg)
            kind += dtype, len(shape), operand.has_fixed_width(shape) and shape[-1:]
            extents += shape
        else:
            specs[place] = operand.constant(arg)
            numbers.append(specs[place])
    kernel = kernels.compiled(
        operator, tuple(kind), lambda: specs, device_target(device), partial(build, device)
    )

    shapes: Any = operator.shapes(specs)
    function = partial(kernel.function, *numbers, *extents, *(n for shape in shapes for n in shape))
    try:
        scratch = function(*[0] * (sum(type(spec) is Spec for spec in specs) + len(shapes) + 1))
    except Exception:
        operator.check(specs)  # says it better, if the arguments are to blame
        raise
    allocations = [*zip(shapes, kernel.dtypes, strict=True), ((max(scratch, 1),), _BYTES)]
    return _Plan(function, [(shape, library.dtype(t)) for shape, t in allocations], kernel.trims)


def _extent(library: Library, array: Any) -> tuple[int, int]:
    """Where a contiguous array's bytes begin and end."""
    start = library.address(array)
    return start, start + prod(array.shape) * np.dtype(_spec(array).dtype).itemsize


def _trim(library: Library, device: int, padded: Any, count: int) -> Any:
    rows, room = library.head(padded, count), padded.shape[0]
    return rows if room - count <= max(count, MAX_WASTED_ROWS) else _copy(library, device, rows)


def _run_into(
    library: Library, device: int, operator: Operator, plan: _Plan, inputs: list[Any], out: Any
) -> None:
    """Through a stand-in, if `out` is strided, overlaps an input, or might be left half written."""
    *results, scratch = plan.allocations
    shape, dtype = results[0]
    check_out(out, len(results), shape, dtype)
    start, end = _extent(library, out)
    overlaps = any(a < end and start < b for a, b in (_extent(library, x) for x in inputs))
    is_direct = library.is_contiguous(out) and not (
        overlaps or operator.checks_as_it_writes(shape, on_gpu=True)
    )
    result = out if is_direct else library.empty(shape, dtype, device)
    if operator.reads_result and not is_direct:
        library.copy(out, result)
    arrays = [*inputs, result, library.empty(*scratch, device)]
    with library.stream(device):
        plan.function(*map(library.address, arrays))
    if not is_direct:
        library.copy(result, out)
