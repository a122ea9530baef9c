"""Bad input to imported nodes, and sizes that come from the data."""

import devices
import numpy as np
import onnx
import pytest
from corpus.case import from_onnxruntime
from corpus.seeded import model_of, normal
from interfaces import run_module
from models import assert_close, assert_like_onnxruntime, parse

import tvm_vision_ops as tvo

f32 = np.float32


def run(model, *arrays):
    with tvo.enable():
        return run_module(tvo.from_onnx(model), devices.current.target)(*arrays)


@pytest.mark.parametrize(
    "kind", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range_is_an_error(kind):
    shape, updates = (1, 1) if "ND" in kind else (1,), [f32([9])] * kind.startswith("Scatter")
    x, index = f32([1, 2, 3]), lambda n: np.full(shape, n)
    with tvo.enable():
        module = tvo.from_onnx(model_of(kind, 18, [x, index(0)], updates, {}))
        function = run_module(module, devices.current.target)
    assert_close(function(x, index(-1)), [f32([1, 2, 9] if updates else [3])])
    for stray in (3, -4, 2**40):
        with pytest.raises((IndexError, RuntimeError), match="out of range"):
            function(x, index(stray))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_to_the_size_of_another_input(mode, rng):
    signature = "(float[1,2,h,w] x, float[1,2,H,W] like) => (float[] y)"
    options = f'mode="{mode}", nearest_mode="floor", coordinate_transformation_mode="asymmetric"'
    model = parse(signature, f'size = Shape(like) y = Resize<{options}>(x, "", "", size)')
    batch = normal(rng, 1, 2, 4, 7), normal(rng, 1, 2, 7, 13)
    assert_like_onnxruntime(model, [batch], tolerance=1e-5)


def test_scales_that_are_an_input(rng):
    model = parse("(float[1,2,4,5] x, float[4] s) => (float[] y)", 'y = Resize(x, "", s)')
    assert_like_onnxruntime(model, [(normal(rng, 1, 2, 4, 5), f32([1, 1, 1.5, 0.5]))])


def test_a_tiny_constant_is_not_taken_for_zero():
    body = "tiny = Constant<value_float=1e-9>() sum = Add(x, tiny) y = Div(x, sum)"
    assert_close(run(parse("(float[2] x) => (float[2] y)", body), f32([0, 1])), [f32([0, 1])])


@pytest.mark.parametrize("shape", ["[2]", ""])
@pytest.mark.parametrize("constant", [np.int32(-(2**31)), np.uint32(2**32 - 1)], ids=repr)
def test_a_constant_at_the_end_of_its_range(constant, shape):
    own = f"{constant.dtype}{shape}"
    body = "same = Equal(x, c) most = LessOrEqual(x, c) sum = Add(x, c)"
    model = parse(f"({own} x) => (bool{shape} same, bool{shape} most, {own} sum)", body)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(constant), "c"))
    x = np.array([constant, 5] if shape else constant, constant.dtype)
    assert_close(run(model, x), [x == constant, x <= constant, np.add(x, constant)])


@pytest.mark.parametrize(
    "call", ["Softplus(x)", "Round(x)", "ThresholdedRelu(x)", "Mul(x, zero)", "Div(x, zero)"]
)
def test_large_and_infinite_values(call):
    model = parse("(float[8] x) => (float[8] y)", f"zero = Constant<value_float=0.0>() y = {call}")
    x = f32([-np.inf, -100, 0, 2.5, 30, 100, np.inf, np.nan])
    np.testing.assert_allclose(run(model, x), from_onnxruntime(model, [x]), 1e-6, 1e-30)


def test_a_node_that_would_be_wrong_is_refused():
    body = "y, m, v = BatchNormalization<training_mode=1>(x, c, c, c, c)"
    model = parse("(float[2,3] x, float[3] c) => (float[2,3] y, float[3] m, float[3] v)", body)
    with pytest.raises(ValueError, match=r"'y' \(BatchNormalization\).*training_mode"):
        tvo.from_onnx(model)


BAD_NUMBERS = {
    "divided by zero": ("n = Cast<to=7>(x) q = Div(n, k) y = Cast<to=1>(q)", 2, 0),
    "does not fit": (
        "rest = Constant<value_ints=[2]>() s = Concat<axis=0>(k, rest) y = Reshape(x, s)",
        3,
        900,
    ),
    "k is not within": ("y, places = TopK(x, k)", 2, 7),
    "size is negative": ("y = Tile(x, k)", 2, -3),
    "step is zero": (
        "d = Squeeze(k) a = Constant<value_int=0>() b = Constant<value_int=5>() "
        "r = Range(a, b, d) y = Cast<to=1>(r)",
        2,
        0,
    ),
}


@pytest.mark.parametrize("problem", BAD_NUMBERS)
def test_a_bad_number_is_an_error_and_no_crash(problem):
    body, good, bad = BAD_NUMBERS[problem]
    model, x = parse("(float[6] x, int64[1] k) => (float[] y)", body), f32(range(6))
    with tvo.enable():
        function = run_module(tvo.from_onnx(model), devices.current.target)
    assert_close(function(x, np.int64([good])), from_onnxruntime(model, [x, np.int64([good])]))
    with pytest.raises((ValueError, RuntimeError), match=problem):
        function(x, np.int64([bad]))


@pytest.mark.parametrize(("dtype", "opset"), [("int32", 18), ("int64", 11)])
@pytest.mark.parametrize("kind", ["Div", "Mod"])
def test_the_lowest_integer_over_minus_one_wraps(kind, dtype, opset):
    model = parse(f"({dtype}[2] a, {dtype}[2] b) => ({dtype}[2] y)", f"y = {kind}(a, b)", opset)
    a, b = np.array([[np.iinfo(dtype).min, 7], [-1, -1]], dtype)
    assert_close(run(model, a, b), [-a if kind == "Div" else 0 * a])


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("y = Det(x)", "this kind of node"),
        ('y = Gelu<approximate="cubic">(x)', "approximate=cubic"),
    ],
)
def test_what_no_test_covers_is_refused(node, reason):
    with pytest.raises(ValueError, match=f"cannot import node 'y'.*{reason}"):
        tvo.from_onnx(parse("(float[2,2] x) => (float[] y)", node, 20))
