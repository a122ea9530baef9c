"""One node test of each kind, again in each other dtype that ONNX allows there."""

import functools
import re

import ml_dtypes
import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from . import node_tests
from .case import Case, feeds, from_onnxruntime, with_initializers, with_types

NAMES = {"float": "float32", "double": "float64", "bfloat16": ml_dtypes.bfloat16}
NAMES |= {name: name for name in ("float16", "bool")}
NAMES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
DTYPES = {f"tensor({name})": np.dtype(dtype) for name, dtype in NAMES.items()}
TOLERANCES = {"float16": 5e-3, "bfloat16": 4e-2}
# They are rewritten into other kinds, whose dtypes are what is checked, and are slow to build.
REWRITTEN = {"Attention", "SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss", "Pack", "Unpack"}
REWRITTEN |= {"CausalConvWithState", "GroupedMatMul", "RotaryEmbedding", "CastLike"}
REWRITTEN |= {"AffineGrid", "CenterCropPad", "QLinearConv", "QLinearMatMul"}
# Where the first test of a kind would be too plain, or would be rewritten.
CHOSEN = ["resize_upsample_scales_nearest", "cast_FLOAT_to_DOUBLE", "mod_float32_mixed_sign_fmod_1"]
CHOSEN += [
    "scatter_elements_with_axis",
    "scatternd",
    "gelu_default_1",
    "gemm_default_matrix_bias",
    "einsum_batch_diagonal",
]
# Neither ONNX nor onnxruntime can run the first. The others are slow to build, and rare.
LEFT_OUT = r"Resize-T1-bool|Unique-T-(?!int32|int64)"


def _recast(array, dtype):
    """Integers stay small, and are not zero, so that they can divide and need not overflow."""
    array = np.asarray(array)
    if dtype.kind not in "iu" or array.dtype.kind != "f":
        return (np.abs(array) if dtype.kind == "u" else array).astype(dtype)
    whole = np.fmod(np.nan_to_num(array * 3), 9).astype("int64")
    return np.where(whole == 0, 1, np.abs(whole) if dtype.kind == "u" else whole).astype(dtype)


def _model(test, inputs):
    """bfloat16 comes and goes as float32."""
    node, model = onnx.NodeProto(), onnx.ModelProto()
    node.CopyFrom(test.model.graph.node[0])
    model.CopyFrom(test.model)
    if node.op_type == "LayerNormalization":  # with its statistics, it would be rewritten
        del node.output[1:]
    declared, nodes = [], [node]
    for value, array in zip(test.model.graph.input, inputs, strict=True):
        name, code = value.name, helper.np_dtype_to_tensor_dtype(array.dtype)
        if array.dtype == ml_dtypes.bfloat16:
            nodes.insert(
                0, helper.make_node("Cast", [name := f"{name}_wide"], [value.name], to=code)
            )
            code = onnx.TensorProto.FLOAT
        declared.append(helper.make_tensor_value_info(name, code, array.shape))

    def typed(outputs):
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        model.graph.CopyFrom(helper.make_graph(nodes, "g", declared, results))
        return with_types(model)

    outputs = []
    for value in typed([name for name in node.output if name]).graph.output:
        outputs.append(value.name)
        if value.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            outputs[-1] += "_wide"
            nodes.append(helper.make_node("Cast", [value.name], outputs[-1:], to=1))
    return typed(outputs)


def _by_definition(test, inputs, model, _):
    """Narrow floats are computed in float32, and rounded once."""
    wide = [x.astype("float32") if x.dtype.name in TOLERANCES else x for x in inputs]
    plain = _model(test, wide)
    if test.model.graph.node[0].op_type in ("Scatter", "MaxPool"):  # ONNX's own cannot
        results = from_onnxruntime(plain, wide)
    else:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(plain).run(None, feeds(plain, wide))
    codes = (value.type.tensor_type.elem_type for value in model.graph.output)
    return list(map(np.ndarray.astype, map(np.asarray, results), map(_dtype_of, codes)))


def _dtype_of(code):
    return helper.tensor_dtype_to_np_dtype(code)


def _first_of_each_kind():
    chosen = {}
    for test, inputs, outputs in node_tests.originals():
        node, *others = test.model.graph.node
        is_plain = not (others or node.domain or any(a.HasField("g") for a in node.attribute))
        is_sizeable = inputs and all(np.size(x) and np.isfinite(x).all() for x in inputs + outputs)
        if is_plain and is_sizeable and node.op_type not in REWRITTEN:
            rank = test.name.removeprefix("test_") in CHOSEN, inputs[0].dtype == "float32"
            if node.op_type not in chosen or rank > chosen[node.op_type][0]:
                chosen[node.op_type] = rank, test, list(map(np.asarray, inputs))
    return [(test, inputs) for _, test, inputs in chosen.values()]


def _variants(test, inputs):
    node = test.model.graph.node[0]
    schema = onnx.defs.get_schema(node.op_type, test.model.opset_import[0].version)
    formal = [
        schema.inputs[min(n, len(schema.inputs) - 1)].type_str for n in range(len(node.input))
    ]
    given = [kind for kind, name in zip(formal, node.input, strict=True) if name]
    for constraint in schema.type_constraints:
        places = [n for n, kind in enumerate(given) if kind == constraint.type_param_str]
        for dtype in (DTYPES[name] for name in constraint.allowed_type_strs if name in DTYPES):
            name = f"{node.op_type}-{constraint.type_param_str}-{dtype}"
            if places and dtype != inputs[places[0]].dtype and not re.match(LEFT_OUT, name):
                recast = [_recast(x, dtype) if n in places else x for n, x in enumerate(inputs)]
                yield name, dtype, recast


def cases():
    for test, original in _first_of_each_kind():
        for name, dtype, inputs in _variants(test, original):
            outer = [x.astype("float32") if x.dtype == ml_dtypes.bfloat16 else x for x in inputs]
            model = with_initializers(_model(test, inputs), outer)
            oracle = functools.partial(_by_definition, test, inputs)
            yield Case(name, model, outer[:1], oracle, *[TOLERANCES.get(dtype.name, 1e-4)] * 2)
