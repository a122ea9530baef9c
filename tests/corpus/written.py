"""What the node tests leave out: control flow, sequences, old opsets, and onnxruntime's nodes."""

import numpy as np
import onnx
from onnx import helper

from .case import Case, from_onnxruntime, with_types

SIGNATURE = "(float[2,3,4] x, float[4] v, float[n] line, int64 count) => ({})"
NUMBERS = {"zero": 0, "one": 1, "two": 2, "five": 5, "many": 30_000}
CONSTANTS = [f"{name} = Constant<value=int64{{{n}}}>()" for name, n in NUMBERS.items()]
CONSTANTS += ["first = Constant<value=int64[1]{0}>()", "second = Constant<value=int64[1]{1}>()"]
CONSTANTS += ["yes = Constant<value=bool{1}>()", "half = Constant<value=float{0.5}>()"]


def loop(inputs, carried, results, body):
    signature = f"(int64 i, bool c{carried}) => (bool d, {results})"
    return f"Loop({inputs}) <body = step {signature} {{ {body} }}>"


CONTROL = {
    "for": "y = "
    + loop('count, "", x', ", float[2,3,4] a", "float[2,3,4] b", "d = Identity(c) b = Mul(a, v)"),
    "while": "y = "
    + loop(
        '"", yes, half',
        ", float a",
        "float b",
        "b = Add(a, a) top = Cast<to=1>(count) d = Less(b, top)",
    ),
    "no iteration": "none = Sub(count, count) y = "
    + loop("none, yes, v", ", float[4] a", "float[4] b", "d = Identity(c) b = Neg(a)"),
    "long": "y = "
    + loop("many, yes, half", ", float a", "float b", "d = Identity(c) b = Add(a, half)"),
    "growing": "y = "
    + loop(
        "count, yes, v",
        ", float[4] a",
        "float[?] b",
        "d = Identity(c) s = Shape(a) f = Cast<to=1>(s) b = Concat<axis=0>(a, f, line)",
    ),
    "scan outputs": "y, z, w = "
    + loop(
        "five, yes, v",
        ", float[4] a",
        "float[4] b, float[3,4] row, float[?] scaled",
        """d = Less(i, two) f = Cast<to=1>(i) b = Add(a, f) k = Min(i, one) row = Gather(x, k)
        scaled = Mul(line, f)""",
    ),
    "nested": "y = "
    + loop(
        "count, yes, v",
        ", float[4] a",
        "float[4] b",
        """d = Identity(c) b = Loop(i, yes, a) <body = inner (int64 j, bool e, float[4] p) =>
            (bool g, float[4] q) { g = Identity(e) q = Add(p, v) }>""",
    ),
    "with a branch": "y = "
    + loop(
        "count, yes, v",
        ", float[4] a",
        "float[4] b",
        """d = Identity(c) early = Less(i, two) b = If(early) <
            then_branch = t () => (float[4] p) { p = Add(a, v) },
            else_branch = e () => (float[4] q) { q = Mul(a, half) }>""",
    ),
    "branches of two sizes": """early = Less(count, five) y = If(early) <
        then_branch = t () => (float[8] p) { p = Concat<axis=0>(v, v) },
        else_branch = e () => (float[4] q) { q = Neg(v) }>""",
    "with layers, then a resize": """image = Unsqueeze(x, first)
        w = Constant<value=float[2,2,1,1]{0.5, -1, 0.25, 2}>()
        scales = Constant<value=float[4]{1, 1, 1.5, 0.5}>() last = """
    + loop(
        "count, yes, image",
        ", float[1,2,3,4] a",
        "float[1,2,3,4] b",
        "d = Identity(c) mixed = Conv(a, w) b = Tanh(mixed)",
    )
    + ' y = Resize<mode="linear">(last, "", scales)',
}
SEQUENCES = {
    "split": "s = SplitToSequence<axis=1, keepdims=0>(x) y = SequenceAt(s, two)",
    "split by a size": "s = SplitToSequence<axis=2>(x, two) y = SequenceAt(s, one)",
    "stack": "s = SequenceConstruct(v, v) y = ConcatFromSequence<axis=1, new_axis=1>(s)",
    "insert": """e = SequenceEmpty() a = SequenceInsert(e, v) n = Neg(v)
        b = SequenceInsert(a, n, zero) y = ConcatFromSequence<axis=0>(b)""",
    "erase": """n = Neg(v) s = SequenceConstruct(v, n, v) t = SequenceErase(s, zero)
        y = ConcatFromSequence<axis=0>(t) z = SequenceLength(t)""",
}
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
OLD = {
    "squeeze": (11, "u = Unsqueeze<axes=[-1, 0]>(x) y = Squeeze<axes=[-1]>(u)"),
    "split": (11, "y, z = Split<axis=-1, split=[1, 3]>(x)"),
    "slice": (9, "y = Slice<axes=[2, 1], starts=[1, -2], ends=[3, 99]>(x)"),
    "clip": (9, "y = Clip<min=-0.5, max=0.25>(x) z = Clip<min=0.0>(x)"),
    "top k": (9, "y, z = TopK<k=2, axis=1>(x)"),
    "dropout": (10, "y = Dropout<ratio=0.3>(x)"),
    "scatter": (
        9,
        "i = Constant<value=int64[2]{3, 0}>() u = Gather(v, i) n = Neg(u) y = Scatter(v, i, n)",
    ),
    "upsample": (7, "w = Unsqueeze<axes=[0]>(x) y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(w)"),
    "batch norm": (
        7,
        "c = Constant<value=float[3]{1, 2, 3}>() y = BatchNormalization(x, c, c, c, c)",
    ),
    "grid sample": (
        16,
        """w = Unsqueeze(x, first) g = Transpose<perm=[0,2,3,1]>(w)
        y = GridSample<mode="bicubic">(w, g) z = GridSample<mode="bilinear">(w, g)""",
    ),
    **{
        f"reduce {kind}": (11, f"p = Abs(x) y = Reduce{kind}<axes=[-1, 0], keepdims=0>(p)")
        for kind in REDUCTIONS.split()
    },
}
OTHERS = {
    "roi pool": """w = Unsqueeze(x, first) r = Constant<value=float[2,5]{0,0,0,6,4, 0,2,2,4,4}>()
        y = MaxRoiPool<pooled_shape=[2,2], spatial_scale=0.5>(w, r)""",
    "gelu": "y = com.microsoft.Gelu(x)",
    "bias gelu": "y = com.microsoft.BiasGelu(x, v)",
    "fast gelu": "y = com.microsoft.FastGelu(x, v)",
    "skip norm": "y = com.microsoft.SkipLayerNormalization<epsilon=0.01>(x, x, v, v, v)",
    "embedding": """ids = Constant<value=int32[1,3]{2, 0, 1}>()
        t = Gather(x, zero) u = Gather(x, one)
        y, z = com.microsoft.EmbedLayerNormalization<epsilon=0.01>(ids, ids, t, u, t, v, v)""",
    "size": "s = Size(line) y = Cast<to=1>(s)",
    "not a number": "wide = Cast<to=11>(x) root = Sqrt(wide) y = IsNaN(root)",
    "unsorted top k": "y, z = TopK<sorted=0>(x, second)",
    "seeded dropout": "y = Dropout<seed=3>(x)",
    "saturating cast": "y = Cast<to=11, saturate=1>(x)",
    **{
        f"cast to {helper.tensor_dtype_to_np_dtype(code)}": (
            f"p = Abs(x) q = Add(p, p) y = Cast<to={code}>(q) z = Cast<to=1>(y)"
        )
        for code in (2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)
    },
}
# A picture of [1, 1, n, 2], and bytes of that shape, with a size that is known only at run time.
PICTURE = """shape = Constant<value_ints=[1, 1, -1, 1]>() column = Reshape(line, shape)
    negative = Neg(column) picture = Concat<axis=3>(column, negative)
    scale = Constant<value=float{0.02}>() middle = Constant<value=uint8{128}>()
    bytes = QuantizeLinear(picture, scale, middle) k = Constant<value=float[1,1,2,2]{1, 2, 3, 4}>()
    b = Constant<value=uint8[1,1,2,2]{1, 2, 3, 4}>() """
