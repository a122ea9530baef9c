"""Makes Relay's builders plan a module's layers first, and supplies their kernels."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

import tvm
from tvm.relay.backend.vm import VMCompiler

from ...layers.kernels import Kernels
from .planning import COMPILER, plan_layers, takes_layers

Method = Callable[..., Any]

_kernels: ContextVar[Kernels] = ContextVar("kernels")


def planning(lower: Method) -> Method:
    def wrapped(builder: Any, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(lower).bind(builder, *args, **kwargs)
        given = call.arguments.get
        module, runtime, executor = given("mod"), given("runtime"), given("executor")
        target, *others = tvm.target.Target.canon_multi_target_and_host(given("target"))
        # The C runtime, a system library and the AOT executor would not find the kernels.
        is_plain = runtime is None or (runtime.name == "cpp" and "system-lib" not in runtime)
        is_plain &= executor is None or executor.name == "graph"
        if others or not (is_plain and isinstance(module, tvm.IRModule) and takes_layers(target)):
            return lower(builder, *args, **kwargs)
        params = builder.get_params() if isinstance(builder, VMCompiler) else given("params")
        with Kernels(target) as kernels:
            call.arguments["mod"] = plan_layers(module, params, kernels)
            context = copy_context()
            context.run(_kernels.set, kernels)
            return context.run(lower, *call.args, **call.kwargs)

    return wrapped


@tvm.register_func(f"relay.ext.{COMPILER}")
def _kernel(function: Any) -> Any:
    return _kernels.get().module(str(function.attrs["global_symbol"]))
