"""roi_align, by itself and as ONNX's RoiAlign."""

import devices
import numpy as np
import onnxruntime
import pytest
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH, run_module
from models import assert_close, of_node, parse

import tvm_vision_ops as tvo

f32 = np.float32


def build(channels, options):
    signature = f"(float[2,{channels},h,w] x, float[n,4] boxes, int64[n] images) => (float[] y)"
    node = f"y = RoiAlign<output_height=3, output_width=2, {options}>(x, boxes, images)"
    model = parse(signature, node)
    return model, run_module(tvo.from_onnx(model), devices.current.target)


@pytest.mark.parametrize(
    ("channels", "options"),
    [(3, 'mode="max", sampling_ratio=2'), (147, "spatial_scale=0.5")],
)
def test_like_onnxruntime(channels, options, rng):
    model, run = build(channels, options)
    corners = rng.uniform(-9, 20, (12, 2))
    boxes = f32(np.hstack([corners, corners + rng.uniform(0, 6, (12, 2)) ** 2]))
    boxes[0] = -300, -200, 400, 500
    inputs = f32(rng.normal(size=(2, channels, 7, 9))), boxes, rng.integers(2, size=12)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = session.run(None, dict(zip(("x", "boxes", "images"), inputs, strict=True)))
    assert_close(run(*inputs), expected, 1e-5)


def test_bad_boxes_harm_no_other_and_a_bad_image_is_an_error():
    _, run = build(1, "sampling_ratio=0")
    boxes = f32([[0, 0, 4, 4], [np.nan] * 4, [0, 0, np.inf, 1], [-1e9, -1e9, 1e9, 1e9]])
    x, images = np.ones((2, 1, 4, 4), f32), np.zeros(4, "int64")
    assert_close([run(x, boxes, images)[0].mean((1, 2, 3))], [f32([1, 0, 0, 0])])
    assert run(x, boxes[:0], images[:0])[0].shape == (0, 1, 3, 2)
    with pytest.raises((IndexError, RuntimeError), match="batch_indices"):
        run(x, boxes, images + 2)


def scene(rng, channels, count=9, shape=(11, 13), dtype="float32"):
    corners = rng.uniform(-9, 20, (count, 2))
    rois = [rng.integers(3, size=(count, 1)), corners, corners + rng.uniform(0, 6, (count, 2)) ** 2]
    return rng.normal(size=(3, channels, *shape)).astype(dtype), f32(np.hstack(rois))


def check(interface, x, rois, size, ratio=-1, aligned=False, mode="avg", layout="NCHW"):
    options = {"spatial_scale": 0.5, "sampling_ratio": max(ratio, 0), "mode": mode}
    coordinates = "half_pixel" if aligned else "output_half_pixel"
    given = {"output_height": size[0], "output_width": size[1], **options}
    inputs = f32(x), rois[:, 1:].copy(), np.int64(rois[:, 0])
    expected = of_node("RoiAlign", *inputs, coordinate_transformation_mode=coordinates, **given)
    if layout == "NHWC":
        x, expected = x.transpose(0, 2, 3, 1).copy(), expected.transpose(0, 2, 3, 1)
    result = interface.roi_align(x, rois, size, aligned=aligned, layout=layout, **options)
    assert_close([result], [expected.astype(x.dtype)], max(np.finfo(x.dtype).eps, 2e-5))


def test_blocks_of_channels_and_their_remainders(kernels, rng):
    for channels, count, shape in (
        (1, 9, (1, 3)),
        (9, 1, (11, 13)),
        (70, 9, (8, 8)),
        (131, 4, (3, 30)),
    ):
        check(kernels, *scene(rng, channels, count, shape), (3, 7), aligned=True)


@pytest.mark.parametrize(
    ("dtype", "size", "ratio", "mode", "layout"),
    [
        ("float32", (1, 2), 0, "max", "NCHW"),
        ("float16", (7, 7), 2, "avg", "NCHW"),
        ("float64", (2, 2), 3, "avg", "NHWC"),
    ],
)
def test_options(dtype, size, ratio, mode, layout, rng):
    check(ARRAYS, *scene(rng, 37, dtype=dtype), size, ratio, False, mode, layout)


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH], ids=str)
def test_each_interface(api, rng):
    check(api, *scene(rng, 10), (3, 7), aligned=True)


@pytest.mark.large
def test_threads_share_blocks_or_boxes(rng):
    for channels in (20, 96):
        x, rois = scene(rng, channels, 400, (40, 50))
        check(ARRAYS, x, rois * f32([0, 3, 3, 3, 3]), (3, 7), aligned=True)


def test_bad_rois(rng):
    x, rois = scene(rng, 3)
    call = lambda rois: ARRAYS.roi_align(x, rois, (3, 7), spatial_scale=0.5, aligned=True)  # noqa: E731
    sound, bad = call(rois), rois.copy()
    bad[:4, 1:] = [[np.nan] * 4, [0, 0, np.inf, 1], [-1e30, 0, 1e30, 5], [9, 9, 2, 2]]
    assert_close([call(bad)], [sound * (np.arange(9) >= 4).reshape(-1, 1, 1, 1)])
    assert call(rois[:0]).shape == (0, 3, 3, 7)
    for image in (3, -1, np.nan, 1e30):
        bad[8, 0] = image
        with pytest.raises((IndexError, RuntimeError), match="image index"):
            call(bad)
    with pytest.raises(ValueError, match="5 columns"):
        call(rois[:, 1:].copy())
