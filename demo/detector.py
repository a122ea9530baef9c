"""From a photograph's pixels to its faces, as one Relax or Relay module.

The resize is this package's operator. BlazeFace, its box decoding, get_valid_counts and NMS are
TVM's own operators, which `tvo.compile` lowers to this package's kernels.
"""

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


def relay_module(model: Any, size: Size) -> Any:
    from tvm import relay

    module, weights = relay.frontend.from_tflite(model)
    network = relay.build_module.bind_params_by_name(module["main"], weights)
    body = post_process(relay, relay.const, relay.concatenate, *network.body.fields)
    photograph = relay.var("photograph", shape=(1, *size, 3), dtype="uint8")
    square = relay.nn.pad(*_fit(tvo.relay, photograph, size), BLACK)
    return tvm.IRModule.from_expr(relay.bind(body, {network.params[0]: square}))


class Detector:
    def __init__(self, model_file: bytes, size: Size, target: Any = None) -> None:
        module_of = relay_module if hasattr(tvo, "relay") else relax_module
        network = tflite.Model.GetRootAsModel(model_file, 0)
        self.model = tvo.compile(module_of(network, size), target=target)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Rows of (score, left, top, right, bottom), for an RGB image of the compiled size."""
        rows = self.model(np.asarray(image)[None])[0]
        return rows[rows[:, 0] > 0] * [1, *[max(image.size) / SIDE] * 4]
