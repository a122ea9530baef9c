"""The samplers between a network's layers read and write its layout."""

import numpy as np
import pytest
from nets import Net


def roi_align(net, x, rng):
    corners = rng.uniform(-2, 8, (5, 2))
    boxes = net.input(np.float32(np.hstack([corners, corners + rng.uniform(1, 9, (5, 2))])))
    return net.RoiAlign(x, boxes, np.int64([1, 0, 0, 1, 1]), output_height=3, output_width=4)


def grid_sample(net, x, rng):
    return net.GridSample(x, net.input(rng.normal(0, 0.7, (2, 9, 8, 2)).astype("float32")))


def deform_conv2d(net, x, rng):
    offset = net.input(rng.standard_normal((2, 18, 9, 11), "float32"))
    return net.DeformConv(x, net.weights(21, 21, 3, 3), offset, net.weights(21), pads=[1] * 4)


@pytest.mark.parametrize("sample", [roi_align, grid_sample, deform_conv2d])
def test_no_step_only_transposes(sample, rng):
    net = Net(rng, 2, 5, 9, 11)
    sampled = sample(net, net.Relu(net.conv("x", 5, 21)), rng)
    report = list(net.check(net.conv(sampled, 21, 4), opset=19).report())
    place = next(n for n, step in enumerate(report) if sample.__name__ in step.kernel + step.reason)
    assert "conv" in report[place - 1].reason and "conv" in report[place + 1].reason, report
