"""Softmax, LayerNorm and reductions. Each thread takes whole results, so sums have one order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tvm_vision_ops import ir
from tvm_vision_ops.core import views
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.layers import LayerNorm, Reduce, Softmax

from .. import llvm, simd
from ..primitives import functions, partition
from ..primitives.machine import Machine
from .operands import Output, Tensor, offset, shifted

Combine = Callable[[Value, Value], Value]

# Terms are summed in blocks, and then the blocks are, so that a long sum stays accurate.
BLOCK_TERMS = 256


def softmax(layer: Softmax, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    for number, row in _rows(tensors[0], output, cycles_per_vector=12):
        _softmax_row(machine, row, output, number, layer.is_log)


def _softmax_row(
    machine: Machine, row: Memory, output: Output, number: Value, is_log: bool
) -> None:
    size, target = output.channels, output.memory(number)
    largest = _fold(machine, size, ir.maximum, -math.inf, partial(machine.load, row))

    def lowered(index: Index, count: Index) -> Value:
        return ir.let(machine.load(row, index, count) - largest)

    def exponential(index: Index, count: Index) -> Value:
        vector = ir.let(functions.exp_of_negative(lowered(index, count)))
        machine.store(target, index, count, vector)
        return vector

    total, write = _fold(machine, size, Value.__add__, 0, exponential), output.row(number)
    norm = ir.let(functions.log(total) if is_log else 1.0 / total)
    for index, count in machine.chunks(size):
        if is_log:
            write(index, count, lowered(index, count) - norm)
        else:
            write(index, count, machine.load(target, index, count) * norm)


def layer_norm(
    layer: LayerNorm, machine: Machine, tensors: Sequence[Tensor], output: Output
) -> None:
    for number, row in _rows(tensors[0], output, cycles_per_vector=5):
        _normalize_row(machine, row, output, number, layer.epsilon)


def _normalize_row(
    machine: Machine, row: Memory, output: Output, number: Value, epsilon: float
) -> None:
    size, length = output.channels, ir.as_value(output.channels).astype("float32")
    mean = ir.let(_fold(machine, size, Value.__add__, 0, partial(machine.load, row)) / length)

    def centred(index: Index, count: Index) -> Value:
        return ir.let(machine.load(row, index, count) - mean)

    squares = _fold(machine, size, Value.__add__, 0, lambda i, n: _square(centred(i, n)))
    write, scale = output.row(number), ir.let(1.0 / ir.sqrt(squares / length + epsilon))
    for index, count in machine.chunks(size):
        write(index, count, centred(index, count) * scale)


def reduce(layer: Reduce, machine: Machine, tensors: Sequence[Tensor], output: Output) -> None:
    """Lanes run along the last axis. If that is reduced too, they are combined at the end."""
    *axes, last = tensors[0].view.axes
    kept = views.merged([axis for i, axis in enumerate(axes) if i not in layer.axes])
    reduced = views.merged([axis for i, axis in enumerate(axes) if i in layer.axes])
    terms, is_along_rows = math.prod(axis.extent for axis in reduced), len(axes) in layer.axes
    start, combine = (-math.inf, ir.maximum) if layer.function == "maximum" else (0, Value.__add__)
    vectors = (output.channels + machine.lanes - 1) // machine.lanes
    length = last.extent if is_along_rows else 1

    is_whole = isinstance(output.channels, int) and output.channels % machine.lanes == 0

    def term(row: Memory, count: Index) -> Value:
        if is_along_rows:
            return _fold(machine, length, combine, start, partial(machine.load, row))
        return machine.load(row, 0, count)

    cycles = 2 * terms * (length // machine.lanes + 1)
    for share in partition.shares(output.rows * vectors, cycles):
        for task in ir.loop(*share):
            number, channel = ir.let(task // vectors), ir.let(task % vectors * machine.lanes)
            first = shifted(tensors[0].memory, offset(kept, number) + channel)
            count = machine.lanes if is_whole else ir.let(output.channels - channel)
            total = ir.var(functions.splat(start, machine.lanes))
            for block in ir.loop(0, terms, BLOCK_TERMS):
                with _subtotal(total, start, combine) as subtotal:
                    for i in ir.loop(block, ir.minimum(block + BLOCK_TERMS, terms)):
                        subtotal.set(
                            combine(subtotal, term(shifted(first, offset(reduced, i)), count))
                        )
            if layer.function == "mean":
                total.set(total / ir.as_value(terms * length).astype("float32"))
            output.row(number)(channel, count, total)


def _rows(source: Tensor, output: Output, cycles_per_vector: int) -> Iterator[tuple[Value, Memory]]:
    matrix, vectors = source.matrix(), output.channels // output.machine.lanes
    for share in partition.shares(output.rows, (vectors + 3) * cycles_per_vector):
        for number in llvm.rolled(*share):
            yield ir.let(number), matrix.row(number)


def _fold(
    machine: Machine,
    size: Index,
    combine: Combine,
    start: float,
    read: Callable[[Index, Index], Value],
) -> Value:
    """The `size` elements that `read` gives by (index, count), combined, in every lane."""
    total, step = ir.var(functions.splat(start, machine.lanes)), BLOCK_TERMS * machine.lanes
    is_short = isinstance(size, int) and size <= step
    for block in [0] if is_short else ir.loop(0, size, step):
        with _subtotal(total, start, combine) as subtotal:
            for index, count in machine.chunks(
                size if is_short else ir.let(ir.minimum(size - block, step))
            ):
                subtotal.set(
                    combine(subtotal, machine.padded(read(block + index, count), count, start))
                )
    return ir.let(simd.reduce(combine, total).broadcast(machine.lanes))


@contextmanager
def _subtotal(total: ir.Variable, start: float, combine: Combine) -> Iterator[ir.Variable]:
    subtotal = ir.var(functions.splat(start, total.lanes))
    yield subtotal
    total.set(combine(total, subtotal))


def _square(vector: Value) -> Value:
    return vector * vector
