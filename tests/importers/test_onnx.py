"""ONNX's own node tests, and small graphs of what surrounds an NMS."""

import functools
import importlib

import numpy as np
import onnx
import pytest
import tvm
from models import assert_close, assert_like_onnxruntime, compile_module, parse
from onnx.backend.test.case import node

import tvm_vision_ops as tvo
from tvm_vision_ops.ir import compat


@functools.cache
def node_tests():
    """Importing a module of them registers its cases. They are read from the installed onnx."""
    for name in ("nonmaxsuppression", "cumsum"):
        importlib.import_module(f"{node.__name__}.{name}")
    wanted = "test_nonmaxsuppression", "test_cumsum"  # the corpus registers all the others
    return {case.name: case for case in node._NodeTestCases if case.name.startswith(wanted)}


@pytest.mark.parametrize("name", node_tests())
def test_node_test(name):
    run = compile_module(tvo.from_onnx(node_tests()[name].model))
    for inputs, outputs in node_tests()[name].data_sets:
        assert_close(run(*map(np.asarray, inputs)), outputs)


def test_all_node_tests_are_there():
    assert len(node_tests()) >= 20


@pytest.mark.parametrize("rules", ["", ", limit", ", limit, iou", ', limit, "", least'])
def test_omitted_inputs_take_the_defaults_of_onnx(rules):
    model = parse(
        "(float[1,4,4] boxes, float[1,1,4] scores) => (int64[?,3] y)",
        f"""limit = Constant<value_ints=[9223372036854775807]>()
        iou = Constant<value_floats=[0.5]>()
        least = Constant<value_floats=[-0.2]>()
        y = NonMaxSuppression(boxes, scores{rules})""",
    )
    boxes = np.float32([[[0, 0, 2, 2], [1, 1, 3, 3], [5, 5, 6, 6], [8, 8, 9, 9]]])
    assert_like_onnxruntime(model, [(boxes, np.float32([[[0.9, 0.8, 0, -0.5]]]))])


def test_an_axis_out_of_range_is_an_error():
    run = compile_module(
        tvo.from_onnx(parse("(float[2,3] x, int32 a) => (float[2,3] y)", "y = CumSum(x, a)"))
    )
    with pytest.raises((IndexError, RuntimeError), match="out of range"):
        run(np.ones((2, 3), "float32"), np.array(2, "int32"))


