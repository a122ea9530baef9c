"""Runs calibration data through a model that has a Hessian operator beside each layer."""

from __future__ import annotations

import collections
import fnmatch
import importlib
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tvm
from tqdm.auto import tqdm

from .. import plugin
from ..arrays import machine
from ..arrays.interop import Array
from ..core import pool
from ..ir import host
from ..ops.hessian import Hessian
from .hessians import Hessians
from .layers import Layer, Model, PassedOver, Tap

_STRIPE = 1 << 16  # elements that are scaled and added while they are in the cache


class HessianRecorder:
    """Records 2 XᵀX / rows for the inputs X of each dense, matmul and conv2d layer.

    `params` are the weights that `mod` takes as inputs. `target` defaults to this CPU. `layers`
    chooses by names or shell patterns. `self.layers` lists those that are recorded, and
    `self.passed_over` says why each of the others cannot be.
    """

    def __init__(
        self,
        mod: Any,
        params: Any = None,
        target: Any = None,
        *,
        layers: Iterable[str] | None = None,
    ) -> None:
        level = importlib.import_module(f".{host.GRAPH_LEVEL}", __package__)
        self._model: Model = level.Model(mod, params)
        found = _by_name(self._model.found)
        chosen = {name: found[name] for name in _choose(list(found), layers)}
        self.passed_over = {
            n: one.reason for n, one in chosen.items() if isinstance(one, PassedOver)
        }
        self._layers = {name: one for name, one in chosen.items() if isinstance(one, Layer)}
        self.layers = list(self._layers)
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in self.passed_over.items())
        if not self.layers:
            raise ValueError(f"the model has no layer that can be recorded{reasons}")
        if reasons:
            warnings.warn(f"these layers are not recorded:{reasons}", stacklevel=2)

        self._taps = list(dict.fromkeys(layer.tap for layer in self._layers.values()))
        self._places = {name: self._taps.index(layer.tap) for name, layer in self._layers.items()}
        pool.prepare()
        target = machine.host_target() if target is None else tvm.target.Target(target)
        with plugin.enable():
            self._run = self._model.build(self._taps, target)
        self._sums: list[Array] = []
        self._rows = [0] * len(self._taps)

    def update(self, batch: Any) -> None:
        """Adds one batch: an array, a sequence of the model's inputs, or a mapping of them by name.

        A bad batch adds nothing, and an interrupted one nothing or all. Threads take turns.
        """
        outputs = pool.run_apart(self._run, self._check(batch))
        matrices, shapes = outputs[::2], outputs[1::2]
        # No product is larger than both of its columns' squares, so the diagonal tells.
        for name, i in self._places.items():
            if not np.isfinite(matrices[i].diagonal(0, -1, -2)).all():
                raise ValueError(f"this batch yields NaN or infinity in layer {name}")
        rows = [_rows(tap, shape) for tap, shape in zip(self._taps, shapes, strict=True)]
        if any(rows):
            pool.run_apart(self._add, matrices, rows)

    def _add(self, matrices: Sequence[Array], rows: Sequence[int]) -> None:
        self._sums = self._sums or [np.zeros(matrix.shape) for matrix in matrices]
        for i, (matrix, count) in enumerate(zip(matrices, rows, strict=True)):
            total, flat = self._sums[i].ravel(), matrix.ravel()
            for start in range(0, flat.size, _STRIPE):
                stripe = slice(start, start + _STRIPE)
                total[stripe] += np.multiply(flat[stripe], count, dtype="float64")
            self._rows[i] += count

    def record(self, batches: Iterable[Any], *, progress: bool = True) -> Hessians:
        """Adds each batch, and returns the result so far."""
        for batch in tqdm(batches, "Recording Hessians", unit="batch", disable=not progress):
            self.update(batch)
        return self.result()

    def result(self) -> Hessians:
        """A copy of what has been recorded."""
        return pool.run_apart(self._means)

    def _means(self) -> Hessians:
        if not self._sums:
            raise RuntimeError("no data has been recorded yet")
        means = [total / max(rows, 1) for total, rows in zip(self._sums, self._rows, strict=True)]
        matrices = {name: means[i] for name, i in self._places.items()}
        return Hessians(matrices, {name: self._rows[i] for name, i in self._places.items()})

    def weight(self, name: str) -> Array:
        """A layer's weights as [outputs, d] or [groups, outputs, d], in its Hessian's order."""
        layer = self._layers[name]
        weight = self._model.evaluate(layer.weight).transpose(layer.weight_axes)
        if not layer.tap.convolution:
            return weight.reshape(-1, weight.shape[-1])
        groups = dict(layer.tap.convolution)["groups"]
        return weight.reshape((groups, len(weight) // groups, -1)[groups == 1 :])

    def _check(self, batch: Any) -> list[Array]:
        arrays = self._model.inputs.check(batch)
        # An infinity may be a mask's, and does harm only if it spreads.
        for name, array in zip(self._model.inputs, arrays, strict=True):
            if np.isnan(array).any():
                raise ValueError(f"input {name} has a NaN")
        return arrays


def _rows(tap: Tap, shape: Iterable[int]) -> int:
    operator = tap.call(None)[0]
    assert isinstance(operator, Hessian)
    return int(operator.geometry([int(n) for n in shape]).rows)


def _by_name(found: Sequence[Layer | PassedOver]) -> dict[str, Layer | PassedOver]:
    """A layer is named after its weight, or else numbered among those of its kind."""
    named: dict[str, Layer | PassedOver] = {}
    seen: collections.Counter[str] = collections.Counter()
    for layer in found:
        name = layer.weight_name or f"{layer.kind}_{seen[layer.kind]}"
        seen[layer.kind] += 1
        while name in named:
            name += "'"
        named[name] = layer
    return named


def _choose(names: list[str], patterns: Iterable[str] | None) -> list[str]:
    chosen = set(names if patterns is None else [])
    for pattern in [patterns] if isinstance(patterns, str) else patterns or []:
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not matches:
            raise ValueError(f"no layer matches {pattern!r}. There are: {', '.join(names)}")
        chosen.update(matches)
    return [name for name in names if name in chosen]
