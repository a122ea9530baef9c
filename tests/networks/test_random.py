"""Seeded random networks: on each width of vector, with dynamic sizes, and between guard pages."""

import numpy as np
import pytest
from guards import guarded
from nets import random_net, stock_steps, targets

from tvm_vision_ops.core.lowering import standalone
from tvm_vision_ops.ir import compat


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("seed", range(3))
def test_static_sizes(rng, target, seed):
    net, outputs = random_net(rng)
    assert not stock_steps(net.check(*outputs, target=target))


@pytest.mark.parametrize("seed", range(3))
def test_dynamic_sizes(rng, seed):
    net, outputs = random_net(rng, depth=4)
    channels = net.inputs["x"].shape[1]
    shapes = [(1, channels, 1, 2), (5, channels, 3, 3), (1, channels, 41, 30)]
    net.check(*outputs, dynamic=(0, 2, 3), shapes=shapes, target=net.pick(*targets()))


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_no_kernel_strays_from_its_tensors(rng, monkeypatch, target, dynamic):
    kernels = []

    def noting(layer, specs, target):
        """The kernel reports its arguments, and a copy of it is kept."""
        parameters, body = standalone(layer, specs, target)
        copy = standalone(layer, specs, target)
        kernels.append(
            compat.taking_arrays(compat.build_as_it_is(*copy, "f", target)["f"], copy[0])
        )
        report = compat.tir.call_packed("replay", len(kernels) - 1, *parameters)
        return parameters, compat.sequence([body, compat.tir.Evaluate(report)])

    def replay(number, *tensors):
        *arrays, expected = (tensor.numpy() for tensor in tensors)
        for at_end in (True, False):
            result = guarded(np.full_like(expected, np.nan), at_end=at_end, is_output=True)
            kernels[number](*(guarded(array, at_end=at_end) for array in arrays), result)
            np.testing.assert_array_equal(result, expected)
        replayed.add(number)

    replayed = set()
    compat.register_function("replay", replay)
    monkeypatch.setattr("tvm_vision_ops.hosts.layers.kernels.standalone", noting)
    net, outputs = random_net(rng, depth=6)
    net.check(*outputs, dynamic=dynamic, target=target)
    assert len(replayed) == len(kernels) > 5
