"""Graphs written in the host's own operators, built by its own calls under `enable()`."""

import numpy as np
import pytest
import tvm
from nets import Net, assert_near, stock_steps

import tvm_vision_ops as tvo
from tvm_vision_ops.core import machine
from tvm_vision_ops.ir import compat

TARGET = machine.host_target()
only_relay = pytest.mark.skipif(not compat.HAS_RELAY, reason="for Relay")
only_relax = pytest.mark.skipif(compat.HAS_RELAY, reason="for Relax")
if compat.HAS_RELAY:
    from tvm import autotvm, relay
    from tvm.contrib.graph_executor import GraphModule

    op, const = relay, relay.const
else:
    from tvm import relax

    op, const = relax.op, relax.const


def module_of(make, shape, dtype="float32"):
    if compat.HAS_RELAY:
        return tvm.IRModule.from_expr(make(relay.var("x", shape=shape, dtype=dtype)))
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType(shape, dtype))
    with builder.function("main", [x]):
        with builder.dataflow():
            result = builder.emit_output(make(x))
        builder.emit_func_output(result)
    return builder.get()


def run(module, x, **options):
    """As TVM's tutorials do."""
    if not compat.HAS_RELAY:
        machine = relax.VirtualMachine(tvm.compile(module, TARGET), tvm.cpu())
        return machine["main"](tvm.runtime.tensor(x)).numpy()
    with tvm.transform.PassContext(2, config={"tir.disable_cse_tir": True}):
        executor = GraphModule(relay.build(module, TARGET, **options)["default"](tvm.cpu()))
    executor.run(x=x)
    return executor.get_output(0).numpy()


def channels_last_net(rng, dtype="float32"):
    def make(x):
        def conv(x, *shape, kernel_layout="HWIO", **options):
            weights = const(rng.standard_normal(shape).astype(dtype) / 5, dtype)
            return op.nn.conv2d(
                x, weights, data_layout="NHWC", kernel_layout=kernel_layout, **options
            )

        x = op.nn.relu(conv(x, 3, 3, 5, 20, padding=(1, 1)))
        x = conv(
            x,
            3,
            3,
            *((20, 1) if compat.HAS_RELAY else (1, 20)),
            groups=20,
            strides=(2, 2),
            kernel_layout="HWOI" if compat.HAS_RELAY else "HWIO",
        )
        x = op.nn.max_pool2d(x, (2, 2), layout="NHWC")
        return op.nn.softmax(conv(x, 1, 1, 20, 7))

    return module_of(make, (2, 13, 11, 5), dtype)


def test_a_channels_last_graph_needs_no_transposition(rng):
    module, x = channels_last_net(rng), rng.standard_normal((2, 13, 11, 5), "float32")
    expected = run(module, x)
    with tvo.enable():
        assert_near([run(module, x)], [expected])
    report = tvo.compile(module).report()
    assert [step.reason.split()[2] for step in report] == [
        "conv",
        "depthwise",
        "pool",
        "matmul",
        "softmax",
    ]


def test_other_dtypes_keep_their_lowering(rng):
    module, x = channels_last_net(rng, "float64"), rng.standard_normal((2, 13, 11, 5))
    compiled = tvo.compile(module)
    assert len(stock_steps(compiled)) == len(compiled.report())
    assert "not all float32" in str(compiled.report())
    np.testing.assert_allclose(compiled(x), run(module, x), rtol=1e-9)


def test_tvm_runs_what_lies_between_layers(rng):
    net = Net(rng, 1, 8, 9, 9)
    x = net.conv("x", 8, 8)
    compiled = net.check(net.Add(net.conv(net.Sin(x), 8, 8), x))
    (step,) = stock_steps(compiled)
    assert "sin" in step.covers[0]


