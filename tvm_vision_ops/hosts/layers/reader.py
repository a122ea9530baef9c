"""What reading a host's graph and writing its plan have in common on both hosts."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ...core import interop, knobs, records, strategy
from ...core.extents import same
from ...core.knobs import Config
from ...core.operands import Shape, Spec
from ...core.workload import Workload
from ...ir.compat import Expr, Target
from ...network import graph
from ...network.graph import Node, UnplannableError
from ...network.plan import Plan, Step, Tensor
from ...ops.layers import Product
from ...ops.layers.base import DTYPE
from . import report
from .kernels import Kernels

type Reading = Node | list[Node]  # of a tensor, or of a tuple


def nodes_of(reading: Reading) -> list[Node]:
    return reading if isinstance(reading, list) else [reading]


def elements_of(tensor: Any) -> Any:
    """The elements of one of TVM's tensors. Weights are not copied."""
    return interop.on_host(tensor) if str(tensor.dtype) == DTYPE else tensor.numpy()


def has_layers_for(target: Target) -> bool:
    strategy.load_packs()
    is_known = target.kind.name in strategy.packers
    # WebAssembly links a system library, which would not list the kernels.
    return is_known and "wasm" not in str(target.attrs.get("mtriple", ""))


class Reader:
    """Each host has a subclass, which calls `read` for each of its expressions in turn."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels, self.target = kernels, kernels.target
        self.readings: dict[Expr, Reading] = {}
        self.notes = report.notes.get() or report.Notes()
        self._inputs: dict[Expr, Node] = {}
        self._written: dict[Tensor, Expr] = {}

    def shape_of(self, expr: Expr) -> Shape:
        """The shape of a float32 tensor. Raises `UnplannableError` for anything else."""
        raise NotImplementedError

    def array_of(self, expr: Expr) -> Any:
        """None unless it is a constant."""
        raise NotImplementedError

    def write(self, tensor: Tensor, operands: Sequence[Expr]) -> Expr:
        raise NotImplementedError

    def config_for(self, workload: Workload) -> Config:
        return records.config_for(workload)

    def tensor(self, expr: Expr) -> Node:
        """The node for an operand."""
        if isinstance(known := self.readings.get(expr, self._inputs.get(expr)), Node):
            return known
        shape = self.shape_of(expr)
        if any(same(n, 0) for n in shape):
            raise UnplannableError("an operand is empty")
        array = self.array_of(expr)
        node = Node("input", (), (expr,), shape, None) if array is None else graph.constant(array)
        return self._inputs.setdefault(expr, node)

    def read(self, expr: Expr, name: str, translate: Callable[[], Reading]) -> None:
        token = graph.origin.set((len(self.readings), name))
        try:
            reading = translate()
            if isinstance(reading, Node):
                _check(reading, self.shape_of(expr))
            self.readings[expr] = reading
        except UnplannableError as error:
            self.notes.reasons[name] = str(error)
        finally:
            graph.origin.reset(token)

    def planned(self) -> set[Expr]:
        """The expressions that are connected to a layer. TVM fuses the others as well."""
        results = [node for reading in self.readings.values() for node in nodes_of(reading)]
        neighbours: dict[Node, list[Node]] = collections.defaultdict(list)
        nodes = graph.post_order(results, lambda node: node.inputs)
        for node in nodes:
            for source in (source for source in node.inputs if source.inputs):
                neighbours[node].append(source)
                neighbours[source].append(node)
        layers = [node for node in nodes if node.kind == "layer"]
        connected = set(graph.post_order(layers, neighbours.__getitem__))
        for origin in (node.origin for node in nodes if node.origin and node not in connected):
            self.notes.reasons.setdefault(origin[1], "it is next to no layer")
        return {
            e for e, reading in self.readings.items() if connected.intersection(nodes_of(reading))
        }

    def plan(self, outputs: Iterable[Node]) -> None:
        self.outputs = list(outputs)
        self._plan = Plan(self.outputs, self._pack)

    def export(self, node: Node) -> Expr:
        """The host's expression for one of the plan's outputs."""

        def operands(tensor: Tensor) -> list[Tensor]:
            return (
                tensor.tensors if isinstance(tensor, Step) and tensor not in self._written else []
            )

        for tensor in graph.post_order([result := self._plan.tensor(node)], operands):
            if tensor not in self._written:
                self._written[tensor] = self.write(
                    tensor, [self._written[x] for x in operands(tensor)]
                )
                if isinstance(tensor, Node) and tensor.array is not None:
                    tensor.args = (self.array_of(self._written[tensor]),)  # frees the plan's copy
        return self._written[result]

    def kernel(self, step: Step) -> str:
        specs = [Spec(tensor.shape, DTYPE) for tensor in step.tensors]
        name = self.kernels.add(
            step.layer, specs, self.config_for(Workload.of(step.layer, specs, self.target))
        )
        self.note(step, name)
        return name

    def note(self, step: Step, name: str) -> None:
        self.notes.kernels[name] = step.covers, report.method(step.layer)

    def note_results(self, results: Iterable[Expr], planned: set[Expr]) -> None:
        self.notes.are_results_new = all(
            expr in planned and all(node.inputs for node in nodes_of(self.readings[expr]))
            for expr in results
        )

    def _pack(self, layer: Product, specs: list[Spec], weights: Any) -> tuple[Product, Any]:
        packer = strategy.packers[self.target.kind.name]
        with knobs.applied(self.config_for(Workload.of(layer, specs, self.target))):
            layer = replace(layer, packing=packer.choose(layer, self.target, specs))
        return layer, packer.pack(layer, self.target, weights)


def _check(node: Node, shape: Shape) -> None:
    pairs = zip(node.shape, shape, strict=False)
    if node.rank != len(shape) or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise UnplannableError("TVM gives it another shape")
    if node.inputs and (not shape or any(same(n, 0) for n in shape)):
        raise UnplannableError("its result is a scalar, or is empty")
