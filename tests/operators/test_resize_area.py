import numpy as np
import pytest
import reference
import tvm
from interfaces import ARRAYS, ENABLED, PUBLIC, STATIC_ENABLED, STATIC_GRAPH, STATIC_TE, build_graph
from reference import assert_same

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

f32 = np.float32
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# (height, width) -> (height, width)
RESIZES = [
    ((1, 1), (1, 1)),
    ((1, 1), (3, 70)),
    ((6, 134), (3, 67)),  # halved
    ((9, 384), (3, 128)),
    ((9, 1200), (6, 800)),  # several tiles
    ((37, 101), (11, 47)),
    ((7, 23), (16, 97)),
    ((21, 30), (8, 71)),
    ((5, 200), (5, 200)),
    ((263, 40), (2, 9)),  # sums of uint8 pass 16 bits, and sums of floats are long
    ((259, 257), (3, 2)),  # sums of uint16 pass 32 bits
    ((3, 1501), (2, 1)),  # a window is wider than a tile
]


def images(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x[-1:] = np.where(rng.random(shape[1:]) < 0.97, limits.max, x[-1:])  # the largest sums
    return x


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype and actual.shape == expected.shape
    tolerance = {"float16": 5e-4, "float32": 2e-6, "float64": 1e-14}.get(dtype, 0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def planar(x):
    return np.ascontiguousarray(np.moveaxis(x, -1, -3))


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ([0, 10, 20, 30, 40], {}, [4, 20, 36]),
        ([0, 10, 20, 30, 40], {}, [8, 32]),
        ([0, 10, 20], {}, [0, 20 / 3, 40 / 3, 20]),
        ([0, 10, 20, 30, 40], {"align_corners": True}, [5, 25, 40]),
        ([0, 10, 20, 30, 40], {"align_corners": True}, [15, 40]),
        ([0, 10, 20], {"align_corners": True}, [0, 5, 10, 20]),
        ([0, 10, 20, 30, 40], {"mode": "adaptive"}, [5, 20, 35]),
        ([0, 10, 20, 30, 40], {"mode": "adaptive"}, [10, 30]),
        ([0, 10, 20], {"mode": "adaptive"}, [0, 5, 15, 20]),
    ],
)
def test_the_answers_of_tensorflow_and_torch(row, options, expected):
    resized = ARRAYS.resize_area(f32([row]), (2, len(expected)), **options)
    np.testing.assert_allclose(resized, [expected] * 2, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float16", "float32", "float64"])
def test_every_dtype_ratio_and_channel_count(dtype, rng):
    for given, size in RESIZES:
        for channels in (1, 3, 4) if dtype == "uint8" else (3,):
            x = images(rng, (2, *given, channels), dtype)
            assert_close(ARRAYS.resize_area(x, size), reference.resize_area(x, size), dtype)
    for channels in (2, 5, 16, 17, 70, 1100):
        x = images(rng, (2, 3, 7, channels), dtype)
        for size in ((2, 3), (4, 16)):
            assert_close(ARRAYS.resize_area(x, size), reference.resize_area(x, size), dtype)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("options", [{"align_corners": True}, {"mode": "adaptive"}], ids=str)
def test_other_windows(dtype, options, rng):
    for given, size in RESIZES:
        x = images(rng, (2, *given, 3), dtype)
        expected = reference.resize_area(x, size, **options)
        assert_close(ARRAYS.resize_area(x, size, **options), expected, dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_every_instruction_set(kernels, dtype, rng):
    for given in ((6, 134), (7, 99), (2, 30), (263, 400)):
        for channels in (1, 3, 4):
            x = images(rng, (2, *given, channels), dtype)
            assert_close(kernels.resize_area(x, (3, 67)), reference.resize_area(x, (3, 67)), dtype)


def test_random_sizes(rng):
    for _ in range(60):
        height, width, *size = np.exp(rng.uniform(0, [4, 6, 3, 6])).astype(int).tolist()
        x = images(rng, (2, height, width, rng.integers(1, 6)), "uint8")
        assert_same(ARRAYS.resize_area(x, size), reference.resize_area(x, size))


@pytest.mark.parametrize("source", ["NHWC", "NCHW"])
@pytest.mark.parametrize("target", ["NHWC", "NCHW"])
def test_layouts(source, target, rng):
    for given, size in RESIZES[1:7]:
        for channels in (1, 2, 3, 4):
            x = images(rng, (2, *given, channels), "uint8")
            expected = reference.resize_area(x, size)
            x = planar(x) if source == "NCHW" else x
            resized = ARRAYS.resize_area(x, size, layout=source, out_layout=target)
            assert_same(resized, planar(expected) if target == "NCHW" else expected)


def test_single_images(rng):
    x = images(rng, (1, 20, 90, 3), "uint8")
    (image,), (expected,) = x, reference.resize_area(x, (7, 33))
    assert_same(ARRAYS.resize_area(image, (7, 33)), expected)
    assert_same(ARRAYS.resize_area(planar(image), (7, 33), layout="CHW"), planar(expected))
    assert_same(ARRAYS.resize_area(image[..., 0], (7, 33)), expected[..., 0])


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_TE, STATIC_GRAPH], ids=str)
def test_a_frame_becomes_a_networks_input(api, rng):
    for shape in ((2, 30, 100, 3), (1, 9, 20, 3), (0, 4, 4, 3)):
        x = images(rng, shape, "uint8")
        resized = api.resize_area(x, (12, 35), out_layout="NCHW", mean=MEAN, std=STD)
        expected = (reference.resize_area(x.astype(float), (12, 35)) - MEAN) / STD
        assert_close(resized, planar(expected), "float32")


