"""Rolls a loop that an exporter has unrolled, such as a detector's over its classes, into a Loop.

What is left of such a loop is some Concats, whose inputs all come from alike nodes that differ only
in constants. The Loop's body has those nodes once, and looks the constants up in tables. Each
extent that depends on the data costs a host several kernels, so this saves minutes of compiling.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir
from onnx_ir.convenience import get_const_tensor

from ..core.interop import Array

MIN_ITERATIONS, MAX_NODES = 8, 256
_SELECTING = {"NonZero", "Compress", "NonMaxSuppression"}
# These are better off beside their neighbours, where they are planned as a network's layers.
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# The places of the inputs that may be a different constant in each iteration.
_MAY_VARY: dict[str, tuple[int, ...]] = {"Gather": (1,), "Expand": (0,), "Where": (1, 2)}
_MAY_VARY |= dict.fromkeys(
    ("Add", "Sub", "Mul", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    (0, 1),
)


class _UnlikeError(Exception):
    """The iterations differ in more than their constants."""


def roll(graph: Any) -> bool:
    """Returns whether the graph has changed. The unrolled nodes are left in it, unused."""
    waiting, has_changed = list(filter(_may_end_a_loop, graph)), False
    while waiting:
        first, *waiting = waiting
        if (body := _body([first])) is None:
            continue
        for other in list(waiting):
            joint, own = _body([*body.concats, other]), _body([other])
            if joint and own and own.made.keys() & body.made.keys():
                body = joint
                waiting.remove(other)
        if any(node.op_type in _SELECTING for node in body.nodes):
            body.replace_concats()
            has_changed = True
    return has_changed


def _may_end_a_loop(node: Any) -> bool:
    if node.op_type != "Concat" or len(node.inputs) < MIN_ITERATIONS:
        return False
    (result,) = node.outputs
    return result.dtype is not None and result.shape is not None and None not in _empty_shape(node)


def _empty_shape(concat: Any) -> list[Any]:
    shape = [n if isinstance(n, int) else None for n in concat.outputs[0].shape]
    shape[concat.attributes["axis"].value] = 0
    return shape


def _body(concats: Sequence[Any]) -> _Body | None:
    with contextlib.suppress(_UnlikeError):
        return _Body(concats)
    return None


class _Body:
    """A `column` has what stands in one place in each iteration."""

    def __init__(self, concats: Sequence[Any]) -> None:
        self.concats, self.name = list(concats), f"{concats[0].outputs[0].name}/loop"
        self.number = onnx_ir.val(f"{self.name}/number", onnx_ir.DataType.INT64, [])
        self.nodes: list[Any] = []
        self.made: dict[tuple[Any, ...], Any] = {}  # the node for each column of nodes
        self.earlier = {None, *itertools.takewhile(lambda n: n is not concats[0], concats[0].graph)}
        if len({len(concat.inputs) for concat in concats}) > 1:
            raise _UnlikeError
        self.items = [self._value(concat.inputs, may_vary=False) for concat in concats]

    def _add(self, kind: str, inputs: Sequence[Any], attributes: Any = None, count: int = 1) -> Any:
        name = f"{self.name}/{kind}_{len(self.nodes)}"
        node = onnx_ir.node(kind, inputs, attributes, num_outputs=count, name=name)
        for place, output in enumerate(node.outputs):
            output.name = f"{name}:{place}"
        self.nodes.append(node)
        return node

    def _value(self, column: Sequence[Any], *, may_vary: bool) -> Any:
        first = column[0]
        if all(value is first for value in column):
            if first is not None and first.producer() not in self.earlier:
                raise _UnlikeError  # it is not there yet when the Loop runs
            return first
        if None in column:
            raise _UnlikeError
        if None not in (tensors := list(map(get_const_tensor, column))):
            return self._constant([tensor.numpy() for tensor in tensors], may_vary=may_vary)  # type: ignore[union-attr]
        nodes = tuple(value.producer() for value in column)
        if None in nodes or len({value.index() for value in column}) > 1:
            raise _UnlikeError
        if nodes not in self.made:
            self.made[nodes] = None  # counted at once, so that the recursion is bounded
            self.made[nodes] = self._node(nodes)
        return self.made[nodes].outputs[first.index()]

    def _constant(self, arrays: Sequence[Array], *, may_vary: bool) -> Any:
        is_same = len({array.tobytes() for array in arrays}) == 1
        if len({(x.shape, x.dtype) for x in arrays}) > 1 or not (is_same or may_vary):
            raise _UnlikeError
        whole = onnx_ir.tensor(arrays[0] if is_same else np.stack(arrays))
        (value,) = self._add("Constant", [], {"value": whole}).outputs
        return value if is_same else self._add("Gather", [value, self.number]).outputs[0]

    def _node(self, nodes: Sequence[Any]) -> Any:
        first, kind = nodes[0], nodes[0].op_type
        is_plain = not first.domain and kind not in _LAYERS and len(self.made) <= MAX_NODES
        if not is_plain or any(_outline(node) != _outline(first) for node in nodes):
            raise _UnlikeError
        inputs = [
            self._value(column, may_vary=place in _MAY_VARY.get(kind, ()))
            for place, column in enumerate(zip(*(node.inputs for node in nodes), strict=True))
        ]
        if kind == "ConstantOfShape" and first.attributes:
            fillers = [node.attributes["value"].value.numpy().reshape(()) for node in nodes]
            return self._add("Expand", [self._constant(fillers, may_vary=True), *inputs])
        return self._add(kind, inputs, dict(first.attributes), len(first.outputs))

    def replace_concats(self) -> None:
        """Each becomes a carried tensor, which starts empty."""
        holds = onnx_ir.val(f"{self.name}/holds", onnx_ir.DataType.BOOL, [])
        parts = [self._carried(*pair) for pair in zip(self.concats, self.items, strict=True)]
        starts, carried, longer = zip(*parts, strict=True)
        results = [self._add("Identity", [holds]).outputs[0], *longer]
        body = onnx_ir.Graph([self.number, holds, *carried], results, nodes=self.nodes, name="body")
        self.nodes, self.name = [], f"{self.name}/outside"
        arrays = np.array(len(self.concats[0].inputs)), np.array(True), *starts
        inputs = [self._constant([array], may_vary=False) for array in arrays]
        loop = self._add("Loop", inputs, {"body": body}, len(starts))
        self.concats[0].prepend(self.nodes)
        for concat, result in zip(self.concats, loop.outputs, strict=True):
            concat.resize_inputs(1)
            concat.replace_input_with(0, result)
            result.type, result.shape = concat.outputs[0].type, concat.outputs[0].shape

    def _carried(self, concat: Any, item: Any) -> tuple[Array, Any, Any]:
        """Its first value, and its value before and after an iteration."""
        (result,) = concat.outputs
        before = onnx_ir.val(f"{result.name}/so_far", result.dtype, [None] * len(result.shape))
        (after,) = self._add("Concat", [before, item], dict(concat.attributes)).outputs
        return np.zeros(_empty_shape(concat), result.dtype.numpy()), before, after


def _outline(node: Any) -> tuple[Any, ...]:
    """All but its inputs and a ConstantOfShape's filler. A node with a body equals no other."""
    attributes = {
        name: node.op_type == "ConstantOfShape" or given.value
        for name, given in node.attributes.items()
    }
    return node.domain, node.op_type, len(node.inputs), len(node.outputs), attributes
