"""The kernel that stands in for Relax's argsort."""

import numpy as np
import pytest
import tvm
from interfaces import AVX2, build_te
from reference import assert_same

from tvm_vision_ops.core.lowering import lower
from tvm_vision_ops.ops.argsort import Argsort


@pytest.mark.parametrize("target", ["llvm", AVX2, "c"], ids=["plain", "avx2", "definition"])
@pytest.mark.parametrize(("dtype", "descending"), [("float32", True), ("int64", False)])
def test_it_is_stable(dtype, descending, target, rng):
    def make(x):
        return lower(Argsort(descending, "int32"), [x], tvm.target.Target(target))

    run = build_te(make, [((None, None), dtype)], target)
    for shape in ((3, 0), (2, 1), (5, 17), (2, 700)):
        x = rng.integers(-9, 9, shape).astype(dtype)
        assert_same(run(x)[0], np.argsort(-x if descending else x, kind="stable").astype("int32"))
