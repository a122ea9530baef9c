"""Unsigned arithmetic that wraps, as C's does. Hashes and integer scans rely on it.

TVM promises LLVM that 32- and 64-bit unsigned integers never wrap, and LLVM drops whatever would
happen only if they did. So there each such operation is a call to a function that promises nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from . import compat
from .compat import Expr, Stmt, tir

# The definitions of the functions that this kernel calls, by name. None unless it is for LLVM.
_functions: ContextVar[dict[str, str] | None] = ContextVar("functions", default=None)


def for_llvm() -> Callable[[Stmt], Stmt]:
    """Starts to emit calls. Returns what adds their definitions to the finished kernel."""
    _functions.set(functions := dict[str, str]())
    return lambda body: compat.with_llvm("".join(functions.values()), body) if functions else body


def call(instruction: str, a: Expr, b: Expr) -> Expr | None:
    """LLVM's `add`, `sub` or `mul`, or None where TVM's own will do."""
    functions, dtype = _functions.get(), compat.dtype_of(a)
    element, _, lanes = dtype.partition("x")
    if functions is None or element not in ("uint32", "uint64"):
        return None
    name, word = f"tvo_{instruction}_{dtype}", element.replace("uint", "i")
    word = f"<{lanes} x {word}>" if lanes else word
    functions[name] = f"""
define linkonce_odr {word} @{name}({word} %a, {word} %b) alwaysinline {{
  %result = {instruction} {word} %a, %b
  ret {word} %result
}}"""
    return tir.call_pure_extern(dtype, name, a, b)
