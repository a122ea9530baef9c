"""Registers each operator with Relay: type relation, shape function and strategy.

A node's one argument is the tuple of its tensors.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import tvm
from tvm import relay

from ...core import nodes as core_nodes
from ...core.nodes import PREFIX
from ...core.operands import Spec
from ...core.operator import Call
from ...core.registry import KINDS
from ...ir.compat import Target
from .lowering import generic, infer_shapes, known, make_strategy

# Python cannot define a type of attributes. This one has a single string, and survives printing.
ATTRS, FIELD = "relay.attrs.CompilerAttrs", "compiler"


def make_node(call: Call) -> Any:
    operator = call[0]
    name, settings, inputs = core_nodes.encode(call, relay.Expr)
    # Relay's parser does not undo the escaping of double quotes.
    attrs = tvm.ir.make_node(ATTRS, **{FIELD: settings.replace('"', "'")})
    node = relay.Call(tvm.ir.Op.get(name), [relay.Tuple(inputs)], attrs)
    return node if operator.result_count == 1 else relay.TupleWrapper(node, operator.result_count)


def decode(name: str, attrs: Any, inputs: Iterable[Any]) -> Call:
    return core_nodes.decode(name, getattr(attrs, FIELD).replace("'", '"'), inputs)


def _infer_type(name: str, arg_types: Sequence[Any], attrs: Any) -> Any:
    fields = arg_types[0].fields if isinstance(arg_types[0], relay.TupleType) else arg_types
    if not all(isinstance(field, relay.TensorType) for field in fields):
        return None  # not known yet
    given = tuple((tuple(known(n) for n in field.shape), field.dtype) for field in fields)
    types = [
        relay.TensorType([n if isinstance(n, int) else relay.Any() for n in spec.shape], spec.dtype)
        for spec in _results(name, str(getattr(attrs, FIELD)), given)
    ]
    return types[0] if len(types) == 1 else relay.TupleType(types)


@functools.lru_cache(1 << 12)
def _results(
    name: str, settings: str, types: Sequence[tuple[Sequence[int | None], str]]
) -> list[Spec]:
    """A build infers each node's type dozens of times."""
    specs = [Spec.with_unknowns(*pair) for pair in types]
    operator, args = core_nodes.decode(name, settings.replace("'", '"'), specs)
    return operator.results(args)


def _strategy(name: str, attrs: Any, inputs: Any, out_type: Any, target: Target) -> Any:
    return make_strategy(partial(decode, name), name.removeprefix(PREFIX), target)


def _register(name: str) -> None:
    relay.op.op.register(name, f"See tvm_vision_ops.{name.removeprefix(PREFIX)}.")
    op = tvm.ir.Op.get(name)
    op.set_num_inputs(1)
    op.add_argument("tensors", "Tuple", "The arguments that are not constants.")
    op.set_attrs_type_key(ATTRS)
    op.add_type_rel(name, partial(_infer_type, name))
    relay.op.register_pattern(name, relay.op.OpPattern.OPAQUE)
    relay.op.op.register_stateful(name, False)
    relay.op.op.register_shape_func(name, False, partial(infer_shapes, partial(decode, name)))
    relay.op.op.register_strategy(name, generic(partial(_strategy, name), f"{name}_strategy"))


for _name in (PREFIX + name for name in KINDS):
    _register(_name)
