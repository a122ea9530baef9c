"""The CPU that this process runs on."""

import functools
from collections.abc import Mapping

import tvm
from numpy._core._multiarray_umath import __cpu_features__

from ..ir.compat import Target

# NumPy's names for the x86 extensions, where they are not LLVM's in capitals.
_RENAMED = {"SSE41": "sse4.1", "SSE42": "sse4.2", "FMA3": "fma"}
_EXTENSIONS = [
    *("SSE3", "SSSE3", "POPCNT", "AVX", "F16C", "AVX2", "BMI", "BMI2", "LZCNT", "MOVBE", "GFNI"),
    *(f"AVX512{end}" for end in ("F", "CD", "VL", "BW", "DQ", "VBMI", "VBMI2", "VNNI", "IFMA")),
    *(f"AVX512{end}" for end in ("BITALG", "VPOPCNTDQ", "BF16", "FP16")),
    *_RENAMED,
]


@functools.cache
def host_target() -> Target:
    """NumPy has asked the CPU for its features, and the system which of them it supports."""
    return target_for(tvm.target.codegen.llvm_get_system_cpu(), __cpu_features__)


def target_for(cpu: str, features: Mapping[str, bool]) -> Target:
    """A virtual machine may hide some of a named CPU's features, and a "generic" one has more."""
    named = {"kind": "llvm", "mcpu": cpu}
    implied = set(tvm.target.codegen.llvm_get_cpu_features(tvm.target.Target(named)))
    actual = {_RENAMED.get(n, n.lower()): features[n] for n in _EXTENSIONS if n in features}
    gained = [f"+{name}" for name, has in actual.items() if has and name not in implied]
    lost = [f"-{name}" for name, has in actual.items() if not has and name in implied]
    return tvm.target.Target(named | ({"mattr": gained + lost} if gained or lost else {}))
