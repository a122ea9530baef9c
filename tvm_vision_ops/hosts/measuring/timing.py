"""Checks a candidate's answers against the default kernel's, and times the two by turns.

This runs in a worker process. Taking turns on one device cancels out whatever else slows it down,
so that ratios from different moments, and from different machines of a fleet, can be compared.
"""

from __future__ import annotations

import pickle
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tvm

from ...core import pool
from ...core.interop import Array
from ...core.knobs import Config
from ...core.workload import Workload
from ...ir import compat
from ...ops.layers import Product
from .candidates import ENTRY, with_weights

TURN_SECONDS = 0.002
MIN_ROUNDS, MAX_ROUNDS = 5, 200
# Of the largest result. A knob may regroup a sum, and may do no more.
_ROUNDING = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


class Sample(NamedTuple):
    inputs: list[Any]  # the arguments that are not constants: arrays, and symbolic extents
    results: list[tuple[tuple[int, ...], str]]

    def under(self, workload: Workload, config: Config) -> Sample:
        return self._replace(inputs=with_weights(workload, config, self.inputs))

    def blank_results(self) -> list[Array]:
        return [np.full(shape, 77, dtype) for shape, dtype in self.results]

    def upload(self, device: Any) -> list[Any]:
        """All that a candidate is called with."""
        values = self.inputs + self.blank_results()
        return [v if isinstance(v, int) else compat.tensor_array(v, device) for v in values]

    def answers(self, function: Any, args: Sequence[Any]) -> list[Array]:
        results = args[len(self.inputs) :]
        for result, blank in zip(results, self.blank_results(), strict=True):
            result.copyfrom(blank)
        function(*args)
        return [result.numpy() for result in results]


def check(answers: Sequence[Array], expected: Sequence[Array]) -> None:
    for answer, wanted in zip(answers, expected, strict=True):
        if rounding := _ROUNDING.get(wanted.dtype.name):
            margin = rounding * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            is_right = np.allclose(answer, wanted, rtol=0, atol=margin, equal_nan=True)
        else:
            is_right = np.array_equal(answer, wanted)
        if not is_right:
            raise tvm.error.InternalError("wrong answer")  # a type that each tuner's runner reports


class Timing(NamedTuple):
    """On one sample. The ratios are of the candidate's time to the default's, round by round."""

    default_seconds: float
    median_ratio: float
    upper_ratio: float  # the third quartile


class Candidate(NamedTuple):
    library: str  # its path
    config: Config


class PairedTiming(NamedTuple):
    workload: Workload
    default: Candidate
    candidate: Candidate
    samples: str  # the path of their pickle
    seconds: float  # to spend on each

    def run(self, session: Any, candidate: Any, device: Any) -> list[float]:
        """Each sample's `Timing`, flattened. `session` is None on this machine."""
        pool.prepare()
        modules, figures = [load(session, self.default.library), candidate], list[float]()
        for sample in pickle.loads(Path(self.samples).read_bytes()):
            args = [sample.upload(device)] * 2
            if isinstance(self.workload.operator, Product):
                configs = self.default.config, self.candidate.config
                args = [sample.under(self.workload, config).upload(device) for config in configs]
            expected, answers = map(sample.answers, (m[ENTRY] for m in modules), args)
            check(answers, expected)
            figures += self._time(modules, device, args)
        return figures

    def _time(self, modules: Sequence[Any], device: Any, args: Sequence[Any]) -> Timing:
        def timer(module: Any, calls: int) -> Any:
            return module.time_evaluator(ENTRY, device, number=calls)

        once = [
            max(timer(module, 1)(*own).mean, 1e-7)
            for module, own in zip(modules, args, strict=True)
        ]
        calls = [int(TURN_SECONDS / seconds) + 1 for seconds in once]
        per_round = sum(seconds * (n + 1) for seconds, n in zip(once, calls, strict=True))
        first, second = map(timer, modules, calls)
        rounds = min(max(int(self.seconds / per_round), MIN_ROUNDS), MAX_ROUNDS)
        pairs = [(first(*args[0]).mean, second(*args[1]).mean) for _ in range(rounds)]
        _, median, upper = statistics.quantiles([b / a for a, b in pairs], method="inclusive")
        return Timing(statistics.median(a for a, _ in pairs), median, upper)


def timings(figures: Sequence[float]) -> list[Timing]:
    step = len(Timing._fields)
    return [Timing(*map(float, figures[i : i + step])) for i in range(0, len(figures), step)]


def load(session: Any, path: str) -> Any:
    if session is None:
        return tvm.runtime.load_module(path)
    session.upload(path)
    return session.load_module(Path(path).name)
