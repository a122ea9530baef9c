"""Instructions that TIR lacks, as LLVM spells them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import tvm

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Value, builder, compat
from tvm_vision_ops.ir.memory import CACHE_LINE
from tvm_vision_ops.ir.value import vector_type

_VERSION = tvm.target.codegen.llvm_version_major()
# Masked loads and stores took an alignment until LLVM 22.
_ALIGNMENT = [ir.constant(1, "int32").expr] if _VERSION < 22 else []
_ALL_LANES = (-1, "int16"), (4, "int32")  # a full mask, and the rounding in force
_ELEMENTS = {16: "hi", 32: "d", 64: "q"}  # in the names of x86's intrinsics


def _compress_function(bits: int) -> str:
    """Looks up the order of the lanes, and applies it in a form that LLVM makes one permutation."""
    element, vector = f"i{bits}", f"<8 x i{bits}>"
    moves = "".join(
        f"""
  %from{i} = extractelement <8 x i32> %order, i32 {i}
  %lane{i} = extractelement {vector} %vector, i32 %from{i}
  %packed{i + 1} = insertelement {vector} %packed{i}, {element} %lane{i}, i32 {i}"""
        for i in range(8)
    )
    return f"""
define linkonce_odr {vector} @tvo_compress_{bits}({vector} %vector, i32 %mask) alwaysinline {{
  %entry = getelementptr [256 x i64], [256 x i64]* @tvo_lane_orders, i32 0, i32 %mask
  %word = load i64, i64* %entry
  %bytes = bitcast i64 %word to <8 x i8>
  %order = zext <8 x i8> %bytes to <8 x i32>
  %packed0 = bitcast {vector} %vector to {vector}{moves}
  ret {vector} %packed8
}}"""


def _lane_order(mask: int) -> int:
    return int.from_bytes(bytes(lane for lane in range(8) if mask >> lane & 1), "little")


_LANE_ORDERS = ", ".join(f"i64 {_lane_order(mask)}" for mask in range(256))
_LIBRARY = f"""
@tvo_lane_orders = internal constant [256 x i64] [{_LANE_ORDERS}]
{_compress_function(32)}
{_compress_function(64)}
define linkonce_odr i64 @tvo_fetch_add(i64* %counter, i64 %step) alwaysinline {{
  %before = atomicrmw add i64* %counter, i64 %step monotonic
  ret i64 %before
}}
define linkonce_odr i64 @tvo_address(i8* %pointer) alwaysinline {{
  %address = ptrtoint i8* %pointer to i64
  ret i64 %address
}}
define linkonce_odr i8* @tvo_either(i1 %is_first, i8* %first, i8* %second) alwaysinline {{
  %chosen = select i1 %is_first, i8* %first, i8* %second
  ret i8* %chosen
}}
define linkonce_odr i32 @tvo_stream_line(<8 x i64>* %pointer, <8 x i64> %line) alwaysinline {{
  store <8 x i64> %line, <8 x i64>* %pointer, align 64, !nontemporal !{{i32 1}}
  ret i32 0
}}
define linkonce_odr i32 @tvo_opaque(i32 %bits) alwaysinline {{
  %same = call i32 asm "", "=r,0"(i32 %bits)
  ret i32 %same
}}
define linkonce_odr i32 @tvo_nothing() alwaysinline {{
  call void asm sideeffect "", ""()
  ret i32 0
}}
define linkonce_odr i32 @tvo_compiler_fence() alwaysinline {{
  fence syncscope("singlethread") seq_cst
  ret i32 0
}}
"""


@contextmanager
def kernel() -> Iterator[None]:
    """Encloses a whole schedule.

    LLVM is told that a kernel's views alias nothing. The fences keep it from moving their accesses
    past those of the TE stages before and after, which use the same memory under other names.
    """
    with ir.block(partial(compat.with_llvm, _LIBRARY)):
        _fence_block()
        yield


def _fence_block() -> None:
    fence = compat.tir.Evaluate(compat.tir.call_extern("int32", "tvo_compiler_fence"))
    builder.enclose(lambda body: compat.sequence([fence, body, fence]))


def either(condition: Value, a: Memory, b: Memory) -> Memory:
    """For the rest of the block, `a` if `condition` holds, else `b`, which gives the shape."""
    if condition.static is not None:
        return a.reshape(*b.shape) if condition.static else b
    _fence_block()
    pointers = (array.flatten().address(0) for array in (a, b))
    chosen = compat.tir.call_extern("handle", "tvo_either", ir.let(condition).expr, *pointers)
    return ir.at(chosen, b.shape, b.dtype, "either")


def stay_rolled() -> None:
    """Keeps LLVM from unrolling this loop. Unrolled, a short one would mispredict several times."""
    builder.emit(compat.tir.Evaluate(compat.tir.call_extern("int32", "tvo_nothing")))


def rolled(start: Index, stop: Index | None = None, step: Index = 1) -> Iterator[Value]:
    for index in ir.loop(start, stop, step):
        stay_rolled()
        yield index


def opaque(bits: Value) -> Value:
    """The same uint32, of which LLVM no longer knows where it came from."""
    return Value(compat.tir.call_extern("uint32", "tvo_opaque", bits.expr))


def fetch_add(counter: Memory, step: Value) -> Value:
    return Value(compat.tir.call_extern("int64", "tvo_fetch_add", counter.address(0), step.expr))


def address(array: Memory) -> Value:
    """The address of a vector's first element."""
    return ir.let(Value(compat.tir.call_extern("int64", "tvo_address", array.address(0))))


