"""Schedules the definition of resize_area by hand, and then tunes it with stock MetaSchedule."""

import tempfile

import numpy as np
import tvm
from tvm import s_tir, te
from tvm.s_tir import meta_schedule

import tvm_vision_ops as tvo

target = tvm.target.Target({"kind": "llvm", "num-cores": 2})
frame = te.placeholder((1, 180, 320, 3), "float32", "frame")
small = tvo.te.compute.resize_area(frame, (45, 80))
darker = te.compute(small.shape, lambda *at: small(*at) * 0.5, "darker")  # a stage of your own
function = te.create_prim_func([frame, darker])

# The definition has two stages: the weighted sums, and turning each into a pixel.
by_hand = s_tir.Schedule(function)
by_hand.compute_inline("resize_area")
_, row, column, _ = by_hand.get_loops("darker")
by_hand.compute_at("area_sums", column)
by_hand.parallel(row)

with tempfile.TemporaryDirectory() as folder:
    # The default builder first loads every GPU's intrinsics, which takes longer than it allows.
    builder = meta_schedule.builder.LocalBuilder(f_build=lambda mod, on, _: tvm.tirx.build(mod, on))
    search = {"max_trials_global": 4, "cost_model": "random", "strategy": "replay-trace"}
    database = meta_schedule.tune_tir(function, target, folder, builder=builder, **search)
    tuned = meta_schedule.tir_integration.compile_tir(database, function, target)

x = np.random.default_rng(0).random((1, 180, 320, 3), "float32")
for name, schedule in (("by hand", by_hand), ("tuned", tuned)):
    library = tvm.compile(schedule.mod, target).mod
    tensors = tvm.runtime.tensor(x), tvm.runtime.empty((1, 45, 80, 3), "float32")
    seconds = library.time_evaluator("main", tvm.cpu())(*tensors).median
    np.testing.assert_allclose(tensors[1].numpy(), tvo.resize_area(x, (45, 80)) * 0.5, atol=1e-6)
    print(f"{name}: {seconds * 1e6:.0f} microseconds")
