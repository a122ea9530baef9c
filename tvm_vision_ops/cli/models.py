"""The model that a command works on."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tvm

from .. import hosts, model
from ..core import records
from ..core.workload import Observer, Workload, target_key
from ..heads import HEADS, append_nms
from ..ir import compat
from . import options as parse

_RULES: dict[str, dict[str, Any]] = {
    "iou_threshold": {"type": float, "metavar": "N"},
    "score_threshold": {"type": float, "metavar": "N"},
    "max_total": {"type": int, "metavar": "N"},
    "max_output_per_class": {"type": int, "metavar": "N"},
    "multi_label": {"action": argparse.BooleanOptionalAction},
    "class_agnostic": {"action": argparse.BooleanOptionalAction},
    "extra": {"type": int, "metavar": "N"},
    "image_size": {"type": lambda text: parse.shape(text)[1], "metavar": "HEIGHTxWIDTH"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nms", choices=HEADS, help="append NMS to a model that ends in this head")
    for name, options in _RULES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", help="for --nms", **options)


def add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help="an ONNX file, or an IRModule saved as .json")
    parse.add_target(parser)
    add(
        "--shape",
        type=parse.shape,
        action="append",
        default=[],
        metavar="NAME=SHAPE",
        help="of an input",
    )
    add("--records", metavar="PATH", help="from `tune`")
    add_arguments(parser)


def compiled(options: argparse.Namespace) -> model.Model:
    """Its fact "kernels" has a line for each workload that went through this package."""
    target = parse.target(options.target)

    def build() -> model.Model:
        module = load(options.model, options)
        with _Listing().watching() as listing:
            built = model.compile(module, target=target)
        used = (workload for workload in listing.workloads if workload.target == target_key(target))
        built.facts["kernels"] = list(dict.fromkeys(map(_described, used)))
        return built

    source = None if options.model.endswith(".json") else options.model
    settings = {name: getattr(options, name) for name in ("shape", "nms", *_RULES)}
    return model.cached(build, source, target, options.records, [settings])


def _described(workload: Workload) -> str:
    is_tuned = records.config_for(workload) != records.default_config(workload)
    return f"{workload}{' (tuned)' * is_tuned}"


class _Listing(Observer):
    def __init__(self) -> None:
        self.workloads: list[Workload] = []

    def lowered(self, workload: Workload, args: Sequence[Any]) -> compat.Stmt:
        self.workloads.append(workload)
        return compat.sequence([])


def load(path: str, options: argparse.Namespace) -> Any:
    """An ONNX file, or an IRModule from `tvm.ir.save_json`."""
    rules = {name: value for name in _RULES if (value := getattr(options, name)) is not None}
    if rules and not options.nms:
        raise ValueError(f"--{next(iter(rules)).replace('_', '-')} needs --nms")
    if path.endswith(".json"):
        module = _saved(path, bool(options.shape))
    else:
        from ..importing import from_onnx

        module = from_onnx(path, dict(options.shape))
    return append_nms(module, options.nms, **rules) if options.nms else module


def files_of(path: str) -> list[Path]:
    """The model's own, and those that hold its weights."""
    if path.endswith(".json"):
        return [Path(path)]
    from ..importing import weight_files

    return [Path(path), *weight_files(path)]


def _saved(path: str, has_shapes: bool) -> Any:
    if has_shapes:
        raise ValueError("--shape is for ONNX files")
    models = hosts.current().models  # which registers the operators
    text = Path(path).read_bytes()
    try:
        return models.bind(tvm.ir.load_json(text.decode()), None)
    except (ValueError, TypeError, LookupError, RuntimeError):
        raise ValueError(f"{path} is not an IRModule that this TVM has saved") from None
