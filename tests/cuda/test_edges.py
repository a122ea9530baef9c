"""Sizes either side of a warp, a block, a tile and a block squared."""

import inputs
import numpy as np
import pytest
import reference
from interfaces import ARRAYS
from reference import assert_same

f32 = np.float32


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


@pytest.mark.parametrize("axis", [0, 1])
def test_cumsum(axis, rng):
    # The last is where a tile's number gets a second digit.
    for n in (0, 1, *around(32, 128, 256, 4096, 128**2, 256**2, 32 * 4096)):
        for others in (1, 33) if n < 5000 else (1,):
            x = rng.integers(-99, 99, (n, others) if axis == 0 else (others, n), dtype="int32")
            assert_same(ARRAYS.cumsum(x, axis), x.cumsum(axis), x.shape)


def test_get_valid_counts(rng):
    for n in (0, 1, *around(32, 256, 1024, 32 * 1024, 256**2)):
        data = rng.normal(size=(2, n, 6)).astype(f32)
        assert_same(ARRAYS.get_valid_counts(data, 0.3), reference.get_valid_counts(data, 0.3), n)


@pytest.mark.parametrize("arrange", [inputs.clustered, inputs.chain])
def test_nms(arrange, rng):
    for n in (0, 1, *around(32, 512, 2 * 448, 2048)):
        boxes, scores = arrange(rng, n).astype(f32), inputs.scores(rng, n)
        assert_same(ARRAYS.nms(boxes, scores, 0.5), reference.greedy(boxes, scores, 0.5), n)


@pytest.mark.parametrize("n", around(512**2))
def test_nms_of_a_block_squared(n, rng, device):
    boxes, scores = inputs.clustered(rng, n).astype(f32), rng.random(n, dtype=f32)
    bar = 0.99 if device.name == "emulator" else 0.7
    scores[-1] = 1
    kept = ARRAYS.nms(boxes, scores, 0.5, score_threshold=bar)
    assert_same(kept, reference.nms(boxes, scores, 0.5, bar))


@pytest.mark.large
def test_scans_whose_tiles_have_three_digits(rng):
    x = rng.integers(9, size=32**2 * 4096 * 3 + 5, dtype="int32")
    assert_same(ARRAYS.cumsum(x), x.cumsum())
    x = x.astype("float64") / 7
    assert_same(ARRAYS.cumsum(x), ARRAYS.cumsum(x), "floats are grouped alike on every run")
