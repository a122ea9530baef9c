from functools import partial

import inputs
import numpy as np
import pytest
import reference
import tvm
from interfaces import AVX2, STATIC_ENABLED, STOCK, graph_module, run_module
from reference import assert_same
from tvm import relax

import tvm_vision_ops as tvo
from tvm_vision_ops.core.machine import host_target

f32 = np.float32


def kernels_in(module):
    return sorted(name.name_hint for name in module.get_global_vars() if name.name_hint != "main")


def classic_pipeline():
    def make(x):
        found = relax.BlockBuilder.current().emit(relax.op.vision.get_valid_counts(x + x, 0.5))
        return relax.op.vision.non_max_suppression(found[1], found[0], found[2])

    return graph_module(make, [((2, 200, 6), "float32")])


def check_classic_pipeline(module, rng):
    data, _, _ = inputs.rows(rng, 2, 200)
    count, rows, indices = reference.get_valid_counts(data * 2, 0.5)
    assert_same(
        run_module(module, host_target())(data), tvo.non_max_suppression(rows, count, indices)
    )


def test_dispatch_alone_then_fusion(rng):
    module = tvo.relax.Dispatch(host_target())(classic_pipeline())
    assert kernels_in(module) == ["tvo_get_valid_counts", "tvo_non_max_suppression"]
    fused = relax.get_pipeline("zero")(module)
    assert kernels_in(fused) == ["add", *kernels_in(module)]
    check_classic_pipeline(fused, rng)


def test_legalising_before_the_build_does_not_bypass_the_plugin():
    with tvo.enable():
        assert kernels_in(relax.transform.LegalizeOps()(classic_pipeline())) == ["add"]
        with host_target():
            assert "tvo_non_max_suppression" in kernels_in(
                relax.transform.LegalizeOps()(classic_pipeline())
            )


def test_a_target_without_schedules_keeps_tvms_operators():
    assert kernels_in(tvo.relax.Dispatch("opencl")(classic_pipeline())) == []


def test_constant_folding_runs_a_kernel_made_for_another_cpu(rng):
    data, _, _ = inputs.rows(rng, 1, 100)
    module = graph_module(lambda: tvo.relax.get_valid_counts(relax.const(data), 0.5), [])
    module = tvo.relax.Dispatch({"kind": "llvm", "mcpu": "skylake-avx512"})(module)
    module = relax.transform.DeadCodeElimination()(relax.transform.FoldConstant()(module))
    assert kernels_in(module) == []
    assert_same(run_module(module, "llvm")(), reference.get_valid_counts(data, 0.5))


@pytest.mark.parametrize("bar", [0.5, 2.0])
def test_a_trimmed_result_feeds_other_operators(bar, rng):
    def make(boxes, scores):
        builder = relax.BlockBuilder.current()
        kept = builder.emit(tvo.relax.nms(boxes, scores, 0.5, score_threshold=bar))[0]
        picked = builder.emit(tvo.relax.cumsum(kept))  # of a shape not yet named
        named = builder.match_cast(kept, relax.TensorType([tvm.tirx.Var("k", "int64")], "int64"))
        return relax.Tuple([relax.op.take(boxes, named, axis=0), picked])

    boxes, scores = inputs.clustered(rng, 99).astype(f32), rng.random(99, dtype=f32)
    module = graph_module(make, [((99, 4), "float32"), ((99,), "float32")])
    module = tvm.ir.load_json(tvm.ir.save_json(module))
    kept = reference.nms(boxes, scores, 0.5, bar)
    assert_same(run_module(module, "llvm")(boxes, scores), (boxes[kept], kept.cumsum()))


def test_te_operators_work_in_emit_te(rng):
    def make(*tensors):
        return relax.BlockBuilder.current().call_te(
            tvo.te.combined_nms, *tensors, 9, 20, 0.5, 0.1, target="llvm"
        )

    boxes, scores = (
        inputs.clustered(rng, 2000).astype(f32)[None],
        rng.random((1, 2000, 3), dtype=f32),
    )
    run = run_module(graph_module(make, [(a.shape, "float32") for a in (boxes, scores)]), "llvm")
    assert_same(run(boxes, scores), reference.combined_nms(boxes, scores, 9, 20, 0.5, 0.1))


@pytest.mark.parametrize(
    "options", [{"top_k": 400}, {"max_output_size": 40, "return_indices": False}], ids=str
)
def test_soft_equals_stock(options, rng):
    args = inputs.rows(rng, 2, 500)
    options = {"soft_nms_sigma": 0.4, "score_threshold": 0.1, "iou_threshold": 0.7, **options}
    assert_same(
        STATIC_ENABLED.non_max_suppression(*args, **options),
        STOCK.non_max_suppression(*args, **options),
    )


@pytest.mark.parametrize(
    "resize",
    [tvo.relax.resize_area, partial(relax.op.image.resize2d, layout="NHWC", method="area")],
    ids=["own", "stock"],
)
def test_a_resize_to_a_symbolic_size(resize, rng):
    def make(x):
        return resize(x, (x.ty.shape[1] // 2, x.ty.shape[2] // 3))

    with tvo.enable():
        run = run_module(graph_module(make, [((None, None, None, 3), "uint8")]), host_target())
    for shape in ((1, 9, 31, 3), (2, 40, 10, 3)):
        x = rng.integers(256, size=shape, dtype="uint8")
        assert_same(run(x)[0], reference.resize_area(x, (shape[1] // 2, shape[2] // 3)))


def test_a_resize_in_a_graph_for_avx2(rng):
    x = rng.integers(256, size=(1, 9, 31, 3), dtype="uint8")
    module = graph_module(lambda x: tvo.relax.resize_area(x, (4, 10)), [(x.shape, "uint8")])
    assert_same(run_module(module, AVX2)(x)[0], reference.resize_area(x, (4, 10)))
