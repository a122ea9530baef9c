"""Compiles an operator for a kind of arrays, once, and calls it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import ir, strategy
from ..ir import host
from ..ops.operands import Spec, Tensor
from ..ops.operator import Operator
from . import interop, machine
from .interop import Array
from .outputs import RECYCLED_BYTES_LEAST, allocate_large


class _Compiled(NamedTuple):
    function: Callable[..., None]
    dtypes: list[np.dtype[Any]]
    trims: bool


_compiled: dict[tuple[Any, ...], _Compiled] = {}
_compiling = threading.Lock()


def run(operator: Operator, given: Sequence[Any], out: Any) -> Any:
    """Runs `operator`. The kernel checks the extents, so that a good call spends nothing on it."""
    signature: list[Any] = [operator]
    args: list[Any] = []
    passed: list[Any] = []
    for operand, arg in zip(operator.operands, given):  # noqa: B905 (strict= is slow)
        if arg is None and operand.optional:
            signature.append(None)
        elif isinstance(operand, Tensor):
            if type(arg) is not np.ndarray:
                arg = interop.as_numpy(operand.name, arg)
            if not (arg.flags.carray and arg.dtype.isnative):
                arg = interop.for_reading(arg)
            signature += arg.dtype, arg.ndim, operand.compiles_per_width and arg.shape[-1:]
            passed.append(arg if arg.size else host.empty(arg))
        else:
            is_array = type(arg) not in (float, int) and hasattr(arg, "shape")
            arg = operand.constant(_number(operand.name, arg) if is_array else arg)
            passed.append(arg)
        args.append(arg)

    key = tuple(signature)
    function, dtypes, trims = _compiled.get(key) or _compile(key, operator, args)
    try:
        shapes: Any = operator.shapes(args)
        results = [] if out is None else [_destination(out, args, shapes, dtypes)]
        for shape, dtype in zip(shapes, dtypes):  # noqa: B905
            size = prod(shape) * dtype.itemsize
            if out is None:
                results.append(
                    (np.empty if size < RECYCLED_BYTES_LEAST else allocate_large)(shape, dtype)
                )
            passed.append(results[-1] if size else host.empty(results[-1]))
        function(*passed)
    except Exception:
        operator.check(_specs(args))  # says it better, if the arguments are to blame
        raise

    if out is not None:
        destination = interop.as_numpy("out", out)
        if not np.may_share_memory(destination, results[0]):
            destination[...] = results[0]
        return out
    if trims:
        results = [results[0][: results[1].item()].copy()]
    if type(given[0]) is not np.ndarray:
        results = [interop.like(given[0], result) for result in results]
    return results[0] if len(results) == 1 else tuple(results)


def _number(name: str, scalar: Any) -> Any:
    array = interop.as_numpy(name, scalar)
    if array.size != 1:
        raise ValueError(f"{name} must have one element (got {array.size})")
    return array.item()


def _specs(args: Sequence[Any]) -> list[Any]:
    return [Spec(a.shape, a.dtype.name) if isinstance(a, np.ndarray) else a for a in args]


def _destination(
    out: Any, args: Sequence[Any], shapes: Sequence[tuple[int, ...]], dtypes: Sequence[Any]
) -> Array:
    """Where the kernel writes what belongs in `out`: there, or in a stand-in to be copied."""
    if len(shapes) != 1:
        raise TypeError("out is only for operators with one result of fixed size")
    array = interop.as_numpy("out", out)
    if not (hasattr(out, "__dlpack__") and array.flags.writeable):
        raise ValueError("out must be a writable array")
    if array.shape != shapes[0] or array.dtype != dtypes[0]:
        raise ValueError(f"out must be {dtypes[0]} {shapes[0]} (got {array.dtype} {array.shape})")
    overlaps = any(np.may_share_memory(array, a) for a in args if isinstance(a, np.ndarray))
    return array if array.flags.carray and not overlaps else np.empty_like(array, order="C")


def _compile(key: tuple[Any, ...], operator: Operator, args: Sequence[Any]) -> _Compiled:
    specs = _specs(args)
    result_specs = operator.results(specs)
    with _compiling:
        if key not in _compiled:
            machine.claim_cores()
            trimmed = operator.trimmed()
            function = _build(trimmed or operator, specs, result_specs)
            dtypes = [np.dtype(spec.dtype) for spec in result_specs]
            _compiled[key] = _Compiled(function, dtypes, trimmed is not None)
    return _compiled[key]


def _build(
    operator: Operator, specs: Sequence[Any], result_specs: Sequence[Spec]
) -> Callable[..., None]:
    """A function of the arguments that are present and then the results, for any extents."""

    def declare(spec: Spec, name: str, fixed_width: bool = False) -> host.Buffer:
        shape = [host.tir.Var(f"{name}_{axis}", ir.INDEX) for axis in range(len(spec.shape))]
        if fixed_width:
            shape[-1] = ir.as_value(spec.shape[-1]).expr
        return host.buffer(shape, spec.dtype, name)

    args: list[Any] = []
    parameters = []
    for operand, spec in zip(operator.operands, specs, strict=True):
        if spec is None:
            args.append(None)
        elif isinstance(operand, Tensor):
            args.append(declare(spec, operand.name, operand.has_fixed_width(spec.shape)))
            parameters.append(args[-1])
        else:
            parameter, value = host.number_parameter(operand.name, operand.dtype)
            args.append(ir.Value(value))
            parameters.append(parameter)
    results = [declare(spec, f"result{i}") for i, spec in enumerate(result_specs)]
    target = machine.host_target()
    body = strategy.kernel(operator, target, args, results)
    return host.build([*parameters, *results], body, f"tvo_{operator.name}", target)
