"""Relay's ONNX importer, for a current `onnx`, with some converters replaced."""

from __future__ import annotations

import math
import sys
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
from ....ir.compat import Expr
from ...patches import apply
from .converters import CONVERTERS
from .dynamic import mend_shape_functions, sliced
from .submodels import Submodels

_OF_NOTHING = {"ReduceMax": -math.inf, "ReduceMin": math.inf}
_DTYPES = {n: onnx.helper.tensor_dtype_to_np_dtype(n) for n in onnx.helper.get_all_tensor_dtypes()}


def convert(model: onnx.ModelProto) -> Any:
    # The importer would take an extent of zero for a dynamic one.
    shapes = {value.name: _shape(value) for value in model.graph.input}
    apply(mend_shape_functions)
    with Patches() as patches:
        patches.attribute(stock, "GraphProto", _Importer)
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
        """Relay infers and folds all that precedes a node, for each node. So meanwhile each float
        tensor is replaced by a variable. A subgraph would take those for inputs.
        """
        has_subgraphs = any(a.HasField("g") for node in graph.node for a in node.attribute)
        abbreviates = self._old_manager is None and not has_subgraphs
        meanings: dict[Expr, Expr] = {}
        for node in graph.node:
            with shared.naming(node):
                if node.op_type == "If":
                    self._nodes.update(zip(node.output, self._choose(node), strict=True))
                elif node.op_type == "Loop":
                    results = loops.convert(Submodels(convert), node, self._nodes, self.opset)
                    self._nodes.update(zip(node.output, results, strict=False))
                else:
                    super()._construct_nodes(SimpleNamespace(node=[node]))
                for name in (name for name in node.output if abbreviates and name in self._nodes):
                    self._nodes[name] = _abbreviated(name, self._nodes[name], meanings)
        for name in (output.name for output in graph.output if meanings):
            self._nodes[name] = _restored(self._nodes[name], meanings)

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


def _abbreviated(name: str, expr: Expr, meanings: dict[Expr, Expr]) -> Expr:
    """For a float tensor that is computed, a variable that `meanings` then explains."""
    if not isinstance(expr, (relay.Call, relay.TupleGetItem)):
        return expr
    tensor = infer_type(expr).checked_type
    if not (isinstance(tensor, relay.TensorType) and "float" in tensor.dtype):
        return expr
    # The importer would copy a variable that has no span.
    variable = relay.Var(name, tensor, tvm.ir.Span(tvm.ir.SourceName(name), 0, 0, 0, 0))
    meanings[variable] = _restored(expr, meanings)
    return variable


def _restored(expr: Expr, meanings: dict[Expr, Expr]) -> Expr:
    used = (variable for variable in relay.analysis.free_vars(expr) if variable in meanings)
    return relay.bind(expr, {variable: meanings[variable] for variable in used})


def _unless_empty(x: Expr, reduced: Expr, blank: float) -> Expr:
    """Relay's extremes of no floats are finite."""
    tensor = infer_type(x).checked_type
    if "float" not in tensor.dtype or all(isinstance(n, int) and n for n in infer_shape(x)):
        return reduced
    is_empty = relay.equal(relay.min(relay.shape_of(x, "int64")), relay.const(0, "int64"))
    return relay.where(is_empty, relay.const(blank, tensor.dtype), reduced)
