"""Tells when torch is tracing a program, without importing torch."""

from __future__ import annotations

import sys
from typing import Any


def is_dynamo_tracing() -> bool:
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def is_traced(array: Any) -> bool:
    """Whether `array` is one of the stand-ins without data on which torch traces a program."""
    torch = sys.modules.get("torch")
    if torch is None or type(array) is torch.Tensor or not isinstance(array, torch.Tensor):
        return False
    return bool(torch._subclasses.fake_tensor.is_fake(array))


def traced() -> Any:
    """The module that handles traced calls, which imports torch."""
    from . import tracing

    return tracing
