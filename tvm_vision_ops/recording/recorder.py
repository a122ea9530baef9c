"""Runs calibration data through a model that has a Hessian operator beside each layer."""

from __future__ import annotations

import collections
import fnmatch
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tvm
from tqdm.auto import tqdm

from .. import hosts, plugin
from ..core import interop, machine, pool
from ..core.interop import Array
from ..core.interrupts import interruptible
from ..hosts.taps import Layer, PassedOver, Run, Tap
from ..ir import compat
from ..ops.hessian import Hessian
from . import masks
from .hessians import Hessians

USUAL_MASK = "attention_mask"
_STRIPE = 1 << 16  # elements that are scaled and added while they are in the cache


class HessianRecorder:
    """Records 2 XᵀX / rows for the inputs X of each dense, matmul and conv2d layer.

    `params` are the weights that `mod` takes as inputs. `target` defaults to this CPU. `layers`
    chooses by names or shell patterns. `self.layers` lists those that are recorded, and
    `self.passed_over` says why each of the others cannot be. If the model has a [batch, tokens]
    input that is called `mask`, the tokens for which that is 0 are left out.
    """

    @interruptible()
    def __init__(
        self,
        mod: Any,
        params: Any = None,
        target: Any = None,
        *,
        layers: Iterable[str] | None = None,
        mask: str | None = USUAL_MASK,
    ) -> None:
        self._model = hosts.current().tapped(mod, params)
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
        inputs = self._model.inputs
        if mask not in (None, USUAL_MASK, *inputs):
            raise ValueError(f"mask is {mask!r}, but the model's inputs are {list(inputs)}")
        is_masked = mask in inputs and (mask != USUAL_MASK or len(inputs[mask].shape) == 2)
        self._mask_place = list(inputs).index(str(mask)) if is_masked else None
        pool.prepare()
        self._target = machine.host_target() if target is None else tvm.target.Target(target)
        self._runs = {is_masked: self._build(is_masked)}
        self._sums: list[Array] = []
        self._rows = [0] * len(self._taps)

    def _build(self, is_masked: bool) -> Run:
        with plugin.enable():
            return self._model.build(self._taps, self._target, is_masked=is_masked)

    def update(self, batch: Any, mask: Any = None) -> None:
        """Adds one batch: an array, a sequence of the model's inputs, or a mapping of them by name.

        `mask` is [batch, tokens], with 0 for the padding that dense layers are to leave out.
        A bad batch adds nothing, and an interrupted one nothing or all. Threads take turns.
        """
        arrays = self._check(batch)
        if mask is None and self._mask_place is not None:
            mask = arrays[self._mask_place]
        mask = None if mask is None else masks.as_mask(mask)
        matrices, rows = pool.run_apart(self._measure, arrays, mask)
        # No product is larger than both of its columns' squares, so the diagonal tells.
        for name, i in self._places.items():
            if not np.isfinite(matrices[i].diagonal(0, -1, -2)).all():
                raise ValueError(f"this batch yields NaN or infinity in layer {name}")
        if any(rows):
            pool.run_apart(self._add, matrices, rows)

    def _measure(self, arrays: list[Array], mask: Array | None) -> tuple[list[Array], list[int]]:
        """Each tap's matrix for one batch, and its number of rows."""
        if (is_masked := mask is not None) not in self._runs:
            self._runs[is_masked] = self._build(is_masked)
        outputs = self._runs[is_masked](arrays)
        tensors, shapes = outputs[::2], list(map(_as_shape, outputs[1::2]))
        dense = [i for i, tap in enumerate(self._taps) if is_masked and not tap.convolution]
        chosen: dict[int, Array | None] = {}
        if mask is not None:
            pairs = ((tuple(tensors[i].shape), shapes[i]) for i in dense)
            chosen = dict(zip(dense, masks.rows_that_count(mask, pairs), strict=True))
            if dense and all(rows is None for rows in chosen.values()) and not mask.all():
                raise ValueError(f"no layer has a row for each entry of the mask {mask.shape}")
        matrices, counts = [], []
        for i, (tap, tensor) in enumerate(zip(self._taps, tensors, strict=True)):
            rows, is_raw = chosen.get(i), i in chosen
            matrices.append(masks.hessian_of(tensor, rows) if is_raw else interop.on_host(tensor))
            shape = tensor.shape if is_raw else shapes[i]
            counts.append(_rows(tap, shape) if rows is None else len(rows))
        return matrices, counts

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


def _as_shape(shape: Any) -> tuple[int, ...]:
    """Relay gives a tensor."""
    return tuple(map(int, shape.numpy() if isinstance(shape, compat.TensorArray) else shape))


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
