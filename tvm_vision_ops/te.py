"""The operators in TE. Results of data-dependent size come padded, with a count."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import te

from . import ir, knobs, ops, records, strategy
from .ir import host
from .knobs import Config
from .ops.operands import Spec
from .ops.operator import Call, Operator
from .workload import Workload, observers


def extent_expr(extent: ir.Index, index_dtype: str = ir.INDEX) -> host.Expr:
    """An extent as TVM writes it in a shape. A widened variable gets its own type back."""
    if not isinstance(extent, ir.Value):
        return host.tir.IntImm(index_dtype if extent < 2**31 else ir.INDEX, extent)
    return extent.expr.value if isinstance(extent.expr, host.tir.Cast) else extent.expr


def listing(numbers: Sequence[ir.Index]) -> te.Tensor:
    """An int64 vector of formulas."""

    def element(place: host.Expr) -> host.Expr:
        chosen = ir.constant(0)
        for i, number in enumerate(numbers):
            chosen = ir.select(ir.Value(place) == i, number, chosen)
        return chosen.expr

    return te.compute((len(numbers),), element)


def lower(
    operator: Operator,
    args: Sequence[Any],
    target: host.Target,
    tuner: Callable[[Workload], Config | None] = lambda _: None,
) -> list[te.Tensor]:
    """The results of `operator`, for arguments that are TE tensors, Python numbers or None.

    What the host's own `tuner` knows of the kernel comes before any other record.
    """
    args = operator.with_constants(args, te.Tensor)
    given = [strategy.spec_of(arg) if isinstance(arg, te.Tensor) else arg for arg in args]
    specs, workload = operator.results(given), Workload.of(operator, given, target)
    strategy.load_packs()
    config = tuner(workload)
    bound = [
        host.buffer(arg.shape, str(arg.dtype), operand.name) if isinstance(arg, te.Tensor) else arg
        for operand, arg in zip(operator.operands, args, strict=True)
    ]
    inputs = [i for i, arg in enumerate(args) if isinstance(arg, te.Tensor)]
    index_dtype = next((host.dtype_of(n) for n in args[0].shape), "int32")
    shapes = [[extent_expr(n, index_dtype) for n in spec.shape] for spec in specs]
    results = [host.buffer(s, spec.dtype, "result") for s, spec in zip(shapes, specs, strict=True)]
    with knobs.applied(records.config_for(workload) if config is None else config):
        kernel = strategy.kernel(operator, target, bound, results)
    taps = [observer.lowered(workload, bound) for observer in observers]
    tensors = te.extern(
        shapes,
        [args[i] for i in inputs],
        lambda *_: host.sequence([*taps, kernel]),
        in_buffers=[bound[i] for i in inputs],
        out_buffers=results,
        name=f"tvo_{operator.name}",
    )
    return tensors if isinstance(tensors, list) else [tensors]


def standalone(
    operator: Operator, specs: Sequence[Any], target: host.Target
) -> tuple[list[Any], host.Stmt]:
    """A kernel's parameters and body. They are the arguments that are not constants, and then the
    results. Each dynamic extent of a tensor is a variable of its own.
    """

    def declare(spec: Spec) -> host.Buffer:
        shape = [
            extent_expr(n) if isinstance(n, int) else host.tir.Var("n", ir.INDEX)
            for n in spec.shape
        ]
        return host.buffer(shape, spec.dtype, "tensor")

    args = [declare(spec) if isinstance(spec, Spec) else spec for spec in specs]
    results = list(map(declare, operator.results(specs)))
    taps = [observer.lowered(Workload.of(operator, specs, target), args) for observer in observers]
    body = host.sequence([*taps, strategy.kernel(operator, target, args, results)])
    return strategy.variables(args) + results, body


def _in_te(describe: Callable[..., Call]) -> Callable[..., Any]:
    @functools.wraps(describe)
    def function(*args: Any, target: Any = None, **kwargs: Any) -> Any:
        target = tvm.target.Target.current() if target is None else tvm.target.Target(target)
        if target is None:
            raise ValueError(f"{describe.__name__} needs target=, or a `with Target(...)` block")
        results = lower(*describe(*args, **kwargs), target)
        return results[0] if len(results) == 1 else tuple(results)

    return function


cumsum = _in_te(ops.cumsum)
cumprod = _in_te(ops.cumprod)
get_valid_counts = _in_te(ops.get_valid_counts)
non_max_suppression = _in_te(ops.non_max_suppression)
all_class_nms = _in_te(ops.all_class_nms)
nms = _in_te(ops.nms)
batched_nms = _in_te(ops.batched_nms)
combined_nms = _in_te(ops.combined_nms)
yolo_nms = _in_te(ops.yolo_nms)
resize_area = _in_te(ops.resize_area)
sparse_dot = _in_te(ops.sparse_dot)
gather = _in_te(ops.gather)
hessian = _in_te(ops.hessian)
conv2d_hessian = _in_te(ops.conv2d_hessian)
