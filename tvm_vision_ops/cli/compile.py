"""Compiles a model into a library that needs only TVM's runtime."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from .. import model
from ..core import files, records
from ..core.workload import Observer, Workload, target_key
from ..ir import compat
from ..ir.compat import Stmt
from . import models
from . import options as parse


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
    target, output = parse.target(options.target), options.output
    inputs = (path for path in (*models.files_of(options.model), options.records) if path)
    if files.destination(output).exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"{output} is also an input")
    with records.apply_records(options.records) if options.records else nullcontext():
        module = models.load(options.model, options)
        with _Listing().watching() as listing:
            compiled = model.compile(module, target=target)
        del module  # its weights, before saving takes the most memory
        used = [workload for workload in listing.workloads if workload.target == target_key(target)]
        notes = [" (tuned)" * (records.config_for(w) != records.default_config(w)) for w in used]
    compiled.save(output)
    print(f"Wrote {output}. Through tvm_vision_ops:{'' if used else ' nothing'}")
    for line in dict.fromkeys(map("  {}{}".format, used, notes)):
        print(line)


class _Listing(Observer):
    def __init__(self) -> None:
        self.workloads: list[Workload] = []

    def lowered(self, workload: Workload, args: Sequence[Any]) -> Stmt:
        self.workloads.append(workload)
        return compat.sequence([])
