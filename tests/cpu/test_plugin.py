"""`enable` routes TVM's own operators to this package, and `disable` routes them back."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tvm
from interfaces import graph_module, run_module, stock_ops

import tvm_vision_ops as tvo
from tvm_vision_ops.core import strategy
from tvm_vision_ops.hosts import routing
from tvm_vision_ops.ir import compat

F32, I32 = "float32", "int32"
ROWS = ((1, 9, 6), F32), ((1,), I32), ((1, 9), I32)
HEAD = ((1, 9, 4), F32), ((1, 9, 9), F32)


def const(*args):
    return (tvm.relay if compat.HAS_RELAY else tvm.relax).const(*args)


# this package's name for it: (a graph with TVM's operator, its inputs)
GRAPHS = {
    "cumsum": (lambda x: stock_ops().cumsum(x, 0, exclusive=False), [((9,), F32)]),
    "cumprod": (lambda x: stock_ops().cumprod(x, 0, exclusive=False), [((9,), F32)]),
    "get_valid_counts": (lambda x: stock_ops().vision.get_valid_counts(x, 0.5), ROWS[:1]),
    "non_max_suppression": (lambda *x: stock_ops().vision.non_max_suppression(*x), ROWS),
    "all_class_nms": (
        lambda *x: stock_ops().vision.all_class_non_max_suppression(
            *x, const(5, "int64"), const(0.5, F32), const(0.1, F32)
        ),
        HEAD,
    ),
}
GRAPHS["gather"] = (
    lambda *x: stock_ops().take(*x, axis=0, mode="clip"),
    [((routing.MIN_TABLE_BYTES // 32, 8), F32), ((300,), I32)],
)
if compat.HAS_RELAY:
    GRAPHS["sparse_dot"] = (
        lambda x, *triple: stock_ops().nn.sparse_dense(x, triple),
        [((2, 3), F32), ((4,), F32), ((4,), I32), ((3,), I32)],
    )
    GRAPHS["regular_non_max_suppression"] = (
        lambda *x: stock_ops().vision.regular_non_max_suppression(*x, 5, 5, 8, 0.5, 0.1),
        HEAD,
    )


@pytest.fixture
def lowered(monkeypatch):
    """The names of the operators that this package emits kernels for. Each only writes sevens."""
    names = []

    def find_schedule(operator, target, find=strategy.find_schedule):
        def write_sevens(operator, target, args, results):
            names.append(operator.name)
            for result in results:
                result.fill(7)

        return find(operator, target) and write_sevens

    monkeypatch.setattr(strategy, "find_schedule", find_schedule)
    return names


def writes_sevens(name, **options):
    make, types = GRAPHS[name]
    with tvm.transform.PassContext(config={f"{compat.NAMESPACE}.disable_cse_tir": True}):
        run = run_module(graph_module(make, types), "llvm", **options)
    return all((result == 7).all() for result in run(*(np.ones(*t) for t in types)))


@pytest.mark.parametrize("vm", [True, False] if compat.HAS_RELAY else [True])
@pytest.mark.parametrize("name", GRAPHS)
def test_stock_then_this_package_then_stock(name, vm, lowered):
    assert not writes_sevens(name, vm=vm)
    tvo.enable()
    try:
        assert writes_sevens(name, vm=vm)
    finally:
        tvo.disable()
    assert not writes_sevens(name, vm=vm)
    assert set(lowered) == {name}


def test_blocks_nest_and_survive_errors(lowered):
    with pytest.raises(KeyError), tvo.enable():
        with tvo.enable():
            pass
        assert writes_sevens("cumsum")
        raise KeyError
    assert not writes_sevens("cumsum")
    tvo.disable()  # twice is harmless


def test_what_has_no_kernel_here_goes_to_stock(lowered):
    zero = const(0, I32) if compat.HAS_RELAY else 0
    module = graph_module(
        lambda x: stock_ops().vision.get_valid_counts(x, zero), [((1, 2, 2), I32)]
    )
    with tvo.enable():
        count, _, indices = run_module(module, "llvm")(np.int32([[[1, 0], [1, 5]]]))
    assert count == 1 and indices.tolist() == [[1, -1]] and not lowered


@pytest.mark.parametrize(
    ("shape", "count", "axis"), [((99, 8), 300, 0), ((2**17, 8), 9, 0), ((8, 2**17), 300, 1)]
)
def test_other_takes_stay_with_stock(shape, count, axis, lowered):
    types = [(shape, F32), ((count,), I32)]
    with tvo.enable():
        run = run_module(graph_module(lambda *x: stock_ops().take(*x, axis), types), "llvm")
    assert (run(*(np.ones(*t) for t in types))[0] == 1).all() and not lowered


def test_an_exported_library_needs_only_tvms_runtime(tmp_path):
    boxes, scores = tvm.te.placeholder((1, 2, 4)), tvm.te.placeholder((1, 2, 2))
    results = tvo.te.all_class_nms(boxes, scores, 1, 0.5, target="llvm")
    function = tvm.te.create_prim_func([boxes, scores, *results]).with_attr("global_symbol", "run")
    module = (tvm.build if compat.HAS_RELAY else compat.tir.build)(
        tvm.IRModule({"run": function}), target="llvm"
    )
    module.export_library(str(tmp_path / "nms.so"))
    program = f"""
import sys, numpy as np, tvm
array = tvm.{"nd.array" if compat.HAS_RELAY else "runtime.tensor"}
rows, count = array(np.zeros((2, 3), "int64")), array(np.zeros(1, "int64"))
inputs = array(np.ones((1, 2, 4), "float32")), array(np.eye(2, dtype="float32")[None])
tvm.runtime.load_module(sys.argv[1])["run"](*inputs, rows, count)
assert tvm.get_global_func("target.build.llvm", True) is None
print(rows.numpy().tolist())"""
    command = [sys.executable, "-c", program, tmp_path / "nms.so"]
    output = subprocess.check_output(
        command, env=os.environ | {"TVM_USE_RUNTIME_LIB": "1"}, text=True
    )
    assert output.strip() == "[[0, 0, 0], [0, 1, 1]]"
