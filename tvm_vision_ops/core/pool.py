"""Runs a function on a thread whose TVM pool has every core that the process may use.

TVM keeps a pool for each calling thread. By default it has half of the CPUs, and binds its threads.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import psutil
import tvm

_Result = TypeVar("_Result")
_SHARE_ALL_CORES = -3  # TVM's mode in which no thread is bound to one


def cores() -> int:
    """One thread for each physical core, or as many as the user has chosen, up to one a CPU."""
    chosen = os.environ.get("TVM_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    count = int(chosen) if chosen.isdecimal() else 0
    return min(count or psutil.cpu_count(logical=False) or 1, len(_allowed()))


def run(function: Callable[..., _Result], *args: Any) -> _Result:
    """Other threads than the main one share one pool, so that their number stays bounded."""
    if threading.get_ident() == threading.main_thread().ident and _has_whole_pool() == os.getpid():
        return function(*args)
    with _starting:
        worker = _worker(os.getpid())
    return worker.submit(function, *args).result()


@functools.cache
def _has_whole_pool() -> int | None:
    """The process in which the main thread's is so. A pool can neither grow nor survive a fork."""
    if os.getpid() != _IMPORTER:
        return None
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_go_serial)
    return os.getpid() if _configure(cores(), _allowed()) else None


def _go_serial() -> None:
    """A forked child has the pool but not its threads. Binding those would bind the parent's."""
    os.putenv("TVM_BIND_THREADS", "0")
    _configure(1, {0})
    os.putenv("TVM_BIND_THREADS", os.environ.get("TVM_BIND_THREADS", "1"))


@functools.cache
def _worker(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "tvm_vision_ops", _configure, (cores(), _allowed()))


def _configure(count: int, allowed: set[int]) -> bool:
    cpus = [str(cpu) for cpu in sorted(allowed)]
    tvm.get_global_func("runtime.config_threadpool")(_SHARE_ALL_CORES, count, cpus)
    return bool(tvm.runtime.num_threads() == count)


def _allowed() -> set[int]:
    return (
        os.sched_getaffinity(0)
        if hasattr(os, "sched_getaffinity")
        else set(range(os.cpu_count() or 1))
    )


_IMPORTER, _starting = os.getpid(), threading.Lock()
