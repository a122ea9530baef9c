"""The NMS family.

1. `shortlist`: one vector pass over the scores finds the candidates worth looking at.
2. `layout` and `grid`: their boxes are laid out in vectors, neighbours side by side.
3. `hard`: best first, each survivor strikes out its neighbours. `soft` decays them instead.

`engine` runs the three for each problem, on as many threads as there are problems.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.host import Target
from tvm_vision_ops.ops.combined_nms import CombinedNms
from tvm_vision_ops.ops.greedy import Suppression

from .. import llvm
from ..simd import Simd
from .engine import CpuEngine


@strategy.register(Suppression, "llvm")
def schedule(
    operator: Suppression, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    # A combined NMS spends its time reading scores, so the threads share one image's.
    engine = CpuEngine(Simd(target), shares_scores=isinstance(operator, CombinedNms))
    with llvm.kernel():
        operator.suppress(engine, args, results)
