"""BlazeFace with its box decoding, get_valid_counts and NMS, as one Relax or Relay module.

The graph uses only TVM's own operators. `tvo.enable()` is all that brings this package in.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
import tvm
from PIL import Image, ImageOps

import tvm_vision_ops as tvo

from .boxes import SIDE, post_process


def relax_module(model: Any) -> Any:
    from tvm import relax
    from tvm.relax.frontend.tflite import from_tflite

    network = from_tflite(model)["main"]
    builder = relax.BlockBuilder()
    with builder.function("main", network.params):
        for block in network.body.blocks:
            with builder.dataflow():
                for binding in block.bindings:
                    builder.emit_normalized(binding)
        heads = network.body.body
        builder.emit_func_output(
            post_process(relax.op, relax.const, relax.op.concat, heads[0], heads[1])
        )
    return builder.get()


def _compile_relax(model: Any, target: Any) -> Callable[[np.ndarray], np.ndarray]:
    main = tvm.relax.VirtualMachine(tvm.compile(relax_module(model), target), tvm.cpu())["main"]
    return lambda pixels: main(tvm.runtime.tensor(pixels)).numpy()


def _compile_relay(model: Any, target: Any) -> Callable[[np.ndarray], np.ndarray]:
    from tvm import relay
    from tvm.contrib.graph_executor import GraphModule

    module, weights = relay.frontend.from_tflite(model)
    network = module["main"]
    body = post_process(relay, relay.const, relay.concatenate, *network.body.fields)
    module = tvm.IRModule.from_expr(relay.Function(network.params, body))
    with tvm.transform.PassContext(opt_level=2):
        executor = GraphModule(relay.build(module, target, params=weights)["default"](tvm.cpu()))

    def run(pixels: np.ndarray) -> np.ndarray:
        executor.run(input=pixels)
        return executor.get_output(0).numpy()

    return run


def compile_detector(model_file: bytes, target: Any) -> Callable[[Image.Image], np.ndarray]:
    """A function from an RGB image to rows of (score, left, top, right, bottom), in pixels."""
    compile_for = _compile_relay if hasattr(tvo, "relay") else _compile_relax
    with tvo.enable():
        run = compile_for(tflite.Model.GetRootAsModel(model_file, 0), target)

    def detect(image: Image.Image) -> np.ndarray:
        square = ImageOps.pad(image, (SIDE, SIDE), Image.Resampling.BILINEAR, centering=(0, 0))
        rows = run(np.asarray(square, "float32")[None] / 127.5 - 1)[0]
        return rows[rows[:, 0] > 0] * [1, *[max(image.size) / SIDE] * 4]

    return detect
