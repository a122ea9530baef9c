"""Compiles a model into a library that needs only TVM's runtime."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..core import files
from . import models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="PATH",
        help="a .so, or a .tar of objects",
    )
    models.add_compile_arguments(parser)


def run(options: argparse.Namespace) -> None:
    output = options.output
    inputs = (path for path in (*models.files_of(options.model), options.records) if path)
    if files.destination(output).exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"{output} is also an input")
    compiled = models.compiled(options)
    compiled.save(output)
    kernels = compiled.facts["kernels"]
    print(f"Wrote {output}. Through tvm_vision_ops:{'' if kernels else ' nothing'}")
    for line in kernels:
        print(f"  {line}")
