"""Which kernel runs each step of a compiled model, and why."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from ...core.operands import Spec, describe
from ...ops.layers import Layer, Product

OURS, STOCK = "tvm_vision_ops", "TVM"


class Step(NamedTuple):
    kernel: str  # its name in the library, or on Relay its hash
    covers: Sequence[str]  # operators
    result: str  # its type
    owner: str
    reason: str


class Report(list[Step]):
    """The steps in the order of the graph. It prints as a table."""

    def __str__(self) -> str:
        rows = [(" ".join(s.covers), s.result, s.owner, s.reason) for s in self]
        return table([("covers", "result", "kernel", "why"), *rows])


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@dataclass
class Notes:
    """What the plan knew, and the lowered module no longer tells."""

    # By its name, or its layer's: what each kernel of the plan covers, and how.
    kernels: dict[str, tuple[Sequence[str], str]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # by the name of an operator
    unaligned: list[str] = field(default_factory=list)  # inputs that only the plan's kernels read
    are_results_new: bool = False  # whether none can be a constant or an input

    def step(self, kernel: str, operators: Sequence[str], result: Spec, own: str) -> Step:
        """`own` is the name of its kernel or its operator here, if it has one."""
        typed = f"{result.dtype}{describe(result.shape)}"
        if own:
            covers, reason = self.kernels.get(own, ((), f"its own {own}"))
            return Step(kernel, covers or operators, typed, OURS, reason)
        known = (f"{name}: {self.reasons[name]}" for name in operators if name in self.reasons)
        return Step(kernel, operators, typed, STOCK, next(known, "there is no kernel for it here"))


notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


def method(layer: Layer) -> str:
    packing = layer.packing if isinstance(layer, Product) else None
    choices = [f"{name}={value}" for name, value in (packing or {}).items() if value]
    return " ".join([f"planned as {layer.name}", *choices])
