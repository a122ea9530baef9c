"""The CPU that this process runs on."""

import functools
import os

import psutil
import tvm

from ..ir.host import Target


@functools.cache
def host_target() -> Target:
    return tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})


@functools.cache
def claim_cores() -> None:
    """Gives TVM a thread per physical core, unless the user chose a count. Its default is half."""
    if not {"TVM_NUM_THREADS", "OMP_NUM_THREADS"} & os.environ.keys():
        cores = psutil.cpu_count(logical=False) or 1
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
        os.environ["TVM_NUM_THREADS"] = str(min(cores, allowed))
    # A forked child has the thread pool but not its threads, and would wait for them forever.
    os.register_at_fork(after_in_child=lambda: os.environ.update(TVM_NUM_THREADS="1"))
