"""Calls a function of TVM 0.19 on NumPy arrays.

Its public wrappers copy, or insist on 64-byte alignment, and take ten times longer than a small
kernel does. So the arguments are packed here, with the DLTensors that NumPy itself exports.
"""

from __future__ import annotations

import builtins
import ctypes
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tvm
from tvm._ffi.base import _LIB, check_call

_INT, _HANDLE, _TENSOR = 0, 3, 7  # TVM's type codes
_DTYPE_OFFSET, _UINT1 = 20, b"\x01\x01"  # in a DLTensor
_call = ctypes.CFUNCTYPE(
    ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int, *[ctypes.c_void_p] * 2
)(("TVMFuncCall", _LIB))
_unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Result = ctypes.c_int64 * 2  # a value, and its type code


def taking_numpy(function: Any, parameters: Sequence[Any]) -> Callable[..., int]:
    """The numbers and addresses come first. A float is passed as its bits."""
    scalars = [p for p in parameters if not isinstance(p, tvm.tir.Buffer)]
    first, count = len(scalars), len(parameters)
    kinds = [_HANDLE if p.dtype == "handle" else _INT for p in scalars] + [_TENSOR] * (
        count - first
    )
    codes, handle = struct.pack(f"{count}i", *kinds), function.handle.value
    booleans = [i for i, buffer in enumerate(parameters[first:]) if buffer.dtype == "bool"]

    def call(*args: Any) -> int:
        capsules = [
            a.__dlpack__() if type(a) is np.ndarray else a.to_dlpack() for a in args[first:]
        ]
        layout = "".join(["d" if type(number) is float else "q" for number in args[:first]])
        pointers = [_unwrap(capsule, b"dltensor") for capsule in capsules]
        for i in booleans:  # TVM 0.19 is older than DLPack's type for them
            ctypes.memmove(pointers[i] + _DTYPE_OFFSET, _UINT1, len(_UINT1))
        values, result = (
            struct.pack(layout + "P" * len(pointers), *args[:first], *pointers),
            _Result(),
        )
        if status := _call(handle, values, codes, count, result, ctypes.addressof(result) + 8):
            _raise(status)
        return int(result[0])

    call.owner = function  # type: ignore[attr-defined]
    return call


def _raise(status: int) -> None:
    with typed_errors():
        check_call(status)


@contextmanager
def typed_errors() -> Iterator[None]:
    """TVM 0.19 has only one type for a kernel's assertions."""
    try:
        yield
    except tvm.TVMError as error:
        if found := re.search(r"(ValueError|IndexError|MemoryError): (.*)", str(error)):
            raise getattr(builtins, found[1])(found[2]) from None
        raise
