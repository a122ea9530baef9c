"""The regular operators as `te.compute`. tests/operators checks the same formulas as loops."""

import numpy as np
import pytest
import reference
import tvm
from interfaces import build_te, graph_module

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

CALLS = {
    "resize_area": ((2, 9, 7, 3), lambda ops, x: ops.resize_area(x, (4, 5))),
    "hessian": ((2, 9, 7), lambda ops, x: ops.hessian(x)),
    "conv2d_hessian": ((2, 5, 4, 3), lambda ops, x: ops.conv2d_hessian(x, 2, padding=1)),
    "resize": ((1, 9, 7, 3), lambda ops, x: ops.resize(x, (4, 9), mode="cubic", antialias=True)),
    "letterbox": ((9, 5, 3), lambda ops, x: ops.letterbox(x, 8, mean=2.0, std=3.0)),
    "box_iou": ((6, 4), lambda ops, x: ops.box_iou(x, x)),
    "box_iou_rotated": ((6, 5), lambda ops, x: ops.box_iou_rotated(x, x)),
    "grid_sample": ((2, 3, 4, 2), lambda ops, x: ops.grid_sample(x, x)),
}
OF_SEVERAL = {
    "roi_align": ([(1, 2, 4, 5), (3, 5)], lambda ops, *x: ops.roi_align(*x, 2, spatial_scale=4.0)),
    "deform_conv2d": (
        [(1, 2, 3, 4), (1, 4, 2, 4), (3, 2, 2, 1)],
        lambda ops, *x: ops.deform_conv2d(*x),
    ),
}


@pytest.fixture(autouse=True)
def without_cse():
    """With LLVM 22, TVM 0.19 cannot build a stage that repeats a formula of floats."""
    with tvm.transform.PassContext(
        config={"tir.disable_cse_tir": True} if compat.HAS_RELAY else {}
    ):
        yield


def test_only_the_regular_operators_have_one():
    assert set(vars(tvo.te.compute)) == {*CALLS, *OF_SEVERAL, "gather"}


@pytest.mark.parametrize("name", CALLS)
def test_it_is_no_extern_and_equals_the_kernel(name, rng):
    shape, call = CALLS[name]
    result = call(tvo.te.compute, tvm.te.placeholder(shape))
    stages = [result, *(x for x in result.op.input_tensors if x.op.input_tensors)]
    assert all(isinstance(x.op, tvm.te.ComputeOp) for x in stages)
    x, run = (
        rng.random(shape, "float32"),
        build_te(lambda x: call(tvo.te.compute, x), [(shape, "float32")], "llvm"),
    )
    np.testing.assert_allclose(run(x)[0], call(tvo, x), rtol=1e-5)


@pytest.mark.parametrize("name", OF_SEVERAL)
def test_of_several_tensors(name, rng):
    shapes, call = OF_SEVERAL[name]
    arrays = [rng.random(shape, "float32") for shape in shapes]
    run = build_te(lambda *x: call(tvo.te.compute, *x), [(s, "float32") for s in shapes], "llvm")
    np.testing.assert_allclose(run(*arrays)[0], call(tvo, *arrays), rtol=1e-5)


def test_gather_raises_in_a_stage_before(rng):
    run = build_te(tvo.te.compute.gather, [((5, 2), "float32"), ((None,), "int32")], "llvm")
    table = rng.random((5, 2), "float32")
    reference.assert_same(run(table, np.int32([4, -5]))[0], table[[4, -5]])
    with pytest.raises((IndexError, RuntimeError), match="out of range"):
        run(table, np.int32([5]))


@pytest.mark.parametrize("name", CALLS)
def test_a_graph_builds_for_a_gpu_without_schedules(name):
    shape, call = CALLS[name]
    module = graph_module(lambda x: call(getattr(tvo, compat.GRAPH_LEVEL), x), [(shape, "float32")])
    with tvm.target.Target("opencl", host="llvm") as target:
        if compat.HAS_RELAY:
            (kernels,) = tvm.relay.build(module, target).lib.imported_modules
            source = kernels.get_source()
        else:
            pipeline = tvm.relax.get_default_pipeline(target)
            source = (
                tvm.compile(module, target, relax_pipeline=pipeline)
                .mod.imports[0]
                .imports[0]
                .inspect_source()
            )
    assert "__kernel" in source
