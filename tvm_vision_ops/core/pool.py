"""Chooses the thread, and so the TVM pool, on which a kernel runs.

TVM starts a pool for each calling thread. By default that has half of the CPUs, and binds its
threads and the caller to some of them, allowed or not. So only two threads call kernels, each with
a pool that is set up here: the main thread, and one worker that serves all others.
"""

from __future__ import annotations

import atexit
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import tvm

from .cpus import allowed, cores

_SHARE_ALL_CORES = -3  # TVM's mode in which no thread is bound to one

main_thread: int | None = None  # its ident, once its pool is set up
_is_whole = False  # whether that pool has all `cores`. One that TVM has started cannot grow


def run[Result](function: Callable[..., Result], *args: Any) -> Result:
    """On a pool with all cores."""
    return function(*args) if prepare() and _is_whole else run_apart(function, *args)


def run_brief[Result](function: Callable[..., Result], *args: Any) -> Result:
    """For work that may take less time than a handover: the main thread's pool always serves."""
    return function(*args) if prepare() else run_apart(function, *args)


def run_apart[Result](function: Callable[..., Result], *args: Any) -> Result:
    """On the worker, where calls take turns, and where no signal interrupts one."""
    with _starting:
        worker = _worker()
    is_caller_last = not worker.is_alive() and threading.current_thread() is threading.main_thread()
    if is_caller_last or threading.current_thread() is worker:
        return function(*args)
    future: Future[Result] = Future()
    worker.jobs.put((future, functools.partial(function, *args)))
    return future.result()


def prepare() -> bool:
    """Whether this is the main thread. If so, its pool is set up."""
    global main_thread, _is_whole
    if main_thread is None and threading.current_thread() is threading.main_thread():
        if os.getpid() == _IMPORTER:
            _is_whole = _configure(cores(), allowed())
        else:
            _go_serial()
        main_thread = threading.get_ident()
    return threading.get_ident() == main_thread


class _Worker(threading.Thread):
    """Not an executor's, which would refuse the threads that outlive the main one."""

    def __init__(self) -> None:
        super().__init__(name="tvm_vision_ops", daemon=True)
        self.jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self.start()
        atexit.register(self.stop)

    def run(self) -> None:
        _configure(cores(), allowed())
        while job := self.jobs.get():
            try:
                job[0].set_result(job[1]())
            except BaseException as error:
                job[0].set_exception(error)
            del job  # with its arrays

    def stop(self) -> None:
        """A thread that is inside TVM when Python ends would abort the process."""
        self.jobs.put(None)
        self.join()


_worker = functools.cache(_Worker)


def _configure(count: int, cpus: set[int]) -> bool:
    """A new pool gets a thread for each entry of the list."""
    names = [str(cpu) for cpu in sorted(cpus)] * -(-count // len(cpus))
    tvm.get_global_func("runtime.config_threadpool")(_SHARE_ALL_CORES, count, names)
    return bool(tvm.runtime.num_threads() == count)


def _go_serial() -> None:
    """A forked child may have a pool, but not its threads. Binding those binds the parent's."""
    os.putenv("TVM_BIND_THREADS", "0")
    _configure(1, {0})
    if (chosen := os.environ.get("TVM_BIND_THREADS")) is None:
        os.unsetenv("TVM_BIND_THREADS")
    else:
        os.putenv("TVM_BIND_THREADS", chosen)


def _after_fork() -> None:
    global main_thread, _is_whole, _starting
    had_pool = main_thread is not None
    main_thread, _is_whole, _starting = None, False, threading.Lock()
    _worker.cache_clear()
    if had_pool:
        prepare()


def at_fork(**hooks: Callable[[], Any]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(**hooks)


_IMPORTER, _starting = os.getpid(), threading.Lock()
at_fork(after_in_child=_after_fork)
