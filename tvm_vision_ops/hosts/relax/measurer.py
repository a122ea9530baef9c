"""The measurer on Relax: MetaSchedule's builder and runners."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tvm
from tvm.s_tir.meta_schedule import builder, runner

from ...core.knobs import Config
from ...core.workload import Workload
from ...ir.compat import Target
from ..measuring import candidates, measurer
from ..measuring.measurer import Failure
from ..measuring.timing import PairedTiming, Timing, timings

_REQUEST = "tvo.candidate"


@dataclass
class RelaxMeasurer(measurer.Measurer):
    def __post_init__(self) -> None:
        if self.tracker is None:
            self._runner = runner.LocalRunner(self.timeout, f_alloc_argument=_no_arguments)
        else:
            config = runner.RPCConfig(*self.tracker, session_timeout_sec=int(self.timeout) + 1)
            self._runner = runner.RPCRunner(
                config,
                f_alloc_argument=_no_arguments,
                f_cleanup=_no_arguments,  # a server clears its folder after each session
                max_workers=self.tracker.count_servers(),
            )
        self._builder = builder.LocalBuilder(
            timeout_sec=measurer.MAX_BUILD_SECONDS,
            f_build=_build,
            f_export=partial(candidates.export, self.folder),
        )

    def build(self, workload: Workload, configs: Sequence[Config]) -> list[str | Failure]:
        requests = (json.dumps([workload.name, workload.task_args, config]) for config in configs)
        modules = (tvm.IRModule(attrs={_REQUEST: request}) for request in requests)
        built = self._builder.build([builder.BuilderInput(mod, self.target) for mod in modules])
        return [Failure.of(b.error_msg) if b.error_msg else str(b.artifact_path) for b in built]

    def run(self, pairings: Sequence[PairedTiming]) -> Iterator[list[Timing] | Failure]:
        def start(pairing: PairedTiming) -> Any:
            self._runner.f_run_evaluator = partial(_run if self.tracker else _run_here, pairing)
            return self._runner.run([runner.RunnerInput(pairing.candidate.library, kind, [])])[0]

        kind = "cpu" if "cpu" in self.target.keys else self.target.kind.name
        futures = map(start, pairings)
        for future in list(futures) if self.tracker else futures:  # a fleet's run side by side
            result = future.result()
            yield Failure.of(result.error_msg) if result.error_msg else timings(result.run_secs)

    def close(self) -> None:
        self._runner.pool.shutdown()


def _build(module: Any, target: Target, params: Any) -> Any:
    name, task_args, config = json.loads(module.attrs[_REQUEST])
    return candidates.build(Workload.from_task(name, task_args), target, config)


def _no_arguments(*_: Any) -> list[Any]:
    return []


def _run(pairing: PairedTiming, session: Any, module: Any, device: Any, *_: Any) -> list[float]:
    return pairing.run(session, module, device)


def _run_here(pairing: PairedTiming, module: Any, device: Any, *_: Any) -> list[float]:
    return pairing.run(None, module, device)
