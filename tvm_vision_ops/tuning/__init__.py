"""`tune`: finds the knobs' best values for each kernel of a model, on either TVM."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import tvm
from tqdm.auto import tqdm

from .. import hosts
from ..core import cpus, knobs, machine, pool, strategy
from ..core.interrupts import interruptible
from ..core.knobs import Config
from ..core.records import prepare_to_append
from ..hosts.layers import report
from ..hosts.measuring.measurer import Tracker
from ..ir import compat
from . import tasks
from .tuner import Result, Tuner

TRIALS = 32


@interruptible()
def tune(
    mod: Any,
    target: Any = None,
    *,
    records: str | os.PathLike[str],
    inputs: Any = None,
    trials: int = TRIALS,
    params: Any = None,
    tracker: tuple[str, int, str] | None = None,
    database: Any = None,
    start: Config | None = None,
    any_size: bool = False,
    timeout: float = 60,
    progress: bool = True,
) -> list[Result]:
    """Tunes this package's kernels in `mod`, and adds a record for each to the file `records`.

    `mod` is an IRModule, or a function without parameters that calls array functions. `target`
    defaults to this CPU. `inputs` is one batch for the module: an array, a sequence, or a mapping
    by name. Without it, kernels are timed on generated data. Each kernel gets up to `trials`
    candidates, counting those already in the file, so calling this again resumes a run.

    `params` are the weights that the module takes as inputs. `tracker` is the (host, port, key) of
    remote devices. On Relax, the records also go into MetaSchedule's `database`. The search begins
    at the knobs in `start`. With `any_size`, a function's calls share one record for all shapes. A
    candidate is given up after `timeout` seconds.
    """
    target = machine.host_target() if target is None else tvm.target.Target(target)
    is_model, start, path = isinstance(mod, tvm.IRModule), start or {}, Path(records)
    strategy.load_packs()
    problems = {
        f"mod must be an IRModule or a function: {type(mod)}": not (is_model or callable(mod)),
        f"trials must be positive: {trials}": trials < 1,
        f"start has a knob or a value that does not exist: {start}": not knobs.is_current(start),
        "inputs and params are for a module": not (is_model or inputs is params is None),
        "any_size is for a function. Give a module symbolic shapes": is_model and any_size,
        "database is for Relax": compat.HAS_RELAY and database is not None,
    }
    if problem := next((message for message, is_so in problems.items() if is_so), None):
        raise ValueError(problem)
    earlier = prepare_to_append(path)
    pool.prepare()
    if is_model:
        found = tasks.of_model(mod, target, params, inputs)
    else:
        found = tasks.of_function(mod, target, any_size)
    if not found:
        raise ValueError("there is nothing to tune: none of this package's kernels is used")
    for workload in found:
        if strategy.find_schedule(workload.operator, target) is None:
            raise ValueError(f"{workload} has no schedule for {target.kind.name}")

    remote = None if tracker is None else Tracker(*tracker)
    conditions = remote.key if remote else f"{cpus.cores()} threads"
    results = []
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        measurer = stack.enter_context(
            closing(hosts.current().measurer(target, remote, timeout, folder))
        )
        bar = stack.enter_context(
            tqdm(total=trials * len(found), unit="trial", disable=not progress)
        )
        for workload, samples in found.items():
            bar.set_description(workload.name)
            tuner = Tuner(measurer, workload, samples, path, earlier, conditions)
            choice = tuner.run(trials, start, bar.update)
            results.append(tuner.result(choice))
            bar.total -= max(trials - results[-1].trials, 0)
            if database is not None:
                from ..hosts.relax.database import commit

                commit(database, workload, target, choice.config, results[-1].seconds)
    if progress:
        print(table(results))
    return results


def table(results: Sequence[Result]) -> str:
    rows = [["kernel", "default, µs", "tuned, µs", "speed-up", "trials", "changes"]]
    for workload, default, tuned, config, trials, failures in results:
        changes = " ".join(f"{name}={value}" for name, value in config.items())
        times = f"{default * 1e6:,.1f}", f"{tuned * 1e6:,.1f}", f"{default / tuned:.2f}x"
        count = f"{trials} ({failures} failed)" if failures else str(trials)
        rows.append([str(workload), *times, count, changes or "none"])
    return report.table(rows)
