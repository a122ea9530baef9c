"""The NMS family. All problems share three launches, and the host reads nothing.

1. The counters are cleared.
2. `shortlist`: one pass over the scores collects the keys of the candidates that pass.
3. `chunks`: blocks each sort a stretch of the ranking, and decide them one after another, with an
   `index` to find the boxes that overlap. `soft` takes this step's place for soft-NMS.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.greedy import Suppression

from .engine import CudaEngine


@strategy.register(Suppression, "cuda")
def schedule(
    operator: Suppression, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    operator.suppress(CudaEngine(), args, results)