CONSTANTS = """zero = Constant<value_ints=[0]>()
one = Constant<value_ints=[1]>()
five = Constant<value_ints=[5]>()
last = Constant<value_ints=[-1]>()
end = Constant<value_ints=[9223372036854775807]>()
half = Constant<value_float=0.5>()
mask = Greater(scores, half)
where = NonZero(mask)
places = Transpose(where)
rows = GatherND(boxes, places)
passed = GatherND(scores, places)
count = Shape(passed)
"""
FRAGMENTS = {
    "mask": "y = Identity(rows)",
    "compress": "y = Compress<axis=0>(boxes, mask)",
    "nonzero of a matrix": "m = Greater(rows, half) n = NonZero(m) y = Cast<to=1>(n)",
    "top k": "k = Min(count, five) v, i = TopK(passed, k) y = Gather(rows, i)",
    "top k, smallest": "k = Min(count, five) v, i = TopK<largest=0>(passed, k) y = Gather(rows, i)",
    "top k by ReduceMin": "c = Concat<axis=0>(count, five) k = ReduceMin(c) y, i = TopK(passed, k)",
    "top k from the data": """f = Cast<to=7>(mask) k = ReduceSum(f)
        v, i = TopK(scores, k) y = Gather(boxes, i)""",
    "gather a column": "y = Gather<axis=1>(rows, last)",
    "slice": "y = Slice(rows, one, five)",
    "slice to the end": "y = Slice(rows, last, end)",
    "slice backwards": "y = Slice(rows, last, zero, zero, last)",
    "triangle of pairs": """turned = Transpose(rows) pairs = MatMul(rows, turned)
        y = Trilu(pairs)""",
    "slice by the count": "y = Slice(boxes, zero, count)",
    "pad": """few = Slice(rows, zero, five) n = Shape<end=1>(few) more = Sub(five, n)
        amounts = Concat<axis=0>(zero, one, more, zero) y = Pad(few, amounts, half)""",
    "fuse across a second mask": """a = Neg(boxes) other = Compress<axis=0>(boxes, mask)
        top = ReduceSum(other) y = Add(a, top)""",
    "concat": "column = Unsqueeze(passed, one) w = Concat<axis=1>(rows, column)"
    " y = Concat<axis=0>(w, w)",
    "reshape": "pairs = Constant<value_ints=[-1, 2]>() y = Reshape(rows, pairs)",
    "reshape by the count": """rest = Constant<value_ints=[2, 2]>() s = Concat<axis=0>(count, rest)
        y = Reshape<allowzero=1>(rows, s)""",
    "reshape by 0 and -1 from the data": """f = Cast<to=7>(mask) k = ReduceMin(f)
        none = Min(k, zero) rest = Sub(none, one) two = Add(one, one)
        s = Concat<axis=0>(none, rest, two) y = Reshape(boxes, s)""",
    "two counts that agree": "other = Compress(scores, mask) y = Mul(other, passed)",
    "fill and range": """n = Squeeze(count, zero) a = Constant<value_int=0>()
        b = Constant<value_int=1>() r = Range(a, n, b) f = Cast<to=1>(r)
        c = ConstantOfShape<value=float[1]{2}>(count) y = Add(f, c)""",
    "expand": "s = Shape(rows) column = Unsqueeze(passed, one) y = Expand(column, s)",
    "argmax": "i = ArgMax<axis=1>(rows) y = Cast<to=1>(i)",
    "reduce with axes as an input": "y = ReduceMax<keepdims=0>(rows, one)",
    "a product over the rows": "t = Transpose(rows) y = MatMul(t, rows)",
    "a contraction over the rows": 'y = Einsum<equation="ij,ik->jk">(rows, rows)',
    "choose between rows and a number": "m = Greater(rows, half) y = Where(m, rows, half)",
    "clip from below": "y = Clip(rows, half)",
    "clip from above": 'y = Clip(rows, "", half)',
    "clip between bounds that cross": "low = Add(half, half) y = Clip(rows, low, half)",
    "clip by the data and a constant": "m = ReduceMin<keepdims=0>(scores) y = Clip(rows, m, half)",
    "the largest integer": "i = Cast<to=6>(places) m = ReduceMax(i) y = Cast<to=1>(m)",
    "reduce two axes": "both = Constant<value_ints=[-1, -2]>() y = ReduceMean(boxes, both)",
    "pad one axis": "p = Concat<axis=0>(one, count) y = Pad(rows, p, half, last)",
    "slice a known axis": "y = Slice(rows, one, last, one)",
    "expand to no rows": "s = Shape(rows) first = Slice(boxes, zero, one) y = Expand(first, s)",
    "gather columns": "t = Transpose(rows) i = Sub(where, where) y = Gather<axis=1>(t, i)",
    "top k down the columns": "k = Min(count, five) y, i = TopK<axis=0>(rows, k)",
    "slice by a negative number from the data": """f = Cast<to=7>(mask) k = ReduceSum(f)
        back = Sub(last, k) y = Slice(boxes, back, end)""",
    "gather by negative coordinates": "back = Sub(last, places) y = GatherND(boxes, back)",
    "tile": "n = Concat<axis=0>(five, one) y = Tile(rows, n)",
    "split unevenly": "t = Concat<axis=1>(rows, rows) a, b, y = Split<axis=1, num_outputs=3>(t)",
    "split by a count": "a, y = Split<axis=1, num_outputs=2>(rows)",
    "a branch that guards a gather": """none = Equal(count, zero)
        y = If(none) <then_branch = a () => (float[?,4] t) { t = Slice(boxes, zero, zero) },
            else_branch = b () => (float[?,4] e) { e = Gather(rows, last) }>""",
}
FRAGMENTS |= {
    f"{kind} over the rows": f"y = Reduce{kind}(rows, zero)"
    for kind in ("Sum", "Prod", "Max", "Min", "L2", "LogSumExp")
}


@pytest.mark.parametrize("name", FRAGMENTS)
def test_on_shapes_that_depend_on_the_data(name, rng):
    model = parse("(float[n,4] boxes, float[n] scores) => (float[] y)", CONSTANTS + FRAGMENTS[name])
    batches = []
    for count, passing in [(40, 25), (9, 1), (12, 0)]:
        scores = rng.integers(4, size=count) / 10 + 0.6 * (rng.permutation(count) < passing)
        batches.append((rng.random((count, 4), "float32"), scores.astype("float32")))
    assert_like_onnxruntime(model, batches)


def test_products_broadcast_their_batches(rng):
    model = parse(
        "(float[2,1,3,4] a, float[5,4,2] b, float[2,4] c) => (float[] y, float[] z, float[] w)",
        """y = MatMul(a, b) z = MatMul(y, c)
        k = Constant<value=float[2,3]{1, 2, 3, 4, 5, 6}>() w = MatMul(b, k)""",
    )
    shapes = (2, 1, 3, 4), (5, 4, 2), (2, 4)
    assert_like_onnxruntime(model, [[rng.random(shape, "float32") for shape in shapes]])


@pytest.mark.parametrize("anchors", [4000, 4001])
def test_large_parts_of_a_head(anchors, rng):
    """The parts are views where they can be. The tensor that they look into must outlive them."""
    model = parse(
        f"(float[1,20,{anchors}] x) => (float[] y, float[] boxes, float[] tail)",
        """sizes = Constant<value_ints=[4, 8, 8]>() head = Neg(x)
        boxes, scores, tail = Split<axis=1>(head, sizes)
        other = Exp(x) again = Neg(other) top = ReduceMax(again) y = Add(scores, top)""",
    )
    assert_like_onnxruntime(model, [(rng.random((1, 20, anchors), "float32"),) for _ in range(2)])


