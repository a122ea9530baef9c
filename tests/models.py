"""Imported models, beside onnxruntime."""

import devices
import numpy as np
import onnx
import onnxruntime
from interfaces import run_module

import tvm_vision_ops as tvo
from tvm_vision_ops import hosts
from tvm_vision_ops.ir import compat


def parse(signature, body, opset=18):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> g {signature} {{ {body} }}'
    )


def compile_module(module):
    """Relax's default pipeline does not fuse, so there the command line's is checked against it."""
    target = devices.current.target
    with tvo.enable():
        if compat.HAS_RELAY:
            return run_module(module, target)
        run = run_module(module, devices.current.hasty(target))
        run_fused = hosts.current().models.runner(
            hosts.current().models.build(module, target, fastest=True), target
        )

    def run_both(*arrays):
        results, fused = run(*arrays), run_fused(arrays)
        fused = [fused] if isinstance(fused, compat.TensorArray) else fused
        assert_close([tensor.numpy() for tensor in fused], results, 1e-3)
        return results

    return run_both


def assert_close(actual, expected, tolerance=1e-6):
    for result, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance, strict=True)


def assert_like_onnxruntime(model, batches, shapes=None, tolerance=1e-6):
    """Returns onnxruntime's results for each batch."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [value.name for value in session.get_inputs()]
    expected = [session.run(None, dict(zip(names, batch, strict=True))) for batch in batches]
    run = compile_module(tvo.from_onnx(model, shapes))
    for batch, wanted in zip(batches, expected, strict=True):
        assert_close(run(*batch), wanted, tolerance)
    return expected


def of_node(kind, *arrays, **attributes):
    """onnxruntime's result for one node. An input that is None is left out."""
    feeds = {f"x{n}": array for n, array in enumerate(arrays) if array is not None}
    names = [f"x{n}" * (array is not None) for n, array in enumerate(arrays)]
    types = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), None
        )
        for name, x in feeds.items()
    ]
    node = onnx.helper.make_node(kind, names, ["y"], **attributes)
    graph = onnx.helper.make_graph(
        [node], "g", types, [onnx.helper.make_empty_tensor_value_info("y")]
    )
    model = onnx.helper.make_model(
        graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 20)]
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]
