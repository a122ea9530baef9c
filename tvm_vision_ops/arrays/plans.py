"""What calls on the CPU and on CUDA have in common.

Small kernels take less time than Python does to look at their arguments. So whatever follows from
the shapes, dtypes and numbers of a call is worked out once, as a plan.
"""

from __future__ import annotations

from typing import Any

from ..core.workload import caches, observers

MAX_PLANS = 4096
PLAIN = frozenset({float, int, type(None)})  # arguments that go into a plan's key as they are


class Plans[Plan](dict[tuple[Any, ...], Plan]):
    def __init__(self) -> None:
        caches.append(self.clear)

    def add(self, key: tuple[Any, ...], plan: Plan) -> Plan:
        if len(self) >= MAX_PLANS:
            self.clear()
        if not observers:  # they are shown each call that makes a plan
            self[key] = plan
        return plan


def check_out(out: Any, results: int, shape: tuple[int, ...], dtype: Any) -> None:
    """Raises unless `out` can hold so many `results`, of which the first is described."""
    if results != 1:
        raise TypeError("out is only for operators with one result of fixed size")
    if tuple(out.shape) != shape or out.dtype != dtype:
        raise ValueError(f"out must be {dtype} {shape} (got {out.dtype} {tuple(out.shape)})")