@pytest.mark.skipif(compat.HAS_RELAY, reason="Relay has no dataflow blocks")
def test_operators_fuse_after_a_mask():
    body = "a = Neg(rows) b = Exp(a) y = Sin(b)"
    model = parse("(float[n,4] boxes, float[n] scores) => (float[] y)", CONSTANTS + body)
    passes = tvm.relax.transform
    steps = passes.LegalizeOps(), passes.AnnotateTIROpPattern(), passes.FuseOps()
    with tvo.enable():
        module = tvm.transform.Sequential(steps)(tvo.from_onnx(model))
    names = [variable.name_hint for variable in module.get_global_vars()]
    assert any(all(part in name for part in ("fused", "negative", "exp", "sin")) for name in names)


def test_an_output_that_folds_to_a_constant():
    model = parse("(float[2,3] x) => (int64[] y, float[] z)", "y = Shape(x) z = Neg(x)")
    assert_like_onnxruntime(model, [(np.ones((2, 3), "float32"),)])


def test_a_tile_on_every_axis(rng):
    body = "repeats = Constant<value_ints=[7, 6, 4, 2]>() y = Tile(x, repeats)"
    model = parse("(float[2,3,4,5] x) => (float[] y)", body)
    assert_like_onnxruntime(model, [(rng.random((2, 3, 4, 5), "float32"),)])


def test_a_bilinear_resize_builds(rng):
    body = 'size = Constant<value_ints=[1, 2, 9, 11]>() y = Resize<mode="linear">(x, "", "", size)'
    model = parse("(float[1,2,20,30] x) => (float[] y)", body)
    assert_like_onnxruntime(model, [(rng.random((1, 2, 20, 30), "float32"),)], tolerance=1e-5)


def test_a_network_with_a_dynamic_batch(rng):
    """Its shape arithmetic is as torch's TorchScript exporter writes it."""
    model = parse(
        "(float[n,2,6,6] x, float[2,2,3,3] w) => (float[] y)",
        """four = Constant<value_ints=[4]>() ones = ConstantOfShape<value=int64[1]{1}>(four)
        mask = Constant<value_ints=[0, 0, 1, 1]>() half = Mul(ones, mask)
        amounts = Concat<axis=0>(half, half) padded = Pad(x, amounts) c = Conv(padded, w)
        lead = Shape<end=2>(c) sides = Constant<value_ints=[12, 12]>()
        size = Concat<axis=0>(lead, sides) y = Resize<mode="nearest">(c, "", "", size)""",
    )
    shapes = [[(n, 2, 6, 6), (2, 2, 3, 3)] for n in (1, 3)]
    batches = [[rng.random(shape, "float32") for shape in pair] for pair in shapes]
    assert_like_onnxruntime(model, batches, tolerance=1e-5)


def test_shapes_are_replaced_and_the_model_is_left_alone(rng):
    model = parse("(float[2,3] x) => (float[2,3] y)", "y = Relu(x)")
    before, x = model.SerializeToString(), rng.standard_normal((5, 3), "float32")
    for shape in [(5, 3), (None, 3), ("batch", 3)]:
        assert_close(compile_module(tvo.from_onnx(model, {"x": shape}))(x), [np.maximum(x, 0)])
    assert model.SerializeToString() == before
    with pytest.raises(ValueError, match=r"shapes has \['z'\], but the model's inputs are \['x'\]"):
        tvo.from_onnx(model, {"z": (1, 3)})
    with pytest.raises(ValueError, match="x has 2 axes, not 1"):
        tvo.from_onnx(model, {"x": (3,)})


@pytest.mark.parametrize(("kind", "domain"), [("Det", ""), ("Relu", "someone.else")])
def test_a_node_that_cannot_be_imported_is_named(kind, domain):
    model = parse("(float[2,2] x) => (float[] y)", f"a = Neg(x) y = {kind}(a)")
    model.graph.node[1].name, model.graph.node[1].domain = "the culprit", domain
    model.opset_import.append(onnx.helper.make_opsetid("someone.else", 1))
    with pytest.raises(ValueError, match=rf"cannot import node 'the culprit' \({kind}\)"):
        tvo.from_onnx(model)


@pytest.mark.parametrize("dtype", ["float", "double", "int64"])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_breaks_ties_by_index(dtype, largest, rng):
    """The sizes lie on either side of the sorting network's."""
    body = f"y, i = TopK<largest={largest}>(x, k)"
    model = parse(f"({dtype}[r,n] x, int64[1] k) => ({dtype}[] y, int64[] i)", body)
    arrays = (rng.integers(-40, 40, shape) for shape in [(1, 1), (3, 17), (2, 1024), (9, 3000)])
    batches = [
        (x.astype(dtype.replace("float", "f")), np.array([x.shape[1] // 2 + 1])) for x in arrays
    ]
    assert_like_onnxruntime(model, batches)
