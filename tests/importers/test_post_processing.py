"""The small dynamic steps in which exporters spell a detector's post-processing."""

import numpy as np
from models import assert_like_onnxruntime, parse

from tvm_vision_ops.importers.simplifying import simplified

f32 = np.float32


def test_two_branches_share_no_storage(rng):
    def branch(name, kind, x):
        nodes = f"{name}_x = {kind}({x}) {name}_y = CumSum({name}_x, axis)"
        return f"{name} () => (float[] {name}_y) {{ {nodes} }}"

    def choice(n, x):
        first, second = branch(f"a{n}", "Neg", x), branch(f"b{n}", "Abs", x)
        return f"y{n} = If<then_branch = {first}, else_branch = {second}>(flag{n})"

    body = f"axis = Constant<value_int=0>() {choice(0, 'x')} {choice(1, 'y0')} y = CumSum(y1, axis)"
    model = parse("(float[9] x, bool flag0, bool flag1) => (float[] y)", body)
    x, flags = f32(rng.integers(-9, 9, 9)), [np.array(False), np.array(True)]
    assert_like_onnxruntime(model, [(x, a, b) for a in flags for b in flags])


def test_rewrites_keep_their_constants_apart(rng):
    body = "a = Flatten<axis=1>(x) b = Flatten<axis=2>(x) y = Neg(a) z = Neg(b)"
    model = parse("(float[2,3,4] x) => (float[] y, float[] z)", body)
    assert_like_onnxruntime(model, [(rng.random((2, 3, 4), f32),)])


def test_an_expanded_column_scatters_whole_rows(rng):
    """As torchvision merges the levels of a feature pyramid."""
    body = """shape = Constant<value_ints=[-1,1,1]>() column = Reshape(rows, shape)
        count = Shape<end=1>(column) rest = Shape<start=1>(x) wanted = Concat<axis=0>(count, rest)
        minus = Constant<value_ints=[-1,-1,-1]>() ones = Constant<value_ints=[1,1,1]>()
        open = Equal(wanted, minus) full = Where(open, ones, wanted) at = Expand(column, full)
        y = ScatterElements(x, at, updates)"""
    model = parse("(float[n,3,2] x, int64[k] rows, float[k,3,2] updates) => (float[] y)", body)
    kinds = {node.op_type for node in simplified(model).graph.node}
    assert "ScatterND" in kinds and not kinds & {"ScatterElements", "Where"}
    batches = [
        (rng.random((5, 3, 2), f32), np.int64(rows), rng.random((len(rows), 3, 2), f32))
        for rows in ([4, 0, -3], [2], [])
    ]
    assert_like_onnxruntime(model, batches)


def test_an_open_extent_beside_a_dynamic_one_is_worked_out(rng):
    body = """count = Shape<end=1>(x) rest = Constant<value_ints=[-1,4]>()
        shape = Concat<axis=0>(count, rest) boxes = Reshape(x, shape) y = Softmax<axis=1>(boxes)"""
    model = parse("(float[n,12] x) => (float[] y)", body)
    assert "Shape" not in {node.op_type for node in simplified(model).graph.node}
    assert_like_onnxruntime(model, [(rng.random((n, 12), f32),) for n in (1, 5)])
