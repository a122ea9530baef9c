"""resize and letterbox."""

import numpy as np
import pytest
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH
from models import assert_close, of_node

f32 = np.float32


def resized(x, size, coordinates="half_pixel", **options):
    """Of NCHW images, in float32."""
    sizes, options = np.int64([*x.shape[:2], *size]), {"mode": "linear"} | options
    return of_node(
        "Resize", f32(x), None, None, sizes, coordinate_transformation_mode=coordinates, **options
    )


def to_layout(x, layout):
    return x.transpose(0, 2, 3, 1).copy() if layout == "NHWC" else x


SIZES = [((9, 50), (20, 77)), ((30, 61), (7, 17)), ((1, 1), (2, 3)), ((5, 40), (1, 1))]


def test_any_channels(kernels, rng):
    for channels, (given, size) in zip((1, 3, 4, 11, 2, 1), SIZES[:2] * 2 + SIZES[2:], strict=True):
        x = f32(rng.normal(size=(2, channels, *given)))
        result = kernels.resize(to_layout(x, "NHWC"), size, layout="NHWC")
        assert_close([result], [to_layout(resized(x, size), "NHWC")], 1e-5)


@pytest.mark.parametrize(
    ("layouts", "options"),
    [
        (("NCHW", "NCHW"), {"mode": "cubic", "antialias": True, "cubic_coeff_a": -0.5}),
        (("NCHW", "NHWC"), {"antialias": True, "exclude_outside": True}),
        (("NHWC", "NCHW"), {"mode": "cubic", "coordinates": "align_corners"}),
        (("NCHW", "NCHW"), {"mode": "nearest", "coordinates": "pytorch_half_pixel"}),
        (
            ("NCHW", "NCHW"),
            {"mode": "nearest", "coordinates": "asymmetric", "nearest_mode": "floor"},
        ),
    ],
)
def test_like_onnx(layouts, options, rng):
    for channels, (given, size) in zip((3, 5, 1, 3), SIZES, strict=True):
        x = f32(rng.normal(size=(1, channels, *given)))
        result = ARRAYS.resize(
            to_layout(x, layouts[0]), size, layout=layouts[0], out_layout=layouts[1], **options
        )
        assert_close([result], [to_layout(resized(x, size, **options), layouts[1])], 2e-5)


def test_a_nan_reaches_only_the_results_that_weigh_it(rng):
    x = f32(rng.normal(size=(1, 6, 20, 1)))
    x[0, 2, 3], x[0, 4, 9] = np.nan, np.inf
    assert_close([ARRAYS.resize(x, (6, 20), layout="NHWC")], [x])


def letterboxed(x, size, fill):
    """As the YOLO family works it out."""
    ratio = min(size[0] / x.shape[2], size[1] / x.shape[3])
    inner = [max(round(side * ratio), 1) for side in x.shape[2:]]
    margins = [
        (round((n - m) / 2 - 0.1), round((n - m) / 2 + 0.1))
        for n, m in zip(size, inner, strict=True)
    ]
    return np.pad(resized(x, inner), [(0, 0), (0, 0), *margins], constant_values=fill)


def test_a_letterbox_of_bytes(rng):
    for given, size in (
        ((27, 48), (32, 32)),
        ((50, 13), (21, 40)),
        ((1, 99), (8, 8)),
        ((9, 9), (18, 18)),
        ((40, 200), (9, 19)),  # so sparse that it is read in place
    ):
        x = rng.integers(256, size=(1, 3, *given), dtype="uint8")
        result = ARRAYS.letterbox(to_layout(x, "NHWC")[0], size)
        assert result.dtype == "uint8"
        assert abs(result - to_layout(letterboxed(x, size, 114), "NHWC")[0]).max() <= 0.501


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH], ids=str)
def test_each_interface(api, rng):
    x, mean = rng.integers(256, size=(2, 3, 27, 48), dtype="uint8"), (120, 110, 100)
    result = api.letterbox(to_layout(x, "NHWC"), 33, fill=7, out_layout="NCHW", mean=mean, std=58)
    assert_close([result], [(letterboxed(x, (33, 33), 7) - f32(mean).reshape(3, 1, 1)) / 58], 1e-5)
    assert_close([api.resize(f32(x), (9, 60), layout="NCHW")], [resized(x, (9, 60))], 1e-5)


@pytest.mark.large
def test_a_frame_on_threads(rng):
    x = rng.integers(256, size=(1, 3, 360, 641), dtype="uint8")
    result = ARRAYS.letterbox(
        to_layout(x, "NHWC"), 320, fill=7, out_layout="NCHW", mean=(120, 110, 100), std=58
    )
    assert_close(
        [result * 58 + f32([120, 110, 100]).reshape(3, 1, 1)], [letterboxed(x, (320, 320), 7)], 1e-4
    )
