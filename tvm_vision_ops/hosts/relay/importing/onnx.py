"""Relay's ONNX importer, for a current `onnx`, with some converters replaced."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import onnx
import tvm
from tvm import relay
from tvm.relay.frontend import onnx as stock
from tvm.relay.frontend.common import infer_shape, infer_type

from ....core.patching import Patches
from ....importers import loops
from ....importers import onnx as shared
from ....importers.formulas import MAX_FOLLOWED_ELEMENTS
from ....ir.compat import Expr
from ...patches import apply
from ..lowering import known
from ..memos import memoise
from .converters import CONVERTERS
from .dynamic import mend_shape_functions, sliced
from .submodels import Submodels

_OF_NOTHING = {"ReduceMax": -math.inf, "ReduceMin": math.inf}
_DTYPES = {n: onnx.helper.tensor_dtype_to_np_dtype(n) for n in onnx.helper.get_all_tensor_dtypes()}


def convert(model: onnx.ModelProto) -> Any:
    # The importer would take an extent of zero for a dynamic one.
    shapes = {value.name: _shape(value) for value in model.graph.input}
    apply(mend_shape_functions)
    apply(memoise)
    with Patches() as patches:
        patches.attribute(stock, "GraphProto", _Importer)
        patches.wrap(stock, "_get_convert_map", functools.cache)
        patches.attribute(tvm.autotvm.GLOBAL_SCOPE, "silent", True)  # or folding asks for tuning
        patches.attribute(onnx.checker, "check_model", lambda _: None)  # that has been done
        patches.item(sys.modules, "onnx.mapping", SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE=_DTYPES))
        module, _ = stock.from_onnx(model, shapes, freeze_params=True)
    return module


def _shape(value: onnx.ValueInfoProto) -> list[Any]:
    extents = value.type.tensor_type.shape.dim
    return [n.dim_value if n.HasField("dim_value") else relay.Any() for n in extents]


class _Importer(stock.GraphProto):
    def _check_for_unsupported_ops(self, graph: onnx.GraphProto) -> None:
        """Each node is reported by name, when its turn comes."""

    def _construct_nodes(self, graph: Any) -> None:
        """Relay infers and folds all that precedes a node, for each node. So meanwhile each tensor
        is replaced by a variable, unless it is part of a shape. A Scan would take those for inputs.
        """
        abbreviates = self._old_manager is None and not _has_scan(graph)
        noted = {value.name: _shape(value) for value in (*graph.value_info, *graph.output)}
        meanings: dict[Expr, Expr] = {}
        for node in graph.node:
            with shared.naming(node):
                self._construct(node)
                names = [name for name in node.output if name in self._nodes]
                pairs = [_narrowed(self._nodes[name], noted.get(name, [])) for name in names]
                results, types = [x for x, _ in pairs], [tensor for _, tensor in pairs]
                if abbreviates and not self._is_from_shapes(node, types):
                    results = _abbreviated(names, results, types, meanings)
                self._nodes.update(zip(names, results, strict=True))
        names = [output.name for output in graph.output if meanings]
        restored = _restored([self._nodes[name] for name in names], meanings)
        self._nodes.update(zip(names, restored, strict=True))

    def _construct(self, node: onnx.NodeProto) -> None:
        if node.op_type == "If":
            self._nodes.update(zip(node.output, self._choose(node), strict=True))
        elif node.op_type == "Loop":
            results = loops.convert(Submodels(convert), node, self._nodes, self.opset)
            self._nodes.update(zip(node.output, results, strict=False))
        else:
            super()._construct_nodes(SimpleNamespace(node=[node]))

    def _is_from_shapes(self, node: onnx.NodeProto, types: Sequence[Any]) -> bool:
        """Whether a node gives small tensors, and reads the elements of no variable."""
        inputs = [self._nodes[name] for name in node.input if name]
        if node.op_type not in ("Shape", "Size") and any(isinstance(x, relay.Var) for x in inputs):
            return False
        return node.op_type not in ("If", "Loop") and all(map(_is_small, types))

    def _choose(self, node: onnx.NodeProto) -> list[Expr]:
        """Relay's own broadcasts results of different ranks, and needs equal extents."""
        branches = {attribute.name: attribute.g for attribute in node.attribute}
        arms = [self._branch(branches[f"{name}_branch"]) for name in ("then", "else")]
        for place, pair in enumerate(zip(*arms, strict=True)):
            first, second = (
                [n if isinstance(n, int) else None for n in infer_shape(x)] for x in pair
            )
            if len(first) != len(second):
                raise ValueError("the branches' results differ in rank")
            for axis, (a, b) in enumerate(zip(first, second, strict=True)):
                for arm, extent in zip(arms, (a, b), strict=True):
                    if extent is not None and a != b:
                        arm[place] = sliced(arm[place], axis, 0, extent)  # which makes it dynamic
        chosen = relay.If(relay.reshape(self._nodes[node.input[0]], []), *map(relay.Tuple, arms))
        return [relay.TupleGetItem(chosen, place) for place in range(len(node.output))]

    def _branch(self, body: onnx.GraphProto) -> list[Expr]:
        self._parse_graph_initializers(body)
        self._construct_nodes(body)
        return [self._nodes[output.name] for output in body.output]

    def _convert_operator(self, name: str, inputs: Any, attributes: Any, opset: int) -> Expr:
        if name.startswith("Reduce") and isinstance(inputs[1], relay.Constant):
            # Of axes that come as an input, Relay would reduce only the first.
            axes = inputs[1].data.numpy().tolist()
            if attributes.pop("noop_with_empty_axes", 0) and not axes:
                return inputs[0]
            inputs, opset = type(inputs)(inputs[:1]), 11
            attributes |= {"axes": axes} if axes else {}
        result = CONVERTERS[name](inputs, attributes) if name in CONVERTERS else None
        if result is None:
            result = super()._convert_operator(name, inputs, attributes, opset)
        return (
            _unless_empty(inputs[0], result, _OF_NOTHING[name]) if name in _OF_NOTHING else result
        )


