"""ONNX's RoiAlign, which has a kernel on each target."""

import devices
import numpy as np
import onnxruntime
import pytest
from interfaces import run_module
from models import assert_close, parse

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
