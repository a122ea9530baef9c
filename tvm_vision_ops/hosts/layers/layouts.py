"""Which of the operators between a network's layers read and write channels-last, as they do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...core.nodes import PREFIX
from ...core.operands import Spec
from ...core.operator import Call
from ...core.registry import KINDS
from ...ir.compat import Expr
from ...ops.layers.base import DTYPE
from ...ops.sampling.base import Sampling

MIN_CHANNELS = 8  # fewer would leave most of each vector empty
NODES = [PREFIX + name for name, kind in KINDS.items() if issubclass(kind, Sampling)]


def channels_last(
    call: Call,
    image: Spec,
    make_node: Callable[[Call], Expr],
    transpose: Callable[[Expr, Sequence[int]], Expr],
) -> Expr | None:
    """`call` between two transpositions, which the plan then cancels. None to keep it as it is."""
    operator: Any = call[0]
    (x, *rest), channels = call[1], image.shape[1]
    is_wide = isinstance(channels, int) and channels >= MIN_CHANNELS
    if operator.layout != "NCHW" or image.dtype != DTYPE or not is_wide:
        return None
    result = make_node((replace(operator, layout="NHWC"), (transpose(x, [0, 2, 3, 1]), *rest)))
    return transpose(result, [0, 3, 1, 2])
