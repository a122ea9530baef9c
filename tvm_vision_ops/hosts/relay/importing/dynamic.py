"""What Relay lacks for shapes that depend on the data.

Its own dynamic slice forgets every extent, and misreads a bound that lies outside a short axis.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import tvm
from tvm import relay

from .... import ir
from ....core.lowering import listing
from ....core.operator import Call, Operator
from ....core.patching import Patches
from ....importers.slices import span
from ....ir import Value
from ....ir.compat import Expr
from ..nodes import ATTRS, FIELD, make_node

_SLICE = "tvo.slice"
# Each of these has the shape of its first operand, and no shape function.
_WITHOUT_SHAPES = (
    "abs sign trunc erf sin cos sinh cosh asin acos atan asinh acosh atanh isnan isinf isfinite"
    " log10 reinterpret reverse reverse_sequence trilu nn.log_softmax nn.lrn"
)


def sliced(x: Expr, axis: int, start: Expr | int, end: Expr | int, step: int = 1) -> Expr:
    """`start` and `end` may be tensors of one element."""
    bounds = (relay.const(n, ir.INDEX) if isinstance(n, int) else n for n in (start, end))
    attrs = tvm.ir.make_node(ATTRS, **{FIELD: json.dumps([axis, step])})
    return relay.Call(tvm.ir.Op.get(_SLICE), [x, *bounds], attrs)


def kept(call: Call) -> Expr:
    """The rows that an NMS keeps, without their padding."""
    rows, count = make_node((call[0].trimmed() or call[0], call[1]))
    return sliced(rows, 0, 0, count)


def channels_last(operator: Operator, x: Expr, *rest: Expr) -> Expr:
    """An operator of channels-last images, on and for channels-first ones."""
    result = make_node((operator, (relay.transpose(x, [0, 2, 3, 1]), *rest)))
    return relay.transpose(result, [0, 3, 1, 2])


def _span(
    attrs: Any, shape: Sequence[Expr], bounds: Sequence[Any]
) -> tuple[int, int, Value, Value]:
    axis, step = json.loads(getattr(attrs, FIELD))
    start, end = (Value(bound(*[0] * len(bound.shape))).astype(ir.INDEX) for bound in bounds)
    return axis, step, *span(Value(shape[axis]).astype(ir.INDEX), start, end, step)


def _infer_type(types: Sequence[Any], attrs: Any) -> Any:
    if not isinstance(types[0], relay.TensorType):
        return None  # not known yet
    shape = list(types[0].shape)
    shape[json.loads(getattr(attrs, FIELD))[0]] = relay.Any()
    return relay.TensorType(shape, types[0].dtype)


def _infer_shape(attrs: Any, inputs: Sequence[Any], ranks: Any) -> list[Any]:
    shape = [inputs[0][axis] for axis in range(int(ranks[0]))]
    axis, _, _, count = _span(attrs, shape, inputs[1:])
    extents = list(map(Value, shape))
    extents[axis] = count
    return [listing(extents)]


def _compute(attrs: Any, inputs: Sequence[Any], result: Any) -> list[Any]:
    axis, step, first, _ = _span(attrs, inputs[0].shape, inputs[1:])

    def element(*at: Expr) -> Expr:
        source = list(at)
        source[axis] = (first + Value(at[axis]) * step).expr
        return inputs[0](*source)

    return [tvm.te.compute(result.shape, element, tag="injective")]


def _broadcast_shape(attrs: Any, inputs: Sequence[Any], ranks: Any) -> list[Any]:
    """The shape of `where`. Relay's own takes the largest extent, so a 1 does not become 0."""
    extents = [ir.constant(1)] * int(ranks[0])
    for shape in (shape for shape in inputs if shape.shape):
        rank = int(shape.shape[0])
        for axis in range(-rank, 0):
            extent = Value(shape[rank + axis]).astype(ir.INDEX)
            extents[axis] = ir.select(extent == 1, extents[axis], extent)
    return [listing(extents)]


def _register() -> None:
    registry = relay.op.op
    registry.register(_SLICE, "x[start:end:step] along one axis.")
    op = tvm.ir.Op.get(_SLICE)
    op.set_num_inputs(3)
    op.set_attrs_type_key(ATTRS)
    op.add_type_rel(_SLICE, _infer_type)
    registry.register_pattern(_SLICE, registry.OpPattern.OPAQUE)
    registry.register_stateful(_SLICE, False)
    registry.register_shape_func(_SLICE, [False, True, True], _infer_shape)
    registry.register_compute(_SLICE, _compute)
    registry.register_injective_schedule(_SLICE)


def mend_shape_functions(patches: Patches) -> None:
    """Replaces that of `where`, adds those that some operators lack, and lets all be fused."""
    patches.wrap_op("where", "FShapeFunc", lambda _: _broadcast_shape)
    for name in _WITHOUT_SHAPES.split():
        patches.wrap_op(name, "FShapeFunc", lambda own: own or relay.op._tensor.elemwise_shape_func)
        patches.wrap_op(name, "TShapeDataDependent", lambda own: own or [False])
    for name in map(str, tvm.ir.Op.list_op_names()):
        if tvm.ir.Op.get(name).get_attr("FShapeFunc"):
            patches.wrap_op(name, "FShapeFunc", lambda own: partial(_without_inlining, own))


def _without_inlining(own: Any, attrs: Any, inputs: Sequence[Any], ranks: Any) -> Any:
    """Relay inlines plain stages in a fused shape function, and loses track of a hybrid script that
    this changes. It does not inline a sum, so each such input becomes a sum of one term.
    """

    def summed(x: Any) -> Any:
        if not isinstance(x.op, tvm.te.ComputeOp) or x.dtype == "bool":
            return x
        return tvm.te.compute(x.shape, lambda *at: tvm.te.sum(x(*at), tvm.te.reduce_axis((0, 1))))

    return own(attrs, list(map(summed, inputs)), ranks)


_register()
