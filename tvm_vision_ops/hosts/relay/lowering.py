"""TOPI strategies and shape functions made from this package's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relay, topi
from tvm.relay.backend import te_compiler

from ... import ir
from ...core import stages
from ...core.lowering import GPU_THREADS, listing, lower
from ...core.operands import Spec
from ...core.operator import Call
from ...core.strategy import LONG_EXTENT
from ...core.workload import caches
from ...ir.compat import Target
from . import templates
from .priorities import PRIORITY

# (attributes, input tensors) -> the call that they stand for
Translate = Callable[[Any, Sequence[Any]], Call]

caches.append(lambda: te_compiler.get().clear())


def spec_of(tensor: Any) -> Spec:
    """The type of a TE tensor or of a Relay tensor type."""

    return Spec.with_unknowns(map(known, tensor.shape), tensor.dtype)


def known(extent: Any) -> int | None:
    return int(extent) if isinstance(extent, tvm.tir.IntImm) else None


def make_strategy(translate: Translate, name: str, target: Target, strategy: Any = None) -> Any:
    """By default with a single implementation, so that no stock tuning record can outbid it."""

    def compute(attrs: Any, inputs: Sequence[Any], out_type: Any) -> Any:
        return lower(*translate(attrs, inputs), target, templates.tuned_config)

    def schedule(attrs: Any, outs: Sequence[Any], target: Target) -> Any:
        with target:
            return _plain_schedule(outs)

    strategy = relay.op.OpStrategy() if strategy is None else strategy
    strategy.add_implementation(compute, schedule, name=f"tvo.{name}", plevel=PRIORITY)
    return strategy


def _plain_schedule(outs: Sequence[Any]) -> Any:
    """A kernel has its schedule already. On a GPU, a definition gets a thread for each element."""
    if isinstance(outs[0].op, tvm.te.ExternOp):
        return topi.generic.schedule_extern(outs)
    schedule = tvm.te.create_schedule([out.op for out in outs])
    for stage in (stage for stage in schedule.stages if isinstance(stage.op, tvm.te.ComputeOp)):
        parts = stage.split(stage.fuse(*stage.op.axis), GPU_THREADS)
        for part, name in zip(parts, ("blockIdx.x", "threadIdx.x"), strict=True):
            stage.bind(part, tvm.te.thread_axis(name))
    return schedule


def infer_shapes(translate: Translate, attrs: Any, input_shapes: Sequence[Any], ranks: Any) -> Any:
    """A shape function, for graphs with dynamic shapes."""

    def spec(shape: Any) -> Spec:
        rank = int(shape.shape[0]) if shape.shape else 0
        return Spec(tuple(ir.Value(shape[axis]) for axis in range(rank)), shape.dtype)

    operator, args = translate(attrs, [spec(shape) for shape in input_shapes])
    return [_checked(listing(shape)) for shape in operator.shapes(args)]


def _checked(shape: Any) -> Any:
    """A kernel notices an extent that is cut down to a negative int32, but not one that wraps."""

    def check(extents: ir.Memory) -> None:
        for axis in ir.loop(extents.size):
            ir.require(extents[axis] < 2**32, LONG_EXTENT)

    return stages.checked(shape, check)


def generic(function: Callable[..., Any], name: str) -> Any:
    """Relay takes a strategy only as a generic function."""
    generic_function = tvm.target.get_native_generic_func(name)
    generic_function.set_default(function, allow_override=True)
    return generic_function
