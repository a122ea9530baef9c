"""Loops on TVM's thread pool."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tvm_vision_ops import ir
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Index, Value, compat

from . import llvm
from .simd import Simd

# Waking the pool costs about as much as writing this many elements.
PARALLEL_ELEMENTS = Knob("cpu.parallel_elements", 1 << 15, 1 << 12, 1 << 19)
# Claims per worker: more balance the load better, fewer contend less for the counter.
CLAIMS_PER_WORKER = Knob("cpu.claims_per_worker", 8, 2, 32)


def workers() -> Value:
    return ir.let(Value(compat.tir.call_packed("runtime.NumThreads")).astype(ir.INDEX))


def workers_for(elements: Value) -> Value:
    """The number of workers, or one if there is too little to share."""
    enough = elements >= PARALLEL_ELEMENTS()
    if enough.static is not None:
        return workers() if enough.static else ir.constant(1)
    count = ir.var(1)
    with ir.when(enough):
        count.set(workers())
    return ir.let(count)


def divides_well(count: Value, team: Value) -> Value:
    """Whether equal jobs, handed out whole, keep the team about evenly busy."""
    return (count % team == 0) | (count >= team * 4)


def split(count: Index, team: Value) -> Iterator[Value]:
    """A loop cut into equal ranges if `team` > 1. Its body is emitted twice."""
    with ir.when((team > 1) & (ir.as_value(count) > 1)):
        yield from ir.loop(count, parallel=True)
    with ir.otherwise():
        yield from ir.loop(count)


def ranges(count: Value, team: Value) -> Iterator[tuple[Value, Value]]:
    """For each of the team: the start and the size of its equal share."""
    for worker in split(team, team):
        start = ir.let(count * worker // team)
        yield start, ir.let(count * (worker + 1) // team - start)


def none(simd: Simd, count: Value, flags: Callable[[Value, Index], Value]) -> Value:
    """The opposite of `Simd.any`, on all threads."""
    is_clear = ir.local(1, "int32")
    is_clear[0] = 1
    for start, size in ranges(count, workers_for(count // 4)):
        with ir.when(simd.any(size, flags, start)):
            is_clear[0] = 0
    return ir.let(is_clear[0] != 0)


def claim(count: Index) -> Iterator[Value]:
    """A loop of uneven iterations: each worker takes a few more whenever it runs out."""
    count = ir.let(count)
    with ir.block():
        if count.static == 1:
            yield ir.constant(0)
        else:
            team = workers()
            yield from _take(count, team, ir.TRUE, ir.loop(team, parallel=True))


def share(count: Value, team: Value, is_claimed: Value) -> Iterator[Value]:
    """`claim` if `is_claimed`, else `split`. Its body is emitted twice."""
    with ir.block():
        yield from _take(count, team, is_claimed, split(team, team))


def _take(
    count: Value, team: Value, is_claimed: Value, members: Iterator[Value]
) -> Iterator[Value]:
    claims = ir.maximum(count // (team * CLAIMS_PER_WORKER()), 1)
    step = ir.let(ir.select(is_claimed, claims, ir.ceil_div(count, team)))
    (unclaimed,) = ir.scratch((1, "int64"))
    unclaimed[0] = team * step
    for worker in members:
        start = ir.var(worker * step)
        with ir.while_(start < count):
            yield from ir.loop(start, ir.minimum(start + step, count))
            start.set(llvm.fetch_add(unclaimed, step))
