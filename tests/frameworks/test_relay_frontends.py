"""Relay's own importers, under `enable()`."""

import detectors
import numpy as np
import pytest
import samplers
import tensorflow as tf
import torch
from models import assert_close, compile_module
from torch.jit._trace import trace  # torch 2.16 has taken it out of torch.jit
from tvm import relay
from tvm.relay.frontend import tensorflow_ops

import tvm_vision_ops as tvo
from tvm_vision_ops.hosts.relay.models import bind


@pytest.mark.parametrize(
    ("module", "count"),
    [(detectors.Nms(), 2), (detectors.BatchedNms(), 3), (detectors.MaskedNms(), 2)],
)
def test_traced_nms(module, count, rng):
    frames = [detectors.frame(rng, 200, passing)[:count] for passing in (120, 1, 0)]
    frames[0][0][:2] = [[0, 0, 1, 2], [0, 0, 1, 1]]  # an IoU on the threshold
    frames[0][1][:4] = [0.9, 0.8, 1e-9, 2e-9]  # and scores that a shift would merge
    traced = trace(module, tuple(map(torch.from_numpy, frames[0])))
    types = [(f"x{i}", (array.shape, array.dtype.name)) for i, array in enumerate(frames[0])]
    with tvo.enable():
        run = compile_module(bind(*relay.frontend.from_pytorch(traced, types)))
    for frame in frames:
        expected = module(*map(torch.from_numpy, frame))
        expected = [expected] if isinstance(expected, torch.Tensor) else expected
        assert_close(run(*frame), [tensor.numpy() for tensor in expected])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_resize_area(dtype, align_corners, rng):
    x = rng.integers(256, size=(2, 37, 50, 3)).astype(dtype)

    def resize(images):
        return tf.raw_ops.ResizeArea(images=images, size=[10, 21], align_corners=align_corners)

    with tf.Graph().as_default() as graph:
        resize(tf.compat.v1.placeholder(dtype, x.shape, "x"))
    with tvo.enable():
        module = bind(*relay.frontend.from_tensorflow(graph.as_graph_def(add_shapes=True)))
    assert "ResizeArea" not in tensorflow_ops._convert_map
    (result,) = compile_module(module)(x)
    np.testing.assert_allclose(result, resize(x).numpy(), rtol=0, atol=255 * 2e-4, strict=True)


def test_cumsum_widens_bytes():
    x = torch.tensor([200, 100, 50], dtype=torch.uint8)
    traced = trace(lambda x: x.cumsum(0), x)
    with tvo.enable():
        module = bind(*relay.frontend.from_pytorch(traced, [("x", ((3,), "uint8"))]))
    assert_close(compile_module(module)(x.numpy()), [np.int64([200, 300, 350])])


@pytest.mark.parametrize(("version", "iou"), [(2, 0.5), (3, 0.0), (4, 0.5)])
def test_tensorflow_nms(version, iou):
    boxes = np.float32([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 6, 6], [0, 0, 1, 2]])
    scores = np.float32([0.9, 0.8, -0.7, 0.6])
    options = {"max_output_size": 5, "iou_threshold": iou}
    options |= {"score_threshold": 0.1} if version > 2 else {}
    options |= {"pad_to_max_output_size": True} if version > 3 else {}

    def nms(boxes, scores):
        operator = getattr(tf.raw_ops, f"NonMaxSuppressionV{version}")
        return operator(boxes=boxes, scores=scores, **options)

    with tf.Graph().as_default() as graph:
        nms(*(tf.compat.v1.placeholder("float32", x.shape) for x in (boxes, scores)))
    with tvo.enable():
        module = bind(*relay.frontend.from_tensorflow(graph.as_graph_def(add_shapes=True)))
    expected = [tensor.numpy() for tensor in tf.nest.flatten(nms(boxes, scores))]
    assert_close(compile_module(module)(boxes, scores), expected)


@pytest.mark.parametrize("name", samplers.SAMPLERS)
def test_sampling(name, rng):
    model, tensors = samplers.Sampler(name), samplers.inputs(rng)
    types = [(f"x{n}", (tuple(x.shape), "float32")) for n, x in enumerate(tensors)]
    with tvo.enable():
        module = bind(*relay.frontend.from_pytorch(trace(model, tensors), types))
    used = tensors[: len(module["main"].params)]  # the importer drops an unused input
    results = compile_module(module)(*(x.numpy() for x in used))
    assert_close(results, [model(*tensors).numpy()], 1e-5)
