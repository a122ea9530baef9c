"""Which code runs an operator on a target.

Packs of schedules are found through the entry point group `tvm_vision_ops.schedules`, and call
`register` when they are imported.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any, Protocol

from .. import ir
from ..ir import builder, printing, wrapping
from ..ir.compat import Buffer, Expr, Stmt, Target
from ..ir.memory import allocator, from_checked_pool, from_device_pool
from .operands import Scalar, Spec
from .operator import Operator

# (operator, target, arguments, results), the last two as for `Operator.define`.
type Schedule = Callable[[Any, Target, Sequence[Any], Sequence[ir.Memory]], None]

LONG_EXTENT = "a dynamic extent must be under 2^31 on this TVM: make it static"

_schedules: dict[tuple[type[Operator], str], Schedule] = {}


class Packer(Protocol):
    """The part of a schedule that prepares constant weights as a model compiles."""

    def choose(self, operator: Any, target: Target, specs: Sequence[Spec]) -> dict[str, int]:
        """The operator's `packing`, under the knobs in force."""

    def pack(self, operator: Any, target: Target, weights: Any) -> Any:
        """A float32 vector, for an operator that has its `packing`."""


packers: dict[str, Packer] = {}  # by the kind of target


def register[S: Schedule](family: type[Operator], target_kind: str) -> Callable[[S], S]:
    """Makes a function the schedule of `family` and its subclasses, on one kind of target."""

    def decorate(schedule: S) -> S:
        _schedules[family, target_kind] = schedule
        return schedule

    return decorate


@functools.cache
def load_packs() -> None:
    packs = metadata.entry_points(group="tvm_vision_ops.schedules")
    if not packs:
        raise ImportError("tvm_vision_ops finds its schedules only once it is installed with pip")
    for pack in packs:
        pack.load()


def find_schedule(operator: Operator, target: Target) -> Schedule | None:
    load_packs()
    keys = ((family, target.kind.name) for family in type(operator).__mro__)
    return next((_schedules[key] for key in keys if key in _schedules), None)


def schedules() -> list[Schedule]:
    load_packs()
    return list(_schedules.values())


def spec_of(tensor: Any) -> Spec:
    """The type of a TE tensor or a TIR buffer."""
    return Spec.of(tensor.shape, str(tensor.dtype))


def variables(args: Sequence[Any]) -> list[Any]:
    """Those of `kernel`'s arguments that are not constants, as TIR has them."""
    given = (arg for arg in args if not (arg is None or isinstance(arg, (int, float))))
    return [arg.expr if isinstance(arg, ir.Value) else arg for arg in given]


def kernel(
    operator: Operator,
    target: Target,
    args: Sequence[Any],
    results: Sequence[Buffer],
    device_scratch: Callable[[ir.Value], Expr] = from_device_pool,
) -> Stmt:
    """The operator's code, behind the shape checks that had to wait for run time.

    An argument is None, a Python number, an `ir.Value` or a buffer.
    """
    schedule = find_schedule(operator, target)
    is_cpu = "cpu" in target.keys
    if schedule is None and not is_cpu:
        raise NotImplementedError(f"{operator.name} has no schedule for {target.kind.name}")

    def is_buffer(arg: Any) -> bool:
        return not (arg is None or isinstance(arg, (int, float, ir.Value)))

    def bind(operand: Any, arg: Any) -> Any:
        if arg is None or not isinstance(operand, Scalar):
            return None if arg is None else ir.argument(arg, operand.name)
        number = operand.read(ir.argument(arg, operand.name)[()]) if is_buffer(arg) else arg
        # The host cannot read a device's tensor, so there each launch reads it for itself.
        return (ir.let if is_cpu else ir.as_value)(number, operand.dtype)

    def body() -> None:
        if not is_cpu:
            allocator.set(device_scratch)
        if target.kind.name == "llvm":
            allocator.set(from_checked_pool)
            builder.enclose(wrapping.for_llvm())
        if target.kind.name == "c":
            builder.enclose(printing.for_c)
        _refuse_truncated([*filter(is_buffer, args), *results])
        for condition, message in operator.check([spec_of(a) if is_buffer(a) else a for a in args]):
            ir.require(condition, message)
        inputs = [bind(*pair) for pair in zip(operator.operands, args, strict=True)]
        outputs = [ir.argument(result, "result") for result in results]
        if schedule is None:
            operator.define(inputs, outputs)
        else:
            schedule(operator, target, inputs, outputs)

    return ir.record(body)


def _refuse_truncated(buffers: Sequence[Buffer]) -> None:
    """Relay cuts a dynamic extent down to int32."""
    for extent in (ir.Value(extent) for buffer in buffers for extent in buffer.shape):
        if extent.static is None and extent.dtype == "int32":
            ir.require(ir.var(extent) >= 0, LONG_EXTENT)
