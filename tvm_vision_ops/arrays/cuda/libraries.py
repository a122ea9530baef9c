"""What a call needs from the library that owns its CUDA arrays."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import tvm

from ...core import interop
from ...ir import compat

_CUDA, _PINNED, _MANAGED = 2, 3, 13  # DLPack's device types


class Library:
    """TVM's own tensors, on TVM's current stream."""

    def device_of(self, array: Any) -> int:
        """The number of the CUDA device that holds `array`, or -1."""
        kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack__") else (None, -1)
        return int(number) if kind in (_CUDA, _MANAGED) else -1

    def switch_to(self, device: int) -> AbstractContextManager[Any] | None:
        """None if `device` is the current one. A kernel makes it so, as TVM's own do."""
        return None

    def stream(self, device: int) -> AbstractContextManager[Any]:
        """Inside, TVM launches on the stream that the library is using."""
        return nullcontext()

    def wait(self, device: int) -> None:
        """Until the work on that stream is done."""
        tvm.cuda(device).sync()

    def is_capturing(self) -> bool:
        """Whether that stream is being recorded as a CUDA graph."""
        return False

    def adopt(self, array: Any) -> Any:
        """`array` as one of this library's, without a copy."""
        return array if isinstance(array, compat.TensorArray) else compat.from_dlpack(array)

    def pinned(self, array: Any, device: int) -> Any:
        """`array` as one of this library's if it is in pinned memory on the host, else None."""
        is_pinned = (
            isinstance(array, compat.TensorArray) and array.__dlpack_device__()[0] == _PINNED
        )
        return array if is_pinned else None

    def is_contiguous(self, array: Any) -> bool:
        return compat.is_contiguous(array)

    def address(self, array: Any) -> int:
        return compat.data_address(array)

    def dtype(self, dtype: np.dtype[Any]) -> Any:
        return dtype.name

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Any:
        return compat.empty(shape, dtype, tvm.cuda(device))

    def item(self, array: Any) -> Any:
        """The only element. This waits for the stream."""
        return array.numpy().item()

    def head(self, array: Any, count: int) -> Any:
        return array._create_view((count, *array.shape[1:]))

    def copy(self, source: Any, destination: Any) -> None:
        if not (compat.is_contiguous(source) and compat.is_contiguous(destination)):
            raise ValueError("a TVM tensor on a GPU must be contiguous: TVM cannot copy any other")
        source.copyto(destination)

    def like(self, model: Any, array: Any) -> Any:
        """`array` as the kind of array that `model` is."""
        return array


class _DLPack(Library):
    """Any other arrays, which pass through as TVM's.

    Their owner orders its work before the default stream's, but hears of no stream in return. So
    the work goes there, and is finished before the call returns.
    """

    @contextmanager
    def stream(self, device: int) -> Iterator[None]:
        with compat.using_stream(device, 0):
            yield
        self.wait(device)

    def copy(self, source: Any, destination: Any) -> None:
        with self.stream(self.device_of(source)):
            super().copy(source, destination)

    def like(self, model: Any, array: Any) -> Any:
        return interop.from_dlpack_like(model, array)


class _ArrayLibrary(Library):
    """One with streams and a pool of its own, and NumPy's manners."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def item(self, array: Any) -> Any:
        return array.item()

    def head(self, array: Any, count: int) -> Any:
        return array[:count]


class _Torch(_ArrayLibrary):
    def device_of(self, array: Any) -> int:
        if not isinstance(array, self.module.Tensor):
            return super().device_of(array)
        return int(array.get_device()) if array.is_cuda else -1

    def switch_to(self, device: int) -> AbstractContextManager[Any] | None:
        return (
            None if self.module._C._cuda_getDevice() == device else self.module.cuda.device(device)
        )

    def stream(self, device: int) -> AbstractContextManager[Any]:
        # As torch's own compiler does: making a `Stream` takes as long as a launch.
        return compat.using_stream(device, self.module._C._cuda_getCurrentRawStream(device))

    def wait(self, device: int) -> None:
        self.module.cuda.current_stream(device).synchronize()

    def is_capturing(self) -> bool:
        return bool(self.module.cuda.is_current_stream_capturing())

    def adopt(self, array: Any) -> Any:
        return array if isinstance(array, self.module.Tensor) else self.module.from_dlpack(array)

    def pinned(self, array: Any, device: int) -> Any:
        is_on_host = isinstance(array, self.module.Tensor) and not array.is_cuda
        return array if is_on_host and array.is_pinned() else None

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def copy(self, source: Any, destination: Any) -> None:
        destination.detach().copy_(source.detach())

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def dtype(self, dtype: np.dtype[Any]) -> Any:
        return getattr(self.module, dtype.name)

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Any:
        return self.module.empty(shape, dtype=dtype, device=device)


class _CuPy(_ArrayLibrary):
    def device_of(self, array: Any) -> int:
        return (
            array.device.id if isinstance(array, self.module.ndarray) else super().device_of(array)
        )

    def switch_to(self, device: int) -> AbstractContextManager[Any] | None:
        cuda = self.module.cuda
        return None if cuda.runtime.getDevice() == device else cuda.Device(device)

    def stream(self, device: int) -> AbstractContextManager[Any]:
        return compat.using_stream(device, self.module.cuda.get_current_stream().ptr)

    def wait(self, device: int) -> None:
        self.module.cuda.get_current_stream().synchronize()

    def is_capturing(self) -> bool:
        return bool(self.module.cuda.get_current_stream().is_capturing())

    def adopt(self, array: Any) -> Any:
        return array if isinstance(array, self.module.ndarray) else self.module.from_dlpack(array)

    def pinned(self, array: Any, device: int) -> Any:
        cuda = self.module.cuda
        if not isinstance(array, np.ndarray):
            return None
        if cuda.runtime.pointerGetAttributes(array.ctypes.data).type != cuda.runtime.memoryTypeHost:
            return None
        memory = cuda.UnownedMemory(array.ctypes.data, array.nbytes, array, device)
        return self.module.ndarray(
            array.shape, array.dtype, cuda.MemoryPointer(memory, 0), array.strides
        )

    def is_contiguous(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def copy(self, source: Any, destination: Any) -> None:
        destination[...] = source

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def dtype(self, dtype: np.dtype[Any]) -> Any:
        return dtype

    def empty(self, shape: tuple[int, ...], dtype: Any, device: int) -> Any:
        return self.module.ndarray(shape, dtype)


def library_of(array: Any) -> Library:
    kind: type = type(array)
    return _library_of(kind)


def device_of(array: Any) -> int:
    return -1 if isinstance(array, np.ndarray) else library_of(array).device_of(array)


@functools.cache
def _library_of(kind: type) -> Library:
    for name, array_type, library in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        module = sys.modules.get(name)
        if module and issubclass(kind, getattr(module, array_type)):
            return library(module)
    return Library() if issubclass(kind, compat.TensorArray) else _DLPack()
