"""box_iou, box_iou_rotated and nms_rotated."""

import inputs
import numpy as np
import pytest
import reference
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH
from reference import assert_same

f32 = np.float32


def clipped(a, b):
    return np.array([[reference.rotated_iou(p, q) for q in b] for p in a]).reshape(len(a), len(b))


def greedy(boxes, scores, threshold, labels):
    """On this package's IoUs, which the other tests check."""
    alive, kept = np.ones(len(scores), bool), []
    for box in np.argsort(-scores, kind="stable"):
        if alive[box]:
            kept.append(box)
            ious = ARRAYS.box_iou_rotated(boxes[box : box + 1], boxes)[0]
            alive &= (ious <= f32(threshold)) | (labels != labels[box])
    return np.int64(kept)


def test_upright_ious(kernels, rng):
    for n, m in ((0, 3), (3, 0), (1, 1), (40, 33)):
        boxes = f32(inputs.clustered(rng, 73))[: n + m]
        expected = f32([reference.ious(i, boxes)[n:] for i in range(n)]).reshape(n, m)
        assert_same(kernels.box_iou(boxes[:n], boxes[n:]), expected)


def test_rotated_ious_of_awkward_pairs(kernels, rng):
    """Equal, nested, sharing edges, at tiny angles, thin, and far from the origin."""
    angles = 0, 1e-7, 0.3, np.pi / 2, np.pi, 1000.7
    sizes = (4, 2), (2, 2), (4, 2.00001), (3000, 0.01)
    boxes = f32([(x, 0, *size, angle) for x in (0, 1, 4) for size in sizes for angle in angles])
    for scene in (boxes, boxes + f32([4e6, 4e6, 0, 0, 0]), inputs.rotated(rng, 50)):
        ious = kernels.box_iou_rotated(scene, scene)
        np.testing.assert_allclose(ious, clipped(scene, scene), rtol=0, atol=1e-6)
        assert (ious == ious.T).all() and (ious.diagonal() == 1).all() and ious.min() >= 0


def test_known_ious_and_unsound_boxes():
    pairs = {
        1: ([0, 0, 4, 2, 0.7], [0, 0, 4, 2, 0.7]),
        0.5: ([0, 0, 4, 2, 0.3], [np.cos(0.3), np.sin(0.3), 2, 2, 0.3]),
        0.25: ([4e6, 4e6, 16, 4, 0.7], [4e6, 4e6, 4, 4, 0.7]),
        0: ([0, 0, 2, 2, 0], [2, 0, 2, 2, 0]),
    }
    a, b = f32(list(pairs.values())).transpose(1, 0, 2).copy()
    np.testing.assert_allclose(ARRAYS.box_iou_rotated(a, b).diagonal(), list(pairs), rtol=1e-6)
    bad = np.where(np.eye(5), f32([np.nan, np.inf, -4, 0, np.inf]), a[0])
    assert not ARRAYS.box_iou_rotated(bad, np.vstack([bad, a])).any()
    assert len(ARRAYS.nms_rotated(np.vstack([bad, bad]), f32(range(10)), 0.0)) == 10


def test_nms_equals_the_greedy_rule(kernels, rng):
    for n, threshold in ((0, 0.5), (1, 0.5), (33, 0), (200, 0.3), (200, -1), (520, 0.6)):
        boxes, scores = inputs.rotated(rng, n), f32(rng.integers(50, size=n))
        expected = greedy(boxes, scores, threshold, np.zeros(n))
        assert_same(kernels.nms_rotated(boxes, scores, np.float64(threshold)), expected)


@pytest.mark.large
@pytest.mark.parametrize("arrange", [inputs.clustered, inputs.mixed_sizes, inputs.integer_grid])
def test_the_index_misses_no_neighbour(arrange, rng):
    boxes, scores = inputs.rotated(rng, 4000, arrange), rng.random(4000, "float32")
    boxes[::3, 2] *= 30  # long ones, whose upright bounds say little
    for labels in (np.zeros(4000, "int64"), rng.integers(3, size=4000)):
        result = ARRAYS.nms_rotated(boxes, scores, 0.3, class_ids=labels)
        assert_same(result, greedy(boxes, scores, 0.3, labels))


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH], ids=str)
def test_each_interface(api, rng):
    boxes, scores = inputs.rotated(rng, 40), rng.random(40, "float32")
    np.testing.assert_allclose(api.box_iou_rotated(boxes, boxes), clipped(boxes, boxes), atol=1e-6)
    corners = f32(inputs.clustered(rng, 20))
    assert_same(api.box_iou(corners[:1], corners)[0], reference.ious(0, corners))
    expected = greedy(boxes, scores, 0.4, np.zeros(40))[:9]
    assert_same(api.nms_rotated(boxes, scores, 0.4, max_output=9), expected)
