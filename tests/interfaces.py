"""Calls an operator through any interface as if it were the array function.

Arrays become inputs. So do NumPy scalars, which lets a test choose between a run-time threshold
and a constant one. Builds are cached, so calls that differ only in inputs share one.
"""

import functools
import operator
import tempfile
from pathlib import Path

import devices
import numpy as np
import tvm

import tvm_vision_ops as tvo
from benchmarks.building import device_for, graph_module, is_read, load_graph, stock_ops, te_module
from tvm_vision_ops.ir import compat

AVX2 = {"kind": "llvm", "mcpu": "haswell"}
COUNTED = ("nms", "batched_nms", "nms_rotated", "all_class_nms")


def build_te(make, types, target):
    inputs, outputs, module = te_module(make, types, target)
    upload = functools.partial(compat.tensor_array, device=device_for(target))
    if tvm.target.Target(target).kind.name == "c":
        with tempfile.TemporaryDirectory() as folder:
            library = str(Path(folder, "kernel.so"))
            module.export_library(library, options=["-O1", "-ffp-contract=off"])
            module = tvm.runtime.load_module(library)

    def run(*arrays):
        pairs = list(zip(inputs, arrays, strict=True))
        sizes = {str(n): size for t, a in pairs for n, size in zip(t.shape, a.shape, strict=True)}
        # Junk, so that padding which a kernel fails to write shows.
        results = [
            upload(np.full([evaluate(n, sizes) for n in t.shape], 77, str(t.dtype)))
            for t in outputs
        ]
        module["run"](*(upload(a) for t, a in pairs if is_read(t, outputs[0])), *results)
        return [result.numpy() for result in results]

    return run


def evaluate(extent, sizes):
    if isinstance(extent, (int, compat.tir.IntImm)):
        return int(extent)
    if isinstance(extent, compat.tir.Var):
        return sizes[str(extent)]
    combine = {"Min": min, "Mul": operator.mul, "Sub": operator.sub, "Div": operator.floordiv}
    return combine[type(extent).__name__](evaluate(extent.a, sizes), evaluate(extent.b, sizes))


def run_module(module, target, *, vm=True):
    """Builds a graph as its users do, and returns a function of NumPy arrays."""
    # A pool would hide overruns and stale reads from the emulator.
    bind = load_graph(module, target, vm=vm, memory="naive")

    def run(*arrays):
        call, read = bind(arrays)
        return read(call())

    return run


def build_graph(make, types, target):
    return run_module(graph_module(make, types), target, vm=any(None in s for s, _ in types))


def build_enabled(make, types, target):
    with tvo.enable():
        return build_graph(make, types, target)


def build_stock(make, types, target):
    # Some stock kernels build on LLVM 22 only without this pass.
    with tvm.transform.PassContext(config={f"{compat.NAMESPACE}.disable_cse_tir": True}):
        return build_graph(make, types, target)


class TvmOps:
    """TVM's own operators, under this package's names."""

    def __getattr__(self, name):
        name = name.replace("all_class_nms", "all_class_non_max_suppression")
        modules = stock_ops(), stock_ops().vision, stock_ops().image, stock_ops().nn
        return next(getattr(module, name) for module in modules if hasattr(module, name))


def is_triple(arg):
    return isinstance(arg, tuple) and len(arg) == 3 and isinstance(arg[0], np.ndarray)


class Interface:
    def __init__(self, label, namespace, build, target=None, *, static=False):
        self.label, self.namespace, self.build = label, namespace, build
        self.target, self.static = target or devices.current.target, static
        self.builds = {}

    def __str__(self):
        return self.label

    def __getattr__(self, name):
        if name.startswith("_") or name == "id":
            raise AttributeError(name)
        return functools.partial(self.call, name)

    def call(self, name, *args, **kwargs):
        results = self.padded(name, *args, **kwargs)
        if name in COUNTED and len(results) == 2:
            return results[0][: results[1].item()]
        return results[0] if len(results) == 1 else tuple(results)

    def padded(self, name, *args, **kwargs):
        given = dict(enumerate(args)) | kwargs
        triples = {k: v for k, v in given.items() if is_triple(v)}
        given = {k: v for k, v in given.items() if k not in triples}
        given |= {(k, i): part for k, parts in triples.items() for i, part in enumerate(parts)}
        inputs = {
            k: np.asarray(v) for k, v in given.items() if isinstance(v, (np.ndarray, np.generic))
        }
        types = tuple((self.shape(name, array), array.dtype.name) for array in inputs.values())

        def make(*tensors):
            bound = given | dict(zip(inputs, tensors, strict=True))
            bound |= {k: tuple(bound.pop((k, i)) for i in range(3)) for k in triples}
            positional = [bound.pop(i) for i in range(len(args))]
            return getattr(self.namespace, name)(*positional, **bound)

        key = name, types, tuple((k, None if k in inputs else repr(v)) for k, v in given.items())
        if key not in self.builds:
            self.builds[key] = self.build(make, types, self.target)
        return self.builds[key](*inputs.values())

    def shape(self, name, array):
        return array.shape if self.static else (None,) * array.ndim


class Arrays:
    def __str__(self):
        return "arrays"

    def __getattr__(self, name):
        return functools.partial(self.call, getattr(tvo, name))

    def call(self, function, *args, **kwargs):
        device = devices.current
        args = [tuple(map(device.upload, arg)) if is_triple(arg) else arg for arg in args]
        args = [device.upload(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        kwargs = {
            k: device.upload(v) if isinstance(v, np.ndarray) else v for k, v in kwargs.items()
        }
        results = function(*args, **kwargs)
        if isinstance(results, tuple):
            return tuple(map(device.download, results))
        return device.download(results)


_graph_level = getattr(tvo, compat.GRAPH_LEVEL)
ARRAYS = Arrays()
# With symbolic shapes, these two get the kernel that ARRAYS runs optimised.
_hasty = devices.current.hasty(devices.current.target)
TE = Interface("te", tvo.te, build_te, _hasty)
GRAPH = Interface(compat.GRAPH_LEVEL, _graph_level, build_graph, _hasty)
# A graph lowers to TE's kernel, which the emulator is slow to build once more.
PUBLIC = [ARRAYS, GRAPH] if devices.current.name == "emulator" else [ARRAYS, TE, GRAPH]

STATIC_TE = Interface("static-te", tvo.te, build_te, static=True)
STATIC_GRAPH = Interface(f"static-{compat.GRAPH_LEVEL}", _graph_level, build_graph, static=True)
ENABLED = Interface("enabled", TvmOps(), build_enabled)
STATIC_ENABLED = Interface("static-enabled", TvmOps(), build_enabled, static=True)
STOCK = Interface("stock", TvmOps(), build_stock, "llvm", static=True)

KERNELS = [ARRAYS]
if devices.current.name == "cpu":
    KERNELS.append(Interface("plain-llvm", tvo.te, build_te, "llvm"))
    KERNELS.append(Interface("definition", tvo.te, build_te, "c"))
    features = tvm.target.codegen.llvm_get_cpu_features(devices.current.target)
    if "avx512f" in features:  # or ARRAYS has the code for AVX2, if it can run at all
        KERNELS.append(Interface("avx2", tvo.te, build_te, AVX2))
