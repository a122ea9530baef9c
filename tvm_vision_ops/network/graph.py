"""A network as a graph of float32 tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core import extents
from ..core.operands import Shape
from ..core.views import View
from ..ir import Index
from ..ops.layers import Layer
from ..ops.layers.base import DTYPE

# The host's call that is being read: its place in the host's graph, and its operator's name.
origin: ContextVar[tuple[int, str] | None] = ContextVar("origin", default=None)


class UnplannableError(Exception):
    """Says why a call is left to TVM."""


@dataclass(eq=False, repr=False)
class Node:
    """Its kind is one of these, each with its own `args`:

    - "input": the host's expression, and "constant": the array.
    - "permute", "reshape", "slice" and "repeat": as for the methods of `View`.
    - "concat": the axis. "pad": the axis, the amounts before and after, and the filler.
    - "apply": the name of one of `formulas.FUNCTIONS`. Its inputs broadcast, and have its rank.
    - "layer": a `Layer`, which has no views yet.
    """

    kind: str
    inputs: tuple[Node, ...]
    args: tuple[Any, ...]
    shape: Shape
    origin: tuple[int, str] | None = field(default_factory=origin.get)
    derived: dict[Any, Node] = field(default_factory=dict)  # those whose first input it is

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """Roughly, if it is dynamic."""
        return int(np.prod([extents.estimate(n, 32) for n in self.shape]))

    @property
    def array(self) -> Any:
        """None unless it is a constant."""
        return self.args[0] if self.kind == "constant" else None

    @property
    def number(self) -> float | None:
        """None unless it is a constant of one element."""
        return float(self.array.item()) if self.kind == "constant" and self.size == 1 else None

    def applies(self, function: str) -> bool:
        return self.kind == "apply" and self.args == (function,)

    def is_layer(self, kind: type[Layer]) -> bool:
        return self.kind == "layer" and isinstance(self.args[0], kind)


def constant(value: Any) -> Node:
    array = np.asarray(value, DTYPE)
    return Node("constant", (), (array,), array.shape, origin=None)


def derive(
    kind: str, inputs: Sequence[Node], args: tuple[Any, ...], shape: Iterable[Index]
) -> Node:
    """Equal calls give the same node."""
    key = kind, tuple(inputs), repr(args)
    if key not in inputs[0].derived:
        inputs[0].derived[key] = Node(
            kind, tuple(inputs), args, tuple(map(extents.simplified, shape))
        )
    return inputs[0].derived[key]


def layer(kind: type[Layer], *inputs: Node, **settings: Any) -> Node:
    template = kind(views=(), **settings)
    return derive("layer", inputs, (template,), template.shape([View.of(x.shape) for x in inputs]))


def post_order[Vertex](
    roots: Iterable[Vertex], inputs_of: Callable[[Vertex], Sequence[Vertex]]
) -> list[Vertex]:
    """Each after its inputs. Without recursion, since a network may be thousands of nodes deep."""
    order: list[Vertex] = []
    pending, seen = [(root, False) for root in roots][::-1], set[Vertex]()
    while pending:
        vertex, is_ready = pending.pop()
        if is_ready:
            order.append(vertex)
        elif vertex not in seen:
            seen.add(vertex)
            pending += [(vertex, True), *((x, False) for x in reversed(inputs_of(vertex)))]
    return order
