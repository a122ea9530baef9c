"""The vector functions of an epilogue, against float64."""

import numpy as np
import pytest

from tvm_vision_ops.core import formulas, knobs, machine
from tvm_vision_ops.core.lowering import standalone
from tvm_vision_ops.core.operands import Spec
from tvm_vision_ops.ir import compat
from tvm_vision_ops.ops.layers import Elementwise


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf", "sigmoid", "sqrt"])
def test_accuracy_over_the_whole_range(rng, name):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3e38, -3e38, 88.7, 88.8, -87, -103]
    spread = rng.choice([-1, 1], 50_000) * 10 ** rng.uniform(-38, 38, 50_000)
    x = np.concatenate([special, spread, rng.uniform(-12, 12, 50_000)], dtype="float32")
    layer, target = (
        Elementwise(views=[()], parts=[[("tensor", 0), (name, 0)]]),
        machine.host_target(),
    )
    with knobs.applied({}):
        kernel = compat.build(*standalone(layer, [Spec(x.shape, "float32")], target), "f", target)
    kernel(x, result := np.empty_like(x))
    with np.errstate(all="ignore"):
        expected = formulas.FUNCTIONS[name](x.astype("float64")).astype("float32")
    # The sigmoid rounds its argument once more, which matters only where it is tiny.
    margin = 1e-7 if name == "sigmoid" else 1e-44
    np.testing.assert_allclose(result, expected, rtol=5e-7, atol=margin)
