"""Inputs that have hurt users of other implementations, through every interface."""

import devices
import numpy as np
import pytest
from interfaces import ARRAYS, ENABLED, PUBLIC, STATIC_ENABLED, STATIC_GRAPH

from tvm_vision_ops.ir import compat

f32, i64 = np.float32, np.int64
A, B, C = [0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]

# name: (boxes, scores, what differs from IoU 0.5 with no limit and no filter, the answer)
CASES = {
    "negative scores": ([A, B, C], [0.5, -0.1, -0.3], {}, [0, 1, 2]),
    "a zero score": ([A, B], [0.5, 0], {}, [0, 1]),
    "IoU threshold 0": ([A, B], [0.9, 0.8], {"iou": 0}, [0, 1]),
    "IoU on the threshold": ([[0, 0, 1, 2], A], [0.9, 0.8], {}, [0, 1]),
    "IoU threshold 1": ([A, A], [0.9, 0.8], {"iou": 1}, [0, 1]),
    "a NaN score": ([A, B, C], [0.5, np.nan, 0.9], {"bar": 0.1}, [2, 0]),
    "limit 0": ([A, B], [0.9, 0.8], {"limit": 0}, []),
    "limit 2^31 - 1": ([A, B], [0.9, 0.8], {"limit": 2**31 - 1}, [0, 1]),
    "limit 2^63 - 1": ([A, B], [0.9, 0.8], {"limit": 2**63 - 1}, [0, 1]),
    "run-time numbers": ([A, A, B, C], [0.9, 0.8, 0.7, 0.6], {"limit": 2, "bar": 0.1}, [0, 2]),
    "float16": ([[0, 0, 300, 300], [1, 1, 301, 301]], [0.9, 0.8], {"dtype": "float16"}, [0]),
    "equal scores": ([A, [0, 0, 1, 1.1], [0, 0, 1.1, 1]], [0.5, 0.5, 0.5], {}, [0]),
    "no boxes": (np.zeros((0, 4)), [], {}, []),
    "no score passes": ([A, B], [0.2, 0.3], {"bar": 0.5}, []),
}
# The classic operator suppresses at IoU >= the threshold.
NOT_CLASSIC = ("IoU threshold 0", "IoU on the threshold", "IoU threshold 1")


def nms(api, boxes, scores, limit, iou, bar):
    return api.nms(boxes, scores, iou, score_threshold=bar, max_output=limit)


def batched_nms(api, boxes, scores, limit, iou, bar):
    class_ids = np.zeros(len(scores), i64)
    return api.batched_nms(boxes, scores, class_ids, iou, score_threshold=bar, max_output=limit)


def all_class_nms(api, boxes, scores, limit, iou, bar):
    bar = f32(-np.inf) if bar is None and api is ENABLED else bar
    return api.all_class_nms(boxes[None], scores[None, None], limit, iou, bar)[:, 2]


def combined_nms(api, boxes, scores, limit, iou, bar):
    kept, kept_scores, _, count = api.combined_nms(
        boxes[None], scores[None, :, None], limit, 60, iou, bar
    )
    pairs = zip(kept[0, : count[0]], kept_scores[0], strict=False)
    return [np.flatnonzero((boxes == box).all(1) & (scores == score))[0] for box, score in pairs]


def classic_nms(api, boxes, scores, limit, iou, bar):
    data = np.column_stack([np.zeros_like(scores), scores, boxes])[None]
    count, data, indices = api.get_valid_counts(
        data, float(bar or -9) if api is STATIC_ENABLED else f32(bar or -9)
    )
    if api is STATIC_ENABLED and not compat.HAS_RELAY:  # Relax's has 32-bit attributes for these
        limit, iou = int(min(limit, 2**31 - 1)), float(iou)
    kept, count = api.non_max_suppression(data, count, indices, limit, iou)
    return kept[0, : count[0, 0]]


ROUTES = [
    (api, form)
    for api in PUBLIC
    for form in (nms, batched_nms, all_class_nms, combined_nms, classic_nms)
]
ROUTES += [(ENABLED, all_class_nms), (STATIC_ENABLED, classic_nms)]
if devices.current.name == "emulator":  # other tests take each graph's operators there
    ROUTES = [(api, form) for api, form in ROUTES if api is ARRAYS]


@pytest.mark.parametrize(("api", "form"), ROUTES, ids=lambda x: getattr(x, "__name__", str(x)))
def test_nms(api, form):
    for name, (boxes, scores, options, answer) in CASES.items():
        is_another_build = "dtype" in options and api is not ARRAYS
        if is_another_build or (form is classic_nms and name in NOT_CLASSIC):
            continue
        dtype, bar = options.get("dtype", f32), options.get("bar")
        numbers = i64(options.get("limit", 100)), f32(options.get("iou", 0.5)), bar and f32(bar)
        kept = form(api, np.array(boxes, dtype), np.array(scores, dtype), *numbers)
        assert list(kept) == answer, name


def test_the_largest_limit_as_a_constant(api):
    rows = api.all_class_nms(f32([[A, B]]), f32([[[0.9, 0.8]]]), 2**63 - 1, 0.5)
    assert rows[:, 2].tolist() == [0, 1]


def test_an_omitted_iou_threshold_is_zero(api):
    rows = api.all_class_nms(f32([[[0, 0, 2, 2], [1, 1, 3, 3]]]), f32([[[0.9, 0.8]]]))
    assert rows[:, 2].tolist() == [0]


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_ENABLED], ids=str)
def test_invalid_to_bottom_keeps_a_box_with_negative_x(api):
    data = f32([[[-5, 0, -4, 1, 0.7], [*A, 0.9], [*A, 0.8]]])
    columns = {"coord_start": 0, "score_index": 4, "id_index": -1}
    out = api.non_max_suppression(
        data,
        np.int32([3]),
        np.int32([[0, 1, 2]]),
        return_indices=False,
        invalid_to_bottom=True,
        **columns,
    )
    assert out[0].tolist() == [data[0, 1].tolist(), data[0, 0].tolist(), [-1] * 5]


def test_cumsum_of_uint8_widens(api):
    assert api.cumsum(np.uint8([200, 100, 50])).tolist() == [200, 300, 350]


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH, STATIC_ENABLED], ids=str)
def test_cumsum_of_float16_does_not_stall(api):
    assert api.cumsum(np.ones(4096, "float16"))[-1] == 4096
