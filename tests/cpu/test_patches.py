"""After `disable()`, TVM is as it was."""

import subprocess
import sys

PROGRAM = """
import inspect, sys, onnx.parser, tvm, tvm_vision_ops as tvo
from tvm_vision_ops.hosts import patches
from tvm_vision_ops.ir import compat

def use():
    tvo.enable()
    text = "g (float[n] x) => (float[n] y) { a = Constant<value_int=0>() y = CumSum(x, a) }"
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + text)
    tvo.compile(tvo.from_onnx(model))
    if compat.HAS_RELAY:
        x = tvm.relay.var("x", shape=[64])
        module = tvm.IRModule.from_expr(tvo.relay.cumsum(x))
        assert tvm.autotvm.task.extract_from_program(module, {}, "llvm")

def snapshot():
    modules = [module for name, module in list(sys.modules.items()) if name.split(".")[0] == "tvm"]
    owners = modules + [x for m in modules for x in vars(m).values() if inspect.isclass(x)]
    found = {
        (id(owner), name): x
        for owner in owners
        for name, x in list(vars(owner).items())
        if inspect.isfunction(x) or inspect.isclass(x) or name == "_extract_task_func"
    }
    ops = ["where", "abs", "cumsum"] if compat.HAS_RELAY else []
    ops = {name: tvm.ir.Op.get(name) for name in ops}
    found |= {(n, 0): op.get_attr("FShapeFunc") is None for n, op in ops.items()}
    return found | {(n, 1): op.get_attr("FTVMStrategy") for n, op in ops.items()}

if compat.HAS_RELAY:
    import tvm.autotvm.tuner.xgboost_cost_model, tvm.relay.frontend
else:
    import tvm.relax.frontend.onnx, tvm.s_tir.meta_schedule
before = snapshot()
use()
assert len(patches._applied) == (4 if compat.HAS_RELAY else 2)
assert any(x != now for key, now in snapshot().items() if (x := before.get(key, now)) is not None)
tvo.disable()
after = snapshot()
assert not [key for key in before if after[key] != before[key]]
"""


def test_disable_undoes_every_patch():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
