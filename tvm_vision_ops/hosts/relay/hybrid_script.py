"""TVM 0.19's hybrid script, in which Relay's shape functions are written, on today's Python.

Its parser reads literals as `ast.Num`, `ast.Str` and `ast.NameConstant`, which Python 3.14 has
dropped. Without this repair no dynamic model builds.
"""

from __future__ import annotations

import ast
from typing import Any

import tvm


def repair() -> None:
    tvm.te.hybrid.parser.HybridParser.visit_Constant = _literal
    tvm.te.hybrid.utils.is_docstring = _is_docstring


def _literal(parser: Any, node: ast.Constant) -> Any:
    match node.value:
        case str(text):
            return text
        case bool(flag):
            return tvm.tir.const(flag)
        case number:
            return tvm.tir.const(number, "int32" if isinstance(number, int) else "float32")


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
