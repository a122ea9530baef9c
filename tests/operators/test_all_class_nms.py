import inputs
import numpy as np
import pytest
import reference
from interfaces import ENABLED, STATIC_ENABLED, STATIC_TE, STOCK
from reference import assert_same

f32, i64 = np.float32, np.int64


def test_equals_onnxruntime(kernels, rng):
    for n in inputs.sizes_for(kernels) * 2:
        batch, classes = rng.integers(1, 3), rng.choice([1, 2, 5])
        boxes, scores = inputs.boxes(rng, n, batch), inputs.scores(rng, batch, classes, n)
        numbers = i64(rng.choice([-1, 1, 20, 100, n])), f32(rng.choice(inputs.THRESHOLDS))
        bar = f32(rng.choice([-5, 0, 0.5, 0.97]))
        expected = reference.all_class_nms(boxes, scores, *numbers, bar)
        assert_same(
            kernels.all_class_nms(boxes, scores, *numbers, bar), expected, (n, numbers, bar)
        )


def test_centre_format_equals_onnxruntime(api, rng):
    for n in (10, 600):
        corners = inputs.scaled_grid(rng, n).astype(f32)  # some sizes come out negative
        boxes = np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], axis=1)[None]
        args = boxes, rng.normal(size=(1, 70, n)).astype(f32), 50, 0.25
        expected = reference.all_class_nms(*args, center_point_box=True)
        assert_same(api.all_class_nms(*args, center_point_box=True), expected)


def head(rng):
    boxes = np.stack([inputs.clustered(rng, 300) for _ in range(2)]).astype(f32)
    return boxes, rng.random((2, 4, 300), dtype=f32), i64(20), f32(0.4), f32(0.3)


@pytest.mark.parametrize("output_format", ["onnx", "tensorflow"])
@pytest.mark.parametrize("enabled", [ENABLED, STATIC_ENABLED], ids=str)
def test_tvms_operator_equals_stock(enabled, output_format, rng):
    args = head(rng)
    # Stock Relax ignores a limit that is not a constant, so it gets one that does not bind.
    args = (*args[:2], i64(300), *args[3:])
    assert_same(
        enabled.all_class_nms(*args, output_format), STOCK.all_class_nms(*args, output_format)
    )


def test_tensorflow_format(api, rng):
    boxes, scores, *numbers = head(rng)
    pairs, kept_scores, counts = api.all_class_nms(
        boxes, scores, *numbers, output_format="tensorflow"
    )
    rows = reference.all_class_nms(boxes, scores, *numbers)
    assert pairs.shape == (2, 1200, 2)
    for image, count in enumerate(counts):
        own = rows[rows[:, 0] == image]
        assert_same(pairs[image, :count], own[:, 1:])
        assert_same(kept_scores[image, :count], scores[tuple(own.T)])
        assert not pairs[image, count:].any() and not kept_scores[image, count:].any()


def test_in_tvms_operator_a_negative_limit_is_none(rng):
    boxes, scores, _, *numbers = head(rng)
    expected = reference.all_class_nms(boxes, scores, 300, *numbers)
    assert_same(ENABLED.all_class_nms(boxes, scores, i64(-1), *numbers, "onnx"), expected)


def test_a_constant_limit_bounds_the_padding(rng):
    boxes, scores, *_ = head(rng)
    rows, count = STATIC_TE.padded("all_class_nms", boxes, scores, 50, 0.1, 0.9)
    assert rows.shape == (2 * 4 * 50, 3)
    assert_same(rows[: count[0]], reference.all_class_nms(boxes, scores, 50, 0.1, 0.9))
    assert (rows[count[0] :] == -1).all()
