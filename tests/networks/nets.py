"""Small ONNX networks, written by hand or drawn at random, beside onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tvm_vision_ops as tvo
from tvm_vision_ops.core import machine

CHANNELS = 1, 3, 5, 8, 16, 18, 24, 33, 48, 70


class Net:
    """Each attribute is an ONNX operator. An argument that is no name becomes a constant."""

    def __init__(self, rng, *shape):
        self.rng, self.nodes, self.constants = rng, [], []
        self.inputs = {"x": rng.standard_normal(shape, "float32")}

    def __getattr__(self, operator):
        def add(*args, results=1, **attributes):
            names = [f"t{len(self.nodes)}_{i}" for i in range(results)]
            self.nodes.append(helper.make_node(operator, map(self.name, args), names, **attributes))
            return names if results > 1 else names[0]

        return add

    def name(self, arg):
        if isinstance(arg, str):
            return arg
        array = np.asarray(arg)
        array = array.astype("float32" if array.dtype.kind == "f" else "int64")
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def input(self, array):
        self.inputs[name := f"x{len(self.inputs)}"] = np.asarray(array, "float32")
        return name

    def weights(self, *shape):
        return self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def conv(self, x, inputs, outputs, size=3, stride=1, *, group=1, dilation=1, pads=None):
        pads = [size // 2 * dilation] * 4 if pads is None else pads
        weights, bias = self.weights(outputs, inputs // group, size, size), self.weights(outputs)
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "kernel_shape": [size] * 2}
        return self.Conv(x, weights, bias, pads=pads, group=group, **window)

    def model(self, *outputs, dynamic=(), opset=18):
        def declare(name, shape=None):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        inputs = [declare(name, array.shape) for name, array in self.inputs.items()]
        for axis in dynamic:
            inputs[0].type.tensor_type.shape.dim[axis].dim_param = f"n{axis}"
        graph = helper.make_graph(self.nodes, "g", inputs, map(declare, outputs), self.constants)
        return helper.make_model(
            graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)]
        )

    def check(self, *outputs, dynamic=(), shapes=(), opset=18, **options):
        """On its own inputs, and with `x` in each of `shapes`. Returns the compiled model."""
        model = self.model(*outputs, dynamic=dynamic, opset=opset)
        module = tvo.from_onnx(model, options.pop("shapes", None))  # which is never cached
        compiled = tvo.compile(module, **options)
        others = ({"x": self.rng.standard_normal(shape, "float32")} for shape in shapes)
        for changes in ({}, *others):
            assert_like_onnxruntime(model, self.inputs | changes, compiled(**self.inputs | changes))
        return compiled


def assert_like_onnxruntime(model, inputs, results):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    assert_near(results if isinstance(results, tuple) else [results], expected)


def assert_near(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(
            result, wanted, rtol=0, atol=1e-4 * abs(wanted).max(), strict=True
        )


def stock_steps(compiled):
    return [step for step in compiled.report() if step.owner == "TVM"]


def targets():
    """One for each width of vector that this CPU can run."""
    import tvm

    features = tvm.target.codegen.llvm_get_cpu_features(machine.host_target())
    narrower = ["llvm -mcpu=haswell"] * ("avx512f" in features) + ["llvm -mcpu=x86-64"] * (
        "avx" in features
    )
    return [None, *narrower]


def _activation(net, x, channels):
    def hard_swish():
        return net.Mul(x, net.HardSigmoid(x, alpha=1 / 6))

    def gelu():
        return net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 2**0.5)), 1.0)), 0.5)

    def batch_norm():
        scale, shift, mean = net.rng.standard_normal((3, channels))
        return net.BatchNormalization(x, scale, shift, mean, net.rng.random(channels) + 0.5)

    return net.pick(
        lambda: x,
        lambda: net.Relu(x),
        lambda: net.Clip(x, 0.0, 6.0),
        lambda: net.LeakyRelu(x, alpha=0.1),
        lambda: net.Mul(x, net.Sigmoid(x)),
        lambda: net.Tanh(x),
        hard_swish,
        gelu,
        batch_norm,
    )()


def _dense(net, x, channels):
    outputs, size = net.pick(*CHANNELS), net.pick(1, 1, 3, 3, 3, 5, 7)
    dilation = net.pick(1, 1, 1, 2)
    return net.conv(x, channels, outputs, size, net.pick(1, 1, 2), dilation=dilation), outputs


def _grouped(net, x, channels):
    groups = net.pick(channels, channels, *(n for n in (2, 3, 4) if channels % n == 0))
    outputs = channels * net.pick(1, 1, 2)
    return net.conv(
        x, channels, outputs, net.pick(1, 3, 3, 5), net.pick(1, 2), group=groups
    ), outputs


def _residual(net, x, channels):
    inner = net.Relu(net.conv(x, channels, 20, 1))
    return net.Add(x, net.conv(inner, 20, channels)), channels


def _split_and_join(net, x, channels):
    left, right = net.Split(net.conv(x, channels, 21, 1), [13, 8], axis=1, results=2)
    return net.Concat(net.conv(left, 13, 7), x, right, axis=1), channels + 15


def _squeeze_and_excite(net, x, channels):
    squeezed = net.Relu(net.conv(net.GlobalAveragePool(x), channels, 6, 1))
    return net.Mul(x, net.Sigmoid(net.conv(squeezed, 6, channels, 1))), channels


def _pool(net, x, channels):
    size = net.pick(3, 5)
    window = {"kernel_shape": [size] * 2, "strides": [net.pick(1, 2)] * 2, "pads": [size // 2] * 4}
    if net.pick(True, False):
        return net.MaxPool(x, **window), channels
    return net.AveragePool(x, count_include_pad=net.pick(0, 1), **window), channels


def _upsample(net, x, channels):
    nearest = {
        "mode": "nearest",
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "floor",
    }
    return net.Resize(x, "", [1.0, 1, 2, 2], **net.pick(nearest, {"mode": "linear"})), channels


def _transposed(net, x, channels):
    outputs, (size, pad) = net.pick(*CHANNELS), net.pick((2, 0), (4, 1), (3, 0))
    window = {"kernel_shape": [size] * 2, "strides": [2, 2], "pads": [pad] * 4}
    return net.ConvTranspose(
        x, net.weights(channels, outputs, size, size), net.weights(outputs), **window
    ), outputs


def _token_mixer(net, x, channels):
    rows = net.Transpose(net.conv(x, channels, 27, 1), perm=[0, 2, 3, 1])
    normal = net.LayerNormalization(rows, net.weights(27), net.weights(27))
    mixed = net.Softmax(net.MatMul(normal, net.weights(27, 19)), axis=net.pick(1, -1))
    return net.Transpose(mixed, perm=[0, 3, 1, 2]), 19


BLOCKS = [_dense] * 3 + [_grouped, _residual, _split_and_join, _squeeze_and_excite, _pool]
BLOCKS += [_upsample, _transposed, _token_mixer]


def random_net(rng, depth=5):
    """A network, and its outputs: an inner tensor, and the last."""
    channels = CHANNELS[rng.integers(len(CHANNELS))]
    net = Net(rng, rng.integers(1, 4), channels, *rng.integers(5, 24, 2))
    tensors = ["x"]
    for _ in range(depth):
        x, channels = net.pick(*BLOCKS)(net, tensors[-1], channels)
        tensors.append(_activation(net, x, channels))
    return net, (net.pick(*tensors[1:-1]), tensors[-1])
