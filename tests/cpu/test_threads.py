import inputs
import numpy as np
import pytest
import tvm
from reference import assert_same

import tvm_vision_ops as tvo


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_floats_do_not_depend_on_the_thread_count(name, axis, rng):
    configure = tvm.get_global_func("runtime.config_threadpool")
    for shape in inputs.SCAN_SHAPES:
        x, results = np.exp(rng.normal(0, 0.01, shape)), []
        for threads in (1, 2, 3):
            configure(1, threads)
            results.append(getattr(tvo, name)(x, axis))
        assert_same(results[0], results[1], shape)
        assert_same(results[0], results[2], shape)
