"""Statements. Running Python code inside `record` emits them, in order, as TIR:

total = ir.var(0)
for i in ir.loop(n):
    with ir.when(x[i] > 0):
        total += x[i]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, partial

from . import compat
from .compat import Buffer, Expr, Stmt, tir
from .value import INDEX, Index, Operand, Value, as_value, bits_of, ceil_div

Wrapper = Callable[[Stmt], Stmt]


@dataclass
class _Branch:
    condition: Value
    then: Stmt
    otherwise: Stmt | None = None

    def statement(self) -> Stmt:
        if self.condition.static is None:
            return tir.IfThenElse(self.condition.expr, self.then, self.otherwise)
        taken = self.then if self.condition.static else self.otherwise
        return compat.sequence([]) if taken is None else taken


@dataclass
class _Opening:
    """A binding or an allocation: it encloses the rest of its block."""

    wrap: Wrapper


# The entries of each open block, innermost last.
_blocks: ContextVar[list[list[Stmt | _Branch | _Opening]]] = ContextVar("blocks")
# Whether those blocks are inside the launch of a GPU kernel.
on_device = ContextVar("on_device", default=False)
# False inside a branch that constants rule out, whose statements are thrown away.
is_reachable = ContextVar("is_reachable", default=True)


def record(body: Callable[[], None]) -> Stmt:
    """The statements that `body` emits."""
    return copy_context().run(_record, body)  # whatever it sets ends with it, even on an error


def is_recording() -> bool:
    return bool(_blocks.get([]))


def _record(body: Callable[[], None]) -> Stmt:
    _blocks.set([[]])
    body()
    return compat.opaque(_close_block())


def emit(statement: Stmt) -> None:
    _blocks.get()[-1].append(statement)


def enclose(wrap: Wrapper) -> None:
    """Passes whatever follows in the current block through `wrap`."""
    emit(_Opening(wrap))


def _close_block() -> Stmt:
    rest: list[Stmt] = []
    for entry in reversed(_blocks.get().pop()):
        if isinstance(entry, _Opening):
            rest = [entry.wrap(compat.sequence(rest))]
        else:
            rest.insert(0, entry.statement() if isinstance(entry, _Branch) else entry)
    return compat.sequence(rest)


@contextmanager
def block(wrap: Wrapper = lambda body: body) -> Iterator[None]:
    """A nested scope, emitted as `wrap(its statements)`. Its scratch is freed where it ends."""
    _blocks.get().append([])
    yield
    body = _close_block()
    emit(wrap(body))


def place(pointer: Expr, dtype: str, name: str) -> Buffer:
    """A flat buffer at `pointer`, for the rest of the block."""
    # The declared extent is nominal: it keeps TVM from narrowing indices or tracking variables.
    flat = compat.buffer([as_value(1 << 48).expr], dtype, name)
    enclose(partial(compat.view, flat, pointer))
    return flat


def on_stack(size: int, dtype: str) -> Buffer:
    """Memory that is private to a thread, for the rest of the block."""
    if on_device.get():
        registers = compat.buffer([size], dtype, "r", "local")
        enclose(partial(compat.allocate, registers))
        return registers
    # Not one of TVM's own allocations, which on a CPU it moves to the heap, shrinks, or shares.
    return place(_stack_words(-(-size * bits_of(dtype) // 64)), dtype, "local")


@cache
def _stack_words(count: int) -> Expr:
    return tir.tvm_stack_alloca("shape", count)


class Variable(Value):
    """A mutable scalar or vector, which the compiler keeps in a register."""

    def __init__(self, initial: Value) -> None:
        self._cell = on_stack(initial.lanes, initial.dtype)
        self._whole = [0 if initial.lanes == 1 else tir.Ramp(0, 1, initial.lanes)]
        super().__init__(tir.BufferLoad(self._cell, self._whole))
        self.set(initial)

    def set(self, operand: Operand) -> None:
        value = as_value(operand, self.dtype).astype(self.dtype).broadcast(self.lanes)
        emit(tir.BufferStore(self._cell, value.expr, self._whole))

    def __iadd__(self, other: Operand) -> Variable:
        self.set(self + other)
        return self


class _Snapshot(Value):
    """A value that has been evaluated, and never changes."""


def var(initial: Operand, dtype: str = INDEX) -> Variable:
    """A new variable. `dtype` is for an `initial` that is a Python number."""
    return Variable(as_value(initial, dtype))


def let(operand: Operand, dtype: str = INDEX) -> Value:
    """Evaluates `operand` here, once. Outside `record`, as in `te.compute`, it stays a formula."""
    value = as_value(operand, dtype)
    if not is_recording() or value.static is not None or isinstance(value, _Snapshot):
        return value
    # TVM cannot see through a cell. Otherwise it would rewrite float arithmetic, and substitute
    # integer formulas into one another until simplifying them takes minutes.
    # Few values can also be named: TVM 0.19 fails with LLVM 22 on floats, their bits and vectors,
    # and Relax widens every named int32.
    if value.lanes > 1 or value.dtype not in (INDEX, "bool") or compat.is_reinterpret(value.expr):
        return _Snapshot(Variable(value).expr)
    if isinstance(value.expr, tir.Var):
        return value
    opaque = value.dtype == "bool" or isinstance(value.expr, compat.Load)
    name = tir.Var("v", value.dtype)
    enclose(partial(compat.let, name, (value if opaque else Variable(value)).expr))
    return _Snapshot(name)


def when(condition: Value) -> AbstractContextManager[None]:
    # Bound first: TVM 0.19 takes a condition for true even after its memory is overwritten.
    condition = let(condition)
    return _arm(partial(_Branch, condition), condition.static != 0)


def otherwise() -> AbstractContextManager[None]:
    """The alternative to the `when` just before."""
    branch = _blocks.get()[-1].pop()
    assert isinstance(branch, _Branch)
    return _arm(partial(_Branch, branch.condition, branch.then), not branch.condition.static)


@contextmanager
def _arm(wrap: Wrapper, may_run: bool) -> Iterator[None]:
    token = is_reachable.set(may_run and is_reachable.get())
    with block(wrap):
        yield
    is_reachable.reset(token)


def cases[Choice](choices: Sequence[tuple[Value, Choice]]) -> Iterator[Choice]:
    """Runs the body for the first choice whose condition holds. It is emitted for each that may."""
    possible = [choice for choice in choices if choice[0].static != 0]
    if possible:
        (condition, choice), *others = possible
        with when(condition):
            yield choice
        if condition.static is None:
            with otherwise():
                yield from cases(others)


@contextmanager
def while_(condition: Value) -> Iterator[None]:
    with block(partial(tir.While, condition.expr)):
        yield


def loop(
    start: Index, stop: Index | None = None, step: Index = 1, *, parallel: bool = False
) -> Iterator[Value]:
    """Like `range`, with a positive step. The Python body runs once and is emitted as a loop."""
    if stop is None:
        start, stop = 0, start
    first, last, stride = (let(as_value(x).astype(INDEX)) for x in (start, stop, step))
    trips = ceil_div(last - first, stride) if stride.static != 1 else last - first
    counter = tir.Var("i", INDEX)
    kind = tir.ForKind.PARALLEL if parallel else tir.ForKind.SERIAL
    with block(partial(tir.For, counter, tir.IntImm(INDEX, 0), trips.expr, kind)):
        yield first + Value(counter) * stride


def require(condition: Value, message: str, error: type[Exception] = ValueError) -> None:
    """Raises at run time unless `condition` holds. Not for parallel loops."""
    emit(compat.assertion(condition.expr, error.__name__, message))
