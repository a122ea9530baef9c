"""The run-time checks, with a thread for each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.checked import Checked, CheckedIndices

from .block import each, fill
from .errors import reporting


@strategy.register(Checked, "cuda")
def schedule(
    operator: Checked, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    x, faults, out = (array.flatten() for array in (*args, *results))
    with reporting(ValueError, operator.message) as errors:
        fill(errors.flags, 0)
        for place in each(faults.size):
            errors.report(faults[place] != 0, operator.message)
        for place in each(x.size):
            out[place] = x[place]


@strategy.register(CheckedIndices, "cuda")
def indices(
    operator: CheckedIndices, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    with reporting(IndexError, operator.message) as errors:
        fill(errors.flags, 0)
        for place in each(results[0].size):
            errors.report(operator.wrap(args, results[0], place), operator.message)
