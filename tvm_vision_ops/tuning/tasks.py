"""Finds the kernels that a model or a function uses, and the tensors that reach each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import hosts, ir, plugin
from ..core import machine, strategy
from ..core.operands import Extent, Spec, Tensor
from ..core.operator import Operator
from ..core.workload import Observer, Workload, target_key
from ..hosts.measuring import samples
from ..hosts.measuring.timing import Sample
from ..ir import compat
from ..ir.compat import Stmt, Target
from ..ops.gather import Gather
from ..ops.layers.base import Layer, Windowed
from ..ops.layers.products import Product

MAX_SAMPLES = 6  # of one workload
_CALLBACK = "tvo.tuning.capture"

Tasks = dict[Workload, list[Sample]]


def of_function(function: Callable[[], object], target: Target, any_size: bool) -> Tasks:
    with _Collector(target, any_size).watching() as collector:
        function()
    return collector.tasks()


def of_model(module: Any, target: Target, params: Any, inputs: Any) -> Tasks:
    """The model is built for this CPU, whatever `target` is: each gives the same tensors."""
    models = hosts.current().models
    module, here = models.bind(module, params), machine.host_target()
    arrays = None if inputs is None else models.inputs_of(module).check(inputs)
    with _Collector(target, any_size=False).watching() as collector, plugin.enable():
        if arrays is None:
            models.lower(module, here)
        else:
            compat.register_function(_CALLBACK, collector.receive)
            models.runner(models.build(module, here), here)(arrays)
    return collector.tasks()


def _is_dynamic_layer(workload: Workload) -> bool:
    return isinstance(workload.operator, Layer) and None in workload.extents


class _Collector(Observer):
    def __init__(self, target: Target, any_size: bool) -> None:
        self.target, self.any_size = target, any_size
        self.found: Tasks = {}
        self.taps: list[Workload] = []

    def tasks(self) -> Tasks:
        """One for each record. Workloads that differ only in their thresholds share one."""
        firsts: dict[Any, Workload] = {}
        for workload in sorted(self.found, key=lambda workload: not self.found[workload]):
            firsts.setdefault((workload.family, workload.extents), workload)
        # Nothing tells which sizes of a layer's dynamic tensors go together.
        settled = (w for w in firsts.values() if self.found[w] or not _is_dynamic_layer(w))
        return {w: self.found[w] or [samples.generate(w)] for w in settled}

    def lowered(self, workload: Workload, args: Sequence[Any]) -> Stmt:
        if workload.target != target_key(machine.host_target()):
            return compat.sequence([])  # it only folds a constant
        if isinstance(layer := workload.operator, Layer) and not isinstance(
            layer, (Product, Windowed)
        ):
            return compat.sequence([])  # it has no choice to make
        self.taps.append(workload._replace(target=target_key(self.target)))
        self.found.setdefault(self.taps[-1], [])
        call = compat.tir.call_packed(_CALLBACK, len(self.taps) - 1, *strategy.variables(args))
        return compat.tir.Evaluate(call)

    def receive(self, tap: int, *inputs: Any) -> None:
        workload = self.taps[tap]
        values = iter([v if isinstance(v, int) else v.numpy() for v in inputs])
        args = [next(values) if isinstance(a, (tuple, str)) else a for a in workload.arguments]
        self._add(workload, args)

    def called(self, operator: Operator, args: Sequence[Any]) -> None:
        if isinstance(operator, Gather) and (operator.home == "file" or args[2] is not None):
            return  # a copy of the table would be another case altogether
        pairs = [self._as_input(*pair) for pair in zip(operator.operands, args, strict=True)]
        specs, values = zip(*pairs, strict=True)
        self._add(Workload.of(operator.trimmed() or operator, specs, self.target), values)

    def _as_input(self, operand: Any, arg: Any) -> tuple[Any, Any]:
        """An argument's type and value. As in the array functions, no threshold is a constant."""
        unknown = ir.Value(compat.tir.Var("n", ir.INDEX))
        if arg is None or isinstance(operand, Extent):
            return unknown if arg is not None and self.any_size else arg, arg
        if not isinstance(operand, Tensor):
            return Spec((), operand.dtype), np.array(arg, operand.dtype)
        loose = self.any_size * (arg.ndim - operand.has_fixed_width(arg.shape))
        return Spec((unknown,) * loose + arg.shape[loose:], arg.dtype.name), arg.copy()

    def _add(self, workload: Workload, args: Sequence[Any]) -> None:
        if len(kept := self.found.setdefault(workload, [])) < MAX_SAMPLES:
            kept.append(samples.sample_of(workload, args))
