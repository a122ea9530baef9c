"""Remembers what Relay would work out again and again."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import tvm
from tvm.relay.backend import te_compiler

from ...core.patching import Patches
from ...ir.compat import Target

MAX_KERNELS = 512
_BUILD = "relay.backend.build"


@dataclass(frozen=True, eq=False)
class _Request:
    """Equal to any other for the same code."""

    module: Any
    target: Target

    def __hash__(self) -> int:
        return int(tvm.ir.structural_hash(self.module))

    def __eq__(self, other: Any) -> bool:
        is_alike = str(self.target) == str(other.target)
        return is_alike and tvm.ir.structural_equal(self.module, other.module)


@functools.lru_cache(MAX_KERNELS)
def _built(request: _Request) -> Any:
    return tvm.build(request.module, target=request.target)


def memoise(patches: Patches) -> None:
    patches.wrap(te_compiler, "libinfo", functools.cache)  # read for each extent of each tensor
    # Each constant is folded by compiling a kernel, and most are alike, such as a shape's cast.
    stock = tvm.get_global_func(_BUILD)

    def build(module: Any, target: Target, *host: Any) -> Any:
        return stock(module, target, *host) if host else _built(_Request(module, target))

    tvm.register_func(_BUILD, build, override=True)
    patches.callback(tvm.register_func, _BUILD, stock, override=True)


@tvm.instrument.pass_instrument
class TypesOnce:
    """Skips InferType on a module that it has just typed. Most passes run it before and after."""

    def __init__(self) -> None:
        self.typed: Any = None  # while it is held here, a change to the module makes a new map

    def should_run(self, module: Any, info: Any) -> bool:
        return info.name != "InferType" or not module.functions.same_as(self.typed)

    def run_after_pass(self, module: Any, info: Any) -> None:
        if info.name == "InferType":
            self.typed = module.functions

    def exit_pass_ctx(self) -> None:
        self.typed = None
