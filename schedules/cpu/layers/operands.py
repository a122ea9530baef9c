"""How a layer reads its tensors through their views, and writes its result through its epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents, formulas, views
from tvm_vision_ops.core.extents import same
from tvm_vision_ops.core.formulas import Formula
from tvm_vision_ops.core.views import Axis, View
from tvm_vision_ops.ir import Index, Memory, Value

from .. import llvm
from ..primitives.functions import FUNCTIONS, sigmoid, splat
from ..primitives.machine import Machine
from ..primitives.tile import LINE

MIN_STREAMED_ELEMENTS = 1 << 19


def offset(axes: Sequence[Axis], number: Value) -> Value:
    """Of the element that comes `number`-th when `axes` are walked in order."""
    total = ir.as_value(0)
    for axis in reversed(axes[1:]):
        number = ir.let(number)
        total += axis.offset(number % axis.extent)
        number //= axis.extent
    return total + axes[0].offset(number) if axes else total


def shifted(array: Memory, distance: Index) -> Memory:
    """`array` from `distance` elements on."""
    return replace(array, offset=ir.let(distance + array.offset))


class Tensor(NamedTuple):
    flat: Memory
    view: View

    @property
    def memory(self) -> Memory:
        """The memory from the view's first element on."""
        return replace(self.flat, offset=self.view.start)

    def axes_for(self, shape: Sequence[Index], *, may_be_one: bool = False) -> list[Axis]:
        """Its first axes, broadcast to `shape`. With `may_be_one`, so are dynamic extents of 1."""

        def stretched(axis: Axis, extent: Index) -> Axis:
            if same(axis.extent, 1):
                return Axis(extent, 0)
            if may_be_one and isinstance(axis.extent, Value) and not same(axis.extent, extent):
                return Axis(extent, ir.select(axis.extent == 1, 0, axis.stride), axis.repeat)
            return axis._replace(extent=axis.extent if same(axis.extent, extent) else extent)

        return list(map(stretched, self.view.axes, shape))

    def matrix(self, axes: Sequence[Axis] | None = None) -> Matrix:
        """With a row for each index of `axes`, which are by default all but the last."""
        outer = self.view.axes[:-1] if axes is None else axes
        return Matrix(self.memory, views.merged(outer), self.view.axes[-1])

    def pixels(self, image: Value, y: Value) -> Memory:
        """The start of one row of an image."""
        return shifted(self.memory, self.view.axes[0].offset(image) + self.view.axes[1].offset(y))


class Matrix(NamedTuple):
    memory: Memory
    outer: Sequence[Axis]
    inner: Axis

    def row(self, number: Value) -> Memory:
        return shifted(self.memory, offset(self.outer, number))

    def rows(self, first: Value, steps: Sequence[Index]) -> list[Memory]:
        """If they are evenly spaced, one register can hold the address of all."""
        if len(self.outer) == 1 and self.outer[0].repeat == 1:
            row = self.row(first)
            return [replace(row, offset=step * self.outer[0].stride + row.offset) for step in steps]
        return [self.row(first + step) for step in steps]

    def prefetch(self, first: Value, rows: int, column: Index, width: Index) -> None:
        """Some columns of a few rows, if the matrix is contiguous and too large for the caches."""
        if len(self.outer) != 1 or same(self.outer[0].stride, 0) or not same(self.inner.stride, 1):
            return
        size = self.outer[0].extent * self.inner.extent
        with ir.when(ir.as_value(size) >= MIN_STREAMED_ELEMENTS):
            for i in llvm.rolled(rows):
                row = self.row(first + i)
                for line in range(0, extents.estimate(width, 0), LINE):
                    llvm.prefetch(row, column + line)


