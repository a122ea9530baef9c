"""Other libraries' arrays as NumPy arrays, and back."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..ir import compat

type Array = np.ndarray[Any, Any]


def is_torch(array: Any) -> bool:
    """Torch's own conversions are much quicker than its DLPack ones."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def as_numpy(name: str, array: Any) -> Array:
    """A NumPy view of `array`, or a new array for a list."""
    if isinstance(array, np.ndarray) and hasattr(array, "mask") and array.mask.any():
        raise TypeError(f"{name} has masked elements, which would count: pass {name}.filled(...)")
    try:
        if is_torch(array):
            view: Array = (array.detach() if array.requires_grad else array).numpy()
            return view
        if isinstance(array, (np.ndarray, np.generic)) or not hasattr(array, "__dlpack__"):
            return np.asarray(array)
        view = np.from_dlpack(array)
        # TVM 0.19's DLPack is too old to say that an array is writable.
        return as_if_contiguous(view) if isinstance(array, compat.TensorArray) else view
    except (BufferError, RuntimeError, SystemError, TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be a numeric array on the CPU, as the first one is: {error}"
        ) from error


def on_host(tensor: Any) -> Array:
    """One of TVM's tensors: a view of it, or a copy if it is on another device."""
    is_there = tensor.__dlpack_device__()[0] == compat.CPU
    return as_numpy("tensor", tensor) if is_there else np.asarray(tensor.numpy())


def as_number(name: str, scalar: Any) -> Any:
    """The element of an array that has only one. Anything that is not an array stays as it is."""
    if not hasattr(scalar, "shape"):
        return scalar
    array = as_numpy(name, scalar)
    check_one_element(name, array.size)
    return array.item()


def check_one_element(name: str, size: int) -> None:
    if size != 1:
        raise ValueError(f"{name} must have one element (got {size})")


def for_reading(array: Array) -> Array:
    """`array` as a kernel can read it. Copies only what is strided, unaligned or byte-swapped."""
    if array.flags.carray and array.dtype.isnative:
        return array
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return as_if_contiguous(array)  # TVM refuses read-only arrays, though no kernel writes to them


def as_if_contiguous(array: Array) -> Array:
    """An array at the same address that claims to be contiguous and writable."""
    interface = array.__array_interface__
    interface |= {"data": (interface["data"][0], False), "strides": None}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def like(model: Any, array: Array) -> Any:
    """`array` as the kind of array that `model` is."""
    if is_torch(model):
        return sys.modules["torch"].from_numpy(array)
    if isinstance(model, compat.TensorArray):
        return compat.tensor_array(array)  # a copy: TVM's other kernels count on its alignment
    if isinstance(model, (np.ndarray, np.generic)) or not hasattr(model, "__dlpack__"):
        return array
    return from_dlpack_like(model, array)


def from_dlpack_like(model: Any, array: Any) -> Any:
    if hasattr(model, "__array_namespace__"):
        return model.__array_namespace__().from_dlpack(array)
    library = sys.modules[type(model).__module__.partition(".")[0]]
    return getattr(library, "from_dlpack", np.asarray)(array)