def prefetch(array: Memory, index: Index | tuple[Index, ...]) -> None:
    for_reading, keep_close, as_data = (ir.constant(n, "int32").expr for n in (0, 3, 1))
    _run("prefetch", array.address(index), for_reading, keep_close, as_data)


def line_offset(array: Memory) -> Value:
    """How many bytes into a cache line `array` starts."""
    return address(array) & (CACHE_LINE - 1)


def stream_line(array: Memory, index: Index, line: Value) -> None:
    """Writes one aligned cache line without reading it first, and without keeping it cached."""
    words = compat.intrinsic("uint64x8", "reinterpret", line.expr)
    call = compat.tir.call_extern("int32", "tvo_stream_line", array.address(index), words)
    builder.emit(compat.tir.Evaluate(call))


def compress(vector: Value, bits: Value) -> Value:
    """Moves the lanes whose bits are set to the front, with AVX-512's instruction."""
    packed = bits.astype(f"uint{vector.lanes}").expr
    mask = compat.intrinsic(vector_type("bool", vector.lanes), "reinterpret", packed)
    dtype = vector_type(vector.dtype, vector.lanes)
    if _VERSION < 20:
        return _call(dtype, "x86.avx512.mask.compress", vector.expr, vector.expr, mask)
    return _call(dtype, "experimental.vector.compress", vector.expr, mask, vector.expr)


def compress_by_table(vector: Value, bits: Value) -> Value:
    """Packs the chosen lanes of eight to the front, without AVX-512."""
    width = ir.bits_of(vector.dtype)
    # LLVM inlines a call only if its types are the definition's, or if an optimiser casts them.
    arguments = ir.let(vector).view(f"int{width}").expr, bits.astype("int32").expr
    packed = compat.tir.call_extern(f"int{width}x8", f"tvo_compress_{width}", *arguments)
    return ir.let(Value(packed)).view(vector.dtype)


def permute(vectors: Sequence[Value], order: Value) -> Value:
    """Lane i takes lane `order[i]` of AVX2's one vector of eight, or of AVX-512's two."""
    dtype, bits = vectors[0].dtype, ir.bits_of(vectors[0].dtype)
    first, *second = (ir.let(vector).view(f"int{bits}").expr for vector in vectors)
    name = f"avx512.vpermi2var.{_ELEMENTS[bits]}.512" if second else "avx2.permd"
    arguments = first, order.astype(f"int{bits}").expr, *second
    moved = _call(vector_type(f"int{bits}", order.lanes), f"x86.{name}", *arguments)
    return ir.let(moved).view(dtype)


def masked_load(array: Memory, index: Index, mask: Value) -> Value:
    zeros = ir.constant(0, array.dtype).broadcast(mask.lanes)
    arguments = array.address(index), *_ALIGNMENT, mask.expr, zeros.expr
    return _call(vector_type(array.dtype, mask.lanes), "masked.load", *arguments)


def masked_store(array: Memory, index: Index, vector: Value, mask: Value) -> None:
    converted = vector.astype(array.dtype).expr
    _run("masked.store", converted, array.address(index), *_ALIGNMENT, mask.expr)


def fraction(vector: Value) -> Value:
    """x - floor(x) of 16 floats, or 0 for an infinity, with AVX-512's instruction."""
    downwards, *rest = (ir.constant(n, t).expr for n, t in ((9, "int32"), *_ALL_LANES))
    return ir.let(
        _call(
            "float32x16",
            "x86.avx512.mask.reduce.ps.512",
            vector.expr,
            downwards,
            vector.expr,
            *rest,
        )
    )


def scaled(vector: Value, exponents: Value) -> Value:
    """vector * 2^floor(exponents), likewise."""
    rest = (ir.constant(*pair).expr for pair in _ALL_LANES)
    return _call(
        "float32x16",
        "x86.avx512.mask.scalef.ps.512",
        vector.expr,
        exponents.expr,
        vector.expr,
        *rest,
    )


def popcount(bits: Value) -> Value:
    return _call(bits.dtype, "ctpop", bits.expr).astype(ir.INDEX)


def trailing_zeros(bits: Value) -> Value:
    return _call(bits.dtype, "cttz", bits.expr, ir.FALSE.expr).astype(ir.INDEX)


def bit_length(number: Value) -> Value:
    """Python's `bit_length`, of a number taken as unsigned."""
    zeros = _call(number.dtype, "ctlz", number.expr, ir.FALSE.expr)
    return ir.bits_of(number.dtype) - zeros.astype(ir.INDEX)


def _call(dtype: str, name: str, *args: compat.Expr) -> Value:
    return Value(compat.llvm_intrinsic(dtype, f"llvm.{name}", *args))


def _run(name: str, *args: compat.Expr) -> None:
    builder.emit(compat.tir.Evaluate(compat.llvm_intrinsic("void", f"llvm.{name}", *args)))
