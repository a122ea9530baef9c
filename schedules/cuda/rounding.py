"""Float arithmetic that gives the CPU's bits, whatever flags the kernel is compiled with.

TVM compiles with fast math, which fuses products into sums, approximates division and flushes
denormals to zero. The correctly rounded intrinsics (`__fmul_rn`, `__fdiv_rn`) escape the first two
but still flush, as do comparisons. So each operation becomes the PTX instruction behind them.
"""

from __future__ import annotations

from tvm_vision_ops import ir
from tvm_vision_ops.ir import Value, compat
from tvm_vision_ops.ir.compat import Expr, Stmt, tir
from tvm_vision_ops.ir.printing import exact_literal

# node: (its instruction, its operator in C)
_ARITHMETIC = {
    tir.Add: ("add.rn", "+"),
    tir.Sub: ("sub.rn", "-"),
    tir.Mul: ("mul.rn", "*"),
    tir.Div: ("div.rn", "/"),
}
COMPARISONS = {
    tir.LT: ("lt", "<"),
    tir.LE: ("le", "<="),
    tir.GT: ("gt", ">"),
    tir.GE: ("ge", ">="),
    tir.EQ: ("eq", "=="),
    tir.NE: ("neu", "!="),
}
_EXTREMES = {tir.Min: tir.LT, tir.Max: tir.GT}
_CONVERSIONS = {("float64", "float32"): "cvt.f64.f32", ("float32", "float64"): "cvt.rn.f32.f64"}
# dtype: (its name in C, its kind of register)
_TYPES = {"float32": ("float", "f"), "float64": ("double", "d"), "int32": ("int", "r")}
_FLOATS = "float32", "float64"


def exact(body: Stmt) -> Stmt:
    """Device code in which each float operation is rounded once, as it is written."""
    rewriter = _Rewriter()
    kinds = *_ARITHMETIC, *COMPARISONS, *_EXTREMES, tir.Cast, compat.Call, tir.FloatImm
    body = compat.rewrite(body, kinds, rewriter.replace)
    source = compat.CUDA_PRELUDE + "".join(rewriter.defined.values())
    return tir.AttrStmt(0, "pragma_import_c", compat.string(source), body)


class _Rewriter:
    def __init__(self) -> None:
        self.defined: dict[str, str] = {}

    def replace(self, node: Expr) -> Expr:
        if isinstance(node, tir.FloatImm):
            return exact_literal(node)
        if isinstance(node, compat.Call):
            return self._exp(node.args[0]) if node.op.name == f"{compat.NAMESPACE}.exp" else node
        if isinstance(node, tir.Cast):
            dtypes = compat.dtype_of(node), compat.dtype_of(node.value)
            return self._convert(node.value, dtypes[0]) if dtypes in _CONVERSIONS else node
        kind, dtype = type(node), compat.dtype_of(node.a)
        if dtype not in _FLOATS:
            return node
        if kind in _EXTREMES:  # CUDA's own pass over a NaN
            return tir.Select(self._compare(_EXTREMES[kind], node.a, node.b), node.a, node.b)
        if kind in COMPARISONS:
            return self._compare(kind, node.a, node.b)
        name, symbol = _ARITHMETIC[kind]
        return self._call(f"{name}.f{ir.bits_of(dtype)}", f"a {symbol} b", dtype, node.a, node.b)

    def _compare(self, kind: type, a: Expr, b: Expr) -> Expr:
        name, symbol = COMPARISONS[kind]
        instruction = f"set.{name}.s32.f{ir.bits_of(compat.dtype_of(a))}"
        return (Value(self._call(instruction, f"-(a {symbol} b)", "int32", a, b)) != 0).expr

    def _convert(self, value: Expr, dtype: str) -> Expr:
        given = compat.dtype_of(value)
        return (
            value if given == dtype else self._call(_CONVERSIONS[dtype, given], "a", dtype, value)
        )

    def _exp(self, power: Expr) -> Expr:
        """Fast math leaves float64's functions alone."""
        wide = tir.call_pure_extern("float64", "exp", self._convert(power, "float64"))
        return self._convert(wide, compat.dtype_of(power))

    def _call(self, instruction: str, meaning: str, dtype: str, *args: Expr) -> Expr:
        """One instruction, as a function. A compiler for the host takes its `meaning` instead."""
        name = "tvo_" + instruction.replace(".", "_")
        (result, output), (given, register) = _TYPES[dtype], _TYPES[compat.dtype_of(args[0])]
        names = "ab"[: len(args)]
        operands = ", ".join(f"%{i}" for i in range(len(args) + 1))
        inputs = ", ".join(f'"{register}"({arg})' for arg in names)
        self.defined[name] = f"""
#ifndef {name.upper()}
#define {name.upper()}
static __device__ {result} {name}({", ".join(f"{given} {arg}" for arg in names)}) {{
  {result} r = {meaning};
#ifdef __CUDA_ARCH__
  asm("{instruction} {operands};" : "={output}"(r) : {inputs});
#endif
  return r;
}}
#endif
"""
        return tir.call_pure_extern(dtype, name, *args)
