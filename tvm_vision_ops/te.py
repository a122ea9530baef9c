"""The operators in TE. Results of data-dependent size come padded, with a count."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import tvm

from . import ops  # noqa: F401 (it fills the registry)
from .core import registry
from .core.lowering import definition, lower
from .core.operator import Call, Operator, Regular

if TYPE_CHECKING:
    from .ops import *  # noqa: F403 (for their signatures)


def _in_te(describe: Callable[..., Call]) -> Callable[..., Any]:
    def function(*args: Any, target: Any = None, **kwargs: Any) -> Any:
        target = tvm.target.Target.current() if target is None else tvm.target.Target(target)
        if target is None:
            raise ValueError(f"{describe.__name__} needs target=, or a `with Target(...)` block")
        results = lower(*describe(*args, **kwargs), target)
        return results[0] if len(results) == 1 else tuple(results)

    return function


def _defined(describe: Callable[..., Call]) -> Callable[..., Any]:
    return lambda *args, **kwargs: definition(*describe(*args, **kwargs))


# The regular operators as plain `te.compute` stages, which can be scheduled, inlined and fused.
compute = SimpleNamespace(
    **{
        name: function
        for name, function in registry.functions(_defined).items()
        if issubclass(registry.KINDS.get(name, Operator), Regular)
    }
)
globals().update(registry.functions(_in_te))
