"""The layers of a Relax model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ...core import weights
from ...core.inputs import Inputs
from ...core.interop import Array
from ...ir.compat import Expr, Target
from .. import taps as layers
from ..taps import Layer, Operand, PassedOver, Run, Tap
from . import models
from .lowering import spec_of
from .nodes import make_node

_WEIGHTED = {f"relax.nn.conv{n}d{end}" for n in (1, 2, 3) for end in ("", "_transpose")}
_WEIGHTED |= {"relax.matmul", "relax.einsum"}


class Model:
    def __init__(self, module: Any, params: Any) -> None:
        self.module = relax.transform.ToNonDataflow()(
            relax.transform.CanonicalizeBindings()(module)
        )
        self.main = main = self.module["main"]
        self.params = models.weights_of(main, params)
        self.variables = [variable for variable in main.params if variable not in self.params]
        self.inputs = Inputs({_name(v): spec_of(_name(v), v) for v in self.variables})
        self.bindings = [binding for block in main.body.blocks for binding in block.bindings]
        # For each variable that is a constant: the names of the weights that it comes from.
        self.sources = {variable: {_name(variable)} for variable in self.params}
        self.names = weights.names(main)
        self.found: list[Layer | PassedOver] = []
        for binding in self.bindings:
            if (names := self._sources(binding.value)) is not None:
                self.sources[binding.var] = names
            elif kind := _kind(call := binding.value):
                self.found.append(layers.describe(kind, partial(self._operands, call), call.attrs))
            else:
                self._pass_over(binding.value)
        for name, function in self.module.functions_items():
            if name.name_hint != "main" and isinstance(function, relax.Function):
                self._pass_over(function)

    def _sources(self, expr: Expr) -> set[str] | None:
        variables = [
            v for v in relax.analysis.free_vars(expr) if not isinstance(v.ty, tvm.ir.PrimType)
        ]
        if any(variable not in self.sources for variable in variables):
            return None
        operands = getattr(expr, "args", [expr])
        constants = (each.value for each in operands if isinstance(each, tvm.ir.GenericConst))
        names = {name for variable in variables for name in self.sources[variable]}
        return names | weights.named(constants, self.names)

    def _pass_over(self, expr: Expr) -> None:
        def visit(node: Expr) -> None:
            if kind := _kind(node):
                self.found.append(layers.nested(kind))

        relax.analysis.post_order_visit(expr, visit)

    def _operands(self, call: Any) -> list[Operand]:
        pairs = zip(call.args, (True, False), strict=True)
        return [Operand(x, spec_of("x", x), self._sources(x), is_left) for x, is_left in pairs]

    def build(self, taps: Sequence[Tap], target: Target, *, is_masked: bool) -> Run:
        def outputs(builder: Any) -> Iterator[Expr]:
            for tap in taps:
                x = builder.emit(relax.op.permute_dims(tap.x, tap.axes)) if tap.axes else tap.x
                if is_masked and not tap.convolution:
                    yield from (x, builder.emit(relax.op.shape_of(self._before_reshapes(x))))
                else:
                    yield from map(builder.emit, (make_node(tap.call(x)), relax.op.shape_of(x)))

        return self._compile(self.variables, self.bindings, outputs, target)

    def _before_reshapes(self, x: Expr) -> Expr:
        for binding in reversed(self.bindings):
            op = getattr(binding.value, "op", None)
            if binding.var.same_as(x) and getattr(op, "name", "") == "relax.reshape":
                x = binding.value.args[0]
        return x

    def evaluate(self, weight: Expr) -> Array:
        needed, bindings = set(relax.analysis.free_vars(weight)), list[Any]()
        for binding in reversed(self.bindings):
            if binding.var in needed:
                bindings.insert(0, binding)
                needed.update(relax.analysis.free_vars(binding.value))
        run = self._compile([], bindings, lambda _: [weight], tvm.target.Target("llvm"))
        return np.array(run([])[0].numpy())

    def _compile(
        self,
        inputs: list[Any],
        bindings: list[Any],
        outputs: Callable[[Any], Iterable[Expr]],
        target: Target,
    ) -> Run:
        """Of the model, only what the outputs need is kept."""
        builder = relax.BlockBuilder(self.module)
        with builder.function("recorded", inputs):
            for variable, array in self.params.items():
                builder.emit_normalized(
                    relax.VarBinding(variable, relax.const(array, array.dtype.name))
                )
            for binding in bindings:
                builder.emit_normalized(binding)
            builder.emit_func_output(relax.Tuple(list(outputs(builder))))
        module = builder.get()
        del module["main"]
        module["recorded"] = relax.utils.copy_with_new_vars(module["recorded"])
        passes = relax.transform
        module = passes.ConvertToDataflow(1)(passes.DeadCodeElimination(["recorded"])(module))
        run = models.runner(models.build(module, target), target, "recorded")
        return lambda arrays: list(run(arrays))


def _name(variable: Any) -> str:
    return str(variable.name)


def _kind(expr: Any) -> str:
    """The kind of a call that has weights."""
    is_op = isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op)
    return str(expr.op.name.rpartition(".")[2]) if is_op and expr.op.name in _WEIGHTED else ""
