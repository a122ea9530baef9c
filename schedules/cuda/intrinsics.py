"""CUDA's built-in functions. Each is evaluated where it is called."""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Index, Memory, Operand, Value, builder
from tvm_vision_ops.ir.compat import Expr, tir

_ATOMIC_TYPES = {
    "int32": "int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}


def call(dtype: str, name: str, *args: Value | Expr) -> Value:
    exprs = (arg.expr if isinstance(arg, Value) else arg for arg in args)
    return ir.let(Value(tir.call_extern(dtype, name, *exprs)))


def perform(name: str) -> None:
    builder.emit(tir.Evaluate(tir.call_extern("int32", name)))


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    """Rounded once. Unlike the rest, it is a formula, evaluated where it is used."""
    name = "fma" if c.dtype == "float64" else "fmaf"
    return Value(tir.call_pure_extern(c.dtype, name, a.expr, b.expr, c.expr))


def count_bits(bits: Value) -> Value:
    return call("int32", "__popc", bits)


def lowest_bit(bits: Value) -> Value:
    """The place of the lowest set bit, or -1 if there is none."""
    return call("int32", "__ffs", bits) - 1


def highest_bit(bits: Value) -> Value:
    """The place of the highest set bit, or -1 if there is none."""
    return 31 - call("int32", "__clz", bits)


def bit(place: Value) -> Value:
    return ir.constant(1, "uint32") << place.astype("uint32")


def all_ones(dtype: str) -> Value:
    return Value(tir.max_value(dtype))


def pick_bytes(word: Value, selector: int) -> Value:
    """Each hexadecimal digit names a byte of `word`, or with 4 a zero."""
    return call("uint32", "__byte_perm", word, *(ir.constant(n, "uint32") for n in (0, selector)))


def address_bits(array: Memory) -> Value:
    return call("uint64", "(uint64_t)", array.flatten().address(0))


def _pointer(array: Memory, index: Index, qualifier: str = "") -> Expr:
    """As the type for which CUDA has atomics, which `uint64_t` need not be."""
    name = _ATOMIC_TYPES[array.dtype]
    # Declared as a pointer, the cast would be cast back to `void*`.
    return tir.call_extern("uint64", f"({qualifier}{name}*)", array.address(index))


def fetch_add(array: Memory, index: Index, amount: Operand) -> Value:
    """Adds to an element atomically, and returns what it held."""
    return call(array.dtype, "atomicAdd", _pointer(array, index), ir.as_value(amount, array.dtype))


def post(array: Memory, index: Index, value: Value) -> None:
    """Stores an element that other blocks may be polling."""
    call(array.dtype, "atomicExch", _pointer(array, index), value)


def poll(array: Memory, index: Index) -> Value:
    """The latest value of an element that another block posts."""
    return call(array.dtype, "*", _pointer(array, index, "volatile "))


def fence() -> None:
    """Before a `post` and after the `poll` that sees it, passes on the other writes as well."""
    perform("__threadfence")
