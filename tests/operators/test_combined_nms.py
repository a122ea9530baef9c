import inputs
import numpy as np
import pytest
import reference
from interfaces import ARRAYS, STATIC_GRAPH
from reference import assert_same

f32, i64 = np.float32, np.int64


def test_equals_onnxruntime_merged(kernels, rng):
    for n in inputs.sizes_for(kernels) * 2:
        batch, classes = rng.choice([1, 2, 7]), rng.choice([1, 3, 20])
        batch, classes = (
            (min(batch, 2), min(classes, 3)) if str(kernels) == "definition" else (batch, classes)
        )
        boxes, scores = inputs.boxes(rng, n, batch), inputs.scores(rng, batch, n, classes)
        args = (
            i64(rng.choice([1, 10, 500])),
            60,
            f32(rng.choice(inputs.THRESHOLDS)),
            f32(rng.choice([-5, 0.5, 0.99])),
        )
        expected = reference.combined_nms(boxes, scores, *args)
        assert_same(kernels.combined_nms(boxes, scores, *args), expected, (n, classes, args))


@pytest.mark.parametrize("versions", [1, 3])
def test_boxes_shared_or_by_class(api, versions, rng):
    boxes = inputs.clustered(rng, 2 * 200 * versions).astype(f32).reshape(2, 200, versions, 4)
    args = boxes, rng.random((2, 200, 3), dtype=f32), 30, 100, 0.5, 0.2
    assert_same(api.combined_nms(*args), reference.combined_nms(*args))


def test_a_head_whose_scores_the_threads_share(rng):
    boxes = inputs.clustered(rng, 3000).astype(f32)[None]
    scores = (rng.random((1, 3000, 21)) ** 40).astype(f32)
    scores[0, :, 4] = rng.uniform(0.9, 1, 3000)  # one class fills its quota long before the rest
    args = boxes, scores, 25, 100, 0.5, 0.001
    assert_same(STATIC_GRAPH.combined_nms(*args), reference.combined_nms(*args))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_precisions_and_clipping(dtype, rng):
    boxes = (inputs.integer_grid(rng, 100) / 8).astype(dtype)[None]
    args = boxes, (rng.integers(64, size=(1, 100, 4)) / 64).astype(dtype), 100, 300, 0.5, None
    expected = reference.combined_nms(*args)
    assert_same(
        ARRAYS.combined_nms(*args, clip_boxes=True), (expected[0].clip(0, 1), *expected[1:])
    )


@pytest.mark.parametrize("shape", [(0, 5, 2), (2, 0, 2), (2, 5, 0)])
def test_empty(shape):
    args = np.zeros((*shape[:2], 4), f32), np.ones(shape, f32), 10, 60, 0.5, 0.1
    assert_same(ARRAYS.combined_nms(*args), reference.combined_nms(*args))
