"""Everything that TVM 0.19 and TVM 0.27 spell differently. No other kernel code knows the version.

Statements that open a scope (`let`, `view`, `allocate`) take the rest of that scope as `body`.
"""

import ctypes
import functools
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import tvm

type Expr = Any
type Stmt = Any
type Buffer = Any
type Target = Any

_RELEASE = tuple(int(part) for part in tvm.__version__.split(".")[:2])
if _RELEASE not in ((0, 19), (0, 27)):
    raise ImportError(f"tvm_vision_ops supports TVM 0.19 and 0.27, not {tvm.__version__}")

HAS_RELAY = _RELEASE == (0, 19)
if not HAS_RELAY:
    import tvm_ffi

tir = tvm.tir if HAS_RELAY else tvm.tirx
NAMESPACE = "tir" if HAS_RELAY else "tirx"
GRAPH_LEVEL = "relay" if HAS_RELAY else "relax"
TensorArray = tvm.nd.NDArray if HAS_RELAY else tvm.runtime.Tensor
tensor_array = tvm.nd.array if HAS_RELAY else tvm.runtime.tensor
empty = tvm.nd.empty if HAS_RELAY else tvm.runtime.empty
from_dlpack = tvm.nd.from_dlpack if HAS_RELAY else tvm.runtime.from_dlpack
Load = tir.BufferLoad if HAS_RELAY else tvm.ir.TensorLoad
Call = tir.Call if HAS_RELAY else tvm.ir.Call
VECTOR_BOOL = "uint1" if HAS_RELAY else "bool"
string = tir.StringImm if HAS_RELAY else tvm.ir.StringImm
Analyzer = tvm.arith.Analyzer if HAS_RELAY else tvm.sym.Analyzer
_cuda = functools.cache(tvm.cuda)
CPU, CUDA = 1, 2  # DLPack's device types
_FFI_INT, _FFI_DEVICE = 1, 6  # type indices in TVM 0.27's calling convention
# TVM 0.19's preamble for float16 defines an `htanh`, and since 12.8 CUDA has its own.
_RENAME_HTANH = """
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208 && __CUDA_ARCH__ >= 530
#include <cuda_fp16.h>
#define htanh tvm_htanh
#endif
"""
CUDA_PRELUDE = _RENAME_HTANH if HAS_RELAY else ""


def dtype_of(expr: Expr) -> str:
    return str(expr.dtype if HAS_RELAY else expr.ty.dtype)


def is_integer_expr(thing: Any) -> bool:
    """Whether `thing` is a formula such as TVM has in a shape."""
    if HAS_RELAY:
        return isinstance(thing, tir.PrimExpr) and "int" in thing.dtype
    is_scalar = isinstance(thing, tvm.ir.Expr) and isinstance(thing.ty, tvm.ir.PrimType)
    return is_scalar and "int" in dtype_of(thing)


def sequence(statements: Sequence[Stmt]) -> Stmt:
    return tir.stmt_seq(*statements) if statements else tir.Evaluate(0)


def intrinsic(dtype: Any, name: str, *args: Any) -> Expr:
    return tir.call_intrin(dtype, f"{NAMESPACE}.{name}", *args)


