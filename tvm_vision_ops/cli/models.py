"""The model that a command works on."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tvm

from .. import hosts, model
from ..core import records
from ..core.workload import Observer, Workload, target_key
from ..heads import HEADS, append_nms, prepend_letterbox
from ..ir import compat
from . import options as parse
from . import progress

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
_PIXELS: dict[str, dict[str, Any]] = {
    "fill": {"type": float, "metavar": "N"},
    "mean": {"type": parse.numbers, "metavar": "N[,N,N]"},
    "std": {"type": parse.numbers, "metavar": "N[,N,N]"},
    "bgr": {"action": "store_const", "const": True},
}
_DEPENDENT = {"nms": _RULES, "letterbox": _PIXELS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--nms", choices=HEADS, help="append NMS to a model that ends in this head")
    add("--letterbox", action="store_true", help="take a uint8 frame of any size")
    for main, dependent in _DEPENDENT.items():
        for name, options in dependent.items():
            add(flag(name), help=f"for {flag(main)}", **options)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, of those that shape the module."""
    main = {name: value for name in ("shape", *_DEPENDENT) if (value := getattr(options, name))}
    return main | _given(options, "nms") | _given(options, "letterbox")


def _given(options: argparse.Namespace, main: str) -> dict[str, Any]:
    return {
        name: value for name in _DEPENDENT[main] if (value := getattr(options, name)) is not None
    }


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
        show("importing")
        module = load(options.model, options)
        with _Listing(show).watching() as listing:
            built = model.compile(module, target=target)
        used = (workload for workload in listing.workloads if workload.target == target_key(target))
        built.facts["kernels"] = list(dict.fromkeys(map(_described, used)))
        if source and options.nms:
            from ..importers import metadata
            from ..importing import outline

            built.facts["labels"] = metadata.labels(outline(source))
        show("generating code")
        return built

    source = None if options.model.endswith(".json") else options.model
    with progress.compiling(options.model) as show:
        return model.cached(build, source, target, options.records, [settings(options)])


def _described(workload: Workload) -> str:
    is_tuned = records.config_for(workload) != records.default_config(workload)
    return f"{workload}{' (tuned)' * is_tuned}"


class _Listing(Observer):
    def __init__(self, show: Callable[[str], None]) -> None:
        self.show, self.workloads = show, list[Workload]()

    def lowered(self, workload: Workload, args: Sequence[Any]) -> compat.Stmt:
        self.workloads.append(workload)
        self.show(f"kernel {len(self.workloads)}")
        return compat.sequence([])


def load(path: str, options: argparse.Namespace) -> Any:
    """An ONNX file, or an IRModule from `tvm.ir.save_json`."""
    for main in _DEPENDENT:
        if (given := _given(options, main)) and not getattr(options, main):
            raise ValueError(f"{flag(next(iter(given)))} needs {flag(main)}")
    if path.endswith(".json"):
        module = _saved(path, bool(options.shape))
    else:
        from ..importers import metadata
        from ..importing import from_onnx, outline

        usual = metadata.single_image(outline(path)) if options.letterbox else {}
        module = from_onnx(path, usual | dict(options.shape))
    if options.letterbox:
        module = prepend_letterbox(module, **_given(options, "letterbox"))
    return append_nms(module, options.nms, **_given(options, "nms")) if options.nms else module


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
