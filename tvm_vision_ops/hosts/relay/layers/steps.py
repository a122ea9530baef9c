"""The steps of a Relay model, as it is compiled and as it runs."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
from tvm import relay
from tvm.runtime.profiler_vm import VirtualMachineProfiler

from ....core.nodes import PREFIX
from ...layers.report import Notes, Step
from ..lowering import spec_of

FINAL_PASS = "LowerTensorExpr"  # the first that sees each step as a function with a hash


def steps(module: Any, notes: Notes) -> Iterator[Step]:
    """Nothing for a module that only folds a constant."""
    mains = (f for name, f in module.functions_items() if name.name_hint == "main")
    for function in (
        node for f in mains if "hash" in (f.attrs or ()) for node in _parts(f, relay.Function)
    ):
        names = [
            str(call.op.name)
            for call in _parts(function, relay.Call)
            if isinstance(call.op, tvm.ir.Op)
        ]
        if names and "Primitive" in (function.attrs or ()):
            result = spec_of(getattr(function.ret_type, "fields", [function.ret_type])[0])
            kernel = str(
                function.attrs["global_symbol" if "Compiler" in function.attrs else "hash"]
            )
            own = names[-1].removeprefix(PREFIX) * (names[-1].startswith(PREFIX))
            yield notes.step(kernel, names, result, kernel if kernel in notes.kernels else own)


def _parts(function: Any, kind: type) -> list[Any]:
    nodes: list[Any] = []
    relay.analysis.post_order_visit(function.body, nodes.append)
    return [node for node in nodes if isinstance(node, kind)]


def profile(library: Any, device: Any, tensors: Sequence[Any], runs: int) -> list[dict[str, float]]:
    """For each run, the seconds spent in each kernel."""
    machine, seconds = (
        VirtualMachineProfiler(tvm.runtime.vm.Executable(library), device),
        list[dict[str, float]](),
    )
    for _ in range(runs):
        seconds.append(collections.defaultdict(float))
        for call in machine.profile(*tensors).calls:
            name = (
                call["Name"]
                if call["Name"].startswith("tvo_") or "Hash" not in call
                else call["Hash"]
            )
            seconds[-1][str(name)] += call["Duration (us)"].microseconds / 1e6
    return seconds
