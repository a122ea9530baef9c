"""The demo's post-processing, from the network's raw heads on."""

import numpy as np
import tvm
from interfaces import build_enabled, stock_ops

from demo.boxes import anchor_centres, post_process
from tvm_vision_ops.ir import compat


def test_post_processing_equals_the_cpus(device, rng):
    def make(offsets, logits):
        op, level = stock_ops(), getattr(tvm, compat.GRAPH_LEVEL)
        concatenate = op.concatenate if compat.HAS_RELAY else op.concat
        return post_process(op, level.const, concatenate, offsets, logits)

    anchors = len(anchor_centres())
    offsets = rng.integers(5, 40, (1, anchors, 16)).astype("float32")
    logits = rng.permutation(np.linspace(-6, 2.01, anchors, dtype="float32")).reshape(1, -1, 1)
    types = [(array.shape, "float32") for array in (offsets, logits)]
    (rows,), (expected,) = (
        build_enabled(make, types, target)(offsets, logits) for target in (device.target, "llvm")
    )
    assert 10 < (expected[0, :, 0] > 0).sum() < 200
    np.testing.assert_array_equal(rows[..., 1:], expected[..., 1:])
    np.testing.assert_allclose(rows[..., 0], expected[..., 0], rtol=1e-5)  # TVM's own sigmoid
