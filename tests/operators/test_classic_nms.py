import math

import inputs
import numpy as np
import pytest
import reference
from interfaces import ARRAYS, STATIC_ENABLED, STOCK, TE
from reference import assert_same

f32, i64 = np.float32, np.int64
ROWS = {"return_indices": False}


def expected_rows(rows, limit, iou, top_k, sigma=0, bar=0):
    """The kept rows' numbers, their ranks and their final scores, by the documented rules."""
    order = np.argsort(-rows[:, 1], kind="stable")[: top_k if top_k > 0 else None]
    scores = {i: rows[i, 1] for i in sorted(order) if not sigma or rows[i, 1] > bar}
    kept = {}
    while scores and len(kept) != limit:
        best = max(scores, key=scores.get)
        kept[best] = scores.pop(best)
        overlaps = reference.ious(best, rows[:, 2:])
        for i in np.flatnonzero((rows[:, 0] == rows[best, 0]) & ((overlaps > 0) | (iou <= 0))):
            if i in scores and sigma:
                scores[i] *= f32(math.exp(f32(-0.5 / float(sigma)) * overlaps[i] * overlaps[i]))
            if i in scores and (overlaps[i] >= f32(iou) or (sigma and scores[i] <= bar)):
                del scores[i]
    return list(kept), [np.flatnonzero(order == i)[0] for i in kept], list(kept.values())


def random_calls(rng, interface):
    for n in inputs.sizes_for(interface)[:-1]:
        arrange = rng.choice([inputs.clustered, inputs.integer_grid, inputs.mixed_sizes])
        data, counts, indices = inputs.rows(rng, 2, n, arrange=arrange)
        data[..., 1] = inputs.scores(rng, 2, n)
        counts[1] = rng.integers(n + 1)
        limit, top_k = (i64(rng.choice([-1, -1, 5, n // 2 + 1])) for _ in range(2))
        yield data, counts, indices * 3 + 1000, limit, f32(rng.choice([0, 0.1, 0.5, 1])), top_k


def test_dropped_rows_are_blanked_in_place(kernels, rng):
    for data, counts, indices, limit, iou, top_k in random_calls(rng, kernels):
        out = kernels.non_max_suppression(data, counts, indices, limit, iou, top_k=top_k, **ROWS)
        expected = np.full_like(data, -1)
        for image, count in enumerate(counts):
            kept, ranks, _ = expected_rows(data[image, :count], limit, iou, top_k)
            expected[image, ranks] = data[image, kept]
        assert_same(out, expected, (data.shape, limit, iou, top_k))


def test_indices(api, rng):
    for data, counts, indices, limit, iou, top_k in random_calls(rng, api):
        out, total = api.non_max_suppression(data, counts, indices, limit, iou, top_k=top_k)
        for image, count in enumerate(counts):
            kept, _, _ = expected_rows(data[image, :count], limit, iou, top_k)
            assert total[image].tolist() == [len(kept)]
            assert out[image].tolist() == [
                *indices[image, kept],
                *[-1] * (data.shape[1] - len(kept)),
            ]


def test_soft(kernels, rng):
    for data, counts, indices, limit, iou, top_k in random_calls(rng, kernels):
        if data[0, 0, 2] % 1 == 0:  # on a grid, decayed scores would tie to within rounding
            data[..., 1] = rng.random(data.shape[:2])
        sigma, bar = f32(rng.choice([0.1, 0.5])), f32(rng.choice([0.05, 0.3]))
        out, chosen, total = kernels.non_max_suppression(
            data,
            counts,
            indices,
            limit,
            iou,
            top_k=top_k,
            soft_nms_sigma=sigma,
            score_threshold=bar,
        )
        for image, count in enumerate(counts):
            kept, _, scores = expected_rows(data[image, :count], limit, iou, top_k, sigma, bar)
            assert chosen[image, : total[image, 0]].tolist() == indices[image, kept].tolist()
            expected = np.full_like(data[image], -1)
            expected[: len(kept)] = data[image, kept]
            expected[: len(kept), 1] = scores
            np.testing.assert_allclose(out[image], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_output_size": 12, "force_suppress": True, "top_k": 70},
        {"iou_threshold": 0.0, **ROWS},
        {"top_k": 90, "max_output_size": 25, **ROWS},
        {"invalid_to_bottom": True, "iou_threshold": 1.0, **ROWS},
        {"id_index": -1, "score_index": 5, "coord_start": 1, "iou_threshold": 0.25},
    ],
    ids=str,
)
def test_tvms_operator_equals_stock(options, rng):
    data, counts, indices = inputs.rows(rng, 2, 150, arrange=inputs.integer_grid)
    data[..., 0] -= 1  # Relay treats a negative class in its own way
    data[..., 1] = rng.integers(1, 30, (2, 150)) / 30
    if "coord_start" in options:
        data = np.ascontiguousarray(data[..., [0, 2, 3, 4, 5, 1]])
    counts[1] = 100
    args = data, counts, np.ascontiguousarray(indices[:, ::-1])
    actual = STATIC_ENABLED.non_max_suppression(*args, **options)
    assert_same(actual, STOCK.non_max_suppression(*args, **options))


def test_valid_count_is_clamped(rng):
    data, _, indices = inputs.rows(rng, 4, 50)
    wild, tame = np.array([-5, -(2**62), 51, 2**62]), np.array([0, 0, 50, 50])
    assert_same(
        ARRAYS.non_max_suppression(data, wild, indices),
        ARRAYS.non_max_suppression(data, tame, indices),
    )
    assert_same(
        TE.non_max_suppression(data, np.full(4, 2**63, "uint64"), indices, np.uint64(2**63)),
        ARRAYS.non_max_suppression(data, np.full(4, 50), indices),
    )


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_precisions(dtype, rng):
    data, *rest = inputs.rows(rng, 1, 600, arrange=inputs.integer_grid)
    data = data.astype("float16")
    expected = ARRAYS.non_max_suppression(data.astype(f32), *rest, **ROWS)
    assert_same(
        ARRAYS.non_max_suppression(data.astype(dtype), *rest, **ROWS), expected.astype(dtype)
    )
