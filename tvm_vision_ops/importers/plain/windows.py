"""Pools and convolutions, with `auto_pad`, `ceil_mode` and `output_shape` made explicit padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .tensors import Call, Rule, Tensor

_SINCE_PADS_ARE_INPUTS = 11


class _Window:
    def __init__(self, call: Call) -> None:
        given = call.attributes
        kernel: Any = given.get("kernel_shape") or (call[1].shape or ())[2:]
        self.rank = rank = len(kernel)
        self.is_known = rank > 0 and None not in kernel
        self.strides, self.auto = given.get("strides", [1] * rank), given.get("auto_pad", "NOTSET")
        pairs = zip(kernel, given.get("dilations", [1] * rank), strict=False)
        self.spans = [((taps or 1) - 1) * dilation + 1 for taps, dilation in pairs]
        self.lengths = (call[0].shape or [None] * (rank + 2))[2:]
        self.pads = list(given.get("pads", [0] * 2 * rank))

    def split(self, totals: Sequence[int]) -> list[int]:
        """Only SAME_UPPER puts the odd one at the end."""
        before = [(total + (self.auto != "SAME_UPPER")) // 2 for total in totals]
        return before + [total - n for total, n in zip(totals, before, strict=True)]

    def explicit(self) -> list[int] | None:
        """None if the padding depends on a dynamic extent."""
        if not self.auto.startswith("SAME"):
            return self.pads
        totals = []
        for length, span, stride in zip(self.lengths, self.spans, self.strides, strict=True):
            if length is None and stride > 1:
                if self.auto == "SAME_LOWER":
                    raise NotImplementedError("SAME_LOWER with a stride needs static extents")
                return None
            totals.append(max(span - 1 - ((length or 1) - 1) % stride, 0))
        return self.split(totals)


def _convolution(call: Call) -> None:
    window = _Window(call)
    if window.is_known and window.auto != "NOTSET" and (pads := window.explicit()) is not None:
        call.set(auto_pad=None, pads=pads)


def _pool(call: Call) -> list[Tensor] | None:
    window, given = _Window(call), call.attributes
    if (pads := window.explicit()) is None:
        return None
    before, after = pads[: window.rank], pads[window.rank :]
    wider = after
    if given.get("ceil_mode") and not window.auto.startswith("SAME"):
        # Room for a window that runs over the end, but none for one that starts beyond it.
        triples = zip(after, window.strides, window.spans, strict=True)
        wider = [max(pad, min(pad + stride, span) - 1) for pad, stride, span in triples]
    if not given.get("count_include_pad") or wider == after:
        call.set(auto_pad=None, ceil_mode=None, pads=before + wider)
        return None
    # The padding counts, but that room does not.
    x, amounts = call[0], [0, 0, *before, 0, 0, *after]
    if call.opset < _SINCE_PADS_ARE_INPUTS:
        x = x.apply("Pad", pads=amounts)
    else:
        x = x.apply("Pad", call.constant(amounts, "int64"))
    room = [0] * window.rank + [a - b for a, b in zip(wider, after, strict=True)]
    kept = {name: given[name] for name in ("kernel_shape", "strides", "dilations") if name in given}
    return [x.apply("AveragePool", pads=room, **kept)]


def _norm_pool(call: Call) -> list[Tensor]:
    x, given = call[0], dict(call.attributes)
    p, taps = given.pop("p", 2), math.prod(given["kernel_shape"])
    if given.get("ceil_mode"):
        raise NotImplementedError("ceil_mode is supported only in MaxPool and AveragePool")
    means = (
        x.apply("Abs").apply("Pow", x.like(p)).apply("AveragePool", count_include_pad=1, **given)
    )
    return [(means * taps).apply("Pow", x.like(1 / p))]


def _transposed(call: Call) -> list[Tensor] | None:
    """Relay has no dilation here, so constant weights are spread out among zeros."""
    window = _Window(call)
    _pad_transposed(call, window)
    weights, dilations = call[1].array, call.attributes.get("dilations", [1])
    if weights is None or max(dilations) == 1:
        return None
    spread = np.zeros((*weights.shape[:2], *window.spans), weights.dtype)
    spread[tuple(slice(None, None, n) for n in (1, 1, *dilations))] = weights
    inputs = call[0], call[1].like(spread), *call.inputs[2:]
    return [call.again(*inputs, dilations=None, kernel_shape=window.spans)]


def _pad_transposed(call: Call, window: _Window) -> None:
    given = call.attributes
    wanted = given.get("output_shape")
    if not window.is_known or (wanted is None and window.auto == "NOTSET"):
        return
    extras = given.get("output_padding", [0] * window.rank)
    triples = zip(window.spans, extras, window.strides, strict=True)
    totals = [span + extra - stride for span, extra, stride in triples]
    if wanted is not None:
        if None in window.lengths:
            raise NotImplementedError("output_shape needs static extents")
        sizes = zip(totals, window.lengths, window.strides, wanted[-window.rank :], strict=True)
        totals = [total + (length or 0) * stride - size for total, length, stride, size in sizes]
        extras = [extra - min(total, 0) for extra, total in zip(extras, totals, strict=True)]
    elif window.auto == "VALID":
        totals = [0] * window.rank
    pads = window.split([max(total, 0) for total in totals])
    call.set(auto_pad=None, output_shape=None, pads=pads, output_padding=list(extras))


RULES: dict[str, Rule] = {
    "AveragePool": _pool,
    "Conv": _convolution,
    "ConvInteger": _convolution,
    "ConvTranspose": _transposed,
    "LpPool": _norm_pool,
    "MaxPool": _pool,
}
