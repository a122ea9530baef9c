"""The measurer on Relay: the process pools under AutoTVM's builder and runner.

Those two themselves take no symbolic shapes, and the local runner listens on every interface.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import tvm
from tvm.contrib.popen_pool import PopenPoolExecutor

from ...core.knobs import Config
from ...core.workload import Workload
from ...ir.compat import Target
from ..measuring import candidates, measurer
from ..measuring.measurer import Failure, Tracker
from ..measuring.timing import PairedTiming, Timing, load, timings


@dataclass
class RelayMeasurer(measurer.Measurer):
    def __post_init__(self) -> None:
        self._builders = PopenPoolExecutor(os.cpu_count(), measurer.MAX_BUILD_SECONDS)
        # A server times its own sessions, so that waiting for one does not count.
        limits = (self.tracker.count_servers(), None) if self.tracker else (1, self.timeout)
        self._runners = PopenPoolExecutor(*limits, stderr=subprocess.DEVNULL)

    def build(self, workload: Workload, configs: Sequence[Config]) -> list[str | Failure]:
        job = _build, workload, self.target, self.folder
        return list(map(_outcome, [self._builders.submit(*job, config) for config in configs]))

    def run(self, pairings: Sequence[PairedTiming]) -> Iterator[list[Timing] | Failure]:
        setting = self.tracker, self.timeout, self.target.get_target_device_type()
        return map(
            _outcome, [self._runners.submit(_run, pairing, *setting) for pairing in pairings]
        )

    def close(self) -> None:
        for pool in (self._builders, self._runners):  # it has no public way to stop
            pool._threadpool.shutdown(wait=False, cancel_futures=True)
            for worker in pool._worker_map.values():
                worker.kill()


def _outcome(future: Future[Any]) -> Any:
    return Failure.of(error) if (error := future.exception()) else future.result()


def _build(workload: Workload, target: Target, folder: str, config: Config) -> str:
    return candidates.export(folder, candidates.build(workload, target, config))


def _run(pairing: PairedTiming, tracker: Tracker | None, timeout: float, kind: int) -> list[Timing]:
    session = tracker and tvm.rpc.connect_tracker(tracker.host, tracker.port).request(
        tracker.key, session_timeout=timeout
    )
    device = (session or tvm).device(kind, 0)
    return timings(pairing.run(session, load(session, pairing.candidate.library), device))
