"""The operators on arrays: NumPy's, torch's, CuPy's, TVM's, or any other that speaks DLPack."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import ops
from ..ops.operator import Call
from .autograd import Run
from .growing import run_in_growing_room
from .interop import is_dynamo_tracing, traced
from .runner import run as run
from .sparse import sparse_dot as sparse_dot
from .tables import gather as gather


def _on_arrays(describe: Callable[..., Call], run: Run = run) -> Callable[..., Any]:
    name = describe.__name__

    @functools.wraps(describe)
    def function(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if is_dynamo_tracing():
            return traced().whole(name, *args, out=out, **kwargs)
        return run(*describe(*args, **kwargs), out)

    return function


cumsum = _on_arrays(ops.cumsum)
cumprod = _on_arrays(ops.cumprod)
get_valid_counts = _on_arrays(ops.get_valid_counts)
non_max_suppression = _on_arrays(ops.non_max_suppression)
all_class_nms = _on_arrays(ops.all_class_nms, run_in_growing_room)
nms = _on_arrays(ops.nms)
batched_nms = _on_arrays(ops.batched_nms)
combined_nms = _on_arrays(ops.combined_nms)
yolo_nms = _on_arrays(ops.yolo_nms)
resize_area = _on_arrays(ops.resize_area)
hessian = _on_arrays(ops.hessian)
conv2d_hessian = _on_arrays(ops.conv2d_hessian)