def _has_scan(graph: onnx.GraphProto) -> bool:
    bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return any(node.op_type == "Scan" for node in graph.node) or any(map(_has_scan, bodies))


def _tensor_type(expr: Any) -> Any:
    """None for a sequence, and for what needs no name."""
    if not isinstance(expr, (relay.Call, relay.TupleGetItem)):
        return None
    given = infer_type(expr).checked_type
    return given if isinstance(given, relay.TensorType) else None


def _is_small(tensor: Any) -> bool:
    extents: list[Any] = [known(n) for n in getattr(tensor, "shape", ())]
    return None not in extents and math.prod(extents) <= MAX_FOLLOWED_ELEMENTS


def _narrowed(expr: Expr, noted: Sequence[Any]) -> tuple[Expr, Any]:
    """With the static extents that ONNX has inferred, and that Relay's dynamic operators forget.

    It comes with its `_tensor_type`.
    """
    tensor = _tensor_type(expr)
    if tensor is None or len(tensor.shape) != len(noted):
        return expr, tensor
    pairs = zip(map(known, tensor.shape), noted, strict=True)
    shape = [n if own is None and isinstance(n, int) else 0 for own, n in pairs]
    if not any(shape):
        return expr, tensor
    return (narrow := relay.reshape(expr, shape)), _tensor_type(narrow)


def _abbreviated(
    names: Sequence[str], results: Sequence[Expr], types: Sequence[Any], meanings: dict[Expr, Expr]
) -> list[Expr]:
    """A variable for each tensor that is computed, which `meanings` then explains."""
    abbreviated = list(results)
    places = [place for place, tensor in enumerate(types) if tensor is not None]
    for place, meaning in zip(
        places, _restored([results[n] for n in places], meanings), strict=True
    ):
        # The importer would copy a variable that has no span.
        span = tvm.ir.Span(tvm.ir.SourceName(names[place]), 0, 0, 0, 0)
        abbreviated[place] = variable = relay.Var(names[place], types[place], span)
        meanings[variable] = meaning
    return abbreviated


def _restored(exprs: Sequence[Expr], meanings: dict[Expr, Expr]) -> list[Expr]:
    """All at once, so that they go on sharing their calls."""
    used = {v: meanings[v] for v in relay.analysis.free_vars(relay.Tuple(exprs)) if v in meanings}
    return list(relay.bind(relay.Tuple(exprs), used).fields if used else exprs)


def _unless_empty(x: Expr, reduced: Expr, blank: float) -> Expr:
    """Relay's extremes of no floats are finite."""
    tensor = infer_type(x).checked_type
    if "float" not in tensor.dtype or all(isinstance(n, int) and n for n in infer_shape(x)):
        return reduced
    is_empty = relay.equal(relay.min(relay.shape_of(x, "int64")), relay.const(0, "int64"))
    return relay.where(is_empty, relay.const(blank, tensor.dtype), reduced)
