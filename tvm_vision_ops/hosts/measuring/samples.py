"""Generated inputs that resemble real ones, for a workload that comes with none."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ir
from ...core.interop import Array
from ...core.operands import Scalar, Spec, Tensor
from ...core.operator import Operator
from ...core.workload import SYMBOLIC, Workload
from ...ops.detection.yolo import YoloV8Nms, YoloXNms
from ...ops.sparse_dot import SparseDot
from .timing import Sample

# For what is not known until run time.
_EXTENTS = {"batch": 1, "boxes": 4096, "classes": 20, "1 or classes": 1, "columns": 6}
_EXTENTS |= {"non-zeros": 1 << 17, "row bounds": 8193, "dense rows": 8192, "dense columns": 32}
_NUMBERS = {
    "iou_threshold": 0.5,
    "score_threshold": 0.05,
    "soft_nms_sigma": 0.5,
    "top_k": -1,
    "k": 5,
}
_NUMBERS |= {"shape[0]": 8192, "shape[1]": 8192}
BOXES_PER_OBJECT = 20


def sample_of(workload: Workload, args: Sequence[Any]) -> Sample:
    """A sample made from a value for each operand."""
    operator, inputs, specs = workload.operator, [], []
    for declared, arg in zip(workload.arguments, args, strict=True):
        if isinstance(declared, tuple):
            inputs.append(arg)
            specs.append(Spec(arg.shape, declared[2]))
        else:
            inputs += [arg] * (declared == SYMBOLIC)
            specs.append(arg if declared == SYMBOLIC else declared)
    results: Any = operator.results(specs)
    return Sample(inputs, [(tuple(shape), dtype) for shape, dtype in results])


def generate(workload: Workload) -> Sample:
    try:
        return sample_of(workload, fill(workload.operator, workload.specs()))
    except ValueError as error:
        raise ValueError(f"{workload} needs sample inputs to settle its shapes: {error}") from None


def fill(operator: Operator, specs: Sequence[Any], seed: int = 0) -> list[Any]:
    """`specs`, with a value in the place of each type and each variable."""
    rng = np.random.default_rng(seed)
    settled = {o.name: _settle(o, spec) for o, spec in zip(operator.operands, specs, strict=True)}
    operator.check(list(settled.values()))

    def value(operand: Tensor | Scalar, spec: Any) -> Any:
        if not isinstance(spec, tuple):
            return spec
        shape, dtype = spec
        if isinstance(operand, Scalar):
            return np.full(shape, _NUMBERS.get(operand.name, 100), dtype)
        return np.full(shape, _elements(rng, operator, operand.name, settled), dtype)

    return list(map(value, operator.operands, settled.values()))


def _settle(operand: Tensor | Scalar, spec: Any) -> Any:
    if not isinstance(spec, Spec):
        return _NUMBERS.get(operand.name, 224) if isinstance(spec, ir.Value) else spec
    rank = len(spec.shape)
    axes = operand.layout(spec.shape) if isinstance(operand, Tensor) else (1,) * rank
    usual = [1] * (rank - 3) + [round(2 ** (18 / max(min(rank, 3), 1)))] * min(rank, 3)
    for i, axis in enumerate(axes):
        usual[i] = axis if isinstance(axis, int) else _EXTENTS.get(axis, usual[i])
    shape = (n if isinstance(n, int) else m for n, m in zip(spec.shape, usual, strict=True))
    return Spec(tuple(shape), spec.dtype)


def _elements(rng: Any, operator: Any, name: str, specs: dict[str, Any]) -> Any:
    shape, dtype = specs[name]
    if isinstance(operator, SparseDot) and name in ("indices", "indptr"):
        return _structure(rng, operator, name, specs)
    if name == "indices" and "table" in specs:
        return rng.integers(max(specs["table"].shape[0], 1), size=shape)
    if name == "data" and len(shape) == 3:
        return _rows(rng, operator, shape)
    if name == "rois":
        return _regions(rng, operator, specs)
    if name == "head":
        return _head(rng, operator, specs[name])
    makers: dict[str, Callable[[], Any]] = {
        **dict.fromkeys("ab", lambda: _boxes(rng, shape)),
        "boxes": lambda: _boxes(rng, shape, getattr(operator, "center_point_box", False)),
        "grid": lambda: rng.uniform(-1, 1, shape),
        "batch_indices": lambda: rng.integers(specs["x"].shape[0], size=shape),
        "scores": lambda: _scores(rng, shape),
        "class_ids": lambda: rng.zipf(1.5, shape) % 80,
        "valid_count": lambda: specs["data"].shape[1],
        "indices": lambda: np.arange(shape[-1]),
    }
    if name in makers:
        return makers[name]()
    if "float" not in dtype:
        return rng.integers(2 if dtype == "bool" else 128, size=shape, dtype="uint8")
    noise = rng.standard_normal(shape, "float32")
    return 1 + noise / 1000 if operator.name == "cumprod" else noise


def _boxes(rng: Any, shape: Sequence[int], is_centered: bool = False) -> Array:
    """Crowds around objects, on a canvas that grows with their number."""
    count = math.prod(shape[:-1])
    objects = count // BOXES_PER_OBJECT + 1
    owners = rng.integers(objects, size=count)
    sizes = rng.lognormal(4, 0.6, (objects, 2))[owners] * rng.lognormal(0, 0.1, (count, 2))
    centres = rng.uniform(0, 400 + 50 * objects**0.5, (objects, 2))[owners]
    centres += sizes * rng.normal(0, 0.1, (count, 2))
    if shape[-1] == 5:  # rotated
        angles = rng.uniform(-1.5, 1.5, (objects, 1))[owners] + rng.normal(0, 0.1, (count, 1))
        return np.hstack([centres, sizes, angles]).reshape(shape)
    halves = (centres, sizes) if is_centered else (centres - sizes / 2, centres + sizes / 2)
    return np.hstack(halves).reshape(shape)


def _regions(rng: Any, operator: Any, specs: dict[str, Any]) -> Array:
    """Boxes of up to a quarter of the feature map, with their images' indices."""
    (count, columns), scale = specs["rois"].shape, operator.spatial_scale or 1
    images, height, width, _ = operator.channels_last(specs["x"].shape)
    corners, sizes = rng.random((2, count, 2)) * (width / scale, height / scale)
    rows = [rng.integers(images, size=(count, 1)), corners * 0.75, corners * 0.75 + sizes / 4]
    return np.hstack(rows)[:, -columns:]