def is_reinterpret(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.op.name == f"{NAMESPACE}.reinterpret"


def llvm_intrinsic(dtype: str, name: str, *args: Expr) -> Expr:
    count = [tir.const(len(args), "uint32")] if HAS_RELAY else []
    return tir.call_llvm_intrin(dtype, name, *count, *args)


def let(variable: Expr, value: Expr, body: Stmt) -> Stmt:
    if HAS_RELAY:
        return tir.LetStmt(variable, value, body)
    return sequence([tir.Bind(variable, value), body])


def assertion(condition: Expr, kind: str, message: str) -> Stmt:
    if HAS_RELAY:
        return tir.AssertStmt(condition, string(f"{kind}: {message}"), tir.Evaluate(0))
    return tir.AssertStmt(condition, string(kind), [string(message)])


def return_(value: Expr) -> Stmt:
    return tir.Evaluate(tir.ret(value)) if HAS_RELAY else tir.Return(value)


def buffer(shape: Sequence[Expr], dtype: str, name: str, scope: str = "") -> Buffer:
    """Declares a buffer, with no more than its elements' alignment."""
    alignment = np.dtype(dtype).itemsize
    layout = {} if HAS_RELAY else {"layout": None}
    return tir.decl_buffer(shape, dtype, name, scope=scope, data_alignment=alignment, **layout)


def allocate(whole: Buffer, body: Stmt) -> Stmt:
    if HAS_RELAY:
        always, declared = tir.const(True), tir.DeclBuffer(whole, body)
        return tir.Allocate(whole.data, whole.dtype, whole.shape, always, declared)
    return sequence([tir.AllocBuffer(whole), body])


def pointer_to(whole: Buffer) -> Expr:
    return whole.access_ptr("rw") if HAS_RELAY else whole.data


def view(flat: Buffer, pointer: Expr, body: Stmt) -> Stmt:
    """Places the buffer `flat` at `pointer`, of whatever element type."""
    if HAS_RELAY:
        # With no DeclBuffer: RemoveNoOp searches the body of each, in quadratic time overall.
        return tir.LetStmt(flat.data, pointer, body)
    named = tir.Var("pointer", pointer.ty)  # the C back end cannot cast a call in place
    typed = intrinsic(tir.buffer_data_pointer_type(flat), "reinterpret", named)
    return sequence([tir.Bind(named, pointer), tir.DeclBuffer(flat, data=typed), body])


def with_llvm(source: str, body: Stmt) -> Stmt:
    """Lets `body` call the functions of some LLVM assembly."""
    return tir.AttrStmt(tir.IntImm("int32", 0), "pragma_import_llvm", string(source), body)


def address_of(element: Expr) -> Expr:
    return intrinsic("handle", "address_of", element) if HAS_RELAY else tir.address_of(element)


def opaque(body: Stmt) -> Stmt:
    """Marks `body` as one step, so that no buffer it points into is reused before its end."""
    return tir.AttrStmt(0, "extern_scope", tir.const(0, "int32"), body)


def resident(blocks: int, body: Stmt) -> Stmt:
    """Lets a CUDA kernel use the registers that leave room for so many `blocks` on a processor."""
    if HAS_RELAY:
        return body  # it cannot say so, and leaves the number to ptxas
    return tir.AttrStmt(0, "tirx.launch_bounds_min_blocks_per_sm", tir.const(blocks, "int32"), body)


def rewrite(body: Stmt, kinds: Collection[type], replace: Callable[[Expr], Expr]) -> Stmt:
    """`body` with each expression of the given `kinds` replaced, innermost first."""
    if HAS_RELAY:
        names = ["FloatImm" if k is tir.FloatImm else f"tir.{k.__name__}" for k in kinds]
        return tir.stmt_functor.ir_transform(body, None, replace, names)
    return tvm_ffi.structural_map(body, (tuple(kinds), replace))


def reads_memory(expr: Expr) -> bool:
    loads: list[Expr] = []

    def note(load: Expr) -> Expr:
        loads.append(load)
        return load

    rewrite(tir.Evaluate(expr), [Load], note)
    return bool(loads)


def data_address(tensor: Any) -> int:
    if not HAS_RELAY:
        return int(tensor.data_ptr())
    return int((tensor.handle.contents.data or 0) + tensor.handle.contents.byte_offset)


def is_contiguous(tensor: Any) -> bool:
    """TVM 0.19 has no other tensors."""
    return HAS_RELAY or bool(tensor.is_contiguous())


def unaligned_tensors(like: Any) -> Callable[[Any], Any]:
    """A function from a NumPy array of the type of `like` to a tensor on its memory."""
    if not HAS_RELAY:
        convert: Callable[[Any], Any] = tvm_ffi.from_dlpack
        return convert
    # TVM 0.19 makes no such tensor. A view does not own its memory, so it can be pointed elsewhere.
    view = like._create_view(like.shape)
    fields = view.handle.contents

    def redirect(array: Any) -> Any:
        fields.data = array.ctypes.data
        return view

    return redirect


def using_stream(device: int, stream: int) -> AbstractContextManager[Any]:
    """Inside, this thread's launches on a CUDA device go to `stream`."""
    if not HAS_RELAY:
        context: AbstractContextManager[Any] = tvm_ffi.StreamContext(_cuda(device), stream)
        return context
    restore = ExitStack()
    restore.callback(_cuda(device).set_raw_stream, tvm.get_global_func("runtime.get_cuda_stream")())
    _cuda(device).set_raw_stream(ctypes.c_void_p(stream))
    return restore


def wait_for_stream(arguments: Buffer, device: Expr) -> Expr:
    """Until this thread's stream on a CUDA device is idle. `arguments` is room for six int64."""
    if HAS_RELAY:
        stream = intrinsic("handle", "tvm_call_packed", "runtime.get_cuda_stream")
        return tir.Evaluate(tir.call_extern("int32", "TVMSynchronize", CUDA, device, stream))
    # TIR has no spelling for an argument that is a device, so these are packed word by word.
    stream = tir.call_extern("int64", "TVMFFIEnvGetStream", CUDA, device)
    words = _FFI_DEVICE, tir.Cast("int64", device) << 32 | CUDA, _FFI_INT, stream, 0, 0
    stores = [
        tir.BufferStore(arguments, tir.const(0, "int64") + w, [i]) for i, w in enumerate(words)
    ]
    call = tir.call_packed_lowered("runtime.Device_StreamSync", pointer_to(arguments), 0, 2)
    return sequence([*stores, tir.Evaluate(call)])


def with_tensors(call: Expr) -> Stmt:
    """An int32 call that takes `tvm_stack_make_array`, which TVM allows only within a packed call.

    So it becomes the argument of one that ignores it: whether that CPU exists.
    """
    return tir.Evaluate(tir.call_packed("runtime.GetDeviceAttr", CPU, call, 0))


def copy_to_host(tensor: Expr, target: Expr, size: Expr) -> Stmt:
    if HAS_RELAY:
        return with_tensors(tir.call_extern("int32", "TVMArrayCopyToBytes", tensor, target, size))
    return tir.Evaluate(tir.call_packed("runtime.TVMTensorCopyToBytes", tensor, target, size))


def call_with_empty_arrays(function: Callable[..., None], *args: Any) -> None:
    """TVM refuses the strides that NumPy gives an array without elements."""

    def acceptable(arg: Any) -> Any:
        is_refused = isinstance(arg, np.ndarray) and not arg.size
        return empty(arg.shape, arg.dtype.name) if is_refused else arg

    function(*map(acceptable, args))


def number_parameter(name: str, dtype: str) -> tuple[Expr, Expr]:
    """A parameter of `build` that takes a Python int or float, and its value."""
    if not (HAS_RELAY and dtype == "float64"):
        parameter = tir.Var(name, dtype)
        return parameter, parameter
    bits = tir.Var(name, "int64")  # TVM 0.19 cannot bind a float to a name on LLVM 22
    return bits, intrinsic(dtype, "reinterpret", bits)


def address_parameter(name: str) -> tuple[Expr, Expr]:
    """A parameter of `build` that takes an address as a Python int, and its value as a pointer."""
    parameter = tir.Var(name, "handle" if HAS_RELAY else "int64")
    return parameter, intrinsic("handle", "reinterpret", parameter)


def imports_of(module: Any) -> Sequence[Any]:
    return list(module.imported_modules if HAS_RELAY else module.imports)


def register_function(name: str, function: Callable[..., Any]) -> None:
    (tvm.register_func if HAS_RELAY else tvm.register_global_func)(name, function, override=True)


def _module_of(parameters: Sequence[Any], body: Stmt, name: str, returns: str | None) -> Any:
    attributes = {"global_symbol": name, f"{NAMESPACE}.noalias": True}
    result = returns and tvm.ir.PrimType(returns)
    return tvm.IRModule({name: tir.PrimFunc(parameters, body, result).with_attr(attributes)})


def build_as_it_is(parameters: Sequence[Any], body: Stmt, name: str, target: Target) -> Any:
    """As `build_module`, for a CPU kernel that is already unrolled and vectorised."""
    options = dict(target.export()) | {"opt-level": 1}
    options.pop("host", None)
    target, passes = tvm.target.Target(options, options), tir.transform
    pipeline = [
        passes.BindTarget(target),
        passes.FlattenBuffer(),
        passes.Simplify() if HAS_RELAY else passes.StmtSimplify(),  # or vectors load lane by lane
        passes.SplitHostDevice(),
        passes.MakePackedAPI(),
        passes.LowerTVMBuiltin(),
        *([passes.LowerDeviceStorageAccessInfo()] if HAS_RELAY else []),
        passes.LowerIntrin(),
    ]
    with target:
        lowered = tvm.transform.Sequential(pipeline)(_module_of(parameters, body, name, None))
        return tvm.get_global_func("target.build.llvm")(lowered, target)


def build_module(
    parameters: Sequence[Any], body: Stmt, name: str, target: Target, returns: str | None = None
) -> Any:
    """A runtime module with one function."""
    module = _module_of(parameters, body, name, returns)
    # LLVM finds the common subexpressions itself, in a fraction of the time.
    with target, tvm.transform.PassContext(config={f"{NAMESPACE}.disable_cse_tir": True}):
        return (tvm.build if HAS_RELAY else tir.build)(module, target=target)


def build(
    parameters: Sequence[Any], body: Stmt, name: str, target: Target, returns: str | None = None
) -> Callable[..., Any]:
    """Compiles one function, to be called with writable, contiguous NumPy arrays and numbers."""
    return taking_arrays(build_module(parameters, body, name, target, returns)[name], parameters)


def taking_arrays(function: Callable[..., Any], parameters: Sequence[Any]) -> Callable[..., Any]:
    """A module's function, made to take NumPy arrays for those `parameters` that are buffers."""
    if not HAS_RELAY:
        return function
    from .calling import taking_numpy

    return taking_numpy(function, parameters)
