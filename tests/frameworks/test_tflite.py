"""TFLite's detection post-processing, beside TFLite's own interpreter."""

import flatbuffers
import numpy as np
import pytest
import tensorflow as tf
import tflite
from flatbuffers import flexbuffers
from models import assert_close, compile_module
from tensorflow.lite.python import schema_py_generated as schema

from tvm_vision_ops import hosts
from tvm_vision_ops.core.workload import Observer
from tvm_vision_ops.ir import compat

ANCHORS, CLASSES, MOST = 300, 4, 12


def post_processing(anchors, is_regular):
    """A model of that one operator."""
    settings = {"max_detections": MOST, "max_classes_per_detection": 1, "detections_per_class": 5}
    settings |= {"use_regular_nms": is_regular, "num_classes": CLASSES}
    settings |= {"nms_score_threshold": 0.5, "nms_iou_threshold": 0.375}
    settings |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    shapes = [(1, ANCHORS, 4), (1, ANCHORS, CLASSES + 1), anchors.shape]
    shapes += [(1, MOST, 4), (1, MOST), (1, MOST), (1,)]
    tensors = [
        schema.TensorT(shape=s, name=f"x{i}", buffer=int(i == 2)) for i, s in enumerate(shapes)
    ]
    ends = {"outputs": [3, 4, 5, 6]}
    operator = schema.OperatorT(
        inputs=[0, 1, 2], customOptions=list(flexbuffers.Dumps(settings)), **ends
    )
    custom = schema.BuiltinOperator.CUSTOM
    code = schema.OperatorCodeT(custom, "TFLite_Detection_PostProcess", builtinCode=custom)
    model = schema.ModelT(
        version=3,
        operatorCodes=[code],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0, 1], operators=[operator], **ends)],
        buffers=[schema.BufferT(), schema.BufferT(anchors.view("uint8").ravel())],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def imported(model):
    parsed = tflite.Model.GetRootAs(model)
    if compat.HAS_RELAY:
        from tvm import relay

        return hosts.current().models.bind(*relay.frontend.from_tflite(parsed))
    from tvm.relax.frontend.tflite import from_tflite

    return hosts.current().models.bind(from_tflite(parsed), None)


class Names(Observer, set):
    def lowered(self, workload, args):
        self.add(workload.name)
        return compat.sequence([])


@pytest.mark.parametrize("is_regular", [False, True], ids=["fast", "regular"])
def test_detection_post_processing(is_regular, rng):
    anchors = np.hstack([rng.random((ANCHORS, 2)), rng.uniform(0.2, 0.4, (ANCHORS, 2))])
    model = post_processing(anchors.astype("float32"), is_regular)
    with Names().watching() as names:
        run = compile_module(module := imported(model))
    assert any("nms" in name or "non_max" in name for name in names)

    interpreter = tf.lite.Interpreter(model_content=model)
    interpreter.allocate_tensors()
    for passing, found in ((200, MOST), (1, 1), (0, 0)):
        scores = rng.random((1, ANCHORS, CLASSES + 1), "float32") / 2
        scores[0, np.arange(passing), rng.integers(CLASSES, size=passing) + 1] += 0.5
        inputs = rng.standard_normal((1, ANCHORS, 4), "float32"), scores
        for number, array in enumerate(inputs):
            interpreter.set_tensor(number, array)
        interpreter.invoke()
        *results, count = run(
            *hosts.current().models.inputs_of(module).check({"x0": inputs[0], "x1": inputs[1]})
        )
        assert count == interpreter.get_tensor(6) == found
        expected = [interpreter.get_tensor(number)[:, :found] for number in (3, 4, 5)]
        assert_close([result[:, :found] for result in results], expected, 1e-5)
