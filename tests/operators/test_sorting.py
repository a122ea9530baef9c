"""topk and argsort."""

import numpy as np
import pytest
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH
from reference import assert_same

f32 = np.float32


def order(x, axis=-1, *, descending):
    """Stable in both directions, with NaN the largest."""
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def check_top(interface, x, k, axis=-1, *, largest=True):
    indices = order(x, axis, descending=largest).take(range(k), axis)
    expected = np.take_along_axis(x, indices, axis), indices
    assert_same(interface.topk(x, k, axis, largest=largest), expected, f"{x.shape} {k}")


def awkward(rng, shape):
    """Plain, tied, sorted either way, and with every special value."""
    plain = rng.standard_normal(shape, "float32")
    special = rng.choice(f32([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-40]), shape)
    yield from (plain, np.round(plain), np.sort(plain), -np.sort(plain), special)
    yield np.where(rng.random(shape) < 0.01, special, plain)


def test_argsort_is_stable(kernels, rng):
    for shape in ((3, 0), (0, 3), (2, 1), (5, 17), (2, 257), (1, 1300)):
        for x in awkward(rng, shape):
            assert_same(kernels.argsort(x, descending=True), order(x, descending=True))


def test_topk_on_each_instruction_set(kernels, rng):
    for shape in ((2, 5), (3, 33), (9, 1000), (0, 7)):
        for x in awkward(rng, shape):
            check_top(kernels, x, 5)


@pytest.mark.parametrize("largest", [True, False])
def test_any_k(largest, rng):
    for length, k in ((1, 1), (9, 0), (9, 9), (700, 1), (700, 300), (2100, 1100), (5000, 17)):
        for x in awkward(rng, (2, length)):
            check_top(ARRAYS, x, k, largest=largest)


@pytest.mark.large
def test_threads_share_a_long_line(rng):
    for x in awkward(rng, (1, 300_001)):
        check_top(ARRAYS, x, 300)
        assert_same(ARRAYS.argsort(x, descending=True), order(x, descending=True))


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint32", "int64", "uint64"])
def test_other_dtypes_to_the_ends_of_their_ranges(dtype, rng):
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    ends = np.array([limits.min, limits.max, 0], dtype)
    x = np.where(
        rng.random(600) < 0.1, rng.choice(ends, 600), rng.integers(99, size=600).astype(dtype)
    )
    for k in (7, 600):
        check_top(ARRAYS, x, k, largest=ends.itemsize != 8)


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH], ids=str)
def test_each_interface(api, rng):
    x = np.round(rng.standard_normal((2, 45, 3), "float32") * 3)
    check_top(api, x, 4, 1)
    assert_same(api.argsort(x, 0), order(x, 0, descending=False))


def test_a_bad_k_or_axis_is_named():
    x = np.ones((2, 5), f32)
    check_top(ARRAYS, x, 5)
    for k in (-1, 6, 2**40):
        with pytest.raises(ValueError, match=r"\bk\b"):
            ARRAYS.topk(x, k)
    with pytest.raises(ValueError, match="axis 2 is out of range"):
        ARRAYS.argsort(x, 2)
