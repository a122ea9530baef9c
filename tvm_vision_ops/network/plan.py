"""Turns a graph into steps, each of which is one call of a layer.

A node gets a step only if some layer cannot read it as it is, through a view or in parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.formulas import Formula
from ..core.operands import Shape, Spec
from ..core.views import View
from ..ops.layers import Conv, Elementwise, Layer, MatMul, Product
from ..ops.layers.base import DTYPE
from . import graph
from .fusion import Fusion
from .graph import Node
from .movement import Order, static, with_rank

MAX_SOURCES = 6  # of a layer that reads a concatenation in parts. Each adds to its code
MAX_PLANES = 4  # of a channels-first image that a convolution reads as it is
_VIEWS = "permute", "reshape", "slice", "repeat"


@dataclass(eq=False)
class Step:
    layer: Layer
    tensors: list[Tensor]
    shape: Shape
    covers: list[str]  # the operators of the host's calls that it stands for


type Tensor = Step | Node  # such a node is an input or a constant
# From a product, the types of its tensors and its constant weights, to the product and the weights
# as its schedule wants them.
type Pack = Callable[[Product, list[Spec], Any], tuple[Product, Any]]


class _Source(NamedTuple):
    tensor: Tensor
    view: View
    nodes: tuple[Node, ...] = ()  # those that the view stands for


@dataclass
class _Draft:
    """The operands of a step, and the nodes that it covers."""

    sources: list[_Source] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def step(self, layer: Layer, shape: Shape) -> Step:
        nodes = [*self.nodes, *(node for source in self.sources for node in source.nodes)]
        covers = [name for _, name in sorted({node.origin for node in nodes if node.origin})]
        recipes = [source.view.recipe for source in self.sources]
        return Step(replace(layer, views=recipes), [s.tensor for s in self.sources], shape, covers)


class Plan:
    def __init__(self, outputs: Sequence[Node], pack: Pack) -> None:
        self._fusion, self._pack = Fusion(outputs), pack
        self._stored: dict[Node, Tensor] = {}
        fused = set(self._fusion.layer_of.values())
        for node in self._fusion.order:  # in order, so that no recursion is deep
            is_root = self._fusion.root_of.get(node) is node and not self._is_inlined(node)
            if is_root or (node.kind == "layer" and node not in fused):
                self.tensor(node)

    def tensor(self, node: Node) -> Tensor:
        """The one that holds `node` in row-major order."""
        if node not in self._stored:
            layer = node if node.kind == "layer" else self._fusion.layer_of.get(node)
            if layer is not None:
                self._stored[node] = self._layer(layer, node)
            else:
                self._stored[node] = self._elementwise(node) if node.inputs else node
        return self._stored[node]

    def _whole(self, node: Node) -> _Source:
        return _Source(self.tensor(node), View.of(node.shape))

    def _source(self, node: Node) -> _Source:
        return (
            self._viewed(node)
            if node.kind in _VIEWS and node not in self._stored
            else self._whole(node)
        )

    def _viewed(self, node: Node) -> _Source:
        tensor, view, nodes = self._source(node.inputs[0])
        is_repeated = node.kind == "slice" and view.axes[node.args[0]].repeat > 1
        if is_repeated or (node.kind == "reshape" and not view.can_reshape(*node.args)):
            tensor, view, nodes = self._whole(node.inputs[0])
        return _Source(tensor, getattr(view, node.kind)(*node.args), (*nodes, node))

    def _rows(self, node: Node) -> _Source:
        """A source that is contiguous along its last axis."""
        return source if (source := self._source(node)).view.is_unit_stride else self._whole(node)

    def _parts(self, node: Node, axis: int, draft: _Draft) -> list[Node]:
        """What `node` concatenates along `axis`, short of what is stored anyway."""
        if node.kind != "concat" or node.args[0] != axis or node in self._stored:
            return [node]
        draft.nodes.append(node)
        return [part for each in node.inputs for part in self._parts(each, axis, draft)]

    def _layer(self, node: Node, root: Node) -> Step:
        (layer,), (x, *weights), draft = node.args, node.inputs, _Draft(nodes=[node])
        parts = self._parts(x, x.rank - 1, draft) if isinstance(layer, Product) else [x]
        parts = parts if len(parts) <= MAX_SOURCES else [x]
        is_stem = isinstance(layer, Conv) and parts == [x] and static(x.shape[3]) <= MAX_PLANES
        draft.sources += map(self._source if is_stem else self._rows, parts)

        is_batched = isinstance(layer, MatMul) and weights[0].rank > 2
        array, aliases = weights[0].array if weights and not is_batched else None, {}
        if array is not None:  # a scale goes into the weights, and one bias is left
            folded, scale, shift = self._fusion.affine(node, root)
            array = array * scale if (scale != 1).any() else array
            weights, draft.nodes = [graph.constant(array)], draft.nodes + folded
            biased = Node(
                "apply", (node, with_rank(graph.constant(shift), node.rank)), ("add",), ()
            )
            aliases = {folded[-1]: biased if shift.any() else node}
        is_packed = array is not None and isinstance(layer, Product)
        draft.sources += map(self._rows, [graph.constant([0])] if is_packed else weights)
        epilogue = self._formula(root, draft, result=node, aliases=aliases)
        step = draft.step(replace(layer, sources=len(parts), epilogue=epilogue), root.shape)
        return self._packed(step, array) if is_packed else step

    def _packed(self, step: Step, weights: Any) -> Step:
        assert isinstance(step.layer, Product)
        product = replace(step.layer, weight_shape=weights.shape, packing={})
        specs = [Spec(tensor.shape, DTYPE) for tensor in step.tensors]
        step.layer, packed = self._pack(product, specs, weights)
        step.tensors[product.sources] = graph.constant(packed)
        return step

    def _is_inlined(self, node: Node) -> bool:
        """Whether a group or a concatenation can be computed by the one copy that reads it."""
        if node in self._stored or node in self._fusion.layer_of or self._fusion.is_shared(node):
            return False
        (user,) = self._fusion.users[node]
        return node.kind in ("apply", "concat") and bool(
            user and user.kind in ("concat", "permute")
        )

    def _elementwise(self, node: Node) -> Step:
        draft, whole, order = _Draft(nodes=[node]), node, None
        if node.kind == "permute" and self._is_inlined(node.inputs[0]):
            whole, order = node.inputs[0], node.args[0]
        axis, parts = 0, [whole]
        if whole.kind == "concat":
            axis, parts = whole.args[0], self._parts(whole, whole.args[0], draft)
        elif whole.kind == "pad":
            axis, parts = whole.args[0], list(_padded(whole))
        formulas = []
        for part in parts:
            if part.kind == "apply" and (part is node or self._is_inlined(part)):
                formulas.append(self._formula(part, draft, order=order))
            else:
                source = self._viewed(part) if part is node else self._source(part)
                formulas.append([_read(source, draft, order)])
        place = order.index(axis) if order else axis
        return draft.step(Elementwise(views=(), parts=formulas, axis=place), node.shape)

    def _formula(
        self,
        root: Node,
        draft: _Draft,
        order: Order | None = None,
        result: Node | None = None,
        aliases: Mapping[Node, Node] = {},
    ) -> Formula:
        """The formula of the group of `root`. In an epilogue, `result` is the layer."""

        def operands(node: Node) -> list[Node]:
            is_member = self._fusion.root_of.get(node) is root or node in aliases.values()
            return (
                [aliases.get(x, x) for x in node.inputs] if is_member and node is not result else []
            )

        places: dict[Node, int] = {}
        formula: list[Sequence[Any]] = []
        for node in graph.post_order([aliases.get(root, root)], operands):
            places[node] = len(formula)
            if inputs := operands(node):
                draft.nodes.append(node)
                formula.append((node.args[0], *(places[x] for x in inputs)))
            elif node is result:
                formula.append(("result",))
            elif node.number is not None:
                formula.append(("constant", node.number))
            else:
                formula.append(_read(self._source(node), draft, order))
        return formula


def _read(source: _Source, draft: _Draft, order: Order | None) -> tuple[str, int]:
    draft.sources.append(source._replace(view=source.view.permute(order or ())))
    return "tensor", len(draft.sources) - 1


def _padded(node: Node) -> Iterator[Node]:
    """The parts of a pad. Its fillers broadcast along the other axes."""
    axis, before, after, filler = node.args
    for amount, is_first in ((before, True), (after, False)):
        if amount:
            yield with_rank(graph.constant(np.full(amount, filler)), node.rank, axis)
        yield from node.inputs * is_first
