import inputs
import numpy as np
import pytest
import reference
from interfaces import run_module
from models import compile_module, parse
from reference import assert_same

import tvm_vision_ops as tvo


def model(*shapes):
    given, results = (
        [f"float[{','.join(map(str, s))}] {x}{i}" for i, s in enumerate(shapes)] for x in "xy"
    )
    body = " ".join(f"y{i} = Abs(x{i})" for i in range(len(shapes)))
    return tvo.from_onnx(parse(f"({', '.join(given)}) => ({', '.join(results)})", body))


@pytest.mark.parametrize("layout", ["yolov5", "yolov8"])
@pytest.mark.parametrize("batch", [2, "batch"])
def test_a_yolo_head(layout, batch, device, rng):
    head, extra = inputs.yolo_head(rng, layout, 2, 300, 3), np.ones(3, "float32")
    raw = model((batch, *head.shape[1:]), extra.shape)
    before = str(raw)
    run = run_module(tvo.append_nms(raw, head=layout), device.target, vm=batch == "batch")
    expected = reference.yolo_nms(abs(head), layout, 300, 100, 0.45, 0.25)
    assert_same(tuple(run(head, extra)), expected)
    assert str(raw) == before


def test_separate_boxes_and_scores(device, rng):
    boxes, scores = abs(inputs.boxes(rng, 200, 2)), rng.random((2, 200, 4), "float32")
    rules = {
        "iou_threshold": 0.3,
        "score_threshold": 0.6,
        "max_total": 9,
        "max_output_per_class": 2,
    }
    module = tvo.append_nms(model(boxes.shape, scores.shape), "boxes_scores", **rules)
    expected = reference.combined_nms(boxes, scores, 2, 9, 0.3, 0.6)
    assert_same(tuple(run_module(module, device.target)(boxes, scores)), expected)


@pytest.mark.parametrize(
    ("shape", "head", "message"),
    [
        ((1, 84, 8400), "yolov5", "84 boxes of 8395 classes"),
        ((1, 25200, 85), "yolov8", "85 boxes of 25196 classes"),
        ((84, 8400), "yolov8", "head must have shape"),
        ((1, 100, 4), "boxes_scores", "two outputs"),
        ((1, 84, 8400), "ssd", "head must be yolov5 or"),
    ],
)
def test_the_wrong_head_is_refused(shape, head, message):
    with pytest.raises(ValueError, match=message):
        tvo.append_nms(model(shape), head)


def test_a_segmentation_head_keeps_its_prototypes(rng):
    signature = "(float[1,9,50] x, float[2] p) => (float[1,9,50] head, float[2] prototypes)"
    module = tvo.from_onnx(parse(signature, "head = Abs(x) prototypes = Neg(p)"))
    options = {"extra": 2, "multi_label": False, "class_agnostic": True}
    head, prototypes = abs(inputs.yolo_head(rng, "yolov8", 1, 50, 5)), np.float32([1, 2])
    results = compile_module(tvo.append_nms(module, "yolov8", **options))(head, prototypes)
    assert_same(tuple(results), (*tvo.yolo_nms(head, "yolov8", **options), -prototypes))
