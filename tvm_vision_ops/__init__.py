"""Fast, exact irregular operators for Apache TVM.

Each operator has one name and one set of arguments, on arrays (`nms`), in TE (`te.nms`), and in
graphs (`relay.nms`, `relax.nms`). `enable()` lowers TVM's own operators through the same kernels.
"""

import importlib
from typing import TYPE_CHECKING, Any

import tvm

from . import te
from .arrays import (
    all_class_nms,
    batched_nms,
    combined_nms,
    conv2d_hessian,
    cumprod,
    cumsum,
    gather,
    get_valid_counts,
    hessian,
    nms,
    non_max_suppression,
    resize_area,
    sparse_dot,
    yolo_nms,
)
from .core import hybrid_script
from .ir.host import GRAPH_LEVEL
from .plugin import disable, enable
from .records import apply_records

if TYPE_CHECKING:  # they load on first use
    from .importers.heads import append_nms as append_nms
    from .importers.onnx import from_onnx as from_onnx
    from .importers.relax.torch import from_exported_program as from_exported_program
    from .model import Model as Model
    from .model import compile as compile
    from .model import load as load
    from .recording import HessianRecorder as HessianRecorder
    from .recording import Hessians as Hessians
    from .tuning import tune as tune

if GRAPH_LEVEL == "relay":
    hybrid_script.repair()

__all__ = [
    "all_class_nms",
    "apply_records",
    "batched_nms",
    "combined_nms",
    "conv2d_hessian",
    "cumprod",
    "cumsum",
    "disable",
    "enable",
    "gather",
    "get_valid_counts",
    "hessian",
    "nms",
    "non_max_suppression",
    "resize_area",
    "sparse_dot",
    "te",
    "yolo_nms",
]
_ON_MODELS = {
    "HessianRecorder": ".recording",
    "Hessians": ".recording",
    "Model": ".model",
    "compile": ".model",
    "load": ".model",
    "tune": ".tuning",
    "append_nms": ".importers.heads",
    "from_onnx": ".importers.onnx",
    "from_exported_program": ".importers.relax.torch",
}


def __getattr__(name: str) -> Any:
    """`relay` and `relax` load on first use, since each registers operators with its TVM."""
    if name == "from_exported_program" and GRAPH_LEVEL == "relay":
        raise AttributeError(f"{name} needs Relax. On Relay, import a traced model under enable()")
    if name in _ON_MODELS:  # they need one of those
        return getattr(importlib.import_module(_ON_MODELS[name], __name__), name)
    if name == GRAPH_LEVEL:
        return importlib.import_module(f".{name}", __name__)
    if name in ("relay", "relax"):
        raise AttributeError(f"on TVM {tvm.__version__}, use {__name__}.{GRAPH_LEVEL}, not .{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
