"""The one way in which a kernel's host code hears from a GPU: flags that report bad input."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from . import builder, compat
from .compat import tir
from .memory import Memory, local
from .value import constant

WAITS = "tvo.waits"  # the attribute around the statements that wait for the device


def require_clear(flags: Memory, messages: Sequence[str], error: type[Exception]) -> None:
    """Waits for the launches so far, and raises the message of the first int32 flag that is set."""
    copy, zero = local(len(messages), "int32"), constant(0, "int32").expr
    copy.fill(0)
    with builder.block(partial(tir.AttrStmt, zero, WAITS, zero)):
        shape = tir.tvm_stack_make_shape(len(messages))
        tensor = tir.tvm_stack_make_array(flags.address(0), shape, 0, 1, zero, 0)
        # Only a tensor that TVM fills in tells which device this is. The number is its fourth word.
        header, size = local(4, "int32"), constant(16).expr
        builder.emit(
            compat.with_tensors(tir.call_extern("int32", "memcpy", header.address(0), tensor, size))
        )
        builder.emit(compat.wait_for_stream(local(6, "int64").buffer, header[3].expr))
        builder.emit(compat.copy_to_host(tensor, copy.address(0), (copy.size * 4).expr))
    for i, message in enumerate(messages):
        builder.require(copy[i] == 0, message, error)
