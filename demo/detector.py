"""From a photograph's pixels to its faces, as one Relax or Relay module.

The resize is this package's operator. BlazeFace, its box decoding, get_valid_counts and NMS are
TVM's own, and `tvo.enable()` routes the last two.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
import tvm
from PIL import Image

import tvm_vision_ops as tvo

from .boxes import SIDE, post_process

Size = tuple[int, int]  # height, width
BLACK = -1.0  # once normalised


def _fit(operators: Any, photograph: Any, size: Size) -> tuple[Any, list[tuple[int, int]]]:
    """The photograph, normalised and within the network's square, and the padding that it needs."""
    fitted = [max(round(n * SIDE / max(size)), 1) for n in size]
    resized = operators.resize_area(photograph, fitted, mean=127.5, std=127.5)
    return resized, [(0, 0), *((0, SIDE - n) for n in fitted), (0, 0)]


def relax_module(model: Any, size: Size) -> Any:
    from tvm import relax
    from tvm.relax.frontend.tflite import from_tflite

    network = from_tflite(model)["main"]
    builder = relax.BlockBuilder()
    photograph = relax.Var("photograph", relax.TensorType((1, *size, 3), "uint8"))
    with builder.function("main", [photograph]):
        with builder.dataflow():
            resized, padding = _fit(tvo.relax, photograph, size)
            square = relax.op.nn.pad(resized, np.ravel(padding).tolist(), pad_value=BLACK)
            builder.emit_normalized(relax.VarBinding(network.params[0], builder.normalize(square)))
        for block in network.body.blocks:
            with builder.dataflow():
                for binding in block.bindings:
                    builder.emit_normalized(binding)
        heads = network.body.body
        builder.emit_func_output(
            post_process(relax.op, relax.const, relax.op.concat, heads[0], heads[1])
        )
    return builder.get()


def _compile_relax(model: Any, size: Size, target: Any) -> Callable[[np.ndarray], np.ndarray]:
    executable = tvm.compile(relax_module(model, size), target)
    main = tvm.relax.VirtualMachine(executable, tvm.cpu())["main"]
    return lambda pixels: main(tvm.runtime.tensor(pixels)).numpy()


def _compile_relay(model: Any, size: Size, target: Any) -> Callable[[np.ndarray], np.ndarray]:
    from tvm import relay
    from tvm.contrib.graph_executor import GraphModule

    module, weights = relay.frontend.from_tflite(model)
    network = module["main"]
    body = post_process(relay, relay.const, relay.concatenate, *network.body.fields)
    photograph = relay.var("photograph", shape=(1, *size, 3), dtype="uint8")
    square = relay.nn.pad(*_fit(tvo.relay, photograph, size), BLACK)
    module = tvm.IRModule.from_expr(relay.bind(body, {network.params[0]: square}))
    with tvm.transform.PassContext(opt_level=2):
        executor = GraphModule(relay.build(module, target, params=weights)["default"](tvm.cpu()))

    def run(pixels: np.ndarray) -> np.ndarray:
        executor.run(photograph=pixels)
        return executor.get_output(0).numpy()

    return run


def compile_detector(
    model_file: bytes, size: Size, target: Any
) -> Callable[[Image.Image], np.ndarray]:
    """A function from an RGB image of that size to rows of (score, left, top, right, bottom)."""
    compile_for = _compile_relay if hasattr(tvo, "relay") else _compile_relax
    with tvo.enable():
        run = compile_for(tflite.Model.GetRootAsModel(model_file, 0), size, target)

    def detect(image: Image.Image) -> np.ndarray:
        rows = run(np.asarray(image)[None])[0]
        return rows[rows[:, 0] > 0] * [1, *[max(size) / SIDE] * 4]

    return detect
