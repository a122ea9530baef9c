"""Formulas of any views, written along the result's last axis.

An operand that runs along another axis is transposed on the way, a square of vectors at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tvm_vision_ops import ir
from tvm_vision_ops.core import formulas
from tvm_vision_ops.core.extents import estimate, same
from tvm_vision_ops.core.formulas import Formula
from tvm_vision_ops.core.views import Axis, View
from tvm_vision_ops.ir import Index, Memory, Value
from tvm_vision_ops.ops.layers import Elementwise

from .. import llvm
from ..primitives import partition
from ..primitives.machine import Machine
from ..transpose import interleaved, transposed
from .operands import Output, Tensor, evaluate, load_along, offset, shifted

BLOCK_ELEMENTS = 1024  # of a long row, in one task
MAX_INTERLEAVED = 4
_RESULT = -1  # among the places of the operands


def elementwise(
    layer: Elementwise, machine: Machine, tensors: Sequence[Tensor], output: Output
) -> None:
    whole, done = View.of(output.shape), ir.as_value(0)
    for formula in layer.parts:
        shape = layer.part_shape(formula, [tensor.view for tensor in tensors])
        result = Tensor(
            output.result.flatten(), replace(whole, start=done * whole.axes[layer.axis].stride)
        )
        own = {place: tensors[place] for place in formulas.tensors_of(formula)}
        axes = {place: tensor.axes_for(shape, may_be_one=True) for place, tensor in own.items()}
        axes[_RESULT] = [axis._replace(extent=n) for axis, n in zip(whole.axes, shape, strict=True)]
        memories = {place: tensor.memory for place, tensor in (own | {_RESULT: result}).items()}
        _Part(machine, formula, memories, _merged(axes)).run()
        done += shape[layer.axis]


def _merged(axes: dict[int, list[Axis]]) -> list[dict[int, Axis]]:
    """The fewest axes that all operands can walk together. The result is contiguous on the last."""
    loops: list[dict[int, Axis]] = []
    for each in zip(*axes.values(), strict=True):
        loop = dict(zip(axes, each, strict=True))
        if same(loop[_RESULT].extent, 1):
            continue
        if loops and all(loops[-1][place].encloses(axis) for place, axis in loop.items()):
            outer = loops.pop()[_RESULT].extent
            loop = {
                place: axis._replace(extent=outer * axis.extent) for place, axis in loop.items()
            }
        loops.append(loop)
    is_contiguous = loops and same(loops[-1][_RESULT].stride, 1)
    return loops if is_contiguous else [*loops, dict.fromkeys(axes, Axis(1, 1))]


@dataclass
class _Part:
    machine: Machine
    formula: Formula
    memories: dict[int, Memory]
    loops: list[dict[int, Axis]]

    def run(self) -> None:
        *outer, inner = self.loops
        strided = [p for p, axis in inner.items() if not (same(axis.stride, 0) or _is_unit(axis))]
        length = estimate(inner[_RESULT].extent, BLOCK_ELEMENTS)
        if length <= MAX_INTERLEAVED and outer and outer[-1][_RESULT].encloses(inner[_RESULT]):
            self._interleave(outer[:-1], outer[-1], inner, length)
            return
        for i, across in enumerate(outer):
            if turned := [place for place in strided if _is_unit(across[place])]:
                self._transpose(outer[:i] + outer[i + 1 :], across, inner, turned)
                return
        for starts, first, size in self._tasks(outer, inner, BLOCK_ELEMENTS, 1):
            for index, count in self.machine.chunks(size):
                vector = self._evaluate(starts, inner, first + index, count)
                self.machine.store(starts[_RESULT], first + index, count, vector)

    def _tasks(
        self, outer: Sequence[dict[int, Axis]], long: dict[int, Axis], step: int, width: Index
    ) -> Iterator[tuple[dict[int, Memory], Index, Index]]:
        """Stretches of the axis `long`: each operand's line, their start and their size."""
        extent, lines = long[_RESULT].extent, math.prod(loop[_RESULT].extent for loop in outer)
        stretches = (extent + step - 1) // step
        cycles = ir.minimum(extent, step) * width * (len(self.formula) + 4) // 32 + 4
        for share in partition.shares(lines * stretches, cycles):
            for task in llvm.rolled(*share):
                line, first = ir.let(task // stretches), ir.let(task % stretches * step)
                starts = {
                    p: shifted(memory, offset([loop[p] for loop in outer], line))
                    for p, memory in self.memories.items()
                }
                if same(stretches, 1):
                    yield starts, 0, extent
                else:
                    yield starts, first, ir.let(ir.minimum(extent - first, step))

    def _evaluate(
        self, starts: dict[int, Memory], along: dict[int, Axis], index: Index, count: Index
    ) -> Value:
        return evaluate(
            self.machine,
            self.formula,
            lambda p: load_along(self.machine, starts[p], along[p], index, count),
        )

    def _interleave(
        self,
        outer: Sequence[dict[int, Axis]],
        long: dict[int, Axis],
        inner: dict[int, Axis],
        length: int,
    ) -> None:
        """For very short rows, the lanes run down the result's columns."""
        lanes = self.machine.lanes
        for starts, first, size in self._tasks(outer, long, BLOCK_ELEMENTS, length):
            columns = [_moved(starts, inner, ir.constant(i)) for i in range(length)]
            for index, count in self.machine.chunks(size):
                vectors = [self._evaluate(column, long, first + index, count) for column in columns]
                for i, vector in enumerate(interleaved(vectors)):
                    self.machine.store(
                        starts[_RESULT],
                        (first + index) * length + i * lanes,
                        count * length - i * lanes,
                        vector,
                    )

    def _transpose(
        self,
        outer: Sequence[dict[int, Axis]],
        across: dict[int, Axis],
        inner: dict[int, Axis],
        turned: Sequence[int],
    ) -> None:
        lanes, height, width = self.machine.lanes, across[_RESULT].extent, inner[_RESULT].extent
        is_tall = estimate(height, 1 << 20) > estimate(width, 1 << 20)
        long, other = (across, width) if is_tall else (inner, height)
        for starts, first, _ in self._tasks(outer, long, lanes, other * 2):
            squares = {place: ir.local(lanes * lanes, "float32") for place in turned}
            for second in llvm.rolled(0, other, lanes):
                top, left = (first, second) if is_tall else (second, first)
                rows, count = (
                    _count(n, start, lanes) for n, start in ((height, top), (width, left))
                )
                for place, square in squares.items():
                    places = (
                        inner[place].offset(ir.as_value(left + ir.minimum(i, count - 1)))
                        for i in range(lanes)
                    )
                    columns = [self.machine.load(starts[place], top + at, rows) for at in places]
                    for i, vector in enumerate(transposed(columns)[: estimate(rows, lanes)]):
                        square[i * lanes] = vector
                for row in llvm.rolled(rows):
                    lines = _moved(starts, across, top + row)
                    lines |= {
                        place: shifted(square, row * lanes - left)
                        for place, square in squares.items()
                    }
                    vector = self._evaluate(
                        lines, inner | dict.fromkeys(turned, Axis(width, 1)), left, count
                    )
                    self.machine.store(lines[_RESULT], left, count, vector)


def _is_unit(axis: Axis) -> bool:
    return same(axis.stride, 1) and axis.repeat == 1


def _moved(starts: dict[int, Memory], loop: dict[int, Axis], index: Value) -> dict[int, Memory]:
    return {place: shifted(start, loop[place].offset(index)) for place, start in starts.items()}


def _count(extent: Index, start: Index, lanes: int) -> Index:
    """How many lanes from `start` on lie within `extent`."""
    if isinstance(extent, int) and (extent < lanes or extent % lanes == 0):
        return min(extent, lanes)
    return ir.let(ir.minimum(ir.as_value(extent - start), lanes))
