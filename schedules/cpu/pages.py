"""The pages of a table that is mapped from a file."""

from __future__ import annotations

import mmap
from collections.abc import Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value, compat
from tvm_vision_ops.ops.gather import Lookup

from . import llvm

SIZE = mmap.PAGESIZE
SAMPLES, ROWS_PER_SAMPLE = 16, 1024
MAX_GAP = 4 * SIZE  # reading through it costs less than another request
MAX_RUN = 32 * SIZE  # the system cuts a request off at its read-ahead limit
_WILL_NEED, _THIS_PROCESS = 3, 0  # MADV_WILLNEED, RUSAGE_SELF
_USAGE_WORDS, _MAJOR_FAULTS = 18, 9  # the size of `struct rusage`, and the place of `ru_majflt`


def _system(name: str, *args: Value | compat.Expr) -> Value:
    exprs = (arg.expr if isinstance(arg, Value) else arg for arg in args)
    return ir.let(Value(compat.tir.call_extern("int32", name, *exprs)))


def are_cold(lookup: Lookup) -> Value:
    """Whether reading any of a few of the wanted rows takes a major page fault.

    `mincore` would call every page of a file resident, unless the user may write to that file.
    """
    samples = ir.let(ir.minimum(lookup.count // ROWS_PER_SAMPLE + 1, SAMPLES))
    usage, sample = ir.local(_USAGE_WORDS, "int64"), ir.var(0)

    def major_faults() -> Value:
        _system("getrusage", ir.constant(_THIS_PROCESS, "int32"), usage.address(0))
        return ir.let(usage[_MAJOR_FAULTS])

    before, is_cold = major_faults(), ir.var(ir.FALSE)
    with ir.while_((sample < samples) & ir.is_false(is_cold)):
        row = lookup.resolve(lookup.indices[(2 * sample + 1) * lookup.count // (2 * samples)])
        with ir.when(row >= 0):  # stored where the call might read it, so that the load is kept
            ir.at(usage.address(0), [1], lookup.table.dtype, "sample")[0] = lookup.row(row)[0]
        is_cold.set(major_faults() > before)
        sample += 1
    return ir.let(is_cold)


def request(lookup: Lookup, indices: Iterator[Value]) -> None:
    """Starts reading the rows of a loop over sorted indices, and does not wait for them."""
    start, end = ir.var(0), ir.var(0)

    def flush() -> None:
        for page in ir.loop(start // SIZE * SIZE, end, MAX_RUN):
            length = ir.minimum(end - page, MAX_RUN)
            _system("madvise", page, length, ir.constant(_WILL_NEED, "int32"))

    for index in indices:
        with ir.when((row := lookup.resolve(index)) >= 0):
            address = llvm.address(lookup.row(row))
            with ir.when((address > end + MAX_GAP) | (address + SIZE < start)):
                flush()
                start.set(address)
                end.set(address)
            start.set(ir.minimum(start, address))
            end.set(ir.maximum(end, address + lookup.row_bytes))
    flush()
