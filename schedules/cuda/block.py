"""Launches, and what the threads of a block do together. All of them must make each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import tvm

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value, builder, compat
from tvm_vision_ops.ir.compat import Stmt, tir

from . import rounding
from .intrinsics import call, count_bits, perform
from .warp import LANE_BITS, LANES, SUM, Monoid, Warp

FILL_THREADS, FILL_ITEMS = 256, 8
_SHARED_ALIGNMENT = 16


class Block:
    """A block, as one of its threads sees it. Threads are numbered in int32."""

    def __init__(self, index: Value, thread: Value, threads: int, arena: Memory) -> None:
        self.index, self.thread, self.threads = index, thread, threads
        self.warp = Warp(ir.let(thread >> LANE_BITS), ir.let(thread & (LANES - 1)))
        self.warps = threads // LANES
        self._arena, self._taken, self.shared_bytes = arena, 0, 0

    def shared(self, size: int, dtype: str) -> Memory:
        """An uninitialised array in shared memory."""
        array = ir.at(self._arena.address(self._taken), [size], dtype, "shared")
        self._taken += -(-size * ir.bits_of(dtype) // 8 // _SHARED_ALIGNMENT) * _SHARED_ALIGNMENT
        self.shared_bytes = max(self.shared_bytes, self._taken)
        return array

    @contextmanager
    def phase(self) -> Iterator[None]:
        """Ends with a barrier, after which the shared memory taken inside is free again."""
        taken = self._taken
        yield
        self.sync()
        self._taken = taken

    def sync(self) -> None:
        perform("__syncthreads")

    def any(self, flag: Value) -> Value:
        """A barrier that tells whether any thread raised `flag`."""
        return call("int32", "__syncthreads_or", ir.let(flag)) != 0

    def elect(self, compute: Callable[[], Value], dtype: str) -> Value:
        """What one thread computes for all."""
        with self.phase():
            result = self.shared(1, dtype)
            with ir.when(self.thread == 0):
                result[0] = compute()
            self.sync()
            return ir.let(result[0])

    def across(self, count: Index) -> Iterator[Value]:
        """A loop whose iterations the threads take in turn."""
        return ir.loop(self.thread, count, self.threads)

    def striped(self, items: int) -> list[Value]:
        """This thread's places in a tile. A warp's are contiguous, and its lanes take turns."""
        first = ir.let(self.warp.index * (items * LANES) + self.warp.lane)
        return [first + item * LANES for item in range(items)]

    def scan(
        self, value: Value, monoid: Monoid = SUM, restart: Value | None = None
    ) -> tuple[Value, Value]:
        """The values of the threads before this one combined, and those of all threads.

        A thread with `restart` hides the threads before it from those after it.
        """
        warp = self.warp
        restarts = None if restart is None else warp.ballot(restart)
        inclusive = warp.scan(value, monoid, restarts)
        before, total = self._scan_warps(inclusive, monoid, restarts)
        if restarts is not None:
            before = ir.select(warp.earlier(restarts) == 0, before, monoid.identity)
        in_warp = ir.select(warp.lane > 0, warp.read(inclusive, warp.lane - 1), monoid.identity)
        return ir.let(monoid.combine(before, in_warp)), total

    def pack(self, flags: Sequence[Value]) -> tuple[list[Value], Value]:
        """Compacts a `striped` tile: how many flags precede each of these, and their number."""
        slots, count = [], ir.constant(0, "int32")
        for flag in flags:
            lanes = self.warp.ballot(flag)
            slots.append(ir.let(count + count_bits(self.warp.earlier(lanes))))
            count = ir.let(count + count_bits(lanes))
        before, total = self._scan_warps(count, SUM)
        return [before + slot for slot in slots], total

    def _scan_warps(
        self, subtotal: Value, monoid: Monoid, restarts: Value | None = None
    ) -> tuple[Value, Value]:
        """Like `scan`, with one value for each warp: the one in its last lane."""
        warp = self.warp
        with self.phase():
            subtotals, restarting = (self.shared(self.warps, t) for t in (subtotal.dtype, "uint32"))
            with ir.when(warp.lane == LANES - 1):
                subtotals[warp.index] = subtotal
                if restarts is not None:
                    restarting[warp.index] = restarts
            self.sync()
            other = warp.lane % self.warps
            restarts = None if restarts is None else warp.ballot(restarting[other] != 0)
            running = warp.scan(ir.let(subtotals[other]), monoid, restarts, self.warps)
        before = ir.select(warp.index > 0, warp.read(running, warp.index - 1), monoid.identity)
        return ir.let(before), warp.read(running, self.warps - 1)


@contextmanager
def launch(blocks: Index, threads: int, resident: int = 1) -> Iterator[Block]:
    """A kernel. Of the host's values it can use formulas of arguments, and int64 lets.

    Told nothing of how many blocks should be `resident`, ptxas would spill to fit one more.
    """
    blocks = ir.let(blocks)
    ir.require(blocks < 2**31, "the input needs more than 2^31 blocks of threads")
    index, thread = tir.Var("blockIdx_x", ir.INDEX), tir.Var("threadIdx_x", ir.INDEX)
    arena = compat.buffer([ir.constant(1 << 48).expr], "uint8", "pool")

    def with_shared_memory(body: Stmt) -> Stmt:
        """One allocation, seen through views: TVM adds no barriers for those, and merges none."""
        words = compat.buffer([block.shared_bytes // 8 + 1], "uint64", "dynamic", "shared.dyn")
        body = rounding.exact(compat.rewrite(body, [*rounding.COMPARISONS, tir.Cast], _pinned))
        return compat.allocate(words, compat.view(arena, compat.pointer_to(words), body))

    # TVM would launch one block in place of none.
    with ir.when(blocks > 0), ir.block(partial(_bind, index, "blockIdx.x", blocks)):
        builder.enclose(partial(_bind, thread, "threadIdx.x", ir.constant(threads)))
        builder.enclose(partial(compat.resident, resident))
        builder.enclose(with_shared_memory)
        builder.on_device.set(True)
        pool = Memory(arena, "uint8", (ir.constant(0),))
        block = Block(Value(index), ir.let(Value(thread).astype("int32")), threads, pool)
        yield block
        builder.on_device.set(False)


def _pinned(node: compat.Expr) -> compat.Expr:
    """Keeps a comparison, or a cast to uint64, on the device.

    TVM would compute a repeated one on the host, and then fail to pass it as an argument.
    """

    def opaque(operand: compat.Expr) -> compat.Expr:
        dtype = compat.dtype_of(operand)
        return tir.call_pure_extern(dtype, "+", operand) if "int" in dtype else operand

    if not isinstance(node, tir.Cast):
        return type(node)(opaque(node.a), node.b)
    return tir.Cast("uint64", opaque(node.value)) if compat.dtype_of(node) == "uint64" else node


def _bind(variable: compat.Expr, tag: str, extent: Value, body: Stmt) -> Stmt:
    whole = tvm.ir.Range.from_min_extent(ir.constant(0).expr, extent.expr)
    axis = tir.IterVar(whole, variable, tir.IterVar.ThreadIndex, tag)
    return tir.AttrStmt(axis, "thread_extent", extent.expr, body)


def each(count: Index) -> Iterator[Value]:
    """A launch with a thread for each of `count`."""
    count = ir.let(count)
    with launch(ir.ceil_div(count, FILL_THREADS), FILL_THREADS) as block:
        with ir.when((index := ir.let(block.index * FILL_THREADS + block.thread)) < count):
            yield index


def fill(array: Memory, number: float, start: Index = 0) -> None:
    """A launch that fills `array[start:]`, where `start` may be a formula of device memory."""
    tile = FILL_THREADS * FILL_ITEMS
    with launch(ir.ceil_div(array.size, tile), FILL_THREADS) as block:
        rest = array.part(ir.let(start)).flatten()
        for place in block.striped(FILL_ITEMS):
            with ir.when(block.index * tile + place < rest.size):
                rest[block.index * tile + place] = number
