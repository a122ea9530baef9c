"""Targets as users write them."""

from __future__ import annotations

import ast
import json
from typing import Any

import tvm

from ..ir.compat import Target


def parse(given: Any) -> Target:
    """TVM would build for a generic CPU in place of one that LLVM does not know."""
    target = _read(given)
    cpu = str(target.attrs.get("mcpu", "")) if target.kind.name == "llvm" else ""
    if cpu not in ("", "generic") and cpu not in tvm.target.codegen.llvm_get_cpu_archlist(target):
        raise ValueError(f"LLVM knows no CPU {cpu!r} of this architecture")
    return target


def _read(given: Any) -> Target:
    """TVM 0.27 no longer reads options in a string, but everyone still writes them."""
    if not isinstance(given, str):
        return tvm.target.Target(given)
    kind, *words = given.split()
    if kind.startswith("{") or not words:
        return tvm.target.Target(json.loads(given) if kind.startswith("{") else kind)
    pairs = (word.lstrip("-").split("=") for word in words)
    options = {k: v.split(",") if k in ("mattr", "keys", "libs") else literal(v) for k, v in pairs}
    return tvm.target.Target({"kind": kind} | options)


def literal(text: str) -> Any:
    """The value that Python reads in a text, or else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
