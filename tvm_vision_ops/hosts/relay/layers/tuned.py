"""The layers that stay with TOPI, because the user tunes them with one of TVM's own tuners."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from tvm import auto_scheduler, autotvm, meta_schedule

_DOWNLOADED = "is_from_tophub"


def is_tuner_active() -> bool:
    """Whether a tuner is extracting tasks, or applying records that name no layer."""
    extraction = autotvm.task.TaskExtractEnv.current
    return bool(
        (extraction is not None and extraction.tracing)
        or auto_scheduler.is_auto_scheduler_enabled()
        or meta_schedule.is_meta_schedule_enabled()
        or any(isinstance(context, autotvm.task.ApplyGraphBest) for context in _contexts())
    )


def tuned_operands() -> set[tuple[Any, ...]]:
    """The shapes of the input and the weights, for each of the user's AutoTVM records in force."""
    own = (context for context in _contexts() if not hasattr(context, _DOWNLOADED))
    tables = ("best_by_targetkey", "best_by_model")
    workloads = (
        key[1] for context in own for table in tables for key in getattr(context, table, ())
    )
    return {
        tuple(arg[1] for arg in w[1:3] if isinstance(arg, tuple) and arg[1:]) for w in workloads
    }


def marking(load_tophub: Callable[..., Any]) -> Callable[..., Any]:
    """The logs that Relay fetches by itself are not the user's records."""

    @functools.wraps(load_tophub)
    def load(*args: Any, **kwargs: Any) -> Any:
        setattr(context := load_tophub(*args, **kwargs), _DOWNLOADED, True)
        return context

    return load


def _contexts() -> Iterator[Any]:
    context = autotvm.DispatchContext.current
    while context is not None:
        yield context
        context = context._old_ctx
