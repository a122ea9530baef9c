"""ONNX's Loop as a while loop, whose step is imported as a model of its own.

The step maps (states, invariants) to the next states. Those are whether to go on, the number of the
iteration, the carried tensors, and for each scan output its items so far.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..ir.compat import Expr
from .submodels import Host, Type, module_of

_SINCE_AXES_ARE_INPUTS = 13


def convert(host: Host, node: onnx.NodeProto, known: Mapping[str, Expr], opset: int) -> list[Expr]:
    """The node's results. `known` has the tensors of the enclosing graphs, by name.

    The limit and the condition are scalars, and the condition covers a limit of zero.
    """
    body = node.attribute[0].g
    limit, goes_on, *carried = (known[name] for name in node.input)
    outer = {name: known[name] for name in _free_names(body)} | {"tvo/limit": limit}
    states = [goes_on, host.constant(np.array(0)), *carried]
    step = _Step(host, body, outer, opset)
    types = list(map(host.type_of, states))
    while True:  # each round makes at least one more extent dynamic
        module = step.module(types, [])
        results = list(map(Type.of, host.outputs_of(module)))
        wider = [given.covering(result) for given, result in zip(types, results, strict=False)]
        if wider == types:
            break
        types = wider
    if items := results[len(types) :]:
        stacks = [Type((None, *item.shape), item.dtype) for item in items]
        empty = (np.zeros([0, *(n if n is not None else 1 for n in s)], t) for s, t in items)
        module = step.module(types, stacks)
        types, states = types + stacks, states + list(map(host.constant, empty))
    return host.repeat(module, types, states, list(step.invariants.values()))[2:]


class _Step:
    def __init__(self, host: Host, body: Any, outer: Mapping[str, Expr], opset: int) -> None:
        self.host, self.body, self.opset = host, body, opset
        arrays = {name: host.array_of(tensor) for name, tensor in outer.items()}
        self.invariants = {name: outer[name] for name in outer if arrays[name] is None}
        own = {"tvo/one": np.array(1), "tvo/first": np.array([0]), "tvo/ones": np.array([1])}
        self.constants = {name: x for name, x in (arrays | own).items() if x is not None}

    def module(self, types: Sequence[Type], stacks: Sequence[Type]) -> Any:
        """Without `stacks`, each scan output is one item."""
        body, node = self.body, helper.make_node
        number, condition, *carried = (value.name for value in body.input)
        holds, *results = (value.name for value in body.output)
        nodes = [
            *body.node,
            node("Add", [number, "tvo/one"], ["tvo/next"]),
            node("Less", ["tvo/next", "tvo/limit"], ["tvo/within"]),
            node("Reshape", [holds, "tvo/ones"], ["tvo/vector"]),
            node("Squeeze", ["tvo/vector"], ["tvo/holds"]),
            node("And", ["tvo/holds", "tvo/within"], ["tvo/goes_on"]),
        ]
        names = [f"tvo/stack{n}" for n in range(len(stacks))]
        for place, name in enumerate(names, len(carried)):
            nodes += self._appending(name, results[place])
            results[place] = f"{name}/longer"
        outputs = [f"tvo/result{n}" for n in range(2 + len(results))]
        pairs = zip(["tvo/goes_on", "tvo/next", *results], outputs, strict=True)
        nodes += [node("Identity", [result], [output]) for result, output in pairs]
        inputs = dict(zip([condition, number, *carried, *names], [*types, *stacks], strict=True))
        inputs |= {name: self.host.type_of(tensor) for name, tensor in self.invariants.items()}
        weights = (numpy_helper.from_array(x, name) for name, x in self.constants.items())
        initializers = [*body.initializer, *weights]
        return module_of(self.host, nodes, inputs, outputs, self.opset, initializers)

    def _appending(self, stack: str, item: str) -> list[onnx.NodeProto]:
        """The empty stack has 1 for each dynamic extent, so it is first broadcast to the item."""
        node, is_old = helper.make_node, self.opset < _SINCE_AXES_ARE_INPUTS
        row, shape, whole = (f"{stack}/{part}" for part in ("row", "shape", "whole"))
        return [
            node("Unsqueeze", [item], [row], axes=[0])
            if is_old
            else node("Unsqueeze", [item, "tvo/first"], [row]),
            node("Shape", [row], [shape]),
            node("Expand", [stack, shape], [whole]),
            node("Concat", [whole, row], [f"{stack}/longer"], axis=0),
        ]


def _free_names(body: onnx.GraphProto) -> Iterator[str]:
    bound = {"", *(value.name for value in (*body.input, *body.initializer))}
    for node in body.node:
        inner = (
            name for given in node.attribute if given.HasField("g") for name in _free_names(given.g)
        )
        yield from (name for name in (*node.input, *inner) if name not in bound)
        bound.update(node.output)
    yield from (value.name for value in body.output if value.name not in bound)
