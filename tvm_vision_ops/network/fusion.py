"""Which elementwise nodes are computed together, and as the epilogue of which layer."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.extents import same, same_shape
from .graph import Node, post_order

MAX_GROUP_NODES = 48


class Affine(NamedTuple):
    """The last of `nodes` is the first times `scale` plus `shift`, each a constant by channel."""

    nodes: list[Node]
    scale: Any
    shift: Any


class Fusion:
    """A group is elementwise nodes of one shape, of which only the root is used outside it."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.order = post_order(outputs, lambda node: node.inputs)
        self.users: dict[Node, list[Node | None]] = {node: [] for node in self.order}
        for node in self.order:
            for source in node.inputs:
                self.users[source].append(node)
        for node in outputs:
            self.users[node].append(None)

        self.root_of: dict[Node | None, Node] = {}
        members: dict[Node, list[Node]] = collections.defaultdict(list)
        layers: dict[Node, Node] = {}
        for node in reversed(self.order):
            root = self._only_group_using(node)
            if node.kind == "apply":
                self.root_of[node] = root if root and len(members[root]) < MAX_GROUP_NODES else node
                members[self.root_of[node]].append(node)
            elif node.kind == "layer" and root:
                layers.setdefault(root, node)
        # For each root, the layer whose epilogue its group is.
        self.layer_of = {r: n for r, n in layers.items() if all(map(_is_settled, members[r]))}

    def _only_group_using(self, node: Node) -> Node | None:
        root, *others = {self.root_of.get(user) for user in self.users[node]}
        return root if root and not others and same_shape(node.shape, root.shape) else None

    def is_shared(self, node: Node) -> bool:
        return len(self.users[node]) > 1

    def affine(self, layer: Node, root: Node) -> Affine:
        """The longest such start of an epilogue: a bias, a BatchNorm, or both."""
        nodes, scale, shift = [layer], np.ones(1, "float32"), np.zeros(1, "float32")
        while nodes[-1] is not root and not self.is_shared(nodes[-1]):
            (user,) = self.users[nodes[-1]]
            if not (user and (user.applies("multiply") or user.applies("add"))):
                break
            (other,) = (x for x in user.inputs if x is not nodes[-1])
            if (
                other.array is None
                or other.size != other.shape[-1]
                or not np.isfinite(other.array).all()
            ):
                break
            if user.applies("multiply"):
                scale, shift = scale * other.array.ravel(), shift * other.array.ravel()
            else:
                shift = shift + other.array.ravel()
            nodes.append(user)
        return Affine(nodes, scale, shift)


def _is_settled(node: Node) -> bool:
    """Whether it is known, before run time, along which axes its inputs broadcast."""
    pairs = (pair for x in node.inputs for pair in zip(x.shape, node.shape, strict=True))
    return all(same(own, 1) or same(own, extent) for own, extent in pairs)