# onnxruntime's own quantised nodes. Each tensor comes with a scale `s` and a zero point `p`.
BYTES = """s = Constant<value=float{0.0213}>() p = Constant<value=uint8{120}>()
    t = Constant<value=float{0.0171}>() image = Unsqueeze(x, first) a = QuantizeLinear(image, s, p)
    b = QuantizeLinear(v, s, p) rows = Flatten<axis=2>(x) c = QuantizeLinear(rows, s, p)
    bias = Constant<value=int32{77}>() fine = Constant<value=float{0.00390625}>()
    none = Constant<value=uint8{0}>() """
WINDOW = "kernel_shape=[2, 3], strides=[1, 2]"
QUANTISED = {
    "sum": "QLinearAdd(a, s, p, b, s, p, t, p)",
    "product": "QLinearMul(a, s, p, b, s, p, t, p)",
    "concatenation": "QLinearConcat<axis=1>(t, p, a, s, p, a, t, p)",
    "sigmoid": "QLinearSigmoid(a, s, p, t, p)",
    "leaky relu": "QLinearLeakyRelu<alpha=0.2>(a, s, p, t, p)",
    "softmax": "QLinearSoftmax<axis=2, opset=19>(a, s, p, fine, none)",
    "global pool": "QLinearGlobalAveragePool<channels_last=0>(a, s, p, t, p)",
    "pool": f"QLinearAveragePool<{WINDOW}, pads=[1, 1, 0, 1], count_include_pad=1>(a, s, p, t, p)",
    "pool up": f'QLinearAveragePool<{WINDOW}, ceil_mode=1, auto_pad="NOTSET">(a, s, p, t, p)',
    **{
        f"pool {pad}": f'QLinearAveragePool<{WINDOW}, auto_pad="{pad}", channels_last=0>'
        "(a, s, p, t, p)"
        for pad in ("SAME_UPPER", "SAME_LOWER", "VALID")
    },
    "gemm": "QGemm<transB=1, alpha=0.25>(c, s, p, c, s, p, bias, t, p)",
    "gemm of columns": "QGemm<transA=1, alpha=0.25>(c, s, p, c, s, p, bias, t, p)",
}
RECURRENT = "W = Constant<value=float[1,{0},4]{{{1}}}>() "
RECURRENT += "R = Constant<value=float[1,{0},1]{{{2}}}>() "


