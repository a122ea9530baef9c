"""The contenders that need TVM: stock, and this package through each interface. See `peers`."""

import functools
import os

import numpy as np
import tvm

import tvm_vision_ops as tvo
from tvm_vision_ops import hosts
from tvm_vision_ops.core import machine
from tvm_vision_ops.ir import compat

from . import building, irregular, postprocess
from .peers import OnnxStyle

os.environ["TOPHUB_LOCATION"] = "NONE"  # or Relay tries to download tuning logs

if cpu := os.environ.get("BENCHMARK_CPU"):  # for the array functions too
    machine.host_target = functools.cache(lambda: tvm.target.Target({"kind": "llvm", "mcpu": cpu}))
host_target = machine.host_target
TRIMMED = ("nms", "batched_nms", "nms_rotated", "all_class_nms")


def _types(arrays):
    return [(array.shape, array.dtype.name) for array in arrays]


def _compile(make, types, arrays, target, *, vm):
    # Some of Relay's stock kernels build on LLVM 22 only without this pass.
    on_relay = {"opt_level": 3, "config": {"tir.disable_cse_tir": True}}
    with tvm.transform.PassContext(**on_relay if compat.HAS_RELAY else {}):
        return building.load_graph(building.graph_module(make, types), target, vm=vm)(arrays)


def compile_graph(make, arrays, target=None):
    """Builds `make(*inputs)` for static shapes. Returns the call to time, and its reader."""
    return _compile(make, _types(arrays), arrays, target or host_target(), vm=False)


def _compile_symbolic(make, arrays, target):
    """For the VM, with every extent unknown but for a short last one."""
    types = [
        (
            [n if axis == len(shape) > 1 and n <= 8 else None for axis, n in enumerate(shape, 1)],
            dtype,
        )
        for shape, dtype in _types(arrays)
    ]
    return _compile(make, types, arrays, target, vm=True)


def _compile_te(make, arrays, target):
    _, outputs, module = building.te_module(make, _types(arrays), target)
    empty = [np.empty(list(map(int, t.shape)), str(t.dtype)) for t in outputs]
    tensors = [compat.tensor_array(x, building.device_for(target)) for x in (*arrays, *empty)]
    run = functools.partial(module["run"], *tensors)
    return run, lambda _: building.download(tensors[len(arrays) :])


class Stock(OnnxStyle):
    """TVM's own operators, in a compiled graph."""

    def __init__(self):
        self.op = building.stock_ops()
        self.level = getattr(tvm, compat.GRAPH_LEVEL)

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
        executable, x = (
            models.build(module, target, fastest=True),
            compat.tensor_array(head, tvm.cpu()),
        )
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
    if known := irregular.keywords_of(operator, args):
        return known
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
            args, keywords = _split(operator, args)
            arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
            named = {name: arg for name, arg in keywords.items() if isinstance(arg, np.ndarray)}

            def call(*inputs):
                given = keywords | dict(zip(named, inputs[len(arrays) :], strict=True))
                return make(*inputs[: len(arrays)], *args[len(arrays) :], **given)

            run, read = self.compile(call, [*arrays, *named.values()], self.target)
            return run, (lambda result: _trim(read(result))) if operator in TRIMMED else read

        return prepare


class Te(_Compiled):
    interface, compile = tvo.te, staticmethod(_compile_te)


class Graph(_Compiled):
    interface, compile = getattr(tvo, compat.GRAPH_LEVEL), staticmethod(compile_graph)


class Symbolic(Graph):
    compile = staticmethod(_compile_symbolic)
