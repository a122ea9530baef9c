"""Relay's proposal, stock and under `enable()`: python -m benchmarks.proposal, on TVM 0.19."""

import numpy as np
from tvm import relay

import tvm_vision_ops as tvo

from .in_tvm import compile_graph
from .report import table
from .worker import median_seconds

RULES = {"scales": (8.0, 16.0, 32.0), "ratios": (0.5, 1.0, 2.0), "feature_stride": 16}
RULES |= {"threshold": 0.7, "rpn_min_size": 16, "iou_loss": False}
RULES |= {"rpn_pre_nms_top_n": 6000, "rpn_post_nms_top_n": 300}


def timed(arrays):
    run, read = compile_graph(lambda *inputs: relay.vision.proposal(*inputs, **RULES), arrays)
    return read(run())[0], median_seconds(run)


def main():
    rng, rows = np.random.default_rng(0), []
    for cells in ((38, 50), (50, 84)):
        scores = rng.random((1, 18, *cells), dtype="float32") ** 8
        deltas = rng.standard_normal((1, 36, *cells), dtype="float32") / 5
        arrays = scores, deltas, np.float32([[cells[0] * 16, cells[1] * 16, 1]])
        expected, stock = timed(arrays)
        with tvo.enable():
            result, own = timed(arrays)
        np.testing.assert_allclose(result, expected, atol=1e-3)
        times = [f"{seconds * 1e3:.2f}" for seconds in (stock, own)]
        rows.append([f"{cells[0]}x{cells[1]}x9", *times, f"{stock / own:.0f}x"])
    print(table(["anchors", "stock, ms", "enabled, ms", "speed-up (goal 30x)"], rows))


if __name__ == "__main__":
    main()
