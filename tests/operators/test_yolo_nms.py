import inputs
import numpy as np
import pytest
import reference
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH
from reference import assert_same

LAYOUTS = pytest.mark.parametrize("layout", ["yolov5", "yolov8"])


def check(interface, head, layout, per_class, threshold):
    numbers = {
        "max_output_per_class": np.int64(per_class),
        "score_threshold": np.float32(threshold),
    }
    result = interface.yolo_nms(head, layout, iou_threshold=0.5, max_total=40, **numbers)
    assert_same(result, reference.yolo_nms(head, layout, per_class, 40, 0.5, np.float32(threshold)))


@LAYOUTS
def test_equals_decoding_and_then_combined_nms(kernels, layout, rng):
    for batch, n, classes in [(1, 1, 1), (2, 33, 3), (3, 200, 5), (1, 700, 2)]:
        head = inputs.yolo_head(rng, layout, batch, n, classes)
        for per_class, threshold in [(100, 0.25), (3, 0.01), (100, 0.9), (100, 1), (0, 0.25)]:
            check(kernels, head, layout, per_class, threshold)


@LAYOUTS
@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH], ids=str)
def test_each_interface(api, layout, rng):
    check(api, inputs.yolo_head(rng, layout, 2, 150, 4), layout, 7, 0.25)


@LAYOUTS
@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_whole_head(layout, dtype, rng):
    for threshold in (0.9, 0.01):
        check(
            ARRAYS, inputs.yolo_head(rng, layout, 1, 8400, 20).astype(dtype), layout, 100, threshold
        )


@pytest.mark.parametrize(
    ("layout", "shape"),
    [("yolov8", (2, 7, 0)), ("yolov8", (2, 4, 9)), ("yolov5", (2, 0, 7)), ("yolov5", (2, 9, 5))],
)
def test_no_boxes_or_no_classes(layout, shape):
    *results, count = ARRAYS.yolo_nms(np.ones(shape, "float32"), layout)
    assert count.tolist() == [0, 0]
    assert not any(result.any() for result in results)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no room for the numbers of a box"):
        ARRAYS.yolo_nms(np.ones((1, 3, 9), "float32"), "yolov8")
    with pytest.raises(ValueError, match="layout must be"):
        ARRAYS.yolo_nms(np.ones((1, 9, 9), "float32"), "yolov3")


def decoded(head, layout):
    """One image's boxes [n, 4] as corners, and scores [n, classes]."""
    rows = head.T if layout == "yolov8" else head
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    return boxes, rows[:, 4:] if layout == "yolov8" else rows[:, 5:] * rows[:, 4:5]


@LAYOUTS
def test_one_label_and_extra_numbers(layout, rng):
    head, axis = inputs.yolo_head(rng, layout, 1, 300, 5), 1 if layout == "yolov8" else 2
    boxes, scores = decoded(head[0], layout)
    best = np.where(np.arange(5) == scores.argmax(1)[:, None], scores, 0)
    whole = np.concatenate([head, head.take([2, 0], axis)], axis)  # each box's width and x
    *results, extras = ARRAYS.yolo_nms(whole, layout, multi_label=False, extra=2, max_total=500)
    assert_same(
        tuple(results), reference.combined_nms(boxes[None], best[None], 500, 500, 0.45, 0.25)
    )
    np.testing.assert_allclose(extras[..., 1] - extras[..., 0] / 2, results[0][..., 0], atol=1e-4)


def test_all_classes_compete(rng):
    head = inputs.yolo_head(rng, "yolov8", 1, 300, 3)
    head[0, 4:] = rng.random((3, 300))
    boxes, scores = decoded(head[0], "yolov8")
    kept = reference.nms(boxes, scores.max(1), 0.45, 0.25, 40)
    found, _, classes, _ = ARRAYS.yolo_nms(head, "yolov8", class_agnostic=True, max_total=40)
    assert_same((found[0], classes[0]), (boxes[kept], scores[kept].argmax(1).astype("float32")))


def test_an_oriented_head(rng):
    boxes, scores = inputs.rotated(rng, 200), rng.random((2, 200), "float32")
    head = np.vstack([boxes.T[:4], scores, boxes.T[4:]])[None].copy()
    pairs, labels = np.tile(boxes, (2, 1)), np.arange(400) // 200
    kept = ARRAYS.nms_rotated(pairs, scores.ravel(), 0.45, class_ids=labels, score_threshold=0.25)
    found, _, classes, _ = ARRAYS.yolo_nms(head, "yolov8-obb", max_total=len(kept))
    assert_same((found[0], classes[0]), (pairs[kept], labels[kept].astype("float32")))


@pytest.mark.parametrize("size", [(64, 64), (32, 96)])
def test_a_yolox_head_is_decoded(size, rng):
    cells = [
        (x, y, s) for s in (8, 16, 32) for y in range(size[0] // s) for x in range(size[1] // s)
    ]
    head, cells = rng.random((1, len(cells), 8), "float32"), np.float32(cells)
    plain = head.copy()
    plain[0, :, :4] = (
        np.hstack([head[0, :, :2] + cells[:, :2], np.exp(head[0, :, 2:4])]) * cells[:, 2:]
    )
    results = ARRAYS.yolo_nms(head, "yolox", image_size=None if size[0] == size[1] else size)
    for result, expected in zip(
        results, reference.yolo_nms(plain, "yolov5", 100, 100, 0.45, 0.25), strict=True
    ):
        np.testing.assert_allclose(result, expected, atol=1e-4)
    with pytest.raises(ValueError, match="image_size"):
        ARRAYS.yolo_nms(np.ones((1, 63, 8), "float32"), "yolox")


def test_the_best_class_is_the_first_of_equals_and_never_nan(rng):
    head = inputs.yolo_head(rng, "yolov8", 2, 1100, 7)
    head[:, 4:] = rng.choice([0.3, 0.5, 0.75, np.nan], head[:, 4:].shape)
    scores = head[:, 4:].transpose(0, 2, 1)
    _, kept, classes, counts = ARRAYS.yolo_nms(
        head, "yolov8", multi_label=False, iou_threshold=1.0, max_total=1100
    )
    for image, own in enumerate(np.nan_to_num(scores)):
        wanted = [pair for pair in zip(own.max(1), own.argmax(1), strict=True) if pair[0]]
        assert sorted(zip(kept[image, : counts[image]], classes[image], strict=False)) == sorted(
            wanted
        )
