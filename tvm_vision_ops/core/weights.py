"""The names of an imported model's weights, which TVM drops when it makes them constants.

The importer notes them on `main`, each under a fingerprint of its elements. That is their number
and the sum of their bits, which a transpose or a reshape leaves as they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

ATTRIBUTE = "tvo_weights"


def fingerprint(weight: np.ndarray[Any, Any]) -> str:
    return f"{weight.size:x}-{int(weight.view(f'u{weight.itemsize}').sum(dtype='u8')):x}"


def entries(weights: Iterable[tuple[str, np.ndarray[Any, Any]]]) -> list[str]:
    """The value for `ATTRIBUTE`."""
    return [f"{fingerprint(weight)} {name}" for name, weight in weights]


def names(main: Any) -> dict[str, str]:
    """The weights' names by fingerprint. Of equal weights, the first gives the name."""
    noted = main.attrs[ATTRIBUTE] if main.attrs and ATTRIBUTE in main.attrs else []
    return dict(str(entry).split(" ", 1) for entry in reversed(list(noted)))


def named(tensors: Iterable[Any], known: Mapping[str, str]) -> set[str]:
    """The names that are `known` for some of TVM's tensors."""
    large = (tensor for tensor in tensors if known and len(tensor.shape) > 1)
    return {known[key] for key in (fingerprint(t.numpy()) for t in large) if key in known}