def _scores(rng: Any, shape: Sequence[int]) -> Any:
    """A score for each class is nearly always tiny."""
    logits = rng.normal(-8, 2, shape) if len(shape) == 3 else rng.normal(-2, 1.5, shape)
    return 1 / (1 + np.exp(-logits))


def _head(rng: Any, operator: Any, spec: Spec) -> Any:
    batch, boxes, classes = operator.sizes([spec])
    parts = [
        _boxes(rng, (batch, boxes, 4), is_centered=True),
        _scores(rng, (batch, boxes, classes)),
    ]
    rest = rng.random((batch, boxes, operator.is_rotated + operator.extra))
    if isinstance(operator, YoloV8Nms):
        return np.concatenate([*parts, rest], 2).transpose(0, 2, 1)
    corners = rng.normal(0.5, 0.5, parts[0].shape) if isinstance(operator, YoloXNms) else parts[0]
    objectness = _scores(rng, (batch, boxes, 1)) ** 0.5
    return np.concatenate([corners, objectness, parts[1] ** 0.25, rest], 2)


def _rows(rng: Any, operator: Any, shape: Sequence[int]) -> Any:
    rows = rng.random(shape)
    if (start := getattr(operator, "coord_start", None)) is not None:
        rows[..., start : start + 4] = _boxes(rng, (*shape[:2], 4))
    if operator.id_index >= 0:
        rows[..., operator.id_index] = rng.integers(20, size=shape[:2])
    rows[..., operator.score_index] = _scores(rng, shape[:2])
    return rows


def _structure(rng: Any, operator: SparseDot, name: str, specs: dict[str, Any]) -> Any:
    """Rows of uneven lengths, as a graph's are."""
    (entries,), rows = specs["data"].shape, specs["indptr"].shape[0] - 1
    if name == "indices":
        columns = specs["shape[1]"] if operator.scatters else operator.sides(specs["dense"])[0]
        return rng.integers(max(columns, 1), size=entries)
    ends = np.cumsum(np.r_[0, rng.lognormal(0, 1, rows)])
    return np.rint(ends / (ends[-1] or 1) * entries)
