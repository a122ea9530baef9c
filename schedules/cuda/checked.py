"""checked: one launch looks for faults, and another copies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.checked import ERRORS, Checked

from .block import each, fill
from .errors import reporting


@strategy.register(Checked, "cuda")
def schedule(
    operator: Checked, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    x, faults, out = (array.flatten() for array in (*args, *results))
    with reporting(ERRORS[operator.error], operator.message) as errors:
        fill(errors.flags, 0)
        for place in each(faults.size):
            errors.report(faults[place] != 0, operator.message)
        for place in each(x.size):
            out[place] = x[place]
