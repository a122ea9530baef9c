"""The pages of a table that is mapped from a file."""

from __future__ import annotations

import mmap
from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value, host
from tvm_vision_ops.ops.gather import Lookup

from . import llvm

SIZE = mmap.PAGESIZE
SAMPLES, ROWS_PER_SAMPLE = 16, 1024
GAP_MOST = 4 * SIZE  # reading through it costs less than another request
RUN_MOST = 32 * SIZE  # the system cuts a request off at its read-ahead limit
_WILL_NEED = 3  # MADV_WILLNEED


def _system(name: str, *args: Value | host.Expr) -> Value:
    exprs = (arg.expr if isinstance(arg, Value) else arg for arg in args)
    return ir.let(Value(host.tir.call_extern("int32", name, *exprs)))


def are_cold(lookup: Lookup) -> Value:
    """Whether any of a few of the wanted rows is not in memory."""
    samples = ir.let(ir.minimum(lookup.count // ROWS_PER_SAMPLE + 1, SAMPLES))
    state, is_cold = ir.local(8, "uint8"), ir.var(ir.FALSE)
    for sample in ir.loop(samples):
        row = lookup.resolve(lookup.indices[(2 * sample + 1) * lookup.count // (2 * samples)])
        page, state[0] = llvm.address(lookup.row(ir.maximum(row, 0))) // SIZE * SIZE, 1
        _system("mincore", ir.let(page), ir.constant(1), state.address(0))
        is_cold.set(is_cold | (state[0] & 1 == 0))
    return ir.let(is_cold)


def request(lookup: Lookup, indices: Iterator[Value]) -> None:
    """Starts reading the rows of a loop over sorted indices, and does not wait for them."""
    start, end = ir.var(0), ir.var(0)

    def flush() -> None:
        for page in ir.loop(start // SIZE * SIZE, end, RUN_MOST):
            length = ir.minimum(end - page, RUN_MOST)
            _system("madvise", page, length, ir.constant(_WILL_NEED, "int32"))

    for index in indices:
        with ir.when((row := lookup.resolve(index)) >= 0):
            address = llvm.address(lookup.row(row))
            with ir.when((address > end + GAP_MOST) | (address + SIZE < start)):
                flush()
                start.set(address)
                end.set(address)
            start.set(ir.minimum(start, address))
            end.set(ir.maximum(end, address + lookup.row_bytes))
    flush()
