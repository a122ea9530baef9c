"""The contenders that need TVM: stock, and this package through each interface. See `peers`."""

import functools
import os

import numpy as np
import tvm

import tvm_vision_ops as tvo
from tvm_vision_ops import hosts
from tvm_vision_ops.core import machine
from tvm_vision_ops.ir import compat

from . import postprocess
from .peers import OnnxStyle

os.environ["TOPHUB_LOCATION"] = "NONE"  # or Relay tries to download tuning logs

if cpu := os.environ.get("BENCHMARK_CPU"):  # for the array functions too
    machine.host_target = functools.cache(lambda: tvm.target.Target({"kind": "llvm", "mcpu": cpu}))
host_target = machine.host_target
TRIMMED = ("nms", "batched_nms", "all_class_nms")


def _device(target):
    return tvm.cuda(0) if target.kind.name == "cuda" else tvm.cpu()


def _upload(arrays, target):
    return [compat.tensor_array(array, _device(target)) for array in arrays]


def compile_graph(make, arrays, target=None):
    """Builds `make(*inputs)` for static shapes. Returns the call to time, and its reader."""
    return (_compile_relay if compat.HAS_RELAY else _compile_relax)(
        make, arrays, target or host_target()
    )


def _compile_symbolic(make, arrays, target):
    """For the VM, with every extent unknown but for a short last one."""

    def shape(array, unknown):
        return [
            n if (axis == array.ndim > 1 and n <= 8) else unknown()
            for axis, n in enumerate(array.shape, 1)
        ]

    if not compat.HAS_RELAY:
        return _compile_relax(
            make, arrays, target, lambda a: shape(a, lambda: compat.tir.Var("n", "int64"))
        )
    from tvm import relay

    function = _relay_function(make, [(shape(a, relay.Any), a.dtype.name) for a in arrays])
    vm = tvm.runtime.vm.VirtualMachine(
        hosts.current().models.build(function, target), _device(target)
    )
    vm.set_input("main", *arrays)
    return functools.partial(vm.module["invoke"], "main"), _read


def _read(result):
    return [r.numpy() for r in ([result] if isinstance(result, compat.TensorArray) else result)]


def _relay_function(make, types):
    from tvm import relay

    inputs = [
        relay.var(f"x{i}", shape=shape, dtype=dtype) for i, (shape, dtype) in enumerate(types)
    ]
    body = make(*inputs)
    body = body.astuple() if isinstance(body, relay.TupleWrapper) else body
    return tvm.IRModule.from_expr(relay.Function(inputs, body))


def _compile_relax(make, arrays, target, shape=lambda array: array.shape):
    from tvm import relax

    inputs = [relax.Var("x", relax.TensorType(shape(a), a.dtype.name)) for a in arrays]
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        builder.emit_func_output(builder.emit(make(*inputs)))
    main = relax.VirtualMachine(tvm.compile(builder.get(), target), _device(target))["main"]
    return functools.partial(main, *_upload(arrays, target)), _read


def _compile_relay(make, arrays, target):
    from tvm import relay
    from tvm.contrib import graph_executor

    function = _relay_function(make, [(array.shape, array.dtype.name) for array in arrays])
    # Some stock kernels build on LLVM 22 only without this pass.
    with tvm.transform.PassContext(opt_level=3, config={"tir.disable_cse_tir": True}):
        library = relay.build(function, target)
    module = graph_executor.GraphModule(library["default"](_device(target)))
    module.set_input(**{f"x{i}": array for i, array in enumerate(arrays)})
    outputs = range(module.get_num_outputs())
    return module.module["run"], lambda _: [module.get_output(i).numpy() for i in outputs]


