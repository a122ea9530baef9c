"""How long a small detector takes to compile, as it stands and under `enable()`."""

import contextlib
import time

import numpy as np

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat

from .in_tvm import Stock, compile_graph
from .report import table

stock = Stock()
op, const = stock.op, stock.level.const


def backbone(image, columns):
    """Twelve convolutions, and then [1, 1024, columns]."""
    for i, width in enumerate(widths := [3, *range(16, 104, 8)]):
        shape = (widths[i + 1] if i + 1 < len(widths) else columns, width, 3, 3)
        strides = (2, 2) if i < 3 else (1, 1)
        sizes = {"channels": shape[0], "kernel_size": (3, 3)} if compat.HAS_RELAY else {}
        image = op.nn.relu(
            op.nn.conv2d(image, const(np.ones(shape, "float32")), strides, (1, 1), **sizes)
        )
    return op.reshape(image, (1, 1024, columns))


def classic(rows):
    results = op.vision.get_valid_counts(rows, 0.5)
    return op.vision.non_max_suppression(results[1], results[0], results[2])


def all_class(boxes):
    numbers = const(100, "int64"), const(0.5, "float32"), const(0.25, "float32")
    return op.vision.all_class_non_max_suppression(boxes, op.reshape(boxes, (1, 4, 1024)), *numbers)


TAILS = {"get_valid_counts and NMS": (classic, 6), "all-class NMS": (all_class, 4)}
TAILS["cumsum"] = lambda x: op.cumsum(x, 1), 6


def seconds(make, shape, context):
    start = time.perf_counter()
    with context():
        compile_graph(make, [np.zeros(shape, "float32")])
    return time.perf_counter() - start


def main():
    rows = []
    seconds(lambda x: op.cumsum(x, 0), (9,), tvo.enable)  # whatever is loaded on first use
    for name, (tail, columns) in TAILS.items():
        whole = lambda image: tail(backbone(image, columns))  # noqa: B023, E731
        for label, *model in (
            (f"{name}, in a model", whole, (1, 3, 256, 256)),
            (f"{name} alone", tail, (1, 1024, columns)),
        ):
            plain, enabled = (
                seconds(*model, context) for context in (contextlib.nullcontext, tvo.enable)
            )
            rows.append([label, f"{plain:.2f}", f"{enabled:.2f}", f"{enabled / plain:.1f}x"])
    print(table([f"on {compat.GRAPH_LEVEL}", "stock, s", "enabled, s", "ratio"], rows))


if __name__ == "__main__":
    main()
