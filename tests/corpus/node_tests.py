"""ONNX's own node tests, read from the installed package."""

import functools
import re
import warnings

import numpy as np
import onnx
from onnx.backend.test.case import node

from .case import Case, with_initializers

LEFT_OUT = "_expanded|bernoulli|random|training_dropout"
# onnxruntime does not count the room that ceil_mode adds, and neither does this package.
LEFT_OUT += "|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def _as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _is_numeric(value):
    is_array = isinstance(value, (np.ndarray, np.generic))
    return is_array and value.dtype.kind in "fiub" and value.dtype.isbuiltin == 1


@functools.cache
def originals():
    """Those with only NumPy's own numbers in and out, as (test, inputs, outputs)."""
    with warnings.catch_warnings(action="ignore"):
        found = [
            test for test in node.collect_testcases(None) if not re.search(LEFT_OUT, test.name)
        ]
    found = [(test, *(list(map(_as_array, side)) for side in test.data_sets[0])) for test in found]
    return [(test, x, y) for test, x, y in found if all(map(_is_numeric, x + y))]


def cases():
    for test, inputs, outputs in originals():
        name, is_half = test.name.removeprefix("test_"), any(y.dtype == "float16" for y in outputs)
        known = (lambda *_, y=outputs: y), max(test.rtol, 4e-3 * is_half), max(test.atol, 1e-5)
        yield Case(name, with_initializers(test.model, inputs), inputs[:1], *known)
        if len(inputs) > 1:
            yield Case(f"{name}-inputs", test.model, inputs, *known)