def load_along(machine: Machine, row: Memory, axis: Axis, index: Index, count: Index) -> Value:
    """`count` elements from `index` on, along an axis of any stride. The other lanes are junk."""
    if same(axis.extent, 1) or same(axis.stride, 0):
        return ir.let(row[0].broadcast(machine.lanes))
    vector = ir.var(machine.zeros())
    is_unit = ir.as_value(axis.stride) == 1 if axis.repeat == 1 else ir.FALSE
    for is_contiguous in ir.cases([(is_unit, True), (ir.TRUE, False)]):
        if is_contiguous:
            vector.set(machine.load(row, index, count))
            continue
        known = min(extents.estimate(count, machine.lanes), machine.lanes)
        places = (ir.as_value(index + ir.minimum(lane, count - 1)) for lane in range(known))
        elements = [row[axis.offset(place)] for place in places]
        vector.set(ir.shuffle((elements * machine.lanes)[: machine.lanes], range(machine.lanes)))
    return ir.let(vector)


def evaluate(
    machine: Machine, formula: Formula, tensor: Callable[[int], Value], result: Value | None = None
) -> Value:
    constants: list[Value] = []

    def constant(number: float) -> Value:
        constants.append(ir.let(splat(number, machine.lanes)))
        return constants[-1]

    def extreme(name: str, a: Value, b: Value) -> Value:
        """Beside a constant, one instruction passes a NaN on."""
        for first, second in ((a, b), (b, a)):
            if any(first is known for known in constants):
                return ir.maximum(first, second) if name == "maximum" else ir.minimum(first, second)
        return FUNCTIONS[name](a, b)

    def once(function: Callable[..., Value], *args: Value) -> Value:
        return ir.let(function(*args))

    def logistic(x: Value) -> Value:
        sigmoids.append((ir.let(sigmoid(x)), x))
        return sigmoids[-1][0]

    def multiply(a: Value, b: Value) -> Value:
        """A product with a sigmoid is one division."""
        return next((sigmoid(x, a) for value, x in sigmoids if value is b), a * b)

    sigmoids: list[tuple[Value, Value]] = []
    functions: dict[str, Callable[..., Value]] = FUNCTIONS | {
        "sigmoid": logistic,
        "multiply": multiply,
    }
    functions |= {name: partial(extreme, name) for name in ("maximum", "minimum")}
    leaves: dict[str, Callable[..., Value]] = {"tensor": tensor, "constant": constant}
    leaves |= {} if result is None else {"result": partial(ir.let, result)}
    return formulas.evaluate(formula, leaves, {k: partial(once, f) for k, f in functions.items()})


@dataclass
class Output:
    """A layer's result as a matrix, with a column for each channel."""

    machine: Machine
    result: Memory
    shape: Sequence[Index]
    epilogue: Formula
    tensors: Sequence[Tensor]

    def __post_init__(self) -> None:
        self.shape = [extents.folded(extent) for extent in self.shape]
        self.rows, self.channels = math.prod(self.shape[:-1]), self.shape[-1]
        self._operands = {
            place: self.tensors[place].matrix(self.tensors[place].axes_for(self.shape[:-1]))
            for place in formulas.tensors_of(self.epilogue)
        }

    def memory(self, number: Value) -> Memory:
        return shifted(self.result.flatten(), number * self.channels)

    def prefetch(self, first: Value, rows: int, channel: Index, width: int) -> None:
        """What `row` will read and write, for some rows and channels."""
        own = Matrix(
            self.result.flatten(), [Axis(self.rows, self.channels)], Axis(self.channels, 1)
        )
        for matrix in (own, *self._operands.values()):
            matrix.prefetch(first, rows, channel, width)

    def row(self, number: Value) -> Callable[[Index, Index, Value], None]:
        """A function that finishes and writes (first channel, how many, their values)."""
        number = ir.let(number)
        target = self.memory(number)
        rows = {place: matrix.row(number) for place, matrix in self._operands.items()}

        def write(channel: Index, count: Index, vector: Value) -> None:
            def operand(place: int) -> Value:
                inner = self._operands[place].inner
                return load_along(self.machine, rows[place], inner, channel, count)

            finished = evaluate(self.machine, self.epilogue, operand, vector)
            self.machine.store(target, channel, count, finished)

        return write
