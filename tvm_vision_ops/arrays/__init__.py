"""The operators on arrays: NumPy's, torch's, CuPy's, TVM's, or any other that speaks DLPack."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import ops
from ..core import registry
from ..core.operator import Call
from . import sparse, tables
from .dynamo import is_dynamo_tracing, traced
from .growing import run_in_growing_room
from .runner import run as run

if TYPE_CHECKING:
    from ..ops import *  # noqa: F403 (for their signatures)


def _on_arrays(describe: Callable[..., Call]) -> Callable[..., Any]:
    name, call = describe.__name__, run_in_growing_room if describe is ops.all_class_nms else run

    def function(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if is_dynamo_tracing():
            return traced().whole(name, *args, out=out, **kwargs)
        return call(*describe(*args, **kwargs), out)

    return function


# Two of them also take what is no dense array: sparse matrices, and tables in files.
FUNCTIONS = registry.functions(_on_arrays) | {
    "gather": tables.gather,
    "sparse_dot": sparse.sparse_dot,
}
globals().update(FUNCTIONS)
