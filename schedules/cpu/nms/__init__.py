"""The NMS family.

1. `shortlist`: one vector pass over the scores finds the candidates worth looking at.
2. `tiers`: the best of them are sorted, and go to a `batch.Keeper` one vector at a time.
3. Whom they suppress is found by `direct` tests if the list is short, and in a spatial `index` if
   it is long (`indexed`), or in a `tree` if that turns out slow. `soft` uses the same index to
   decay scores, and a `tournament` to find the best of them.

`engine` runs all this for each problem, on as many threads as there are problems, and
`sharing` puts several threads on one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops.core import strategy
from tvm_vision_ops.ir import Memory
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.combined import CombinedNms, RegularNms
from tvm_vision_ops.ops.detection.greedy import Suppression
from tvm_vision_ops.ops.detection.plain import BatchedNms
from tvm_vision_ops.ops.detection.yolo import OrientedYoloNms, YoloV8Nms

from .. import llvm
from ..simd import Simd
from .engine import CpuEngine
from .sharing import SharingClasses, SharingScores

_ENGINES: dict[type[Suppression], type[CpuEngine]] = {
    BatchedNms: SharingClasses,
    CombinedNms: SharingScores,
    OrientedYoloNms: SharingScores,
    RegularNms: SharingScores,
    YoloV8Nms: SharingScores,
}


@strategy.register(Suppression, "llvm")
def schedule(
    operator: Suppression, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    engine = _ENGINES.get(type(operator), CpuEngine)(Simd(target))
    with llvm.kernel():
        operator.suppress(engine, args, results)