def test_normalisations_and_activations_equal_tvms(rng):
    def make(x):
        scale, shift = (const(rng.standard_normal(12, "float32")) for _ in range(2))
        x = op.nn.conv2d(x, const(rng.standard_normal((12, 4, 3, 3), "float32")))
        if compat.HAS_RELAY:
            x = op.nn.instance_norm(op.nn.group_norm(x, scale, shift, 3), scale, shift)
            x = op.nn.upsampling(op.nn.depth_to_space(x, 2), 2, 3, method="bilinear")
            return op.nn.layer_norm(op.reshape(x, (0, -3, -4, -1, 12)), scale, shift)
        x = op.nn.gelu_tanh(op.nn.silu(op.nn.group_norm(x, scale, shift, 3, 1, [2, 3])))
        x = op.nn.gelu(x)
        return op.nn.attention(x, x, x)

    module, x = module_of(make, (2, 4, 7, 8)), rng.standard_normal((2, 4, 7, 8), "float32")
    compiled = tvo.compile(module)
    assert not stock_steps(compiled)
    assert_near([compiled(x)], [run(module, x)])


@only_relax
def test_no_leftover_stays_a_serial_scalar_loop(rng):
    from tvm_vision_ops.hosts.relax.layers.leftovers import schedule_leftovers

    def make(x):
        return op.prod(op.sin(op.tile(x, [2, 1, 1])), axis=1)

    module, x = module_of(make, (20, 7, 320)), rng.standard_normal((20, 7, 320), "float32")
    scheduled = schedule_leftovers(relax.transform.LegalizeOps()(module), TARGET)
    scripts = [
        f.script() for f in scheduled.functions.values() if isinstance(f, compat.tir.PrimFunc)
    ]
    assert len(scripts) == 3
    assert all("T.parallel" in script and "T.vectorized" in script for script in scripts)
    with tvo.enable():
        np.testing.assert_allclose(run(module, x), np.sin(np.tile(x, [2, 1, 1])).prod(1), atol=1e-6)


@only_relay
def test_params_are_packed_and_the_library_is_whole(rng, tmp_path):
    weights, x = rng.standard_normal((8, 8, 3, 3), "float32"), np.ones((1, 8, 9, 9), "float32")
    module = module_of(lambda x: op.nn.conv2d(x, relay.var("w", shape=weights.shape)), x.shape)
    with tvo.enable():
        factory = relay.build(module, TARGET, params={"w": weights})
        machine = relay.vm.compile(module, TARGET, params={"w": weights})
    assert [array.shape[1:] for array in factory.get_params().values()] == [()]
    factory.export_library(path := str(tmp_path / "graph.so"))
    executor = GraphModule(tvm.runtime.load_module(path)["default"](tvm.cpu()))
    executor.run(x=x)
    results = executor.get_output(0), tvm.runtime.vm.VirtualMachine(machine, tvm.cpu()).run(x)
    assert_near([r.numpy() for r in results], [run(module, x, params={"w": weights})] * 2)


@only_relay
def test_topi_keeps_a_tuned_layer_and_those_on_arm(rng):
    def make(x):
        for shape in (16, 8, 3, 3), (4, 16, 1, 1):
            x = op.nn.conv2d(x, const(rng.standard_normal(shape, "float32")))
        return x

    def kernels(target):
        return relay.build(module, target).get_graph_json()

    module = module_of(make, (1, 8, 9, 9))
    with tvo.enable():
        tasks = autotvm.task.extract_from_program(module["main"], {}, TARGET)
        task = next(task for task in tasks if task.args[1][1] == (16, 8, 3, 3))
        measured = autotvm.MeasureInput(TARGET, task, task.config_space.get(0))
        with autotvm.apply_history_best([(measured, autotvm.MeasureResult([1.0], 0, 1, 0))]):
            tuned = kernels(TARGET)
        assert "nn_conv2d" in tuned and "tvo_matmul" in tuned and "tvo_conv" not in tuned
        assert "tvo_conv" in kernels(TARGET)
        assert "tvo_" not in kernels("llvm -mtriple=aarch64-linux-gnu")
