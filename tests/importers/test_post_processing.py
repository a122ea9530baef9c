"""The small dynamic steps in which exporters spell a detector's post-processing."""

import numpy as np
import pytest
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


def test_a_loop_over_classes_is_rolled_up_again(rng):
    """As torchvision's SSD has it. The last Concat differs in its operators, and stays."""

    def iteration(n):
        return f"""c{n} = Constant<value_int={n}>() s{n} = Gather<axis=1>(scores, c{n})
            m{n} = Greater(s{n}, least) z{n} = NonZero(m{n}) at{n} = Transpose(z{n})
            b{n} = GatherND(boxes, at{n}) p{n} = GatherND(s{n}, at{n}) k{n} = Shape(p{n})
            l{n} = ConstantOfShape<value=int64[1] {{{n * n}}}>(k{n})
            o{n} = {"Neg" if n % 2 else "Abs"}(s{n})"""

    body = f"least = Constant<value_float=0.5>() {' '.join(map(iteration, range(9)))}"
    for x in "bplo":
        body += f" {x} = Concat<axis=0>({', '.join(f'{x}{n}' for n in range(9))})"
    results = "float[] b, float[] p, int64[] l, float[] o"
    model = parse(f"(float[20,4] boxes, float[20,9] scores) => ({results})", body)
    kinds = [node.op_type for node in simplified(model).graph.node]
    assert kinds.count("Loop") == 1 and "NonZero" not in kinds
    scenes = [(rng.random((20, 4), f32), rng.random((20, 9), f32) * n) for n in (1, 0.52, 0)]
    assert_like_onnxruntime(model, scenes)


@pytest.mark.parametrize("start", ["Neg(x)", "ConstantOfShape<value=float[1] {7}>(shape)"])
def test_a_chain_of_scatters_copies_no_row_twice(start, rng, capfd):
    body = f"shape = Shape(x) a = {start} b = ScatterND(a, i, u) y = ScatterND(b, j, v)"
    inputs = "float[n,64] x, int64[k,1] i, float[k,64] u, int64[m,1] j, float[m,64] v"
    model = parse(f"({inputs}) => (float[] y)", body)
    assert simplified(model).graph.node[-1].op_type == "Gather"

    def scatter(rows):
        return np.int64(rows).reshape(-1, 1), rng.random((len(rows), 64), f32)

    pairs = ([4, 0], [-1, 2]), ([], [1])
    batches = [(rng.random((5, 64), f32), *scatter(i), *scatter(j)) for i, j in pairs]
    assert_like_onnxruntime(model, batches)
    assert "pragma" not in capfd.readouterr().err
