import devices
import inputs
import numpy as np
import pytest
from interfaces import ARRAYS, ENABLED, STATIC_ENABLED, STATIC_GRAPH, STOCK
from reference import assert_same


def expected(name, x, axis, dtype=None, exclusive=False, reverse=False):
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    with np.errstate(all="ignore"):
        result = getattr(np, name)(np.flip(x, axis) if reverse else x, axis, dtype=dtype)
    if exclusive and result.size:
        result = np.roll(result, 1, axis)
        np.moveaxis(result, axis, 0)[0] = name == "cumprod"
    return np.flip(result, axis) if reverse else result


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("name", "options"),
    [("cumsum", {}), ("cumprod", {"dtype": "int32", "exclusive": True, "reverse": True})],
)
def test_integers_equal_numpy(kernels, name, options, axis, rng):
    for shape in inputs.SCAN_SHAPES:
        x = rng.integers(-(2**31), 2**31, shape, dtype="int32") | 1
        assert_same(
            getattr(kernels, name)(x, axis, **options), expected(name, x, axis, **options), shape
        )


@pytest.mark.parametrize("options", [{}, {"exclusive": True, "reverse": True}], ids=str)
def test_many_small_planes(kernels, options, rng):
    for plane in [(n,) for n in range(1, 11)] + [(5, n) for n in (1, 2, 3, 4, 5, 16, 37)]:
        x = rng.integers(99, size=(67, *plane), dtype="int32")
        assert_same(kernels.cumsum(x, 1, **options), expected("cumsum", x, 1, **options), plane)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_each_interface_and_axis(api, axis, rng):
    x, options = (
        rng.integers(99, size=(3, 4_000, 5)),
        {"exclusive": axis == 0, "reverse": axis == 1},
    )
    assert_same(api.cumsum(x, axis, **options), expected("cumsum", x, axis, **options))


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        ("bool", None),
        ("int8", "int8"),
        ("uint16", None),
        ("int64", "int16"),
        ("int16", "float64"),
        ("float32", "int32"),
    ],
)
def test_dtypes_follow_numpy(given, dtype, rng):
    x = (rng.integers(100, size=(40, 50)) * (rng.random((40, 50)) < 0.7) * 1.25).astype(given)
    assert_same(ARRAYS.cumsum(x, 1, dtype=dtype), x.cumsum(1, dtype=dtype))
    assert_same(STATIC_GRAPH.cumsum(x, 0, dtype=dtype), x.cumsum(0, dtype=dtype))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_floats_are_as_close_as_numpys(name, dtype, axis, rng):
    for shape in [(50, 50), (1, 70_001), (9_001, 5), (300, 300)]:
        x = (
            rng.normal(0.1, 1, shape) if name == "cumsum" else np.exp(rng.normal(0, 0.003, shape))
        ).astype(dtype)
        exact = expected(name, x, axis, "longdouble")
        ours, numpys = (
            abs(y - exact) for y in (getattr(ARRAYS, name)(x, axis), expected(name, x, axis))
        )
        if dtype == "float64":  # no wider type to run in, so only the bound on rounding holds
            assert (ours <= x.shape[axis] * 2.0**-52 * expected(name, abs(x), axis)).all()
        else:
            assert ours.max() <= numpys.max()


@pytest.mark.parametrize("length", [40, 70_001])
@pytest.mark.parametrize(
    "start",
    [[0, 1e200, 1e200], [1e-300, 1e200, 1e200], [1e300, 1e-200, 1e-200], [1e200, 1e200, 1e-300]],
    ids=str,
)
def test_products_overflow_only_where_numpys_do(kernels, start, length):
    for gap in (1, length // 3):
        x = np.ones(length)
        x[[0, gap + 8, gap + 9]] = start
        np.testing.assert_allclose(kernels.cumprod(x), expected("cumprod", x, 0), rtol=1e-14)


def test_nan_and_infinity_reach_only_later_sums():
    x = np.ones((2, 50_000), "float32")
    x[0, 30_003], x[1, 5], x[1, 40_000] = np.nan, np.inf, -np.inf
    assert_same(ARRAYS.cumsum(x, 1), expected("cumsum", x, 1))


def test_a_scalar():
    assert_same(ARRAYS.cumsum(np.array(3.0)), np.array([3.0]))


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
@pytest.mark.parametrize(
    ("enabled", "options"),
    [
        (STATIC_ENABLED, {"exclusive": False}),
        (ENABLED, {"exclusive": True}),
        (ENABLED, {"axis": 0, "exclusive": True}),
        (ENABLED, {"axis": -1, "dtype": "int32", "exclusive": False}),
    ],
    ids=str,
)
def test_tvms_operator_keeps_its_dtype_rule(enabled, name, options, rng):
    x = rng.integers(256, size=(30, 40), dtype="uint8") | 1
    assert_same(getattr(enabled, name)(x, **options), getattr(STOCK, name)(x, **options))


def test_any_byte_but_zero_is_true():
    flags = np.uint8([255, 0, 2] * 3000).view(bool)
    for shape, axis in ((-1,), 0), ((-1, 3), 1), ((-1, 3), 0):
        x = flags.reshape(shape)
        assert_same(ARRAYS.cumsum(x, axis), np.cumsum(x.view("uint8") > 0, axis))


@pytest.mark.skipif(devices.current.name != "cpu", reason="a GPU's groups may overflow")
@pytest.mark.parametrize("reverse", [False, True])
def test_a_sum_overflows_only_where_the_running_one_does(reverse):
    for count in (4, 1 << 17):
        x = np.zeros((count, 2))
        x[[0, -1], 0] = -1e308
        x[count * 2 // 5 :][:2, 0] = 1e308
        for given in (x, x[:, 0].copy()):
            wanted = expected("cumsum", given, 0, reverse=reverse)
            assert np.isfinite(wanted).all()
            assert_same(ARRAYS.cumsum(given, 0, reverse=reverse), wanted)
