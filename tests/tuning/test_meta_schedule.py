"""MetaSchedule's database, and its tuning of the rest of a model."""

import interfaces
import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms

import tvm_vision_ops as tvo
from tvm_vision_ops.hosts.relax import database

BLOCK = "cpu.scan.block"


def model():
    return interfaces.graph_module(
        lambda x: relax.op.cumsum(relax.op.exp(x), 1), [((8, 300), "float32")]
    )


def test_a_build_uses_the_database_in_force(tmp_path, path, device, values_read):
    stored = ms.database.JSONDatabase(work_dir=str(tmp_path))
    (result,) = tvo.tune(model(), records=path, trials=1, database=stored, progress=False)
    assert len(stored) == 1
    database.commit(stored, result.workload, device.target, {BLOCK: 64}, result.seconds / 2)

    reopened = ms.database.JSONDatabase(work_dir=str(tmp_path))
    for target, block in ((device.target, 64), (tvm.target.Target("llvm"), 2048)):
        with tvo.enable(), reopened:
            interfaces.run_module(model(), target)
        assert values_read[BLOCK] == block

    database.commit(reopened, result.workload, device.target, {"gone": 1}, result.seconds / 4)
    with tvo.enable(), reopened, pytest.warns(UserWarning, match="knobs have changed"):
        interfaces.run_module(model(), device.target)


@pytest.mark.thorough
def test_stock_tuning_leaves_the_kernels_alone(tmp_path, device, rng):
    target = tvm.target.Target({**device.target.export(), "num-cores": 2})
    with tvo.enable(), target:
        module = relax.get_pipeline("zero")(tvo.relax.Dispatch()(model()))
    options = {"strategy": "replay-trace", "cost_model": "random", "num_trials_per_iter": 2}
    tuned = ms.relax_integration.tune_relax(module, {}, target, str(tmp_path), 4, 2, **options)
    assert len(tuned) > 0
    assert not any("tvo_" in str(r.workload.mod) for r in tuned.get_all_tuning_records())
    executable = ms.relax_integration.compile_relax(tuned, module, target, {})
    x = rng.random((8, 300), "float32")
    result = relax.VirtualMachine(executable, tvm.cpu())["main"](tvm.runtime.tensor(x))
    np.testing.assert_allclose(result.numpy(), np.exp(x).cumsum(1), rtol=1e-5)
