"""The builder's promises, on the patterns that TVM gets wrong without it."""

import numpy as np
import pytest
import tvm

from tvm_vision_ops import ir
from tvm_vision_ops.core import extents
from tvm_vision_ops.ir import builder, compat, wrapping


def run(kernel, array):
    buffer = compat.buffer(array.shape, array.dtype.name, "x")
    body = ir.record(lambda: kernel(ir.argument(buffer, "x")))
    compat.build([buffer], body, "kernel", tvm.target.Target("llvm"))(array)
    return array.tolist()


def test_a_condition_is_no_fact_once_its_memory_changes():
    def kernel(x):
        with ir.when(x[0] < 3):
            x[0] = 7
            with ir.when(x[0] < 3):
                x[1] = -1
            with ir.otherwise():
                x[1] = ir.minimum(x[0], 5)

    assert run(kernel, np.zeros(2, "int32")) == [7, 5]


def test_let_and_loop_bounds_are_snapshots():
    def kernel(x):
        count = ir.var(3)
        before, formula = ir.let(count), count + 0
        for _ in ir.loop(count):
            count += 1
        x[0], x[1] = before, formula

    assert run(kernel, np.zeros(2, "int64")) == [3, 6]


def test_let_keeps_float_arithmetic_as_written():
    def kernel(x):
        x[0] = ir.let(x[0] + x[1]) - x[1]

    assert run(kernel, np.float32([1, 1e9])) == [0, 1e9]


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
@pytest.mark.parametrize("lanes", [1, 4])
def test_unsigned_integers_wrap(dtype, lanes):
    def kernel(x):
        builder.enclose(wrapping.for_llvm())
        top = ir.let(x.load(0, lanes))
        for i, is_true in enumerate([top + 2 < top, 1 - top > 1, top * 2 < top]):
            x[i * lanes] = ir.select(is_true, ir.constant(1, dtype), 0)

    assert run(kernel, np.full(3 * lanes, np.iinfo(dtype).max, dtype)) == [1] * 3 * lanes


def test_scratch_may_be_sized_by_the_data():
    def kernel(x):
        (squares,) = ir.scratch((x[0], "int64"))
        for i in ir.loop(0, x[0], 2):
            squares[i] = i * i
        x[0] = squares[x[0] - 1]

    assert run(kernel, np.int64([100_001])) == [10**10]


def test_python_cannot_branch_on_a_value():
    with pytest.raises(TypeError, match=r"ir\.when"):
        bool(ir.constant(1) == 1)


def test_a_broadcast_extent_names_each_operand_once():
    a, b, c = (ir.Value(compat.tir.Var(name, "int64")) for name in "abc")
    whole = extents.broadcast([a, 1, b, c])
    again = extents.broadcast([extents.simplified(whole), extents.broadcast([c, a]), whole])
    assert str(again.expr) == str(whole.expr)
    assert extents.broadcast([whole, 7, 1]) == 7 and extents.broadcast([1]) == 1
