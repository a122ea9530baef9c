"""What exporters note about a detector in its ONNX file."""

from __future__ import annotations

import ast
import json
from typing import Any

import onnx

LABELS = "names", "id2label", "labels", "classes"  # the keys in use


def labels(model: onnx.ModelProto) -> dict[str, str]:
    """The names of the classes, by their numbers."""
    for given in (_literal(model, key) for key in LABELS):
        if isinstance(given, (dict, list, tuple)):
            pairs = given.items() if isinstance(given, dict) else enumerate(given)
            return {str(number): str(name) for number, name in pairs}
    return {}


def single_image(model: onnx.ModelProto) -> dict[str, list[int | None]]:
    """A shape for the first input, with a batch of one, and the noted size for a dynamic one."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for image in (value for value in model.graph.input if value.name not in weights):
        shape = [n.dim_value if n.dim_value > 0 else None for n in image.type.tensor_type.shape.dim]
        if len(shape) != 4:
            break
        size = _literal(model, "imgsz")
        if isinstance(size, list) and list(map(type, size)) == [int, int] and shape[1] == 3:
            shape[2:] = (given or noted for given, noted in zip(shape[2:], size, strict=True))
        return {image.name: [shape[0] or 1, *shape[1:]]}
    return {}


def _literal(model: onnx.ModelProto, key: str) -> Any:
    text = next((entry.value for entry in model.metadata_props if entry.key == key), "")
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
