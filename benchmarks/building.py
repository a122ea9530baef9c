"""Builds a function of tensors as users do, in TE or as a graph. The tests use it too.

`types` are (shape, dtype) pairs, where None is a symbolic extent.
"""

import functools

import tvm

from tvm_vision_ops.ir import compat

_symbols = (f"n{i}" for i in range(10**6))


def symbolic(shape):
    return [compat.tir.Var(next(_symbols), "int64") if n is None else n for n in shape]


def device_for(target):
    return tvm.cuda(0) if tvm.target.Target(target).kind.name == "cuda" else tvm.cpu()


def stock_ops():
    if compat.HAS_RELAY:
        from tvm import relay

        return relay
    from tvm import relax

    return relax.op


def as_list(results):
    return list(results) if isinstance(results, (tuple, list)) else [results]


def graph_module(make, types):
    if compat.HAS_RELAY:
        from tvm import relay

        inputs = [
            relay.var(f"x{i}", shape=[relay.Any() if n is None else n for n in shape], dtype=dtype)
            for i, (shape, dtype) in enumerate(types)
        ]
        body = make(*inputs)
        body = body.astuple() if isinstance(body, relay.TupleWrapper) else body
        return tvm.IRModule.from_expr(relay.Function(inputs, body))
    from tvm import relax

    inputs = [
        relax.Var(f"x{i}", relax.TensorType(symbolic(shape), dtype))
        for i, (shape, dtype) in enumerate(types)
    ]
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        with builder.dataflow():
            output = builder.emit_output(make(*inputs))
        builder.emit_func_output(output)
    return builder.get()


def is_read(tensor, reader):
    return any(tensor.op.same_as(x.op) or is_read(tensor, x) for x in reader.op.input_tensors)


def te_module(make, types, target):
    """The inputs, the outputs, and a module whose "run" takes them, less the unread inputs."""
    inputs = [tvm.te.placeholder(symbolic(shape), dtype) for shape, dtype in types]
    with tvm.target.Target(target) as chosen:
        outputs = as_list(make(*inputs))
        used = [tensor for tensor in inputs if is_read(tensor, outputs[0])]
        function = tvm.te.create_prim_func([*used, *outputs]).with_attr("global_symbol", "run")
        build = tvm.build if compat.HAS_RELAY else compat.tir.build
        return inputs, outputs, build(tvm.IRModule({"run": function}), target=chosen)


def load_graph(module, target, *, vm=True, memory="pooled"):
    """Builds a graph. The result takes NumPy arrays, and gives a call on them and its reader."""
    target, device = tvm.target.Target(target), device_for(target)

    def upload(arrays):
        return [compat.tensor_array(array, device) for array in arrays]

    if not compat.HAS_RELAY:
        with target:
            executable = tvm.compile(module, target)
        main = tvm.relax.VirtualMachine(executable, device, memory_cfg=memory)["main"]
        return lambda arrays: (functools.partial(main, *upload(arrays)), download)
    if vm:
        executable = tvm.relay.vm.compile(module, target)
        machine = tvm.runtime.vm.VirtualMachine(executable, device, memory_cfg=memory)

        def bind_to_machine(arrays):
            machine.set_input("main", *upload(arrays))
            return functools.partial(machine.module["invoke"], "main"), download

        return bind_to_machine
    from tvm.contrib.graph_executor import GraphModule

    executor = GraphModule(tvm.relay.build(module, target)["default"](device))
    outputs = range(executor.get_num_outputs())

    def bind_to_executor(arrays):
        executor.set_input(**{f"x{i}": array for i, array in enumerate(upload(arrays))})
        return executor.module["run"], lambda _: download(map(executor.get_output, outputs))

    return bind_to_executor


def download(results):
    return [r.numpy() for r in ([results] if isinstance(results, compat.TensorArray) else results)]
