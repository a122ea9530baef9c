"""A small network, as onnxruntime's quantiser writes it."""

from types import SimpleNamespace

import devices
import numpy as np
import onnx
import onnxruntime
import pytest
from interfaces import run_module
from models import parse
from onnxruntime import quantization

import tvm_vision_ops as tvo

NETWORK = """
    a = Conv<pads=[1,1,1,1]>(x, w, bias) r = Relu(a) b = Conv(r, v) s = Sigmoid(b) m = Mul(b, s)
    sum = Add(m, r) both = Concat<axis=1>(sum, r)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(both)
    g = GlobalAveragePool(p) f = Flatten(g) y = Gemm<transB=1>(f, u, c)"""
SHAPES = {"w": (8, 3, 3, 3), "bias": (8,), "v": (8, 8, 1, 1), "u": (50, 16), "c": (50,)}


@pytest.mark.parametrize("form", quantization.QuantFormat, ids=str)
def test_within_one_step_of_onnxruntime(form, rng, tmp_path):
    model, path = parse("(float[2,3,8,8] x) => (float[2,50] y)", NETWORK), tmp_path / "model.onnx"
    for name, shape in SHAPES.items():
        weights = rng.normal(size=shape).astype("float32") / 3
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    x = rng.normal(size=(2, 3, 8, 8)).astype("float32")
    reader = SimpleNamespace(get_next=iter([{"x": x}, None]).__next__)
    options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    quantization.quantize_static(model, path, reader, form, per_channel=True, **options)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    with tvo.enable():
        (result,) = run_module(tvo.from_onnx(path), devices.current.target)(x)
    step = np.ptp(expected) / 254
    assert np.abs(result - expected).max() <= step
    assert np.isclose(result, expected).mean() > 0.9
