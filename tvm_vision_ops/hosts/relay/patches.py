"""What `enable()` changes in Relay. `autotvm.py` and `importing/dynamic.py` have the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import tvm
from tvm.relay.backend import te_compiler
from tvm.relay.backend.vm import VMCompiler
from tvm.relay.build_module import BuildModule

from ...core.patching import Patches
from ..patches import apply
from . import memos, rewrites, stock
from .importing import dynamic, frontends
from .layers import layouts, tuned
from .layers.builders import planning

_BUILDERS = (BuildModule, "build"), (VMCompiler, "lower"), (VMCompiler, "codegen")


def _without_cse(build: Callable[..., Any]) -> Callable[..., Any]:
    """LLVM finds common subexpressions itself, and sooner. Since 22 it also rejects those that
    TVM makes of floats, so that a bilinear resize, and any model with one, would fail to build.
    """

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        now = tvm.transform.PassContext.current()
        if now.instruments:  # entering a context again would reset them
            return build(*args, **kwargs)
        passes = list(now.required_pass), list(now.disabled_pass)
        config = {"tir.disable_cse_tir": True} | dict(now.config)
        with tvm.transform.PassContext(now.opt_level, *passes, [memos.TypesOnce()], config):
            return build(*args, **kwargs)

    return wrapped


def take_over(patches: Patches) -> None:
    # The process-wide compiler would go on serving kernels from before the switch.
    te_compiler.get().clear()
    patches.callback(te_compiler.get().clear)
    apply(dynamic.mend_shape_functions)
    apply(memos.memoise)
    frontends.extend(patches)
    layouts.mark_samplers(patches)
    for owner, method in _BUILDERS[:2]:
        patches.wrap(owner, method, planning)
    for owner, method in _BUILDERS:
        patches.wrap(owner, method, _without_cse)
    patches.wrap(tvm.autotvm.tophub, "context", tuned.marking)
    for name in stock.TRANSLATIONS:
        patches.wrap_op(name, "FTVMStrategy", partial(stock.routing_strategy, name))
    for name in stock.FUSABLE:
        patches.wrap_op(name, "FTVMLegalize", partial(stock.rewriting, name))
    for name in rewrites.REWRITES:
        patches.wrap_op(name, "FTVMLegalize", partial(rewrites.rewriting, name))
    for name in stock.WITHOUT_SHAPES:
        patches.wrap_op(name, "FShapeFunc", partial(stock.shape_function, name))
