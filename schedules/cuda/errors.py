"""Bad input that only a kernel can see."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.device import require_clear

from .intrinsics import post


class Errors:
    def __init__(self, flags: Memory, messages: tuple[str, ...]) -> None:
        self.flags, self.messages = flags, messages

    def report(self, condition: Value, message: str) -> None:
        with ir.when(condition):
            post(self.flags, self.messages.index(message), ir.constant(1, "int32"))


@contextmanager
def reporting(error: type[Exception], *messages: str) -> Iterator[Errors]:
    """Ends by waiting for the GPU, and raising what was reported. The flags must be cleared."""
    with ir.block():
        (flags,) = ir.scratch((len(messages), "int32"))
        yield Errors(flags, messages)
        require_clear(flags, messages, error)
