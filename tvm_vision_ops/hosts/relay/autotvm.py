"""Fits AutoTVM's own runners and cost model to this package's tasks.

Neither has a hook for a task, so a method of each is wrapped. Other tasks pass through untouched.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tvm
from tvm.autotvm.measure.measure_methods import RPCRunner, default_module_loader
from tvm.autotvm.tuner.xgboost_cost_model import XGBoostCostModel

from ...core import machine
from ...core.interop import Array
from ...core.nodes import PREFIX
from ...core.patching import Patches
from ...core.workload import Workload
from ..measuring import candidates, samples, timing
from ..measuring.timing import Sample


def fit_tuner(patches: Patches) -> None:
    patches.wrap(RPCRunner, "run", _with_real_inputs)
    patches.wrap(XGBoostCostModel, "__init__", _with_knobs_as_features)


def _with_knobs_as_features(stock: Any) -> Any:
    """The default features describe a loop nest, and extracting them from these kernels aborts."""

    def initialise(model: Any, task: Any, feature_type: str, *args: Any, **kwargs: Any) -> None:
        stock(
            model, task, "knob" if task.name.startswith(PREFIX) else feature_type, *args, **kwargs
        )

    return initialise


def _with_real_inputs(stock: Any) -> Any:
    """A runner's own noise is no box, no row number and no CSR matrix. Answers are checked too."""

    def run(runner: Any, inputs: Sequence[Any], builds: Sequence[Any]) -> Any:
        if not (inputs and inputs[0].task.name.startswith(PREFIX)):
            return stock(runner, inputs, builds)
        target, task, _ = inputs[0]
        workload = Workload.from_task(task.name, task.args)
        sample = samples.generate(workload)
        sample = sample._replace(
            inputs=list(runner.ref_input or sample.inputs)[: len(sample.inputs)]
        )
        expected = sample.answers(_reference(workload), sample.upload(tvm.cpu()))
        loader = runner.module_loader or default_module_loader()
        runner = copy.copy(runner)
        runner._ref_input = sample.inputs + sample.blank_results()
        runner.module_loader = _CheckingLoader(loader, str(target), sample, expected)
        return stock(runner, inputs, builds)

    return run


@functools.lru_cache(1)
def _reference(workload: Workload) -> Any:
    return candidates.build(workload, machine.host_target(), {})[candidates.ENTRY]


class _CheckingLoader(NamedTuple):
    load: Any
    target: str
    sample: Sample
    expected: list[Array]

    @contextmanager
    def __call__(self, *args: Any) -> Iterator[tuple[Any, Any]]:
        with self.load(*args) as (remote, module):
            tensors = self.sample.upload(remote.device(self.target, 0))
            timing.check(self.sample.answers(module.entry_func, tensors), self.expected)
            yield remote, module
