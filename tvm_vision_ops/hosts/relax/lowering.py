"""Calls of this package's operators, as Relax calls of kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax
from tvm.s_tir import Schedule

from ... import ir
from ...core.lowering import GPU_THREADS, is_defined_in_te
from ...core.lowering import lower as lower_to_te
from ...core.operands import SignatureError, Spec
from ...core.operator import Call, Operator
from ...ir import compat
from ...ir.compat import Target
from .. import patches
from . import database

# Opaque, so that nothing is fused into the kernel, and scheduled, so that no rule rewrites it.
_KERNEL_ATTRS = {"op_pattern": 8, "tirx.is_scheduled": True, database.KERNEL: True}


def _symbols(count: int) -> list[Any]:
    return [tvm.tirx.Var("n", ir.INDEX) for _ in range(count)]


def is_tensor(arg: Any) -> bool:
    return isinstance(arg, relax.Expr) and not compat.is_integer_expr(arg)


def has_shape(expr: Any) -> bool:
    return isinstance(expr.ty.shape, relax.ShapeExpr)


def spec_of(name: str, expr: Any) -> Spec:
    if not isinstance(expr.ty, relax.TensorType) or expr.ty.ndim < 0 or not expr.ty.dtype:
        raise SignatureError(f"{name} must be a tensor of known rank and dtype: {expr.ty}")
    extents = expr.ty.shape.values if has_shape(expr) else _symbols(expr.ty.ndim)
    return Spec.of(extents, str(expr.ty.dtype))


def specs_of(operator: Operator, args: Sequence[Any]) -> list[Any]:
    """`args`, with each tensor's type in its place."""
    pairs = zip(operator.operands, args, strict=True)
    specs = [spec_of(operand.name, arg) if is_tensor(arg) else arg for operand, arg in pairs]
    return operator.with_constants(specs, Spec)


def target_of(expr: Any, default: Target | None = None) -> Target | None:
    """Where a tensor's consumers run: on its virtual device, else on the target in force."""
    device = getattr(expr.ty, "vdevice", None)
    if device is not None:
        return device.target
    return tvm.target.Target.current() if default is None else default


def lower(builder: Any, call: Call, target: Target) -> Any:
    operator, args = call
    trimmed = operator.trimmed()
    patches.apply(database.hide_kernels_from_tuner)
    if all(_is_constant(builder, arg) for arg in args if is_tensor(arg)) and "cpu" in target.keys:
        target = tvm.target.Target("llvm")  # for which Relax builds the kernel to fold it
    shaped = [_with_shape(builder, arg) if is_tensor(arg) else arg for arg in args]
    results = builder.call_te(
        lambda *tensors: lower_to_te(trimmed or operator, tensors, target, database.tuned_config),
        *shaped,
        primfunc_name_hint=f"tvo_{operator.name}",
        primfunc_attrs=_KERNEL_ATTRS,
    )
    if is_defined_in_te(operator, target):
        builder.update_func(
            results.args[0], _thread_for_each_element(builder.get()[results.args[0]])
        )
    return results if trimmed is None else _trim(builder, builder.emit(results))


def _thread_for_each_element(function: Any) -> Any:
    """Of each stage. dlight would inline the stages, whose formulas then grow exponentially."""
    schedule = Schedule(function)
    for block in schedule.get_child_blocks(schedule.get_sblock("root")):
        loops = schedule.get_loops(block)
        if schedule.get(loops[0]).thread_binding is not None:  # several stages may share loops
            continue
        axes = zip(loops, schedule.get(block).iter_vars, strict=True)
        fused = schedule.fuse(*(loop for loop, axis in axes if axis.iter_type == axis.DataPar))
        parts = schedule.split(fused, [None, GPU_THREADS])
        for part, name in zip(parts, ("blockIdx.x", "threadIdx.x"), strict=True):
            schedule.bind(part, name)
    return schedule.mod["main"]


def _is_constant(builder: Any, expr: Any) -> bool:
    """Whether `expr` depends on no parameter."""
    pending = [expr]
    seen: set[Any] = set()
    while pending:
        for variable in set(relax.analysis.free_vars(pending.pop())) - seen:
            seen.add(variable)
            pending.append(builder.lookup_binding(variable))
            if pending[-1] is None:
                return False
    return True


def _with_shape(builder: Any, expr: Any) -> Any:
    if has_shape(expr):
        return expr
    named = relax.TensorType(_symbols(expr.ty.ndim), expr.ty.dtype, expr.ty.vdevice)
    return builder.match_cast(expr, named)


def _trim(builder: Any, results: Any) -> Any:
    padded, count = builder.emit(results[0]), builder.emit(results[1])
    length = _symbols(1)
    builder.match_cast(builder.emit(relax.op.tensor_to_shape(count)), relax.ShapeType(length))
    shape = relax.ShapeExpr([*length, *list(padded.ty.shape.values)[1:]])
    return relax.Tuple([builder.emit(relax.op.memory.view(padded, shape)), count])
