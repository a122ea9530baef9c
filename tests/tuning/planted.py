"""A pack with one schedule, for cumprod, whose knobs have known effects."""

from tvm_vision_ops import ir
from tvm_vision_ops.core import strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import builder, compat
from tvm_vision_ops.ops.scan import Cumprod

SOUND, CRASH, HANG, WRONG = range(4)
FAULT = Knob("planted.fault", SOUND, CRASH, HANG, WRONG)
WASTE = Knob("planted.waste", 40, 1, 400)


def schedule(operator, target, args, results):
    fault = FAULT()
    if fault == CRASH:
        builder.emit(compat.tir.Evaluate(compat.tir.call_extern("int32", "abort")))
    if fault == HANG:
        builder.emit(compat.tir.Evaluate(compat.tir.call_extern("int32", "sleep", 1000)))
    if fault == WRONG:
        results[0].fill(0)
        return
    for _ in ir.loop(WASTE()):
        builder.emit(compat.tir.Evaluate(compat.tir.call_extern("int32", "getpid")))
        operator.define(args, results)


def install():
    strategy.register(Cumprod, "llvm")(schedule)


install()
