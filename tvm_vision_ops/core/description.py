"""Text that travels inside a library, as one more of its functions."""

from __future__ import annotations

from typing import Any

import numpy as np
import tvm

from .. import ir
from ..ir import builder, compat
from ..ir.compat import Target, tir

_FUNCTION = "tvo_description"
_LENGTH_DIGITS = 16


def export(library: Any, text: str, target: Target, path: str) -> None:
    """Writes `library` with `text`, which is ASCII."""
    owner = next(iter(compat.imports_of(library)), library)  # Relay's VM allows itself one import
    if not owner.implements_function(_FUNCTION, query_imports=True):
        on_cpu = target if target.kind.name == "llvm" else target.host or tvm.target.Target("llvm")
        owner.import_module(_module(f"{len(text):{_LENGTH_DIGITS}}{text}", on_cpu))
    library.export_library(path)


def read(library: Any) -> str:
    def first(count: int) -> str:
        tensor = compat.tensor_array(np.zeros(count, "uint8"))
        library.get_function(_FUNCTION, query_imports=True)(tensor)
        return str(tensor.numpy().tobytes().decode())

    return first(_LENGTH_DIGITS + int(first(_LENGTH_DIGITS)))[_LENGTH_DIGITS:]


def _module(text: str, target: Target) -> Any:
    """Its function fills a vector with the start of `text`."""
    vector = compat.buffer([tir.Var("n", ir.INDEX)], "uint8", "text")

    def body() -> None:
        memory = ir.argument(vector, "text")
        count = ir.minimum(memory.size, len(text)).expr
        builder.emit(
            tir.Evaluate(
                tir.call_extern("handle", "memcpy", memory.address(0), compat.string(text), count)
            )
        )

    return compat.build_module([vector], ir.record(body), _FUNCTION, target)
