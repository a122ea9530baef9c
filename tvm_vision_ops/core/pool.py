"""Runs a function on a thread whose TVM pool has every core that the process may use.

TVM keeps a pool for each calling thread. By default it has half of the CPUs, and binds its threads.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import psutil
import tvm

_Result = TypeVar("_Result")
_SHARE_ALL_CORES = -3  # TVM's mode in which no thread is bound to one


def cores() -> int:
    """One thread for each physical core, unless the user has chosen a count."""
    chosen = os.environ.get("TVM_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    return min(psutil.cpu_count(logical=False) or 1, len(_allowed()))


def run(function: Callable[[], _Result]) -> _Result:
    """Other threads than the main one share one pool, so that their number stays bounded."""
    if threading.current_thread() is threading.main_thread() and _has_whole_pool() == os.getpid():
        return function()
    with _starting:
        worker = _worker(os.getpid())
    return worker.submit(function).result()


@functools.cache
def _has_whole_pool() -> int | None:
    """The process in which the main thread's is so. A pool can neither grow nor survive a fork."""
    return os.getpid() if os.getpid() == _IMPORTER and _configure() else None


@functools.cache
def _worker(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "tvm_vision_ops", _configure)


def _configure() -> bool:
    count, allowed = cores(), _allowed()
    cpus = [str(cpu) for cpu in sorted(allowed) * count][: max(count, len(allowed))]
    tvm.get_global_func("runtime.config_threadpool")(_SHARE_ALL_CORES, count, cpus)
    return bool(tvm.runtime.num_threads() == count)


def _allowed() -> set[int]:
    return (
        os.sched_getaffinity(0)
        if hasattr(os, "sched_getaffinity")
        else set(range(os.cpu_count() or 1))
    )


_IMPORTER, _starting = os.getpid(), threading.Lock()
