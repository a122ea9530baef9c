"""The steps of a Relax model, as it is compiled and as it runs."""

from __future__ import annotations

import collections
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
from tvm import relax

from ....core.operands import Spec
from ...layers.report import Notes, Step
from ..database import KERNEL

FINAL_PASS = "CallTIRRewrite"  # the last that sees each step as one call
_CALLS = "relax.call_tir", "relax.call_dps_packed"


def steps(module: Any, notes: Notes) -> Iterator[Step]:
    calls: list[Any] = []
    relax.analysis.post_order_visit(module["main"], calls.append)
    for call in calls:
        if isinstance(call, relax.Call) and getattr(call.op, "name", "") in _CALLS:
            callee, result = call.args[0], getattr(call.ty, "fields", [call.ty])[0]
            spec = Spec.of(result.shape.values, str(result.dtype))
            if isinstance(callee, relax.ExternFunc):
                name = str(callee.global_symbol)
                yield notes.step(name, [name], spec, name if name in notes.kernels else "")
                continue
            # Relax names a kernel after its operators, and numbers them.
            words = re.sub(r"^(fused|tvo)_|\d+(?=_|$)", "", callee.name_hint)
            operators = [op for op in notes.reasons if op.rpartition(".")[2] == words] or [words]
            yield notes.step(
                callee.name_hint, operators, spec, words * (KERNEL in module[callee].attrs)
            )


def profile(library: Any, device: Any, tensors: Sequence[Any], runs: int) -> list[dict[str, float]]:
    """For each run, the seconds spent in each kernel."""
    machine, seconds = relax.VirtualMachine(library, device), list[dict[str, float]]()

    def note(function: Any, name: str, is_before: bool, *_: Any) -> None:
        device.sync()
        seconds[-1][name] += -time.perf_counter() if is_before else time.perf_counter()

    machine.set_instrument(tvm.runtime.convert(note))
    for _ in range(runs):
        seconds.append(collections.defaultdict(float))
        machine["main"](*tensors)
    return seconds
