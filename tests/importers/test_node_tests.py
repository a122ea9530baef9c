"""Each of ONNX's node tests is right or raises. They are read from the installed onnx."""

import functools
import re
import warnings

import numpy as np
import onnx
import pytest
import tvm
from onnx.backend.test.case import node

import tvm_vision_ops as tvo
from tvm_vision_ops import graph
from tvm_vision_ops.ir import host

SHARDS = 24
LEFT_OUT = "_expanded|bernoulli|random|training_dropout"
# onnxruntime does not count the room that ceil_mode adds, and neither does this package.
LEFT_OUT += "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_numeric(value):
    is_array = isinstance(value, (np.ndarray, np.generic))
    return is_array and value.dtype.kind in "fiub" and value.dtype.isbuiltin == 1


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = [
            case for case in node.collect_testcases(None) if not re.search(LEFT_OUT, case.name)
        ]
    found = [(case, *(list(map(as_array, side)) for side in case.data_sets[0])) for case in found]
    return [(case, x, y) for case, x, y in found if all(map(is_numeric, x + y))]


def results_of(case, inputs, variables):
    """All inputs after the first `variables` are initializers."""
    model, target = onnx.ModelProto(), tvm.target.Target("llvm")
    model.CopyFrom(case.model)
    for value, array in list(zip(model.graph.input, inputs, strict=True))[variables:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    models = graph.models()
    module = models.bind(tvo.from_onnx(model), None)
    with tvo.enable():
        run = models.runner(models.build(module, target), target)
    results = run(list(map(np.asarray, inputs[: len(module["main"].params)])))
    is_one = isinstance(results, host.TensorArray) or len(model.graph.output) == 1
    return [
        x.numpy() if hasattr(x, "numpy") else np.array(x)
        for x in ([results] if is_one else results)
    ]


@pytest.mark.thorough
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("variables", [1, 99], ids=["initializers", "graph inputs"])
def test_none_is_silently_wrong(variables, shard):
    right, own = 0, cases()[shard::SHARDS]
    for case, inputs, expected in own:
        try:
            results = results_of(case, inputs, variables)
        except Exception:  # in the import, the build or the run
            continue
        for result, wanted in zip(results, expected, strict=True):
            bounds = max(case.rtol, 4e-3 * (wanted.dtype == "float16")), max(case.atol, 1e-5)
            np.testing.assert_allclose(result, wanted, *bounds, err_msg=case.name, strict=True)
        right += 1
    assert right > len(own) / 2
