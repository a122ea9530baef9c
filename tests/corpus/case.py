"""A model, its inputs, and where its right results come from."""

from collections.abc import Callable
from typing import NamedTuple

import devices
import numpy as np
import onnx
import onnxruntime

import tvm_vision_ops as tvo
from tvm_vision_ops import hosts
from tvm_vision_ops.ir import compat


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    oracle: Callable  # of the model and the inputs
    rtol: float
    atol: float

    def results(self):
        models, target = hosts.current().models, devices.current.hasty("llvm")
        module = models.bind(tvo.from_onnx(self.model), None)
        with tvo.enable():
            run = models.runner(models.build(module, target, fastest=True), target)
        results = run(list(map(np.asarray, self.inputs)))
        is_one = isinstance(results, compat.TensorArray) or len(self.model.graph.output) == 1
        results = [results] if is_one else results
        return [x.numpy() if hasattr(x, "numpy") else np.array(x) for x in results]

    def check(self, results):
        for result, wanted in zip(results, self.oracle(self.model, self.inputs), strict=True):
            rtol, atol = (self.rtol, self.atol) if wanted.dtype.kind == "f" else (0, 0)
            np.testing.assert_allclose(result, wanted, rtol, atol, strict=True)


def feeds(model, inputs):
    return {value.name: np.asarray(x) for value, x in zip(model.graph.input, inputs, strict=False)}


def from_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, feeds(model, inputs))


def with_types(model):
    return onnx.shape_inference.infer_shapes(model)


def with_initializers(model, inputs):
    """A copy in which all inputs but the first are initializers, as in real exports."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.ir_version = max(copy.ir_version, 4)  # before it, each initializer is an input too
    for value, array in list(zip(copy.graph.input, inputs, strict=True))[1:]:
        copy.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    del copy.graph.input[1:]
    return copy