def test_planes_are_normalised_each_by_its_own(rng):
    x = images(rng, (2, 9, 100, 3), "float32")
    resized = ARRAYS.resize_area(planar(x), (4, 70), layout="NCHW", mean=[0.1, 0.5, 0.9], std=2)
    assert_close(
        resized, planar(reference.resize_area(x, (4, 70)) - [0.1, 0.5, 0.9]) / 2, "float32"
    )


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_integer_results_round_to_even_and_saturate(dtype):
    limits, row = np.iinfo(dtype), [0.5, 1.5, 2.5, -0.5, 254.49, np.nan, -1e10, 1e10, np.inf]
    resized = ARRAYS.resize_area(f32([row * 9]), (1, 81), out_dtype=dtype)
    assert resized.tolist() == [[0, 2, 2, 0, 254, 0, limits.min, limits.max, limits.max] * 9]
    narrowed = ARRAYS.resize_area(np.int32([[-9, 2, 1, 4, 300, 300]]), (1, 3), out_dtype=dtype)
    assert narrowed.tolist() == [[max(-4, limits.min), 2, min(300, limits.max)]]


@pytest.mark.parametrize("out_dtype", ["uint16", "float32", "float64"])
def test_a_constant_image_stays_constant(out_dtype):
    for given, size in RESIZES:
        x = np.broadcast_to(np.uint16([1, 199, 65535]), (*given, 3))
        assert (ARRAYS.resize_area(x, size, out_dtype=out_dtype) == x[0, 0]).all()


def test_nan_and_infinity_reach_only_the_results_that_cover_them(rng):
    for given, size in RESIZES:
        x = images(rng, (1, *given, 2), "float32") * f32(3e38)
        marks = rng.random(x.shape) < 0.3 * min(np.prod(size) / np.prod(given), 0.2)
        covered = reference.resize_area(marks.astype(float), size) > 0
        resized = ARRAYS.resize_area(np.where(marks, f32([np.nan, np.inf]), x), size)
        assert_same(np.isnan(resized[..., 0]), covered[..., 0])
        assert_same(np.isposinf(resized[..., 1]), covered[..., 1])


def test_a_constant_is_resized_while_the_graph_is_built(device, rng):
    image, level = images(rng, (1, 9, 70, 3), "uint8"), getattr(tvm, compat.GRAPH_LEVEL)

    def make(x):
        constant = level.const(image)
        return x + getattr(tvo, compat.GRAPH_LEVEL).resize_area(constant + constant, (4, 33))

    x = np.ones((1, 4, 33, 3), "uint8")
    (result,) = build_graph(make, [(x.shape, "uint8")], device.target)(x)
    assert_same(result, x + reference.resize_area(image * 2, (4, 33)))


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_a_hundred_megapixels_shrink_to_one(dtype):
    level = f32(0.1) if dtype == "float32" else np.iinfo(dtype).max
    x = np.full((1, 10_007, 10_009, 1), level, dtype)
    for size in ((1, 1), (3, 7)):
        assert (ARRAYS.resize_area(x, size) == level).all()


@pytest.mark.parametrize("graphs", [ENABLED, STATIC_ENABLED], ids=str)
def test_tvms_own_resize(graphs, rng):
    x = images(rng, (2, 11, 80, 3), "float32")
    resized = graphs.resize2d(planar(x), (4, 33), method="area")
    assert_close(resized, planar(reference.resize_area(x, (4, 33))), "float32")
    aligned = {"coordinate_transformation_mode": "align_corners", "out_dtype": "float32"}
    x = images(rng, x.shape, "uint8") % 2
    resized = graphs.resize2d(x, (4, 33), layout="NHWC", method="area", **aligned)
    assert_close(resized, reference.resize_area(x * 1.0, (4, 33), align_corners=True), "float32")
