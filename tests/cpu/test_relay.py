import inputs
import numpy as np
import pytest
import reference
import tvm
from interfaces import (
    ENABLED,
    STATIC_ENABLED,
    STATIC_GRAPH,
    STOCK,
    build_enabled,
    build_stock,
    graph_module,
    run_module,
)
from reference import assert_same
from tvm import relay

import tvm_vision_ops as tvo
from tvm_vision_ops.core.patching import Patches
from tvm_vision_ops.hosts.relay.lowering import generic
from tvm_vision_ops.ops.detection import multibox

f32 = np.float32


@pytest.mark.parametrize(("enabled", "columns"), [(STATIC_ENABLED, 4), (ENABLED, 5)], ids=str)
def test_regular_nms_equals_stock(enabled, columns, rng):
    boxes = np.sort(inputs.integer_grid(rng, 2 * 90).reshape(2, 90, 2, 2), axis=2).reshape(2, 90, 4)
    scores = rng.integers(9, size=(2, 90, columns)) / 8  # ties, and some on the threshold
    for bar in (0.25, 1.0):
        args = boxes.astype(f32), scores.astype(f32), 12, 45, 4, 0.5, bar
        assert_same(
            enabled.regular_non_max_suppression(*args), STOCK.regular_non_max_suppression(*args)
        )


def test_a_new_node_reads_threshold_zero_as_the_array_function_does(rng):
    args = inputs.rows(rng, 1, 20)
    options = {"iou_threshold": 0.0, "return_indices": False}
    expected = tvo.non_max_suppression(*args, **options)
    assert_same(STATIC_GRAPH.non_max_suppression(*args, **options), expected)


def test_prints_parses_and_survives_json():
    module = graph_module(
        lambda *x: tvo.relay.all_class_nms(*x, 5, 0.5, -np.inf, output_format="tensorflow"),
        [((1, 9, 4), "float32"), ((1, 2, 9), "float32")],
    )
    module = relay.transform.InferType()(module)
    tvm.ir.assert_structural_equal(relay.fromtext(module.astext()), module)
    tvm.ir.assert_structural_equal(tvm.ir.load_json(tvm.ir.save_json(module)), module)


@pytest.mark.parametrize("vm", [False, True])
def test_a_pipeline_with_neighbours_and_constants(vm, rng):
    data, _, _ = inputs.rows(rng, 2, 200)

    def make(x):
        ramp = relay.reshape(tvo.relay.cumsum(relay.const(np.zeros(6, f32))), (1, 1, 6))
        count, rows, indices = relay.vision.get_valid_counts(x + ramp, 0.5)
        kept, _ = tvo.relay.non_max_suppression(rows, count, indices, relay.const(30), 0.4)
        return kept + relay.const(1)

    with tvo.enable(), tvm.transform.PassContext(opt_level=3):
        (kept,) = run_module(graph_module(make, [(data.shape, "float32")]), "llvm", vm=vm)(data)
    count, rows, indices = reference.get_valid_counts(data, 0.5)
    assert_same(kept, tvo.non_max_suppression(rows, count, indices, 30, 0.4)[0] + 1)


def test_an_ssd_head_equals_stock(rng):
    # The same anchors for both, since ours are rounded once, and stock's at each step.
    priors = multibox.priors((10, 10), (0.2, 0.3), (1.0, 2.0), (-1, -1), (0.5, 0.5), clip=False)

    def make(probabilities, offsets):
        anchors = relay.const(priors)
        rows, count = relay.vision.multibox_transform_loc(probabilities, offsets, anchors)
        # As TVM's importers do, this passes the count for the indices that go unused.
        return relay.vision.non_max_suppression(rows, count, count, top_k=100, return_indices=False)

    args = rng.random((1, 5, 300), dtype=f32), rng.random((1, 1200), dtype=f32)
    types = [(arg.shape, "float32") for arg in args]
    assert_same(
        build_enabled(make, types, "llvm")(*args), tuple(build_stock(make, types, "llvm")(*args))
    )


def test_a_block_sparse_matrix_stays_with_stock():
    args = np.ones((2, 4), f32), (np.ones((1, 2, 2), f32), np.int32([1]), np.int32([0, 0, 1]))
    assert STATIC_ENABLED.sparse_dense(*args).tolist() == [[0, 0, 2, 2]] * 2


def test_a_resize_prints_and_parses():
    options = {"out_layout": "NCHW", "mean": (1, 2, 3), "std": 0.5}
    types = [((None, None, None, 3), "uint8")]
    module = graph_module(lambda x: tvo.relay.resize_area(x, (4, 5), **options), types)
    module = relay.transform.InferType()(module)
    tvm.ir.assert_structural_equal(relay.fromtext(module.astext()), module)


@pytest.mark.parametrize("level", [0, 3])
def test_only_an_area_resize_leaves_its_neighbours(level, rng):
    def make(x):
        doubled = relay.image.resize2d(
            relay.abs(x), (12, 18), None, "NHWC", "nearest_neighbor", "asymmetric"
        )
        return -relay.image.resize2d(doubled, (4, 5), layout="NHWC", method="area")

    x = rng.random((1, 6, 9, 2), dtype=f32)
    module = graph_module(make, [(x.shape, "float32")])
    with tvo.enable(), tvm.transform.PassContext(level, config={"tir.disable_cse_tir": True}):
        (resized,) = run_module(module, "llvm", vm=False)(x)
        kernels = relay.build(module, "llvm").get_graph_json()
    np.testing.assert_allclose(resized, -reference.resize_area(x, (4, 5)), atol=1e-6)
    assert ("fused_abs_image_resize2d" in kernels) == (level > 0)


@pytest.mark.parametrize("name", ["cumsum", "nn.softmax", "image.resize2d"])
@pytest.mark.parametrize("priority", [20, 100])
def test_a_users_strategy_wins_by_its_priority(name, priority):
    calls = {
        "cumsum": lambda x: relay.cumsum(x, 3),
        "nn.softmax": relay.nn.softmax,
        "image.resize2d": lambda x: relay.image.resize2d(x, (2, 2), method="area"),
    }

    def choose(attrs, tensors, result, target):
        def compute(*_):
            return [tvm.te.compute(result.shape, lambda *_: tvm.tir.const(-7, "float32"))]

        strategy = relay.op.OpStrategy()
        strategy.add_implementation(
            compute, lambda _, outs, __: tvm.te.create_schedule(outs[0].op), plevel=priority
        )
        return strategy

    with Patches() as patches:
        patches.wrap_op(name, "FTVMStrategy", lambda _: generic(choose, "a user's"))
        run = build_enabled(calls[name], [((1, 1, 4, 4), "float32")], "llvm")
    assert (run(np.ones((1, 1, 4, 4), f32))[0] == -7).all() == (priority == 100)
