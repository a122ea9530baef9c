import inputs
import numpy as np
import pytest
import tvm
from reference import assert_same

import tvm_vision_ops as tvo
from benchmarks import scenes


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


@pytest.mark.parametrize("transpose_a", [False, True])
def test_a_sparse_product_does_not_depend_on_the_thread_count(transpose_a, rng):
    configure = tvm.get_global_func("runtime.config_threadpool")
    matrix = scenes.csr_matrix(rng, "power-law", 5000, 5000, 60)
    for width in (1, 8, 100):
        x, results = rng.random((5000, width), dtype="float32"), []
        for threads in (1, 2, 3):
            configure(1, threads)
            results.append(tvo.sparse_dot(matrix, x, transpose_a=transpose_a))
        assert_same(results[0], results[1], width)
        assert_same(results[0], results[2], width)