def _compile_te(make, arrays, target):
    inputs = [tvm.te.placeholder(a.shape, a.dtype.name) for a in arrays]
    with target:
        outputs = make(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    main = tvm.compile(tvm.te.create_prim_func([*inputs, *outputs]), target)["main"]
    results = _upload([np.empty(list(map(int, t.shape)), str(t.dtype)) for t in outputs], target)
    run = functools.partial(main, *_upload(arrays, target), *results)
    return run, lambda _: [result.numpy() for result in results]


class Stock(OnnxStyle):
    """TVM's own operators, in a compiled graph."""

    def __init__(self):
        from tvm import relax

        self.level = __import__("tvm.relay").relay if compat.HAS_RELAY else relax
        self.op = self.level if compat.HAS_RELAY else relax.op

    def all_class_nms(self, boxes, scores, limit, iou, threshold):
        const = self.level.const
        numbers = const(limit, "int64"), const(iou, "float32"), const(threshold, "float32")
        operator = self.op.vision.all_class_non_max_suppression
        run, read = compile_graph(lambda *inputs: operator(*inputs, *numbers), (boxes, scores))
        return run, lambda result: _trim(read(result))

    def nms(self, boxes, scores, iou):
        return self.batched_nms(boxes, scores, np.zeros(len(scores)), iou)

    def batched_nms(self, boxes, scores, class_ids, iou):
        if iou in (0, 1):
            return None  # its >= makes these other problems
        data = np.column_stack([class_ids, scores, boxes]).astype("float32")[None]
        arrays = data, np.array([len(scores)], "int32"), np.arange(len(scores), dtype="int32")[None]
        make = functools.partial(self.op.vision.non_max_suppression, iou_threshold=iou)
        run, read = compile_graph(make, arrays)
        return run, lambda result: _trim([array[0] for array in read(result)])

    def yolo_nms(self, head, layout, threshold):
        """It cannot import the graph. This is its NMS alone, with the head taken apart for it."""
        rows = head[0].T if layout == "yolov8" else head[0]
        centres, sizes, scores = np.split(rows, [2, 4], axis=1)
        scores = scores if layout == "yolov8" else scores[:, :1] * scores[:, 1:]
        boxes, most = np.hstack([centres - sizes / 2, centres + sizes / 2]), postprocess.MOST
        return self.combined_nms(
            boxes[None].copy(), scores[None], most, most, postprocess.IOU, threshold
        )

    def get_valid_counts(self, data, threshold):
        return compile_graph(lambda x: self.op.vision.get_valid_counts(x, threshold), [data])

    def sparse_dot(self, a, b, transpose_a, transpose_b):
        """Relay has S @ X.T and X @ S.T. For S @ X, it is given X transposed already."""
        is_left = not isinstance(a, np.ndarray)
        if not compat.HAS_RELAY or transpose_a or transpose_b == is_left:
            return None
        matrix, dense = (a, np.atleast_2d(b.T).copy()) if is_left else (b, np.atleast_2d(a))
        run, read = compile_graph(
            lambda x, *triple: self.op.nn.sparse_dense(x, triple, is_left),
            [dense, *_triple(matrix)],
        )
        is_vector = (b if is_left else a).ndim == 1
        return run, lambda result: read(result)[0].ravel() if is_vector else read(result)

    def gather(self, table, indices):
        return compile_graph(lambda *x: self.op.take(*x, axis=0, mode="fast"), [table, indices])

    def cumsum(self, x, axis):
        return compile_graph(lambda x: self.op.cumsum(x, axis), [x])


class Enabled(Stock):
    """The same graphs, after `tvo.enable()`."""

    combined_nms = None  # what `Stock` runs for it is all_class_nms

    def __init__(self):
        super().__init__()
        tvo.enable()

    def yolo_nms(self, head, layout, threshold):
        """The peers' graph, imported and compiled as the command line does it."""
        models, target = hosts.current().models, host_target()
        module = tvo.from_onnx(postprocess.model(head.shape, layout, threshold))
        executable, (x,) = models.build(module, target, fastest=True), _upload([head], target)
        vm = tvm.runtime.vm.VirtualMachine(executable, tvm.cpu())
        run = functools.partial(vm.run if compat.HAS_RELAY else vm["main"], x)
        return run, lambda results: postprocess.padded([result.numpy() for result in results])

    def resize_area(self, x, size, layout):
        resize = functools.partial(self.op.image.resize2d, size=size, layout=layout, method="area")
        return compile_graph(resize, [x])


def _triple(matrix):
    return matrix.data, matrix.indices, matrix.indptr


def _trim(results):
    rows, count = results
    return rows[: count.item()]


def _split(operator, args):
    """A case's arguments, as this package's positional ones and keywords."""
    if operator == "resize_area":
        return args[:2], {"layout": args[2]}
    if operator == "yolo_nms":
        return args[:2], {"score_threshold": args[2]}
    if operator == "conv2d_hessian":
        return args[:2], args[2]
    if operator == "sparse_dot":
        return args[:2], {"transpose_a": args[2], "transpose_b": args[3]}
    return args, {"dtype": args[0].dtype} if operator == "cumsum" else {}


class Arrays:
    def __getattr__(self, operator):
        function = getattr(tvo, operator)

        def prepare(*args):
            args, keywords = _split(operator, args)
            return functools.partial(function, *args, **keywords), lambda x: x

        return prepare


class _Compiled:
    def __init__(self, target=None):
        self.target = target or host_target()

    def sparse_dot(self, a, b, transpose_a, transpose_b):
        is_left = not isinstance(a, np.ndarray)
        matrix, dense = (a, b) if is_left else (b, a)
        options = {"transpose_a": transpose_a, "transpose_b": transpose_b, "shape": matrix.shape}

        def make(x, *triple):
            return self.interface.sparse_dot(*((triple, x) if is_left else (x, triple)), **options)

        return self.compile(make, [dense, *_triple(matrix)], self.target)

    def __getattr__(self, operator):
        make = getattr(self.interface, operator)

        def prepare(*args):
            arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
            args, keywords = _split(operator, args)
            function = functools.partial(make, **keywords)
            run, read = self.compile(
                lambda *inputs: function(*inputs, *args[len(arrays) :]), arrays, self.target
            )
            return run, (lambda result: _trim(read(result))) if operator in TRIMMED else read

        return prepare


class Te(_Compiled):
    interface, compile = tvo.te, staticmethod(_compile_te)


class Graph(_Compiled):
    interface, compile = getattr(tvo, compat.GRAPH_LEVEL), staticmethod(compile_graph)


class Symbolic(Graph):
    compile = staticmethod(_compile_symbolic)
