"""The layers of a Relay model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
from tvm import relay

from ...core import interop, weights
from ...core.inputs import Inputs
from ...core.interop import Array
from ...ir.compat import Expr, Target
from .. import taps as layers
from ..taps import Layer, Operand, PassedOver, Run, Tap
from . import models
from .lowering import spec_of
from .nodes import make_node

_WEIGHTED = {f"nn.conv{n}d{end}" for n in (1, 2, 3) for end in ("", "_transpose")}
_WEIGHTED |= {"nn.dense", "nn.matmul", "nn.batch_matmul", "einsum"}
_WEIGHTED |= {"nn.sparse_dense", "qnn.dense", "qnn.conv2d", "qnn.batch_matmul"}


class Model:
    def __init__(self, module: Any, params: Any) -> None:
        module = relay.transform.ToGraphNormalForm()(relay.transform.InferType()(module))
        self.module = relay.transform.InferType()(module)
        main = self.module["main"]
        by_name = {variable.name_hint: variable for variable in main.params}
        self.params = {
            by_name[name]: relay.const(tvm.nd.array(interop.as_numpy(name, array)))
            for name, array in (params or {}).items()
            if name in by_name  # Relay's importers also return some that they have folded away
        }
        self.variables = [variable for variable in main.params if variable not in self.params]
        self.inputs = Inputs({v.name_hint: spec_of(v.checked_type) for v in self.variables})

        self.names = weights.names(main)
        always = _always_run(main.body)
        self.found: list[Layer | PassedOver] = [
            layers.describe(_kind(call), partial(self._operands, call), call.attrs)
            if call in always
            else layers.nested(_kind(call))
            for _, function in self.module.functions_items()
            for call in _weighted_calls(function)
            if self._sources(call) is None
        ]

    def _sources(self, expr: Expr) -> set[str] | None:
        """The names of the weights that `expr` comes from, if it is a constant."""
        variables = list(relay.analysis.free_vars(expr))
        if any(variable not in self.params for variable in variables):
            return None
        constants = (node.data for node in _nodes(expr) if isinstance(node, relay.Constant))
        return {v.name_hint for v in variables} | weights.named(constants, self.names)

    def _operands(self, call: Any) -> list[Operand]:
        is_dense = _kind(call) in ("dense", "conv2d")
        flips = (False, True) if is_dense else (call.attrs.transpose_a, call.attrs.transpose_b)
        pairs = zip(call.args, (not flips[0], bool(flips[1])), strict=True)
        return [Operand(x, spec_of(x.checked_type), self._sources(x), last) for x, last in pairs]

    def build(self, taps: Sequence[Tap], target: Target, *, is_masked: bool) -> Run:
        outputs: list[Expr] = []
        for tap in taps:
            x = relay.transpose(tap.x, tap.axes) if tap.axes else tap.x
            if is_masked and not tap.convolution:
                outputs += x, relay.shape_of(_before_reshapes(x), "int64")
            else:
                outputs += make_node(tap.call(x)), relay.shape_of(x, "int64")
        return self._compile(self.variables, outputs, target)

    def evaluate(self, weight: Expr) -> Array:
        return np.array(self._compile([], [weight], tvm.target.Target("llvm"))([])[0].numpy())

    def _compile(self, inputs: list[Any], outputs: list[Expr], target: Target) -> Run:
        main = relay.Function(inputs, relay.bind(relay.Tuple(outputs), self.params))
        run = models.runner(models.build(models.with_main(self.module, main), target), target)
        return lambda arrays: list(run(arrays))


def _before_reshapes(x: Expr) -> Expr:
    while isinstance(x, relay.Call) and getattr(x.op, "name", "") in ("reshape", "dyn.reshape"):
        x = x.args[0]
    return x


def _kind(call: Any) -> str:
    return str(call.op.name.removeprefix("nn."))


def _nodes(expr: Expr) -> list[Any]:
    nodes: list[Any] = []
    relay.analysis.post_order_visit(expr, nodes.append)
    return nodes


def _weighted_calls(expr: Expr) -> list[Any]:
    calls = [n for n in _nodes(expr) if isinstance(n, relay.Call) and isinstance(n.op, tvm.ir.Op)]
    return [call for call in calls if call.op.name in _WEIGHTED]


def _always_run(body: Expr) -> set[Expr]:
    """The nodes that lie outside all branches and functions."""
    pending = [body]
    seen: set[Expr] = set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [*getattr(node, "args", []), *getattr(node, "fields", [])]
            pending += [getattr(node, f) for f in ("tuple_value", "cond") if hasattr(node, f)]
    return seen
