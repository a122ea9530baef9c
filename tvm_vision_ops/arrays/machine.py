"""The CPU that this process runs on."""

import functools

import tvm

from ..ir.host import Target


@functools.cache
def host_target() -> Target:
    return tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
