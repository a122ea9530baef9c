"""A detector that takes a camera's frame, and gives boxes in its pixels."""

import inputs
import numpy as np
import onnx
import pytest
from interfaces import run_module
from models import parse

import tvm_vision_ops as tvo

SIZES = [(108, 192), (75, 31), (1, 1), (32, 48), (401, 640)]


def identity(shape, dtype="float"):
    return tvo.from_onnx(parse(f"({dtype}[{shape}] x) => ({dtype}[{shape}] y)", "y = Abs(x)"))


def detector(head):
    """It gives this head, whatever it sees."""
    body = "m = ReduceMax<keepdims=0>(x) z = Floor(m) y = Add(head, z)"
    model = parse("(float[1,3,32,48] x) => (float[?,?,?] y)", body)
    model.graph.initializer.append(onnx.numpy_helper.from_array(head, "head"))
    return tvo.from_onnx(model)


def frames(rng):
    """Of odd addresses too."""
    for size in SIZES:
        yield rng.integers(200, size=np.prod(size) * 3 + 1, dtype="uint8")[1:].reshape(*size, 3)


@pytest.mark.parametrize(
    ("shape", "layout", "options"),
    [
        ("1,3,32,48", "CHW", {}),
        ("n,32,48,3", "HWC", {"bgr": True, "fill": 7, "mean": [-1, -2, -3], "std": [2, 4, 8]}),
    ],
)
def test_the_input_is_the_letterbox(shape, layout, options, device, rng):
    module = tvo.prepend_letterbox(identity(shape), **options)
    is_host = device.name == "cpu"
    run = tvo.compile(module) if is_host else run_module(module, device.target, vm=True)
    rules = {"std": 255} | {key: options[key] for key in options.keys() - {"bgr"}}
    for frame in frames(rng):
        seen = frame[..., ::-1] if "bgr" in options else frame
        expected = tvo.letterbox(seen, (32, 48), layout="HWC", out_layout=layout, **rules)
        result = run(frame) if is_host else run(frame)[0]
        np.testing.assert_allclose(result, expected[None], rtol=1e-5, strict=True)


@pytest.mark.parametrize("layout", ["yolov8", "yolov8-obb"])
def test_boxes_come_in_the_frames_pixels(layout, device, rng):
    head = inputs.yolo_head(rng, "yolov8", 1, 30, 3)
    head[:, :4] *= 50 / head[:, :4].max()
    steps = [tvo.prepend_letterbox, lambda module: tvo.append_nms(module, layout)]
    first, second = steps if layout == "yolov8" else steps[::-1]
    run = run_module(second(first(detector(head))), device.target, vm=True)
    raw, *rest = tvo.yolo_nms(head, layout)
    count = rest[-1].item()
    assert 0 < count < 100
    for frame in frames(rng):
        sides, size = np.array(frame.shape[1::-1]), np.array([48, 32])
        gain, expected = (size / sides).min(), raw.copy()
        margins, found = (size - np.rint(sides * gain)) // 2, expected[0, :count]
        if layout == "yolov8":
            found[:] = np.clip((found - np.tile(margins, 2)) / gain, 0, np.tile(sides, 2))
        else:
            found[:, :4] = (found[:, :4] - [*margins, 0, 0]) / gain
        boxes, *others = run(frame)
        np.testing.assert_allclose(boxes, expected, rtol=1e-5, atol=1e-4, strict=True)
        np.testing.assert_equal(others, rest)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (["1,3,h,w"], {}, "fix its size"),
        (["2,3,8,8"], {}, "one colour image"),
        (["1,1,8,8"], {}, "one colour image"),
        (["1,3,8,8", "int32"], {}, "plain pixels"),
        (["1,3,8,8"], {"mean": [1, 2]}, "one number for each channel"),
        (["1,3,8,8"], {"mean": 0.5, "std": 0.25}, "in its units"),
        (["1,3,8,8"], {"fill": np.nan}, "fill must be finite"),
    ],
)
def test_what_cannot_take_a_frame(given, options, message):
    with pytest.raises(ValueError, match=message):
        tvo.prepend_letterbox(identity(*given), **options)


def test_neither_end_is_added_twice(rng):
    module = detector(inputs.yolo_head(rng, "yolov8", 1, 30, 3))
    module = tvo.append_nms(tvo.prepend_letterbox(module), "yolov8")
    with pytest.raises(ValueError, match="a frame already"):
        tvo.prepend_letterbox(module)
    with pytest.raises(ValueError, match="NMS already"):
        tvo.append_nms(module, "boxes_scores")
