"""Relax's ONNX importer, extended to NMS and to shapes that depend on the data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import onnx
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

from ....core.patching import Patches
from ....importers import formulas, loops
from ....importers import onnx as shared
from ....importers.errors import UnsupportedNodeError
from ....ir.compat import Expr
from .converters import CONVERTERS, PREPARERS
from .dynamic import Dynamic
from .finishing import finish
from .shapes import dtype_of, is_tensor
from .submodels import Submodels

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "Where"}
_BROADCASTING |= {"And", "Or", "Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def convert(model: onnx.ModelProto) -> Any:
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)
    importer = _Importer()
    try:
        with Patches() as patches:
            patches.attribute(onnx_frontend, "print", lambda *_: None)  # of a node that fails
            module = importer.from_onnx(model.graph, opset)
    except UnsupportedNodeError:
        importer.bb._end_block()  # or the builder would complain as it is destroyed
        raise
    return finish(module)


class _Importer(ONNXGraphImporter):
    _nodes: dict[str, Any]  # by the names of their outputs

    def __init__(self) -> None:
        super().__init__({}, "float32", sanitize=False)
        self.graph = Dynamic(self.bb)

    def _check_for_unsupported_ops(self, graph: onnx.GraphProto) -> None:
        """Each node is reported by name, when its turn comes."""

    def _parse_graph_input(self, graph: onnx.GraphProto) -> None:
        """TVM's own reads an extent's name as a formula, and takes an extent of 0 for a name."""
        names: dict[str, Any] = {}
        for value in graph.input:
            tensor = value.type.tensor_type
            if not tensor.elem_type:
                raise ValueError(f"the input {value.name} is not a tensor")
            extents = [
                names.setdefault(n.dim_param, self.graph.fresh()) if n.dim_param else n.dim_value
                for n in tensor.shape.dim
            ]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            variable = relax.Var(value.name, relax.TensorType(self.graph.shape(extents), dtype))
            self._nodes[value.name] = self._inputs[value.name] = variable
        self._num_input = len(graph.input)

    def _construct_nodes(self, graph: Any) -> None:
        for node in graph.node:
            with shared.naming(node):
                if node.op_type == "If":
                    self._nodes.update(zip(node.output, self._choose(node), strict=True))
                elif node.op_type == "Loop":
                    results = loops.convert(
                        Submodels(self.graph, convert), node, self._nodes, self.opset
                    )
                    self._nodes.update(zip(node.output, results, strict=False))
                else:
                    super()._construct_nodes(SimpleNamespace(node=[node]))
                for name in node.output:
                    if is_tensor(self._nodes.get(name)):
                        self._nodes[name] = self.graph.shaped(self._nodes[name])

    def _convert_operator(self, name: str, inputs: Any, attributes: Any, opset: int) -> Expr:
        if (followed := self._follow(name, list(inputs), attributes)) is not None:
            return followed
        if name in _BROADCASTING or name == "Concat":
            inputs = type(inputs)(self.graph.aligned(list(inputs), attributes.get("axis")))
        if name in PREPARERS:
            PREPARERS[name](self.graph, inputs, attributes)
        result = CONVERTERS[name](self.graph, inputs, attributes) if name in CONVERTERS else None
        if result is None:
            return super()._convert_operator(name, inputs, attributes, opset)
        return self.bb.normalize(relax.Tuple(result) if isinstance(result, list) else result)

    def _follow(self, name: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        """The result, if it can be known as formulas."""
        graph = self.graph
        if name == "Shape":
            extents = graph.of(inputs[0])[attributes.get("start", 0) : attributes.get("end")]
            return graph.tensor(formulas.objects(extents), "int64")
        if name == "Size":
            return graph.tensor(math.prod(graph.of(inputs[0])), "int64")
        known = [graph.formulas(x) if is_tensor(x) else None for x in inputs]
        if not known or any(
            a is None and x is not None for a, x in zip(known, inputs, strict=True)
        ):
            return None
        if name == "Cast" and attributes["to"] == onnx.TensorProto.INT64:
            return graph.tensor(known[0], "int64")
        result = formulas.evaluate(name, known, attributes, dtype_of(inputs[name == "Where"]))
        return result and graph.tensor(*result)

    def _choose(self, node: onnx.NodeProto) -> list[Expr]:
        """TVM's own would run both branches, though the condition is there to guard one."""
        graph, branches = self.graph, {a.name: a.g for a in node.attribute}
        condition = graph.reshape(self._nodes[node.input[0]], [])
        arms, shapes = zip(
            *(self._branch(branches[f"{k}_branch"]) for k in ("then", "else")), strict=True
        )
        chosen, results = self.bb.emit(relax.If(condition, *arms)), []
        for i, (first, second) in enumerate(zip(*shapes, strict=True)):
            if len(first) != len(second):
                raise ValueError("the branches' results differ in rank")
            pairs = zip(first, second, strict=True)
            extents = [
                a if isinstance(a, int) and graph.is_same(a, b) else graph.fresh() for a, b in pairs
            ]
            results.append(graph.assume(self.bb.emit(chosen[i]), extents))
        return results

    def _branch(self, body: onnx.GraphProto) -> tuple[Expr, list[Any]]:
        self.bb.begin_scope([])
        self.bb._begin_binding_block()
        try:
            with self.graph.branch():
                self._parse_graph_initializers(body)
                self._construct_nodes(body)
                results = [self.graph.shaped(self._nodes[output.name]) for output in body.output]
                shapes, result = (
                    list(map(self.graph.of, results)),
                    self.bb.emit(relax.Tuple(results)),
                )
        finally:
            block = self.bb._end_block()
            self.bb.end_scope()
        return relax.SeqExpr([block], result), shapes
