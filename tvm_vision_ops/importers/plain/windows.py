"""Sliding windows, and convolutions with `auto_pad` and `output_shape` made explicit padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .tensors import Call, Rule, Tensor

SINCE_PADS_ARE_INPUTS = 11


class Window:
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
        """Splits padding between both ends. Only SAME_UPPER puts the odd one last."""
        before = [(total + (self.auto != "SAME_UPPER")) // 2 for total in totals]
        return before + [total - n for total, n in zip(totals, before, strict=True)]

    def explicit(self) -> list[int] | None:
        """None if the padding depends on a dynamic extent."""
        if not self.auto.startswith("SAME"):
            return self.pads
        totals = []
        for length, span, stride in zip(self.lengths, self.spans, self.strides, strict=True):
            if length is None and stride > 1:
                return None
            totals.append(max(span - 1 - ((length or 1) - 1) % stride, 0))
        return self.split(totals)

    def padded(self, x: Tensor, filler: Tensor) -> Tensor:
        """For SAME padding that depends on a dynamic extent."""
        if x.call.opset < SINCE_PADS_ARE_INPUTS:
            raise NotImplementedError("auto_pad with a stride needs static extents, or opset 11")
        lengths = x.extents().take(range(2, 2 + self.rank)) - 1
        totals = lengths / self.strides * self.strides + self.spans - 1 - lengths
        totals, none = totals.maximum(0), totals.like([0, 0])
        before = (totals + int(self.auto != "SAME_UPPER")) / 2
        return x.apply("Pad", none.apply("Concat", before, none, totals - before, axis=0), filler)


def _convolution(call: Call) -> list[Tensor] | None:
    window, (x, *rest) = Window(call), call.inputs
    if not window.is_known:
        return None
    if (pads := window.explicit()) is None:
        filler = rest[1] if call.kind == "ConvInteger" and call.optional(2) else x.like(0)
        call.substitute({0: window.padded(x, filler)})
    call.set(auto_pad=None, pads=pads)
    return _as_image(call) if window.rank == 1 and call.kind == "Conv" else None


def _as_image(call: Call) -> list[Tensor]:
    """One axis becomes an image of one row, which the hosts build for any shape, and plan."""
    given, (x, weights, *rest) = call.attributes, call.inputs
    for name, first in {
        "kernel_shape": 1,
        "strides": 1,
        "dilations": 1,
        "output_padding": 0,
    }.items():
        given |= {name: [first, *given[name]]} if name in given else {}
    before, after = given.get("pads", [0, 0])
    operands = (tensor.reshape([0, 0, 1, -1]) for tensor in (x, weights))
    result = call.make(
        call.kind, [*operands, *rest], x.dtype, **given | {"pads": [0, before, 0, after]}
    )
    return [result.reshape([0, 0, -1])]


def _transposed(call: Call) -> list[Tensor] | None:
    """Relay has no dilation here, so constant weights are spread out among zeros."""
    window = Window(call)
    _pad_transposed(call, window)
    if window.rank == 1:
        return _as_image(call)
    weights, dilations = call[1].array, call.attributes.get("dilations", [1])
    if weights is None or max(dilations) == 1:
        return None
    spread = np.zeros((*weights.shape[:2], *window.spans), weights.dtype)
    spread[tuple(slice(None, None, n) for n in (1, 1, *dilations))] = weights
    inputs = call[0], call[1].like(spread), *call.inputs[2:]
    return [call.again(*inputs, dilations=None, kernel_shape=window.spans)]


def _pad_transposed(call: Call, window: Window) -> None:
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
    "Conv": _convolution,
    "ConvInteger": _convolution,
    "ConvTranspose": _transposed,
}
