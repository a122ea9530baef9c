"""The model that a command works on."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import tvm

from .. import hosts
from ..heads import HEADS, append_nms
from . import options as parse

_RULES = {
    "iou_threshold": float,
    "score_threshold": float,
    "max_total": int,
    "max_output_per_class": int,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nms", choices=HEADS, help="append NMS to a model that ends in this head")
    for name, kind in _RULES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help="for --nms")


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
    models, text = (
        hosts.current().models,
        Path(path).read_bytes(),
    )  # the first registers the operators
    try:
        return models.bind(tvm.ir.load_json(text.decode()), None)
    except (ValueError, TypeError, LookupError, RuntimeError):
        raise ValueError(f"{path} is not an IRModule that this TVM has saved") from None
