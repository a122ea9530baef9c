"""AutoTVM templates. Each kernel with static shapes is a task, named `tvo.OPERATOR`."""

from __future__ import annotations

import functools
import math
from typing import Any

import tvm
from tvm import autotvm, topi

from ...core import records
from ...core.knobs import Config
from ...core.lowering import lower
from ...core.nodes import PREFIX
from ...core.registry import KINDS
from ...core.workload import Workload
from ...ops.layers import Layer
from .. import patches
from ..measuring import candidates


def tuned_config(workload: Workload) -> Config | None:
    """Offers a kernel to `extract_from_program`, and asks AutoTVM's records in force about it."""
    if None in workload.extents or isinstance(workload.operator, Layer):
        return None
    extraction = autotvm.task.TaskExtractEnv.current
    if extraction is not None and extraction.tracing:
        extraction.add_task(workload.name, workload.task_args)
    key = workload.name, *workload.task_args
    chosen = autotvm.DispatchContext.current.query(tvm.target.Target.current(), key)
    return None if chosen.is_fallback else records.if_current(_values(chosen), workload)


def _values(entity: Any) -> Config:
    return {name: value for name, _, value in entity.to_json_dict()["entity"]}


def _template(name: str, *task_args: Any) -> tuple[Any, list[Any]]:
    """The schedule, and the inputs followed by the results."""
    workload = Workload.from_task(name, autotvm.task.serialize_args(task_args))
    args, target, chosen = task_args[2:], tvm.target.Target.current(), autotvm.get_config()
    if isinstance(chosen, autotvm.task.ConfigEntity):
        config = _values(chosen)
    else:
        from .autotvm import fit_tuner

        config = records.default_config(workload)
        for knob, values in candidates.space(workload, target).items():
            chosen.define_knob(knob, list(dict.fromkeys([config.get(knob, values[0]), *values])))
        patches.apply(fit_tuner)
    inputs = [arg for arg in args if isinstance(arg, tvm.te.Tensor)]
    chosen.add_flop(max(sum(math.prod(map(int, tensor.shape)) for tensor in inputs), 1))
    results = lower(workload.operator, args, target, lambda _: config)
    return topi.generic.schedule_extern(results), [*inputs, *results]


for _name in (name for name, kind in KINDS.items() if not issubclass(kind, Layer)):
    autotvm.template(PREFIX + _name, functools.partial(_template, PREFIX + _name))
