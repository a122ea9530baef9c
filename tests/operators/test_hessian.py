import numpy as np
import pytest
import reference
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH, STATIC_TE
from reference import assert_hessian

SAME = {"kernel_size": (3, 3), "padding": (1, 1, 1, 1)}
SAME_NHWC = SAME | {"layout": "NHWC"}
LAYERS = [
    SAME,
    {"kernel_size": (1, 1)},
    {"kernel_size": (1, 1), "stride": (2, 2)},
    {"kernel_size": (3, 3), "stride": (2, 1), "padding": (0, 0, 1, 1)},
    {"kernel_size": (2, 3), "dilation": (3, 2), "padding": (5, 0, 1, 2)},
    {"kernel_size": (1, 5), "groups": 2},
    {"kernel_size": (3, 3), "padding": (1, 2, 1, 0), "groups": 34},
]


def activations(rng, *shape, dtype="float32"):
    return np.maximum(rng.standard_normal(shape), 0).astype(dtype)


def test_sizes_around_the_tiles(kernels, rng):
    narrow = (0, 5), (1, 1), (3, 0), (7, 15), (257, 17), (600, 49), (40, 64), (1100, 8)
    for rows, width in (*narrow, (33, 130), (70, 196), (5, 257)):
        x = activations(rng, rows, width)
        result = kernels.hessian(x)
        assert result.dtype == "float32"
        assert_hessian(result, reference.hessian(x) if width else np.zeros((0, 0)))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-6), ("float64", 1e-15)])
def test_other_precisions(dtype, tolerance, rng):
    x = activations(rng, 2, 9, 16, 21, dtype=dtype)
    assert_hessian(ARRAYS.hessian(x), reference.hessian(x), tolerance)
    assert_hessian(
        ARRAYS.conv2d_hessian(x, **SAME_NHWC), reference.conv2d_hessian(x, **SAME), tolerance
    )


@pytest.mark.parametrize("layer", LAYERS, ids=str)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_layers(layer, layout, rng):
    for shape in ((0, 5, 5, 34), (1, 2, 5, 34), (2, 13, 14, 34)):
        x = activations(rng, *shape)
        given = x if layout == "NHWC" else x.transpose(0, 3, 1, 2).copy()
        result = ARRAYS.conv2d_hessian(given, **layer, layout=layout)
        assert_hessian(result, reference.conv2d_hessian(x, **layer))


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_TE, STATIC_GRAPH], ids=str)
def test_each_interface(api, rng):
    x = activations(rng, 3, 10, 9, 32)
    assert_hessian(api.hessian(x), reference.hessian(x))
    assert_hessian(
        api.conv2d_hessian(x, **SAME_NHWC, groups=2), reference.conv2d_hessian(x, **SAME, groups=2)
    )


def test_each_instruction_set(kernels, rng):
    for shape in ((1, 1, 1, 3), (2, 12, 11, 17)):
        x = activations(rng, *shape)
        assert_hessian(kernels.conv2d_hessian(x, **SAME_NHWC), reference.conv2d_hessian(x, **SAME))


def test_a_nan_stays_in_its_row_and_column(rng):
    x = activations(rng, 50, 20)
    x[3, 18] = np.nan
    np.testing.assert_array_equal(np.isnan(ARRAYS.hessian(x)), np.isnan(reference.hessian(x)))


@pytest.mark.large
def test_large_layers(rng):
    for shape in ((700, 1100), (40_000, 530), (100_000, 40)):
        x = activations(rng, *shape)
        assert_hessian(ARRAYS.hessian(x), reference.hessian(x))
    for shape in ((8, 7, 7, 200), (4, 100, 100, 16)):
        x = activations(rng, *shape)
        assert_hessian(ARRAYS.conv2d_hessian(x, **SAME_NHWC), reference.conv2d_hessian(x, **SAME))


@pytest.mark.large
def test_a_long_sum_does_not_drift():
    x = np.full((20_000_000, 2), 0.1, "float32")
    assert_hessian(ARRAYS.hessian(x), reference.hessian(x[:1]), 1e-5)


def test_no_sum_overflows_if_the_result_fits(rng):
    x = activations(rng, 1, 32, 32, 16) * np.float32(4e18)
    assert_hessian(ARRAYS.hessian(x), reference.hessian(x))
    assert_hessian(ARRAYS.conv2d_hessian(x, **SAME_NHWC), reference.conv2d_hessian(x, **SAME))
