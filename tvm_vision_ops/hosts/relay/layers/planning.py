"""Replaces the layers of a Relay module by the steps of their plan."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tvm
from tvm import relay

from ....core.operands import Shape
from ....ir.compat import Expr, Target
from ....network import graph
from ....network.graph import Node, UnplannableError
from ....network.movement import unpermuted
from ....network.plan import Step, Tensor
from ....ops.layers.base import DTYPE
from ...layers.kernels import Kernels
from ...layers.reader import Reader, Reading, elements_of, has_layers_for, nodes_of
from ..lowering import known, spec_of
from ..nodes import make_node
from ..priorities import is_outranked
from . import shapes, tuned
from .calls import TRANSLATIONS
from .layouts import channels_last

COMPILER = "tvo"
# Their second argument is read as an array of formulas, and any after it are not read.
_WITH_FORMULAS = "dyn.image.resize2d", "dyn.reshape", "take"


def takes_layers(target: Target) -> bool:
    """On Arm, TOPI keeps them: these schedules have not been timed there."""
    triple = str(target.attrs.get("mtriple", "")) or platform.machine()
    is_arm = triple.startswith(("arm", "aarch", "thumb"))
    return has_layers_for(target) and not is_arm and not tuned.is_tuner_active()


def plan_layers(module: Any, params: Any, kernels: Kernels) -> Any:
    """`module`, with `params` bound."""
    functions = dict(module.functions_items())
    if params:
        main = relay.build_module.bind_params_by_name(module["main"], params)
        functions[module.get_global_var("main")] = main
    bound, infer_types = (
        tvm.IRModule(functions, module.type_definitions, module.attrs),
        relay.transform.InferType(),
    )
    typed = infer_types(channels_last(infer_types(bound), kernels.target))
    functions = {
        name: _Reader(function, kernels).rewritten(name.name_hint == "main")
        if _is_open(function)
        else function
        for name, function in typed.functions_items()
    }
    return tvm.IRModule(functions, typed.type_definitions, typed.attrs)


def _is_open(expr: Expr) -> bool:
    """Whether it is a function that is neither fused already, nor for another compiler."""
    attributes = (
        set(expr.attrs.keys()) if isinstance(expr, relay.Function) and expr.attrs else set()
    )
    return isinstance(expr, relay.Function) and not attributes & {
        "Primitive",
        "Compiler",
        "Composite",
    }


def _children(expr: Expr) -> list[Expr]:
    if isinstance(expr, relay.Call):
        return [expr.op, *expr.args]
    if isinstance(expr, relay.Function):
        return [expr.body] if _is_open(expr) else []
    fields = "tuple_value", "cond", "true_branch", "false_branch", "value", "body", "ref"
    if isinstance(expr, relay.Match):
        return [expr.data, *(clause.rhs for clause in expr.clauses)]
    if isinstance(expr, (relay.Var, relay.Constant, tvm.ir.Op)):
        return []
    return [*getattr(expr, "fields", ()), *(getattr(expr, f) for f in fields if hasattr(expr, f))]


def _name(expr: Expr) -> str:
    is_op = isinstance(expr, relay.Call) and isinstance(expr.op, tvm.ir.Op)
    return str(expr.op.name) if is_op else ""


def _operands(planned: set[Expr], expr: Expr) -> list[Expr]:
    """A planned call no longer needs the tensors that gave it a shape, nor a tuple."""
    if expr not in planned or not isinstance(expr, relay.Call):
        return _children(expr)
    args = expr.args[: 1 if _name(expr) in _WITH_FORMULAS else None]
    return list(args[0].fields if isinstance(args[0], relay.Tuple) else args)


class _Reader(Reader):
    def __init__(self, function: Any, kernels: Kernels) -> None:
        super().__init__(kernels)
        self.function, self.mutator = function, _Mutator()
        self.tuned = tuned.tuned_operands()
        for expr in graph.post_order([function.body], _children):
            if (name := _name(expr)) in TRANSLATIONS:
                self.read(expr, name, partial(self._translate, name, expr))
            elif isinstance(expr, relay.TupleGetItem) and expr.tuple_value in self.readings:
                for node in nodes_of(self.readings[expr.tuple_value])[expr.index :][:1]:
                    self.readings[expr] = node

    def _translate(self, name: str, call: Any) -> Reading:
        types = [arg.checked_type for arg in call.args]
        if (
            self.tuned
            and tuple(tuple(map(known, getattr(t, "shape", ()))) for t in types) in self.tuned
        ):
            raise UnplannableError("TVM's own tuning records serve it")
        if is_outranked(name, call.attrs, types, call.checked_type, self.kernels.target):
            raise UnplannableError("a strategy of higher priority serves it")
        first, *rest = call.args
        if name in _WITH_FORMULAS:
            others = [shapes.formulas(rest[0], lambda x: self.tensor(x).shape), *rest[1:]]
        elif name == "nn.pad":
            if (filler := self.array_of(rest[0])) is None:
                raise UnplannableError("its filler is no constant")
            others = [float(filler.item())]
        else:
            others = list(map(self.tensor, rest))
        if isinstance(first, relay.Tuple):
            return TRANSLATIONS[name](call.attrs, list(map(self.tensor, first.fields)))
        return TRANSLATIONS[name](call.attrs, self.tensor(first), *others)

    def shape_of(self, expr: Expr) -> Shape:
        tensor = expr.checked_type
        if not isinstance(tensor, relay.TensorType) or tensor.dtype != DTYPE:
            raise UnplannableError("it is not all float32")
        return spec_of(tensor).shape

    def array_of(self, expr: Expr) -> Any:
        if _name(expr) == "cast" and (array := self.array_of(expr.args[0])) is not None:
            return array.astype(expr.checked_type.dtype)
        return elements_of(expr.data) if isinstance(expr, relay.Constant) else None

    def rewritten(self, is_main: bool) -> Any:
        if not (planned := self.planned()):
            return self.function

        live = graph.post_order([self.function.body], partial(_operands, planned))
        measured = {e for e in live if _name(e) == "shape_of" and e.args[0] in planned}
        users = (e for e in live if e not in planned and e not in measured)
        used = {self.function.body, *(x for user in users for x in _children(user))}
        exported = used & planned
        outputs = [node for e in live if e in exported for node in nodes_of(self.readings[e])]
        self.plan(outputs + [unpermuted(self.tensor(e.args[0]))[0] for e in live if e in measured])
        if (
            is_main
            and self.outputs
            and isinstance(first := self._plan.tensor(self.outputs[0]), Step)
        ):
            used |= {x.args[0] for x in first.tensors if isinstance(x, Node) and x.array is None}
            self.notes.unaligned = [x.name_hint for x in self.function.params if x not in used]
            self.note_results(getattr(self.function.body, "fields", [self.function.body]), planned)
        for expr in live:
            if expr in exported:
                results = list(map(self.export, nodes_of(reading := self.readings[expr])))
                self.mutator.memo_map[expr] = (
                    results[0] if isinstance(reading, Node) else relay.Tuple(results)
                )
            elif expr in measured:
                inner, order = unpermuted(self.tensor(expr.args[0]))
                extents = relay.shape_of(self.export(inner), expr.attrs.dtype)
                self.mutator.memo_map[expr] = relay.take(extents, relay.const(list(order)))
            elif expr not in planned:
                self.mutator.visit(expr)  # in order, so that no recursion is deep
        return relay.function.FunctionWithFields(
            self.function, body=self.mutator.visit(self.function.body)
        )

    def _call(self, step: Step, operands: Sequence[Expr]) -> Expr:
        """A call of a function whose kernel is built apart, by the compiler that it names.

        One step goes through its strategy, since Relay complains if it has nothing to lower.
        """
        if step is self._plan.tensor(self.outputs[0]):
            self.note(step, step.layer.name)
            return make_node((step.layer, tuple(operands)))
        shapes = ([n if isinstance(n, int) else relay.Any() for n in x.shape] for x in step.tensors)
        parameters = [
            relay.var(f"p{i}", shape=shape, dtype=DTYPE) for i, shape in enumerate(shapes)
        ]
        function = relay.Function(parameters, make_node((step.layer, tuple(parameters))))
        attributes = {"Primitive": 1, "Compiler": COMPILER, "global_symbol": self.kernel(step)}
        return relay.Call(function.with_attr(attributes), operands)

    def write(self, tensor: Tensor, operands: Sequence[Expr]) -> Expr:
        if isinstance(tensor, Step):
            return self._call(tensor, operands)
        if tensor.array is None:
            return self.mutator.visit(tensor.args[0])
        return relay.Constant(tvm.nd.array(np.asarray(tensor.array, order="C")))


class _Mutator(relay.ExprMutator):
    def visit_function(self, function: Any) -> Any:
        return super().visit_function(function) if _is_open(function) else function
