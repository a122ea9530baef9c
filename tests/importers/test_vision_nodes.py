"""Seeded attributes, opsets and shapes of the nodes that vision models use, beside onnxruntime."""

import devices
import numpy as np
import onnx
import onnxruntime
import pytest
from interfaces import run_module
from models import assert_close, assert_like_onnxruntime, parse

import tvm_vision_ops as tvo

f32 = np.float32


def trials(usual, most):
    return [pytest.param(n, marks=[pytest.mark.thorough] * (n >= usual)) for n in range(most)]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def numbers(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def normal(rng, *shape):
    return rng.normal(size=shape).astype(f32)


def resize(rng):
    x, axes = normal(rng, 2, 3, *numbers(rng, 3, 9, 2)), pick(rng, None, None, [-1], [3, 2])
    mode, count = pick(rng, "nearest", "linear", "cubic"), 2 if axes is None else len(axes)
    coordinates = "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"
    options = {
        "mode": mode,
        "axes": axes,
        "coordinate_transformation_mode": pick(rng, *coordinates, "half_pixel_symmetric"),
        "nearest_mode": pick(rng, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    }
    if rng.random() < 0.5:
        scales = [pick(rng, 0.4, 0.75, 1.5, 2, 2, 3) for _ in range(count)]
        return "Resize", 19, [x], [None, f32([1, 1] * (axes is None) + scales)], options
    sizes = np.int64([2, 3] * (axes is None) + numbers(rng, 1, 14, count))
    return "Resize", 19, [x], [None, None, sizes], options


def antialiased_resize(rng):
    options = {"mode": pick(rng, "linear", "cubic"), "exclude_outside": pick(rng, 0, 1)}
    scales = f32([1, 1, *rng.choice([0.2, 0.37, 0.5, 0.8, 1.3], 2)])
    return "Resize", 18, [normal(rng, 1, 2, 11, 13)], [None, scales], options | {"antialias": 1}


def old_resize(rng):
    kind, opset, least = pick(rng, ("Upsample", 9, 1), ("Resize", 10, 0.5))
    scales = f32([1, 1, pick(rng, least, 2), pick(rng, 1.5, 2)])
    return (
        kind,
        opset,
        [normal(rng, 1, 2, 5, 6)],
        [scales],
        {"mode": pick(rng, "nearest", "linear")},
    )


def window(rng, rank):
    kernel = numbers(rng, 2, 3, rank)
    options = {"kernel_shape": kernel, "strides": numbers(rng, 1, 2, rank)}
    if rng.random() < 0.4:
        return options | {"auto_pad": pick(rng, "SAME_LOWER", "SAME_UPPER", "VALID")}
    return options | {"pads": numbers(rng, 0, 1, 2 * rank)}


def pool(rng):
    rank, kind = pick(rng, 1, 2, 2, 3), pick(rng, "MaxPool", "AveragePool")
    options = window(rng, rank)
    options |= {"ceil_mode": pick(rng, 0, 1, 1)} if "pads" in options else {}
    options |= {"count_include_pad": pick(rng, 0, 1)} if kind == "AveragePool" else {}
    return kind, 19, [normal(rng, 2, 3, *numbers(rng, 4, 8, rank))], [], options


def convolution(rng):
    rank, kind, groups = pick(rng, 1, 2, 2), pick(rng, "Conv", "ConvTranspose"), pick(rng, 1, 2)
    x, options = normal(rng, 2, 4, *numbers(rng, 5, 8, rank)), window(rng, rank)
    if "pads" in options:
        options["dilations"] = numbers(rng, 1, 2, rank)
    elif kind == "ConvTranspose" and rng.random() < 0.5:
        sides = np.multiply(x.shape[2:], options["strides"]) - 1
        options["output_shape"] = sides.tolist()
    weights = normal(rng, 4, 4 // groups, *options["kernel_shape"])
    return kind, 18, [x], [weights, normal(rng, 4)], options | {"group": groups}


def grid_sample(rng):
    rank = pick(rng, 2, 2, 3)
    options = {
        "mode": pick(rng, "nearest", "linear", "cubic" if rank == 2 else "linear"),
        "padding_mode": pick(rng, "zeros", "border", "reflection"),
        "align_corners": pick(rng, 0, 1),
    }
    x, grid = normal(rng, 2, 3, *numbers(rng, 2, 6, rank)), normal(rng, 2, *[3] * rank, rank)
    return "GridSample", 20, [x, grid], [], options


def affine_grid(rng):
    rank = pick(rng, 2, 3)
    size, options = np.int64([2, 3, *numbers(rng, 2, 6, rank)]), {"align_corners": pick(rng, 0, 1)}
    return "AffineGrid", 20, [normal(rng, 2, rank, rank + 1)], [size], options


def roi_align(rng):
    corners = rng.uniform(-6, 16, (5, 2))
    boxes = f32(np.hstack([corners, corners + rng.uniform(0, 4, (5, 2)) ** 2]))
    options = {
        "coordinate_transformation_mode": pick(rng, "half_pixel", "output_half_pixel"),
        "sampling_ratio": pick(rng, 0, 0, 1, 3),
        "mode": pick(rng, "avg", "avg", "max"),
        "spatial_scale": pick(rng, 0.5, 1.0),
        "output_height": 3,
        "output_width": 2,
    }
    return "RoiAlign", 16, [normal(rng, 2, 3, 9, 11), boxes, rng.integers(2, size=5)], [], options


def deformable(rng):
    groups, shared, stride = pick(rng, 1, 2), pick(rng, 1, 2), pick(rng, 1, 2)
    sides = 4 // stride + 1, 6 // stride + 1
    options = {"group": groups, "offset_group": shared, "strides": [stride] * 2, "pads": [1] * 4}
    weights, offsets = normal(rng, 6, 4 // groups, 3, 2), normal(rng, 2, shared * 12, *sides)
    rest = [weights, offsets, normal(rng, 6), normal(rng, 2, shared * 6, *sides)]
    return "DeformConv", 19, [normal(rng, 2, 4, 5, 6)], rest, options


def pad(rng):
    amounts, mode = np.int64(numbers(rng, 0, 3, 4)), pick(rng, "reflect", "edge", "wrap")
    return "Pad", 19, [normal(rng, 2, 5, 6)], [amounts, None, np.int64([-1, 1])], {"mode": mode}


def quantise(rng):
    x, shape = f32(rng.integers(-600, 600, (2, 3, 9)) / 4), pick(rng, (), (3,))
    scale, zero = f32(rng.choice([0.5, 1], shape)), rng.integers(99, size=shape)
    return (
        "QuantizeLinear",
        13 if shape else 10,
        [x],
        [scale, zero.astype(pick(rng, "uint8", "int8"))],
        {},
    )


def quantised_convolution(rng):
    x, weights = rng.integers(256, size=(1, 4, 6, 6)), rng.integers(-60, 60, (5, 4, 3, 3))
    scales = f32(2.0 ** -rng.integers(3, 6, 5))
    rest = [f32(0.25), np.uint8(120), np.int8(weights), scales, np.zeros(5, "int8")]
    rest += [f32(2), np.uint8(101), np.int32(numbers(rng, -999, 999, 5))]
    return "QLinearConv", 13, [np.uint8(x)], rest, window(rng, 2) | {"kernel_shape": [3, 3]}


def scatter(rng):
    places = np.stack([rng.permutation(4)[:3] - pick(rng, 0, 4), rng.integers(-5, 5, 3)], 1)
    return "ScatterND", 18, [normal(rng, 4, 5, 2), places, normal(rng, 3, 2)], [], {}


def model_of(kind, opset, inputs, constants, options, *, is_dynamic=False):
    helper, arrays = onnx.helper, [*inputs, *constants]
    names = ["" if array is None else f"x{n}" for n, array in enumerate(arrays)]
    variables = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs, strict=False)
    ]
    for number, extent in enumerate(variables[0].type.tensor_type.shape.dim):
        if is_dynamic and number != 1:
            extent.dim_param = f"n{number}"
    pairs = list(zip(names, arrays, strict=True))[len(inputs) :]
    weights = [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in pairs if name]
    node, y = (
        helper.make_node(kind, names, ["y"], **options),
        helper.make_empty_tensor_value_info("y"),
    )
    graph = helper.make_graph([node], "g", variables, [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    return onnx.shape_inference.infer_shapes(model)


def run(model, *arrays):
    with tvo.enable():
        return run_module(tvo.from_onnx(model), devices.current.target)(*arrays)


def check(case, **form):
    model, inputs = model_of(*case, **form), case[2]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    expected = session.run(None, {f"x{n}": x for n, x in enumerate(inputs)})
    try:
        assert_close(run(model, *inputs), expected, 1e-4)
    except Exception as error:
        error.add_note(onnx.printer.to_text(model))
        raise


CASES = [resize, antialiased_resize, old_resize, pool, convolution, grid_sample, affine_grid]
CASES += [roi_align, deformable, pad, quantise, quantised_convolution, scatter]


@pytest.mark.parametrize("trial", trials(3, 15))
@pytest.mark.parametrize("make", CASES)
def test_like_onnxruntime(make, trial, rng):
    check(make(rng))


@pytest.mark.parametrize("trial", trials(1, 3))
@pytest.mark.parametrize("make", [resize, antialiased_resize, grid_sample, roi_align, pad])
def test_with_dynamic_extents(make, trial, rng):
    check(make(rng), is_dynamic=True)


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


def test_a_node_that_would_be_wrong_is_refused():
    body = "y, m, v = BatchNormalization<training_mode=1>(x, c, c, c, c)"
    model = parse("(float[2,3] x, float[3] c) => (float[2,3] y, float[3] m, float[3] v)", body)
    with pytest.raises(ValueError, match=r"'y' \(BatchNormalization\).*training mode"):
        tvo.from_onnx(model)
