"""The tuning of one workload: trials, each written down as it ends, and then a final."""

from __future__ import annotations

import math
import pickle
import statistics
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core import knobs, records
from ..core.knobs import Config
from ..core.records import Entry
from ..core.workload import Workload
from ..hosts.measuring import candidates
from ..hosts.measuring.measurer import Failure, Measurer
from ..hosts.measuring.timing import Candidate, PairedTiming, Sample, Timing
from . import search
from .search import NOISE

TRIAL_SECONDS, FINAL_SECONDS = 0.2, 1.0  # for each sample
FINALISTS = 3
CHANGE_COST = 1.01
BUILT_TOGETHER = 16  # candidates for each call of the builder. An interruption wastes their builds.


class Result(NamedTuple):
    """The times are geometric means over the samples. `config` is what differs from the default."""

    workload: Workload
    default_seconds: float
    seconds: float
    config: Config
    trials: int
    failures: int


class Tuner:
    def __init__(
        self,
        measurer: Measurer,
        workload: Workload,
        samples: Sequence[Sample],
        path: Path,
        earlier: Sequence[Entry],
        conditions: str,
    ) -> None:
        """`earlier` lines count if they had the same samples, default and `conditions`."""
        self.measurer, self.workload, self.samples, self.path = measurer, workload, samples, path
        self.default = records.default_config(workload)
        self.mark = zlib.crc32(repr((conditions, self.default)).encode())
        for value in (value for sample in samples for value in sample.inputs):
            self.mark = zlib.crc32(np.ascontiguousarray(value).data, self.mark)
        own = [e for e in earlier if e.workload == workload and e.notes.get("mark") == self.mark]
        self.trials = {_key(entry.config): entry for entry in own if entry.is_trial}
        self.choices = [entry for entry in own if not entry.is_trial]
        self.libraries: dict[Any, str | Failure] = {}
        self.samples_path = Path(measurer.folder, f"samples-{self.mark}.pickle")

    def run(self, budget: int, start: Config, on_trial: Callable[[int], object]) -> Entry:
        """`budget` counts earlier trials too. Returns the record."""
        self.samples_path.write_bytes(pickle.dumps(self.samples))
        on_trial(min(len(self.trials), budget))
        space = candidates.space(self.workload, self.measurer.target)
        for batch in search.batches(space, {**self.default, **start}, self._cost):
            untried = {
                _key(c): c for c in batch if _key(c) not in (*self.trials, _key(self.default))
            }
            configs = list(untried.values())[: max(budget - len(self.trials), 0)]
            for config, outcome in self._time(configs, TRIAL_SECONDS):
                self.trials[_key(config)] = self._write(config, outcome, is_trial=True)
                on_trial(1)
            if len(self.trials) >= budget:
                break
        settled = [entry for entry in self.choices if entry.notes["trials"] == len(self.trials)]
        choice = settled[-1] if settled else self._final()
        self.samples_path.unlink()
        return choice

    def result(self, choice: Entry) -> Result:
        seconds, ratio = choice.seconds or math.nan, choice.notes["ratio"]
        both = {name: knobs.DECLARED[name][0] for name in self.default} | dict(choice.config)
        changed = {name: value for name, value in both.items() if self.default.get(name) != value}
        failures = sum(entry.seconds is None for entry in self.trials.values())
        return Result(self.workload, seconds / ratio, seconds, changed, len(self.trials), failures)

    def _cost(self, config: Config) -> float:
        if _key(config) == _key(self.default):
            return 1
        return self._handicapped(config, self.trials[_key(config)].notes.get("ratio", math.inf))

    def _handicapped(self, config: Config, ratio: float) -> float:
        """Of two that are as fast, the one with fewer changes is better."""
        return ratio * CHANGE_COST ** len(set(_key(config)) - set(_key(self.default)))

    def _final(self) -> Entry:
        """The best trials were partly lucky, so they pairing again, for longer."""
        ranked = sorted((entry.config for entry in self.trials.values()), key=self._cost)
        finalists = [config for config in ranked[:FINALISTS] if self._cost(config) < 1 - NOISE]
        outcomes = self._time(finalists, FINAL_SECONDS)
        winners = [(c, o) for c, o in outcomes if not isinstance(o, Failure) and _is_clear_win(o)]
        if winners:
            return self._write(*min(winners, key=lambda w: self._handicapped(w[0], _ratio(w[1]))))
        return self._write(self.default, [t._replace(median_ratio=1) for t in self._time_default()])

    def _time_default(self) -> list[Timing]:
        self._build([self.default])
        library = outcome = self.libraries[_key(self.default)]
        if isinstance(library, str):
            (timed,) = self.measurer.run([self._against_default(self.default, TRIAL_SECONDS)])
            if not isinstance(timed, Failure):
                return timed
            outcome = timed
        assert isinstance(outcome, Failure)
        raise RuntimeError(f"the default kernel of {self.workload} fails here: {outcome.reason}")

    def _build(self, configs: Sequence[Config]) -> None:
        if missing := [config for config in configs if _key(config) not in self.libraries]:
            built = self.measurer.build(self.workload, missing)
            self.libraries.update(zip(map(_key, missing), built, strict=True))

    def _time(
        self, configs: Sequence[Config], seconds: float
    ) -> Iterator[tuple[Config, list[Timing] | Failure]]:
        for first in range(0, len(configs), BUILT_TOGETHER):
            group, is_first = configs[first : first + BUILT_TOGETHER], not self.libraries
            self._build([self.default, *group])
            if is_first:
                self._time_default()  # if that fails, no candidate is to blame
            built = [self.libraries[_key(config)] for config in group]
            sound = (c for c, path in zip(group, built, strict=True) if isinstance(path, str))
            outcomes = self.measurer.run(
                [self._against_default(config, seconds) for config in sound]
            )
            for config, library in zip(group, built, strict=True):
                yield config, library if isinstance(library, Failure) else next(outcomes)

    def _against_default(self, config: Config, seconds: float) -> PairedTiming:
        default, own = (Candidate(str(self.libraries[_key(c)]), c) for c in (self.default, config))
        return PairedTiming(self.workload, default, own, str(self.samples_path), seconds)

    def _write(
        self, config: Config, outcome: list[Timing] | Failure, *, is_trial: bool = False
    ) -> Entry:
        notes: dict[str, Any] = {"mark": self.mark, "trials": len(self.trials)}
        if isinstance(outcome, Failure):
            seconds, notes["error"] = None, outcome.reason
        else:
            notes["ratio"] = _ratio(outcome)
            seconds = notes["ratio"] * statistics.geometric_mean(t.default_seconds for t in outcome)
        entry = Entry(self.workload, knobs.changes(config), seconds, notes, is_trial)
        records.append(self.path, entry)
        return entry


def _key(config: Config) -> tuple[tuple[str, int], ...]:
    return tuple(knobs.changes(config).items())


def _ratio(timings: Sequence[Timing]) -> float:
    return statistics.geometric_mean(timing.median_ratio for timing in timings)


def _is_clear_win(timings: Sequence[Timing]) -> bool:
    """Ahead by more than the noise, in three rounds of four, and behind on no sample."""
    is_steady = statistics.geometric_mean(timing.upper_ratio for timing in timings) < 1
    harms_none = all(timing.median_ratio < 1 + NOISE for timing in timings)
    return _ratio(timings) < 1 - NOISE and is_steady and harms_none
