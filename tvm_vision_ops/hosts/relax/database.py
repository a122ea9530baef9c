"""Tuning records in a MetaSchedule database, and keeping its tuner off this package's kernels.

MetaSchedule replays a trace on a function, which cannot write a kernel anew. So the workload is an
empty function that only names the kernel, and the trace only notes the knobs on it.
"""

from __future__ import annotations

import json
from typing import Any

import tvm
from tvm.s_tir import Schedule, meta_schedule

from ...core import records
from ...core.knobs import Config
from ...core.patching import Patches
from ...core.workload import Workload
from ...ir import compat
from ...ir.compat import Target

KERNEL = "tvo.kernel"  # the attribute that marks one
_CONFIG = "tvo.config"


def hide_kernels_from_tuner(patches: Patches) -> None:
    """`extract_tasks` lists even scheduled functions, and the tuner then fails on them."""
    integration = meta_schedule.relax_integration
    stock = integration._extract_task_func

    def extract(*args: Any) -> list[Any]:
        return [task for task in stock(*args) if KERNEL not in task.dispatched[0]["main"].attrs]

    patches.attribute(integration, "_extract_task_func", extract)


def _key(workload: Workload) -> Any:
    """It names the target too, because a database does not tell targets apart."""
    block = tvm.s_tir.SBlock([], [], [], "root", compat.sequence([]))
    function = compat.tir.PrimFunc([], tvm.s_tir.SBlockRealize([], True, block))
    name = json.dumps([workload.family, workload.extents])
    return tvm.IRModule({"main": function.with_attr("tvo.workload", name)})


def commit(
    database: Any, workload: Workload, target: Target, config: Config, seconds: float
) -> None:
    schedule = Schedule(_key(workload))
    schedule.annotate(schedule.get_sblock("root"), _CONFIG, json.dumps(config))
    stored = database.commit_workload(_key(workload))
    record = meta_schedule.database.TuningRecord(schedule.trace, stored, [seconds], target, [])
    database.commit_tuning_record(record)


def tuned_config(workload: Workload) -> Config | None:
    """From the database of the enclosing `with database:` block."""
    database = meta_schedule.Database.current()
    target = tvm.target.Target(json.loads(workload.target))
    schedule = None if database is None else database.query_schedule(_key(workload), target, "main")
    if schedule is None:
        return None
    noted = schedule.get(schedule.get_sblock("root")).annotations[_CONFIG]
    return records.if_current(json.loads(noted), workload)
