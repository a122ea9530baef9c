"""Calls and while loops of other modules, in a Relax function that is being built.

Relax has no loops, and its VM recurses on the machine's stack, which a long loop would overflow. So
each of a few functions calls the one below it several times, for as long as the condition holds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tvm
from tvm import relax

from ....core.interop import Array
from ....importers.submodels import Type
from ....ir.compat import Expr
from .. import models
from .dynamic import Dynamic
from .shapes import dtype_of, is_constant, is_tensor

LEVELS, CALLS = 12, 16  # for 2^48 iterations
_numbers = itertools.count()


@dataclass
class Submodels:
    graph: Dynamic
    convert: Callable[[Any], Any]

    outputs_of = staticmethod(models.outputs_of)

    def type_of(self, tensor: Expr) -> Type:
        if not is_tensor(tensor):
            raise NotImplementedError("a loop can take only tensors")
        shape = tuple(n if isinstance(n, int) else None for n in self.graph.of(tensor))
        return Type(shape, dtype_of(tensor))

    def array_of(self, tensor: Expr) -> Array | None:
        return tensor.value.numpy() if is_constant(tensor) else None

    def constant(self, array: Array) -> Expr:
        return relax.const(array, array.dtype.name)

    def call(self, module: Any, arguments: Sequence[Expr]) -> Expr:
        return self.graph.shaped(self._added(module)(*arguments))

    def _added(self, module: Any) -> Any:
        """Adds its functions under new names, and returns that of `main`."""
        prefix = f"submodel{next(_numbers)}_"
        names = {old: tvm.ir.GlobalVar(prefix + old.name_hint) for old in module.functions}
        for old, new in names.items():
            relax.expr._update_type(new, old.ty)
        for old, function in module.functions_items():
            is_relax = isinstance(function, relax.Function)
            own = _Renaming(names).visit_expr(function) if is_relax else function
            self.graph.builder.update_func(names[old], own.without_attr("global_symbol"))
        return names[module.get_global_var("main")]

    def repeat(
        self, step: Any, types: Sequence[Type], states: Sequence[Expr], invariants: Sequence[Expr]
    ) -> list[Expr]:
        builder, main, kinds = self.graph.builder, self._added(step), _tuple_of(types)
        others = _tuple_of(list(map(self.type_of, invariants)))

        def once(inner: Any, now: Expr, fixed: Expr) -> Expr:
            return main(*_fields(inner, now), *_fields(inner, fixed))

        def often(callee: Any, inner: Any, now: Expr, fixed: Expr) -> Expr:
            for _ in range(CALLS):
                now = inner.emit(callee(now, fixed))
            return now

        body: Callable[..., Expr] = once
        for level in range(LEVELS + 1):
            callee = builder.add_func(
                _guarded(body, kinds, others), f"{main.name_hint}_level{level}"
            )
            body = partial(often, callee)
        last = builder.emit(callee(relax.Tuple(states), relax.Tuple(invariants)))
        shapes = ([self.graph.fresh() if n is None else n for n in shape] for shape, _ in types)
        return list(map(self.graph.assume, _fields(builder, last), shapes))


@relax.expr_functor.mutator
class _Renaming(relax.PyExprMutator):
    def __init__(self, names: dict[Any, Any]) -> None:
        super().__init__()
        self.names = names

    def visit_global_var_(self, name: Any) -> Any:
        return self.names[name]


def _guarded(body: Callable[..., Expr], states: Any, invariants: Any) -> Any:
    """A function that runs `body` if the first state holds, and else returns the states."""
    builder, now, fixed = (
        relax.BlockBuilder(),
        relax.Var("now", states),
        relax.Var("fixed", invariants),
    )
    with builder.function("guarded", [now, fixed], private=True):
        holds = builder.emit(now[0])
        builder.begin_scope([])
        builder._begin_binding_block()
        result = builder.match_cast(body(builder, now, fixed), states)
        taken = relax.SeqExpr([builder._end_block()], result)
        builder.end_scope()
        builder.emit_func_output(builder.emit(relax.If(holds, taken, now)))
    return builder.get()["guarded"]


def _tuple_of(types: Sequence[Type]) -> Any:
    fields = [relax.TensorType(ndim=len(shape), dtype=dtype) for shape, dtype in types]
    return tvm.ir.TupleType(fields)


def _fields(builder: Any, whole: Expr) -> list[Expr]:
    return [builder.emit(whole[n]) for n in range(len(whole.ty.fields))]
