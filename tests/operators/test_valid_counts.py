import numpy as np
import pytest
import reference
from interfaces import ARRAYS, ENABLED, STATIC_ENABLED, STATIC_TE, STOCK
from reference import assert_same

# Either side of a vector and a chunk, then enough for threads, by chunk and by image.
SHAPES = [
    (0, 5),
    (2, 0),
    (1, 1),
    (3, 15),
    (1, 16),
    (2, 17),
    (1, 1024),
    (2, 1025),
    (2, 30_001),
    (50, 3_000),
]


def rows(rng, *shape, dtype="float32"):
    data = rng.normal(size=shape).astype(dtype)
    data[rng.random(shape) < 0.02] = np.nan
    return data


def test_equals_numpy(kernels, rng):
    for shape in SHAPES:
        for threshold in np.float32([-np.inf, 0, 2, np.inf]):
            data = rows(rng, *shape, 6)
            assert_same(
                kernels.get_valid_counts(data, threshold),
                reference.get_valid_counts(data, threshold),
            )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_each_interface_and_precision(api, dtype, rng):
    data = rows(rng, 2, 9_000, 5, dtype=dtype)
    data[0, :9, 4] = 0.3  # in float16, just above the threshold
    assert_same(
        api.get_valid_counts(data, 0.3, -1, 4), reference.get_valid_counts(data, 0.3, -1, 4)
    )


@pytest.mark.large
def test_padding_too_large_for_the_cache(rng):
    data = rows(rng, 11, 100_003, 6)
    assert_same(ARRAYS.get_valid_counts(data, 1), reference.get_valid_counts(data, 1))


@pytest.mark.parametrize("columns", [1, 2, 8, 9, 85])
def test_widths(columns, rng):
    data, args = rows(rng, 2, 700, columns), (0.1, columns - 1, columns // 2)
    expected = reference.get_valid_counts(data, *args)
    assert_same(ARRAYS.get_valid_counts(data, *args), expected)
    assert_same(STATIC_TE.get_valid_counts(data, *args), expected)


@pytest.mark.parametrize("enabled", [ENABLED, STATIC_ENABLED], ids=str)
def test_tvms_operator_equals_stock(enabled, rng):
    data = rows(rng, 3, 1000, 6)
    data[:, ::7, 1] = 0.25
    assert_same(enabled.get_valid_counts(data, 0.25), STOCK.get_valid_counts(data, 0.25))
