import inputs
import numpy as np
import pytest
import reference
from interfaces import ARRAYS, STATIC_GRAPH, STATIC_TE, TE
from reference import assert_same

f32, i64 = np.float32, np.int64


def test_equals_onnxruntime(kernels, rng):
    for n in inputs.sizes_for(kernels):
        for arrange in inputs.ARRANGEMENTS:
            boxes, scores = arrange(rng, n).astype(f32), inputs.scores(rng, n)
            iou, limit = rng.choice(inputs.THRESHOLDS), rng.choice([3, 50, 300, n, n, n])
            kept = kernels.nms(boxes, scores, f32(iou), max_output=i64(limit))
            assert_same(kept, reference.nms(boxes, scores, iou, None, limit), (n, arrange, iou))


@pytest.mark.parametrize("arrange", inputs.ARRANGEMENTS)
def test_the_grid_misses_no_neighbour(arrange, rng):
    for iou in inputs.THRESHOLDS:
        boxes, scores = arrange(rng, 3000).astype(f32), rng.random(3000, dtype=f32)
        assert_same(ARRAYS.nms(boxes, scores, iou), reference.nms(boxes, scores, iou), iou)


def test_batched_equals_onnxruntime_by_class(kernels, rng):
    for n in inputs.sizes_for(kernels) * 2:
        boxes, scores = inputs.boxes(rng, n), inputs.scores(rng, n)
        # These ids differ only in bits that a float or an int32 would lose.
        class_ids = rng.integers(-1, rng.choice([1, 4, 80]), n) * rng.choice([1, 2**32]) + 2**60
        iou, bar, limit = (
            rng.choice(inputs.THRESHOLDS),
            rng.choice([-9, 0, 0.5]),
            rng.choice([60, n]),
        )
        kept = kernels.batched_nms(
            boxes, scores, class_ids, f32(iou), score_threshold=f32(bar), max_output=i64(limit)
        )
        assert_same(
            kept, reference.batched_nms(boxes, scores, class_ids, iou, bar, limit), (n, iou)
        )


def test_float_class_ids_treat_both_zeros_alike(rng):
    boxes, scores = inputs.clustered(rng, 2000).astype(f32), rng.random(2000, dtype=f32)
    class_ids = rng.choice(np.array([0.0, -0.0, 1.0, 1.5], f32), 2000)
    expected = reference.batched_nms(boxes, scores, class_ids, 0.4)
    assert_same(ARRAYS.batched_nms(boxes, scores, class_ids, 0.4), expected)


def test_batched_through_each_interface(api, rng):
    boxes, scores = inputs.clustered(rng, 700).astype(f32), rng.random(700, dtype=f32)
    class_ids = rng.integers(5, size=700, dtype="uint8")
    kept = api.batched_nms(boxes, scores, class_ids, 0.5, score_threshold=0.1, max_output=90)
    assert_same(kept, reference.batched_nms(boxes, scores, class_ids, 0.5, 0.1, 90))


@pytest.mark.parametrize("static", [STATIC_TE, STATIC_GRAPH], ids=str)
@pytest.mark.parametrize("n", [0, 1, 900])
def test_static_shapes_and_constants(static, n, rng):
    boxes, scores = inputs.clustered(rng, n).astype(f32), rng.random(n, dtype=f32)
    assert_same(static.nms(boxes, scores, 0.5), reference.greedy(boxes, scores, 0.5))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_precisions(kernels, dtype, rng):
    if dtype == "float16" and str(kernels) == "definition":
        pytest.skip("TVM's C target has no float16")
    for n in (5, 150, inputs.sizes_for(kernels)[-1]):
        boxes = inputs.clustered(rng, n).astype(dtype)
        scores = (0.5 + rng.normal(size=n) * (1e-12 if dtype == "float64" else 1)).astype(dtype)
        working = np.promote_types(dtype, f32)
        expected = reference.greedy(boxes.astype(working), scores.astype(working), 0.45)
        assert_same(kernels.nms(boxes, scores, 0.45), expected)


def test_boxes_that_are_not_finite_overlap_nothing(kernels, rng):
    for n in (20, inputs.sizes_for(kernels)[-1]):
        for iou in (0.0, 0.5):
            boxes, scores = inputs.clustered(rng, n).astype(f32), rng.random(n, dtype=f32)
            broken = rng.random(boxes.shape) < rng.choice([0.05, 0.6])
            boxes[broken] = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38], broken.sum())
            scores[rng.integers(n, size=6)] = [np.nan, -np.nan, np.inf, -np.inf, np.inf, -np.inf]
            kept = kernels.nms(boxes, scores, f32(iou), max_output=i64(n))
            assert_same(kept, reference.greedy(boxes, scores, iou))


@pytest.mark.parametrize("n", [3, 1000])
def test_thresholds_outside_zero_to_one(n, rng):
    boxes, scores = inputs.clustered(rng, n).astype(f32), rng.random(n, dtype=f32)
    order = np.argsort(-scores, kind="stable")
    assert_same(ARRAYS.nms(boxes, scores, -0.1), order[:1])
    assert_same(ARRAYS.nms(boxes, scores, 1.5), order)


def test_a_limit_that_the_first_shortlists_cannot_fill(rng):
    boxes, scores = inputs.identical(rng, 50_000).astype(f32), rng.random(50_000, dtype=f32)
    worst = np.argsort(scores)[:40]
    boxes[worst] += np.arange(1, 41, dtype=f32)[:, None] * 100
    assert_same(
        ARRAYS.nms(boxes, scores, 0.5, max_output=30), reference.nms(boxes, scores, 0.5, None, 30)
    )


@pytest.mark.large
def test_a_million_boxes(rng):
    cells = np.stack(np.divmod(np.arange(500_000), 1000), axis=1) * 10
    boxes = np.tile(np.concatenate([cells, cells + 8], axis=1), (2, 1)).astype(f32)
    scores = rng.permutation(len(boxes)).astype(f32)
    winners = np.arange(500_000) + 500_000 * (scores[500_000:] > scores[:500_000])
    assert_same(ARRAYS.nms(boxes, scores, 0.5), winners[np.argsort(-scores[winners])])


def test_padding_is_written():
    boxes, scores = inputs.identical(None, 5).astype(f32), np.arange(5, dtype=f32)
    indices, count = TE.padded("nms", boxes, scores, f32(0.5), max_output=i64(3))
    assert indices.tolist() == [4, -1, -1, -1, -1] and count.tolist() == [1]


def test_boxes_and_scores_of_different_precision(rng):
    boxes, scores = inputs.clustered(rng, 600).astype("float16"), rng.random(600)
    assert_same(ARRAYS.nms(boxes, scores, 0.5), reference.greedy(boxes.astype(f32), scores, 0.5))
