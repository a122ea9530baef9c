"""Seeded attributes, opsets and shapes of the nodes that vision models use.

Each maker returns a node's kind, its opset, its variable inputs, its constant ones, its attributes,
and, if it has several outputs, their number.
"""

import numpy as np
import onnx
from onnx import helper

from .case import Case, from_onnxruntime, with_types

TRIALS, DYNAMIC_TRIALS = 6, 1
f32 = np.float32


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
    options |= {"dilations": numbers(rng, 1, 2, rank)} if "pads" in options else {}
    options |= {"count_include_pad": pick(rng, 0, 1)} if kind == "AveragePool" else {}
    return kind, 19, [normal(rng, 2, 3, *numbers(rng, 5, 8, rank))], [], options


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
    x, groups = rng.integers(256, size=(1, 4, 6, 6)), pick(rng, 1, 2, 2)
    weights, scales = rng.integers(-60, 60, (6, 4 // groups, 3, 3)), 2.0 ** -rng.integers(3, 6, 6)
    rest = [f32(0.25), np.uint8(120), np.int8(weights), f32(scales), np.zeros(6, "int8")]
    rest += [f32(2), np.uint8(101), np.int32(numbers(rng, -999, 999, 6))]
    options = window(rng, 2) | {"kernel_shape": [3, 3], "group": groups}
    options |= {"dilations": [2, 1]} if "pads" in options else {}
    if rng.random() < 0.5:
        return "ConvInteger", 13, [np.uint8(x)], [np.uint8(weights + 60), rest[1]], options
    return "QLinearConv", 13, [np.uint8(x)], rest, options


def scatter(rng):
    places = np.stack([rng.permutation(4)[:3] - pick(rng, 0, 4), rng.integers(-5, 5, 3)], 1)
    return "ScatterND", 18, [normal(rng, 4, 5, 2), places, normal(rng, 3, 2)], [], {}


def pool_with_indices(rng):
    _, opset, inputs, _, options = pool(rng)
    options.pop("count_include_pad", None)
    options.pop("auto_pad", None)
    return (
        "MaxPool",
        opset,
        [inputs[0].round()],
        [],
        options | {"storage_order": pick(rng, 0, 1)},
        2,
    )


def global_pool(rng):
    kind = pick(rng, "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    return kind, 18, [normal(rng, 2, 3, *numbers(rng, 1, 5, pick(rng, 1, 2, 3)))], [], {}


def normalisation(rng):
    x, epsilon = normal(rng, 2, 6, *numbers(rng, 2, 5, pick(rng, 1, 2, 3))), pick(rng, 1e-5, 0.1)
    scale, shift, mean = normal(rng, 3, 6)
    axis = int(rng.integers(-x.ndim + 1, x.ndim))
    kind, opset, constants, options = pick(
        rng,
        ("BatchNormalization", pick(rng, 9, 15), [scale, shift, mean, scale**2], {"momentum": 0.5}),
        ("InstanceNormalization", 18, [scale, shift], {}),
        ("GroupNormalization", 21, [scale, shift], {"num_groups": pick(rng, 1, 2, 6)}),
        ("LayerNormalization", 17, list(normal(rng, 2, *x.shape[axis:])), {"axis": axis}),
        ("LayerNormalization", 17, [normal(rng, x.shape[-1])], {"axis": axis}),
        ("RMSNormalization", 23, [normal(rng, *x.shape[axis:])], {"axis": axis}),
    )
    return kind, opset, [x + 3], constants, options | {"epsilon": epsilon}


def local_response(rng):
    options = {"size": pick(rng, 1, 3, 5), "alpha": 0.3, "beta": pick(rng, 0.5, 0.75), "bias": 2.0}
    return "LRN", 13, [normal(rng, 2, 7, 3, 4)], [], options


def softmax(rng):
    kind, opset = pick(rng, "Softmax", "LogSoftmax", "Hardmax"), pick(rng, 9, 11, 13)
    return kind, opset, [normal(rng, 2, 3, 4, 5) * 30], [], {"axis": pick(rng, None, 0, 1, 2, -1)}


def blocks(rng):
    side = pick(rng, 1, 2, 3)
    if rng.random() < 0.5:
        return "SpaceToDepth", 13, [normal(rng, 2, 3, 2 * side, 3 * side)], [], {"blocksize": side}
    options = {"blocksize": side, "mode": pick(rng, "DCR", "CRD")}
    return "DepthToSpace", 13, [normal(rng, 2, 2 * side**2, 2, 3)], [], options


def gather(rng):
    x, axis = normal(rng, 4, 5, 6), int(rng.integers(-3, 3))
    shape, dtype = numbers(rng, 1, 4, pick(rng, 0, 1, 2)), pick(rng, "int32", "int64")
    kind, shape = pick(rng, ("Gather", shape), ("GatherElements", numbers(rng, 1, 4, 3)))
    return kind, 13, [x, np.asarray(rng.integers(-4, 4, shape), dtype)], [], {"axis": axis}


def gather_nd(rng):
    x, batch = normal(rng, 2, 4, 5, 6), pick(rng, 0, 1, 2)
    shape = *x.shape[:batch], *numbers(rng, 1, 3, pick(rng, 0, 1, 2)), pick(rng, 1, 2)
    return "GatherND", 13, [x, rng.integers(-2, 2, shape)], [], {"batch_dims": batch}


def scatter_elements(rng):
    axis, reduction = pick(rng, 0, 1, -1), pick(rng, "none", "add", "mul", "max", "min")
    places = rng.integers(-3, 3, (3, 2))
    if reduction == "none":  # so that no two are the same
        places = rng.random((3, 2)).argsort(axis)
    inputs = [normal(rng, 4, 5), places, normal(rng, 3, 2)]
    return "ScatterElements", 18, inputs, [], {"axis": axis, "reduction": reduction}


def scatter_repeatedly(rng):
    inputs = [normal(rng, 3, 4, 2), rng.integers(-3, 3, (2, 9, 1)), normal(rng, 2, 9, 4, 2)]
    return "ScatterND", 18, inputs, [], {"reduction": pick(rng, "add", "mul", "max", "min")}


def top_k(rng):
    x = rng.integers(-3, 4, (4, 5, 6)).astype(pick(rng, "float32", "int64"))
    options = {"axis": pick(rng, 0, 1, -1), "largest": pick(rng, 0, 1)}
    return "TopK", 11, [x], [np.int64([pick(rng, 0, 1, 3, 4)])], options, 2


def extreme(rng):
    options = {name: pick(rng, 0, 1) for name in ("keepdims", "select_last_index")}
    x = f32(rng.integers(3, size=(3, 4, 5)))
    return pick(rng, "ArgMax", "ArgMin"), 13, [x], [], options | {"axis": pick(rng, None, 1, -1)}


def any_pad(rng):
    mode, x = pick(rng, "constant", "reflect", "edge"), normal(rng, 2, 3, 5, 6)
    amounts = np.int64([0, 0, *numbers(rng, -1, 2, 2), 0, 0, *numbers(rng, -1, 2, 2)])
    if rng.random() < 0.3:
        return "Pad", 10, [x], [], {"mode": mode, "pads": np.abs(amounts).tolist(), "value": 1.5}
    return "Pad", 13, [x], [amounts, f32(1.5)], {"mode": mode}


def einsum(rng):
    sizes = dict(zip("bhijk.", numbers(rng, 2, 4, 6), strict=True))
    forms = (
        "bij,bjk->bik",
        "bhij,bkj->bhik",
        "...ij,...jk",
        "ij,kj,k->i",
        "bii->bi",
        "ji",
        "i,j->ji",
    )
    equation = pick(rng, *forms, "bij->", "b i j, j -> i b")
    terms = equation.replace("...", ".").replace(" ", "").partition("->")[0].split(",")
    inputs = [normal(rng, *(sizes[letter] for letter in term)) for term in terms]
    return "Einsum", 12, inputs, [], {"equation": equation}


def attention(rng):
    heads, queries, keys = pick(rng, 1, 2, 4), *numbers(rng, 2, 6, 2)
    inputs = [normal(rng, 2, 4, queries, 8), *normal(rng, 2, 2, heads, keys, 8)]
    inputs += pick(rng, [], [normal(rng, queries, keys)], [rng.random((2, 1, queries, keys)) < 2])
    options = {"is_causal": pick(rng, 0, 1), "scale": pick(rng, None, 0.2)}
    return "Attention", 23, inputs, [], options


def model_of(kind, opset, inputs, constants, options, outputs=1, *, is_dynamic=False):
    arrays = [*inputs, *constants]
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
    node = helper.make_node(kind, names, [f"y{n}" for n in range(outputs)], **options)
    results = list(map(helper.make_empty_tensor_value_info, node.output))
    graph = helper.make_graph([node], "g", variables, results, weights)
    opsets = [helper.make_opsetid("", opset)]
    model = with_types(helper.make_model(graph, opset_imports=opsets, ir_version=10))
    for result, dtype in zip(
        model.graph.output, (inputs[0].dtype, np.dtype("int64")), strict=False
    ):
        tensor = result.type.tensor_type  # inference gives up on a TopK of none
        tensor.elem_type = tensor.elem_type or helper.np_dtype_to_tensor_dtype(dtype)
    return model


MAKERS = [resize, antialiased_resize, old_resize, pool, pool_with_indices, global_pool, convolution]
MAKERS += [grid_sample, affine_grid, roi_align, deformable, pad, any_pad, blocks, softmax]
MAKERS += [normalisation, local_response, quantise, quantised_convolution, einsum, attention]
MAKERS += [gather, gather_nd, scatter, scatter_elements, scatter_repeatedly, top_k, extreme]


def cases():
    for make in MAKERS:
        for form, count in (("static", TRIALS), ("dynamic", DYNAMIC_TRIALS)):
            for trial in range(count):
                name = f"{make.__name__}-{form}-{trial}"
                node = make(np.random.default_rng(list(name.encode())))
                model = model_of(*node, is_dynamic=form == "dynamic")
                yield Case(name, model, node[2], from_onnxruntime, 1e-4, 1e-4)
