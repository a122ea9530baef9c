"""Fast, exact irregular operators for Apache TVM.

Each operator has one name and one set of arguments, on arrays (`nms`), in TE (`te.nms`), and in
graphs (`relay.nms`, `relax.nms`). `enable()` lowers TVM's own operators through the same kernels.
"""

import importlib
from typing import TYPE_CHECKING, Any

import tvm

from . import arrays
from . import te as te
from .core import strategy as strategy
from .core.records import apply_records as apply_records
from .hosts.relay import hybrid_script
from .ir.compat import GRAPH_LEVEL
from .plugin import disable as disable
from .plugin import enable as enable

if TYPE_CHECKING:  # those that need a host load on first use
    from . import relax as relax
    from . import relay as relay
    from .heads import append_nms as append_nms
    from .heads import prepend_letterbox as prepend_letterbox
    from .hosts.relax.importing.torch import from_exported_program as from_exported_program
    from .importing import from_onnx as from_onnx
    from .model import Model as Model
    from .model import compile as compile
    from .model import load as load
    from .ops import *  # noqa: F403 (for their signatures)
    from .recording import HessianRecorder as HessianRecorder
    from .recording import Hessians as Hessians
    from .tuning import tune as tune
else:
    __all__ = ["apply_records", "disable", "enable", "te", *arrays.FUNCTIONS]

globals().update(arrays.FUNCTIONS)
if GRAPH_LEVEL == "relay":
    hybrid_script.repair()

_ON_MODELS = {
    "HessianRecorder": ".recording",
    "Hessians": ".recording",
    "Model": ".model",
    "compile": ".model",
    "load": ".model",
    "tune": ".tuning",
    "append_nms": ".heads",
    "prepend_letterbox": ".heads",
    "from_onnx": ".importing",
    "from_exported_program": ".hosts.relax.importing.torch",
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
