"""Registers each operator with Relax: type inference, and lowering once the target is known."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import relax

from ...core import nodes as core_nodes
from ...core.nodes import PREFIX
from ...core.operator import Call
from ...core.registry import KINDS
from ...core.stages import extent_expr
from .lowering import has_shape, is_tensor, lower, specs_of, target_of


def make_node(call: Call) -> Any:
    name, settings, inputs = core_nodes.encode(call, relax.Expr)
    attrs = tvm.ir.make_node("ir.DictAttrs", settings=settings)
    return relax.Call(tvm.ir.Op.get(name), inputs, attrs)


def decode(node: Any) -> Call:
    return core_nodes.decode(node.op.name, str(node.attrs["settings"]), node.args)


def _infer_type(node: Any, builder: Any) -> Any:
    operator, args = decode(node)
    results = operator.results(specs_of(operator, args))
    shapes_known, device = (
        all(map(has_shape, filter(is_tensor, node.args))),
        node.args[0].ty.vdevice,
    )
    types = [
        relax.TensorType([extent_expr(n) for n in spec.shape], spec.dtype, device)
        if shapes_known or all(isinstance(n, int) for n in spec.shape)
        else relax.TensorType(None, spec.dtype, device, len(spec.shape))
        for spec in results
    ]
    if operator.trimmed():
        types[0] = relax.TensorType(None, results[0].dtype, device, len(results[0].shape))
    return types[0] if len(types) == 1 else relax.TupleType(types)


def _legalize(builder: Any, node: Any) -> Any:
    target = target_of(node.args[0])
    return node if target is None else lower(builder, decode(node), target)


for _name in (PREFIX + name for name in KINDS):
    tvm.ir.register_op_attr(_name, "FPurity", True)
    tvm.ir.register_op_attr(_name, "RequiresArgumentShapes", False)
    tvm.ir.register_op_attr(_name, "FInferType", _infer_type)
    tvm.ir.register_op_attr(_name, "FLegalize", _legalize)
