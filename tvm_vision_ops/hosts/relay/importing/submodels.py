"""Calls and while loops of other modules, as Relay expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relay
from tvm.relay.frontend.common import infer_type

from ....core.interop import Array
from ....importers.submodels import Type
from ....ir.compat import Expr
from .. import models
from ..lowering import known

# The importer would copy a variable that has no span, once for each of its uses.
_SPAN = tvm.ir.Span(tvm.ir.SourceName("Loop"), 0, 0, 0, 0)


@dataclass
class Submodels:
    convert: Callable[[Any], Any]

    outputs_of = staticmethod(models.outputs_of)

    def type_of(self, tensor: Expr) -> Type:
        given = infer_type(tensor).checked_type
        if not isinstance(given, relay.TensorType):
            raise NotImplementedError("a loop can take only tensors")
        return Type(tuple(map(known, given.shape)), given.dtype)

    def array_of(self, tensor: Expr) -> Array | None:
        return tensor.data.numpy() if isinstance(tensor, relay.Constant) else None

    def constant(self, array: Array) -> Expr:
        return relay.const(array, array.dtype.name)

    def call(self, module: Any, arguments: Sequence[Expr]) -> Expr:
        main = module["main"]
        return relay.bind(main.body, dict(zip(main.params, arguments, strict=True)))

    def repeat(
        self, step: Any, types: Sequence[Type], states: Sequence[Expr], invariants: Sequence[Expr]
    ) -> list[Expr]:
        main, loop, count = step["main"], relay.Var("loop", span=_SPAN), len(states)
        parameters = [
            relay.Var(f"p{n}", given.type_annotation, _SPAN) for n, given in enumerate(main.params)
        ]
        results = self.call(step, parameters)
        again = loop(*(relay.TupleGetItem(results, n) for n in range(count)), *parameters[count:])
        body = relay.If(parameters[0], again, relay.Tuple(parameters[:count]))
        result = relay.TupleType([given.type_annotation for given in parameters[:count]])
        last = relay.Let(loop, relay.Function(parameters, body, result), loop)(*states, *invariants)
        return [relay.TupleGetItem(last, n) for n in range(count)]
