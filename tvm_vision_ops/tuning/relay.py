"""The bench on Relay: the process pools under AutoTVM's builder and runner.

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

from ..ir.host import Target
from ..knobs import Config
from ..workload import Workload
from . import bench, candidates
from .bench import Failure, Tracker
from .race import Race, Timing, load, timings


@dataclass
class Bench(bench.Bench):
    def __post_init__(self) -> None:
        self._builders = PopenPoolExecutor(os.cpu_count(), bench.BUILD_SECONDS_MOST)
        # A server times its own sessions, so that waiting for one does not count.
        limits = (self.tracker.count_servers(), None) if self.tracker else (1, self.timeout)
        self._runners = PopenPoolExecutor(*limits, stderr=subprocess.DEVNULL)

    def build(self, workload: Workload, configs: Sequence[Config]) -> list[str | Failure]:
        job = _build, workload, self.target, self.folder
        return list(map(_outcome, [self._builders.submit(*job, config) for config in configs]))

    def run(self, races: Sequence[Race]) -> Iterator[list[Timing] | Failure]:
        setting = self.tracker, self.timeout, self.target.get_target_device_type()
        return map(_outcome, [self._runners.submit(_run, race, *setting) for race in races])

    def close(self) -> None:
        for pool in (self._builders, self._runners):  # it has no public way to stop
            pool._threadpool.shutdown(wait=False, cancel_futures=True)
            for worker in pool._worker_map.values():
                worker.kill()


def _outcome(future: Future[Any]) -> Any:
    return Failure.of(error) if (error := future.exception()) else future.result()


def _build(workload: Workload, target: Target, folder: str, config: Config) -> str:
    return candidates.export(folder, candidates.build(workload, target, config))


def _run(race: Race, tracker: Tracker | None, timeout: float, kind: int) -> list[Timing]:
    session = tracker and tvm.rpc.connect_tracker(tracker.host, tracker.port).request(
        tracker.key, session_timeout=timeout
    )
    device = (session or tvm).device(kind, 0)
    return timings(race.run(session, load(session, race.candidate.library), device))
