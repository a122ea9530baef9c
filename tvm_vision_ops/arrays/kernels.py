"""Compiles an operator for a kind of arrays, once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ir
from ..core import cache, knobs, machine, pool, records, strategy
from ..core.interrupts import interruptible
from ..core.operands import Spec, Tensor
from ..core.operator import Operator
from ..core.workload import Workload, caches, extents_of, target_key
from ..ir import compat


class Signature(NamedTuple):
    """A kernel's parameters. The extents of its buffers are variables."""

    args: list[Any]  # one for each operand, as `strategy.kernel` takes them
    numbers: list[compat.Expr]
    arrays: list[compat.Buffer]
    results: list[compat.Buffer]
    key: object  # with the operator and the target, it settles the kernel's code


class Kernel(NamedTuple):
    function: Callable[..., Any]  # it checks the extents itself
    dtypes: list[np.dtype[Any]]
    trims: bool


Build = Callable[[Operator, Signature], Callable[..., Any]]

_compiled: dict[tuple[Any, ...], Kernel] = {}
_families: dict[tuple[Any, ...], str] = {}
_for_any_size: dict[tuple[Any, ...], Kernel] = {}
caches.append(_for_any_size.clear)
_compiling = threading.Lock()
# A child must not inherit a compilation that no thread of its own will finish.
pool.at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def compiled(
    operator: Operator,
    kind: tuple[Any, ...],
    specs: Callable[[], Sequence[Any]],
    target: compat.Target,
    build: Build,
) -> Kernel:
    """The kernel for all arguments of one `kind` that the records give one config.

    `specs` gives the types of the arguments at hand.
    """
    key = operator, kind
    if kernel := _for_any_size.get(key):
        return kernel
    if key not in _families:
        operator.check(specs())
        _families[key] = Workload.of(operator, specs(), target).family
    config = records.find(_families[key], extents_of(operator, specs()))
    operator = operator.for_any_size()
    variant = (operator, kind), tuple(config.items())
    if variant not in _compiled:
        with _compiling, knobs.applied(config):
            if variant not in _compiled:  # another thread may have compiled it in the meantime
                _compiled[variant] = _compile(operator, specs(), build, variant)
    if not records.tell_sizes_apart(_families[key]):
        _for_any_size[key] = _compiled[variant]
    return _compiled[variant]


@interruptible()
def _compile(operator: Operator, specs: Sequence[Any], build: Build, key: object) -> Kernel:
    results, trimmed = operator.results(specs), operator.trimmed()
    function = build(trimmed or operator, _signature(operator, specs, results, key))
    return Kernel(function, [np.dtype(spec.dtype) for spec in results], trimmed is not None)


def _signature(
    operator: Operator, specs: Sequence[Any], results: Sequence[Spec], key: object
) -> Signature:
    def declare(spec: Spec, name: str, fixed_width: bool = False) -> compat.Buffer:
        shape = [compat.tir.Var(f"{name}_{axis}", ir.INDEX) for axis in range(len(spec.shape))]
        if fixed_width:
            shape[-1] = ir.as_value(spec.shape[-1]).expr
        return compat.buffer(shape, spec.dtype, name)

    args: list[Any] = []
    numbers, arrays = [], []
    for operand, spec in zip(operator.operands, specs, strict=True):
        if spec is None:
            args.append(None)
        elif isinstance(operand, Tensor):
            arrays.append(declare(spec, operand.name, operand.has_fixed_width(spec.shape)))
            args.append(arrays[-1])
        else:
            parameter, value = compat.number_parameter(operand.name, operand.dtype)
            numbers.append(parameter)
            args.append(ir.Value(value))
    return Signature(args, numbers, arrays, [declare(spec, "result") for spec in results], key)


def build_for_cpu(operator: Operator, signature: Signature) -> Callable[..., None]:
    """A function of the numbers, the arrays and then the results."""
    args, numbers, arrays, results, key = signature
    target, name = machine.host_target(), f"tvo_{operator.name}"
    parameters = [*numbers, *arrays, *results]

    def build() -> Any:
        body = strategy.kernel(operator, target, args, results)
        return compat.build_module(parameters, body, name, target)

    return compat.taking_arrays(cached(operator, key, target, build)[name], parameters)


def cached(operator: Operator, key: object, target: compat.Target, build: Callable[[], Any]) -> Any:
    """The runtime module that `build` makes, through the kernel cache if that knows its source."""
    is_known = cache.covers(strategy.find_schedule(operator, target))
    return cache.library((key, target_key(target)), build) if is_known else build()