def _weights(gates):
    numbers = (", ".join(f"{np.sin(n + 1):.2f}" for n in range(gates * size)) for size in (4, 1))
    return RECURRENT.format(gates, *numbers)


ATTRIBUTES = {
    **{
        f"{kind} {pad}": PICTURE + f'y = {kind}<auto_pad="{pad}", strides=[2, 1], {rest}'
        for pad in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for kind, rest in {
            "Conv": "group=1>(picture, k)",
            "ConvInteger": "group=1>(bytes, b, middle)",
            "QLinearConv": "group=1>(bytes, scale, middle, b, scale, middle, scale, middle)",
            "ConvTranspose": "group=1>(picture, k)",
            "MaxPool": "kernel_shape=[2, 2]>(picture)",
            "AveragePool": "kernel_shape=[2, 2]>(picture)",
        }.items()
    },
    **{
        f"{kind} of no axes": f"p = Abs(x) y = Reduce{kind}<noop_with_empty_axes=1>(p, second)"
        for kind in REDUCTIONS.split()
    },
    "quantised by slices": """s = Constant<value=float[4]{0.5, 0.25, 0.1, 0.02}>()
        p = Constant<value=int8[4]{1, -2, 3, 0}>() q = QuantizeLinear<axis=-1, saturate=0>(x, s, p)
        y = DequantizeLinear<axis=2>(q, s, p)""",
    "dilated deformation": """w = Unsqueeze(x, first) both = Concat<axis=1>(w, w)
        k = Constant<value=float[1,2,1,2]{1, 2, 3, 4}>()
        last = Constant<value_ints=[3]>() end = Constant<value_ints=[2]>()
        offsets = Slice(both, first, end, last) y = DeformConv<dilations=[1, 2]>(w, k, offsets)""",
    "unpool with pads": """w = Unsqueeze(x, first)
        p, i = MaxPool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]>(w)
        y = MaxUnpool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]>(p, i)""",
    "flatten, dynamic": """column = Unsqueeze(line, second) square = Mul(column, line)
        cube = Unsqueeze(square, first) y = Flatten<axis=2>(cube) z = Flatten<axis=-1>(cube)""",
    "cast like, untyped": """g = com.microsoft.Gelu(x) a = CastLike(count, g) b = CastLike(half, g)
        y = Sum(g, a, b)""",
    "swish": (24, "y = Swish<alpha=1.7>(x)"),
    "gated": _weights(3) + "y = GRU<hidden_size=1, linear_before_reset=1>(x, W, R)",
    "gated, named": _weights(3)
    + 'y = GRU<hidden_size=1, activations=["Sigmoid", "Tanh"]>(x, W, R)',
    "rectified": _weights(1) + 'y = RNN<hidden_size=1, activations=["Relu"]>(x, W, R)',
    "long memory": _weights(4)
    + 'y = LSTM<hidden_size=1, clip=0.5, activations=["Sigmoid", "Tanh", "Relu"]>(x, W, R)',
}


def _model(body, opset):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    text = f"{header} g {SIGNATURE.format('')} {{ {' '.join(CONSTANTS)} {body} }}"
    model = onnx.parser.parse_model(text)
    made = {name for node in model.graph.node for name in node.output}
    last = model.graph.node[-1]
    outputs = [name for name in "yzw" if name in made and (name != "w" or name in last.output)]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    model = with_types(model)
    for value in model.graph.output:  # of onnxruntime's own nodes
        if not value.type.tensor_type.elem_type:
            value.type.tensor_type.elem_type = 6 if value.name == "z" else 1
    return model


def cases():
    rng = np.random.default_rng(0)
    inputs = [*(rng.normal(size=s).astype("float32") for s in ((2, 3, 4), 4, 3)), np.array(4)]
    families = {"loop": CONTROL, "sequence": SEQUENCES, "old": OLD, "other": OTHERS}
    families["attribute"] = ATTRIBUTES
    families["quantised"] = {
        name: f"{BYTES} q = com.microsoft.{node} y = DequantizeLinear(q, t, p)"
        for name, node in QUANTISED.items()
    }
    for family, bodies in families.items():
        for name, body in bodies.items():
            opset, body = body if isinstance(body, tuple) else (19, body)
            label = f"{family}-{name}".replace(",", "").replace(" ", "_")
            yield Case(label, _model(body, opset), inputs, from_onnxruntime, 1e-4, 1e-5)
