"""Compiles an operator for a kind of arrays, once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ir, strategy
from ..ir import host
from ..ops.operands import Spec, Tensor
from ..ops.operator import Operator
from . import machine


class Kernel(NamedTuple):
    """`function` takes the numbers, the arrays and then the results, and checks their extents."""

    function: Callable[..., None]
    dtypes: list[np.dtype[Any]]
    trims: bool


_compiled: dict[tuple[Any, ...], Kernel] = {}
_compiling = threading.Lock()


def specs_of(args: Sequence[Any]) -> list[Any]:
    return [Spec(a.shape, a.dtype.name) if isinstance(a, np.ndarray) else a for a in args]


def compiled(operator: Operator, args: Sequence[Any], kind: tuple[Any, ...]) -> Kernel:
    """The kernel for all arguments of the same `kind` as `args`."""
    key = operator, kind
    if key not in _compiled:
        with _compiling:
            if key not in _compiled:  # another thread may have compiled it in the meantime
                _compiled[key] = _compile(operator, specs_of(args))
    return _compiled[key]


def _compile(operator: Operator, specs: Sequence[Any]) -> Kernel:
    results, trimmed = operator.results(specs), operator.trimmed()
    machine.claim_cores()
    function = _build(trimmed or operator, specs, results)
    return Kernel(function, [np.dtype(spec.dtype) for spec in results], trimmed is not None)


def _build(
    operator: Operator, specs: Sequence[Any], result_specs: Sequence[Spec]
) -> Callable[..., None]:
    def declare(spec: Spec, name: str, fixed_width: bool = False) -> host.Buffer:
        shape = [host.tir.Var(f"{name}_{axis}", ir.INDEX) for axis in range(len(spec.shape))]
        if fixed_width:
            shape[-1] = ir.as_value(spec.shape[-1]).expr
        return host.buffer(shape, spec.dtype, name)

    args: list[Any] = []
    numbers, arrays = [], []
    for operand, spec in zip(operator.operands, specs, strict=True):
        if spec is None:
            args.append(None)
        elif isinstance(operand, Tensor):
            arrays.append(declare(spec, operand.name, operand.has_fixed_width(spec.shape)))
            args.append(arrays[-1])
        else:
            parameter, value = host.number_parameter(operand.name, operand.dtype)
            numbers.append(parameter)
            args.append(ir.Value(value))
    results = [declare(spec, f"result{i}") for i, spec in enumerate(result_specs)]
    target = machine.host_target()
    body = strategy.kernel(operator, target, args, results)
    return host.build([*numbers, *arrays, *results], body, f"tvo_{operator.name}", target)
