"""An operator as TE tensors, or as a function of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvm import te

from .. import ir
from ..ir import compat
from . import knobs, records, strategy
from .knobs import Config
from .operands import Spec
from .operator import Operator, Regular
from .stages import extent_expr
from .workload import Workload, observers

GPU_THREADS = 64  # in a block, where a definition gets a thread for each element


def listing(numbers: Sequence[ir.Index]) -> te.Tensor:
    """An int64 vector of formulas."""

    def element(place: compat.Expr) -> compat.Expr:
        chosen = ir.constant(0)
        for i, number in enumerate(numbers):
            chosen = ir.select(ir.Value(place) == i, number, chosen)
        return chosen.expr

    return te.compute((len(numbers),), element)


def is_defined_in_te(operator: Operator, target: compat.Target) -> bool:
    """Whether `target` is a GPU without a schedule, and so gets the operator's `te.compute`."""
    is_open = "cpu" not in target.keys and strategy.find_schedule(operator, target) is None
    return is_open and isinstance(operator, Regular)


def definition(operator: Operator, args: Sequence[Any]) -> te.Tensor:
    """A regular operator's result, as plain stages. Only static extents are checked."""
    assert isinstance(operator, Regular)
    args = operator.with_constants(args, te.Tensor)
    specs = [strategy.spec_of(arg) if isinstance(arg, te.Tensor) else arg for arg in args]
    return operator.compute(args, operator.results(specs)[0])


def lower(
    operator: Operator,
    args: Sequence[Any],
    target: compat.Target,
    tuner: Callable[[Workload], Config | None] = lambda _: None,
) -> list[te.Tensor]:
    """The results of `operator`, for arguments that are TE tensors, Python numbers or None.

    What the host's own `tuner` knows of the kernel comes before any other record.
    """
    if is_defined_in_te(operator, target):
        result = definition(operator, args)
        if any(isinstance(x.op, te.ExternOp) for x in result.op.input_tensors):
            raise NotImplementedError(
                f"{operator.name} cannot check its input on {target.kind.name}"
            )
        return [result]
    args = operator.with_constants(args, te.Tensor)
    given = [strategy.spec_of(arg) if isinstance(arg, te.Tensor) else arg for arg in args]
    specs, workload = operator.results(given), Workload.of(operator, given, target)
    strategy.load_packs()
    config = tuner(workload)
    bound = [
        compat.buffer(arg.shape, str(arg.dtype), operand.name)
        if isinstance(arg, te.Tensor)
        else arg
        for operand, arg in zip(operator.operands, args, strict=True)
    ]
    inputs = [i for i, arg in enumerate(args) if isinstance(arg, te.Tensor)]
    index_dtype = next((compat.dtype_of(n) for n in args[0].shape), "int32")
    shapes = [[extent_expr(n, index_dtype) for n in spec.shape] for spec in specs]
    results = [
        compat.buffer(s, spec.dtype, "result") for s, spec in zip(shapes, specs, strict=True)
    ]
    with knobs.applied(records.config_for(workload) if config is None else config):
        kernel = strategy.kernel(operator, target, bound, results)
    taps = [observer.lowered(workload, bound) for observer in observers]
    tensors = te.extern(
        shapes,
        [args[i] for i in inputs],
        lambda *_: compat.sequence([*taps, kernel]),
        in_buffers=[bound[i] for i in inputs],
        out_buffers=results,
        name=f"tvo_{operator.name}",
    )
    return tensors if isinstance(tensors, list) else [tensors]


def standalone(
    operator: Operator, specs: Sequence[Any], target: compat.Target
) -> tuple[list[Any], compat.Stmt]:
    """A kernel's parameters and body. They are the arguments that are not constants, and then the
    results. Each dynamic extent of a tensor is a variable of its own.
    """

    def declare(spec: Spec) -> compat.Buffer:
        shape = [
            extent_expr(n) if isinstance(n, int) else compat.tir.Var("n", ir.INDEX)
            for n in spec.shape
        ]
        return compat.buffer(shape, spec.dtype, "tensor")

    args = [declare(spec) if isinstance(spec, Spec) else spec for spec in specs]
    results = list(map(declare, operator.results(specs)))
    taps = [observer.lowered(Workload.of(operator, specs, target), args) for observer in observers]
    body = compat.sequence([*taps, strategy.kernel(operator, target, args, results)])
    return strategy.variables(args) + results, body
