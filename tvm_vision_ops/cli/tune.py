"""Tunes this package's kernels in a model, or one operator for one shape."""

from __future__ import annotations

import argparse
import re
import zipfile
from functools import partial
from typing import Any

import numpy as np

from .. import arrays, tuning
from ..core.registry import PUBLIC
from ..tuning.examples import example
from . import models
from . import options as parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("subject", metavar="MODEL|OPERATOR", help=f"a model file, or one of {', '.join(PUBLIC)}")
    add("--records", required=True, metavar="PATH", help="the file to add to, and to resume from")
    parse.add_target(parser)
    add("--inputs", metavar="FILE.npz", help="sample inputs, by name (default: generated ones)")
    add("--shape", type=parse.shape, help="an operator's, or NAME=SHAPE for a model", **many)
    add("--dtype", default="float32", help="of an operator's generated inputs")
    add("--set", type=parse.setting, metavar="NAME=VALUE", help="an operator's argument", **many)
    add("--trials", type=int, default=tuning.TRIALS, help="for each kernel (default: %(default)s)")
    add("--start", type=parse.setting, metavar="KNOB=VALUE", help="where to begin", **many)
    add("--tracker", type=_tracker, metavar="HOST:PORT/KEY", help="run on remote devices")
    add("--timeout", type=float, default=60, help="of a trial, in seconds (default: %(default)s)")
    models.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    inputs = options.inputs and _load(options.inputs)
    if options.subject in PUBLIC:
        subject, inputs = _operator(options, inputs), None
    else:
        subject = models.load(options.subject, options)
    tuning.tune(
        subject,
        parse.target(options.target),
        records=options.records,
        inputs=inputs,
        trials=options.trials,
        tracker=options.tracker,
        start=dict(options.start),
        timeout=options.timeout,
    )


def _operator(options: argparse.Namespace, inputs: dict[str, Any] | None) -> Any:
    name, settings = options.subject, dict(options.set)
    if inputs is not None:
        if "indptr" in inputs:
            matrix = tuple(inputs.pop(part, None) for part in ("data", "indices", "indptr"))
            inputs["b" if "a" in inputs else "a"] = matrix
        return partial(getattr(arrays, name), **inputs, **settings)
    if len(options.shape) != 1:
        raise ValueError(f"{name} needs --inputs, or one --shape {PUBLIC[name].axes}")
    return partial(arrays.run, *example(name, options.shape[0][1], options.dtype, **settings), None)


def _load(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return dict(stored)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not an .npz file: {error}") from None


def _tracker(text: str) -> tuple[str, int, str]:
    if not (parts := re.fullmatch(r"(.+):(\d+)/(.+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT/KEY")
    return parts[1], int(parts[2]), parts[3]
