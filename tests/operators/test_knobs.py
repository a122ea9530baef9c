"""No knob changes an answer: each value of each, on inputs that reach the code it steers."""

import devices
import pytest

from tvm_vision_ops.core import knobs, strategy
from tvm_vision_ops.core.operands import Spec
from tvm_vision_ops.core.workload import Workload
from tvm_vision_ops.hosts.measuring import candidates, samples, timing
from tvm_vision_ops.ir import compat
from tvm_vision_ops.ops.layers import Conv, Depthwise, MatMul
from tvm_vision_ops.tuning.examples import example

SCALE = 1 if devices.current.name == "emulator" else 8
CASES = [
    ("nms", (700 * SCALE,), "float32", {}),
    ("batched_nms", (600 * SCALE,), "float64", {"max_output": 50}),
    ("all_class_nms", (2, 3, 500 * SCALE), "float32", {"score_threshold": 1e-4}),
    ("combined_nms", (1, 300 * SCALE, 9), "float32", {"score_threshold": 1e-3}),
    ("get_valid_counts", (1, 4100 * SCALE, 6), "float32", {"score_threshold": 0.1}),
    ("cumsum", (9001 * SCALE,), "float32", {}),
    ("cumsum", (333, 37 * SCALE), "int32", {"axis": 0}),
    ("cumsum", (500, 11), "float32", {"axis": 1}),
    ("resize_area", (1, 24 * SCALE, 300, 3), "uint8", {"size": (9, 131)}),
    ("resize_area", (1, 10, 200, 3), "float32", {"size": (5, 100)}),
    ("resize_area", (1, 40, 4000, 1), "uint8", {"size": (1, 2)}),
    ("sparse_dot", (100 * SCALE, 300, 1), "float32", {"nonzeros": 5000 * SCALE}),
    ("sparse_dot", (100 * SCALE, 300, 24), "float32", {"nonzeros": 2500 * SCALE}),
    ("sparse_dot", (300, 300, 3), "float64", {"nonzeros": 3000 * SCALE, "transpose_a": True}),
    ("gather", (3000 * SCALE, 12), "float32", {"lookups": 500 * SCALE}),
    ("hessian", (300 * SCALE, 70), "float32", {}),
    ("conv2d_hessian", (SCALE, 8, 9, 2 * SCALE + 1), "float32", {}),
    ("conv2d_hessian", (1, 5 * SCALE, 9, 5), "float32", {"groups": 5}),
    ("topk", (2, 900 * SCALE), "float32", {"k": 70}),
    ("grid_sample", (1, 19, 2 * SCALE, 9), "float32", {}),
    ("deform_conv2d", (1, 5, 3 * SCALE, 9), "float32", {}),
]
WINDOWS = {"windows": [(3, 1, 1, 1, 1)] * 2, "views": [(), ()]}
LAYERS = {
    "conv": (Conv(**WINDOWS, weight_shape=(3, 3, 100, 20), packing={}), (1,)),
    "matmul": (MatMul(views=[(), ()], weight_shape=(100, 70), packing={}), (1,)),
    "depthwise": (Depthwise(**WINDOWS), (3, 3, 100)),
}
CASES += [
    (name, (1, 30, 27, 100), "float32", {}) for name in LAYERS if devices.current.name == "cpu"
]


def workload_of(name, shape, dtype, options):
    if name in LAYERS:
        layer, weights = LAYERS[name]
        workload = Workload.of(
            layer, [Spec(shape, dtype), Spec(weights, dtype)], devices.current.target
        )
        return workload, samples.generate(workload)
    operator, args = example(name, shape, dtype, **options)
    specs = [Spec(a.shape, a.dtype.name) if hasattr(a, "shape") else a for a in args]
    workload = Workload.of(operator, specs, devices.current.target)
    return workload, samples.sample_of(workload, args)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_each_value_gives_the_default_answer(case, device, rng):
    workload, sample = workload_of(*case)
    space = candidates.space(workload, device.target)
    others = {name: rng.permutation(values[1:]).tolist() for name, values in space.items()}
    assert others

    def answers(config):
        function = candidates.build(workload, device.target, config)[candidates.ENTRY]
        return sample.answers(function, sample.under(workload, config).upload(device.handle))

    expected = answers({})
    for turn in range(max(map(len, others.values()))):
        config = {name: values[turn] for name, values in others.items() if turn < len(values)}
        timing.check(answers(config), expected)


@pytest.mark.skipif(compat.HAS_RELAY, reason="the spaces are the same on both")
def test_the_cases_reach_every_knob(device):
    strategy.load_packs()
    prefix = "cpu." if device.name == "cpu" else "cuda."
    reached = {k for case in CASES for k in candidates.space(workload_of(*case)[0], device.target)}
    unreached = {name for name in knobs.DECLARED if name.startswith(prefix)} - reached
    assert unreached <= {"cpu.vector_bits", "cpu.resize.pairs", "cpu.tile.paired"}  # for AVX-512
