"""NMS with the R-tree from the first box on, which else only scenes that defeat the grid reach."""

import inputs
import numpy as np
import pytest
import reference
from interfaces import AVX2, Interface, build_te
from reference import assert_same
from tvm_vision_ops_schedules.cpu.nms import indexed

import tvm_vision_ops as tvo


@pytest.fixture(autouse=True)
def no_grid(monkeypatch):
    monkeypatch.setattr(indexed, "GRID_WORK", lambda: 0)


def bars(rng, n):
    centres, sizes = rng.random((n, 2)) * n, rng.choice([(n, 1), (1, n)], n)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def test_the_tree_misses_no_neighbour(rng):
    api = Interface("tree", tvo.te, build_te)
    for arrange in (*inputs.ARRANGEMENTS, bars):
        for iou in (-0.1, *inputs.THRESHOLDS):
            n = rng.choice([1501, 2048, 4500])
            boxes, scores = arrange(rng, n).astype("float32"), rng.random(n, dtype="float32")
            kept = api.nms(boxes, scores, np.float32(iou))
            expected = (
                reference.nms(boxes, scores, iou)
                if iou >= 0
                else reference.greedy(boxes, scores, iou)
            )
            assert_same(kept, expected, (arrange, iou))


def test_classes_in_float64_on_narrow_vectors(rng):
    api = Interface("tree", tvo.te, build_te, AVX2)
    for classes in (1, 3, 400):
        boxes, scores = inputs.integer_grid(rng, 4000).astype(float), rng.random(4000, "float32")
        ids = rng.integers(classes, size=4000) << 32
        expected = reference.batched_nms(boxes.astype("float32"), scores, ids, 0.25)
        assert_same(api.batched_nms(boxes, scores, ids, 0.25), expected)


@pytest.mark.parametrize(("dtype", "cpu"), [("uint8", AVX2), ("float16", AVX2), ("int16", None)])
def test_narrow_class_ids(dtype, cpu, rng):
    api = Interface("tree", tvo.te, build_te, cpu)
    boxes, scores = inputs.clustered(rng, 3000).astype("float32"), rng.random(3000, "float32")
    ids = rng.choice([0, 1.5, 130, 255], 3000).astype(dtype)
    expected = reference.batched_nms(boxes, scores, ids, 0.3)
    assert_same(api.batched_nms(boxes, scores, ids, 0.3), expected)
