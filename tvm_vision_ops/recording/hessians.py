"""What a recording gives: matrices that merge, pickle, and are stored as safetensors."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..core import files
from ..core.interop import Array

FORMAT, VERSION = "tvm_vision_ops.hessians", 1


class Hessians(Mapping[str, Array]):
    """From each layer's name to 2 XᵀX / rows in float64. Layers may share one read-only array."""

    def __init__(self, matrices: Mapping[str, Array], rows: Mapping[str, int]) -> None:
        self._matrices, self.rows = dict(matrices), {name: int(n) for name, n in rows.items()}
        for matrix in self._matrices.values():
            matrix.flags.writeable = False

    def __getitem__(self, layer: str) -> Array:
        return self._matrices[layer]

    def __iter__(self) -> Iterator[str]:
        return iter(self._matrices)

    def __len__(self) -> int:
        return len(self._matrices)

    def __repr__(self) -> str:
        return f"Hessians({ {name: matrix.shape for name, matrix in self.items()} })"

    def __reduce__(self) -> tuple[Any, ...]:
        return Hessians, (self._matrices, self.rows)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Hessians) and self.rows == other.rows
        return is_alike and all(np.array_equal(self[name], other[name]) for name in self)  # type: ignore[index]

    def __add__(self, other: Hessians) -> Hessians:
        """As if the data of both had been recorded together."""
        if not isinstance(other, Hessians):
            return NotImplemented
        ours, theirs = ({name: m.shape for name, m in side.items()} for side in (self, other))
        if unlike := sorted({name for name, _ in ours.items() ^ theirs.items()}):
            raise ValueError(f"these are not Hessians of the same layers: {', '.join(unlike)}")
        rows = {name: self.rows[name] + other.rows[name] for name in self}
        merged: dict[tuple[int, int], Array] = {}
        for name in self:
            if (pair := (id(self[name]), id(other[name]))) not in merged:
                a, b = (side.rows[name] / max(rows[name], 1) for side in (self, other))
                merged[pair] = self[name] * a + other[name] * b
        return Hessians({name: merged[id(self[name]), id(other[name])] for name in self}, rows)

    def __radd__(self, other: int) -> Hessians:
        """Adds to 0, so that `sum` works."""
        return self if other == 0 else NotImplemented

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file appears whole, or not at all."""
        keys: dict[int, str] = {}
        layers = {
            name: {"matrix": keys.setdefault(id(matrix), str(len(keys))), "rows": self.rows[name]}
            for name, matrix in self.items()
        }
        tensors = {keys[id(matrix)]: np.ascontiguousarray(matrix) for matrix in self.values()}
        metadata = {"format": FORMAT, "version": str(VERSION), "layers": json.dumps(layers)}
        metadata["crc32"] = _checksum(metadata["layers"], tensors)
        with files.replacing(path) as draft:
            safetensors.numpy.save_file(tensors, draft, metadata)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Hessians:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != FORMAT:
                    raise ValueError(f"{path} holds no Hessians")
                if (version := metadata["version"]) != str(VERSION):
                    raise ValueError(f"{path} is of format version {version}: upgrade to read it")
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if "crc32" in metadata and metadata["crc32"] != _checksum(metadata["layers"], tensors):
                raise ValueError(f"{path} is damaged: its checksum does not match")
            layers = json.loads(metadata["layers"])
            matrices = {name: tensors[layer["matrix"]] for name, layer in layers.items()}
            return cls(matrices, {name: layer["rows"] for name, layer in layers.items()})
        except (safetensors.SafetensorError, KeyError, json.JSONDecodeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error


def _checksum(layers: str, tensors: Mapping[str, Array]) -> str:
    checksum = zlib.crc32(layers.encode())
    for key in sorted(tensors):
        checksum = zlib.crc32(f"{key} {tensors[key].dtype} {tensors[key].shape}".encode(), checksum)
        checksum = zlib.crc32(tensors[key].ravel().data, checksum)
    return str(checksum)
