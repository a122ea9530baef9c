"""The command `tvm-vision-ops`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings

from ..core.errors import last_line
from . import bench, compile, detect, tune


def main() -> None:
    parser = argparse.ArgumentParser(prog="tvm-vision-ops")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (compile, detect, bench, tune):
        name, summary = command.__name__.rpartition(".")[2], command.__doc__
        own = commands.add_parser(name, help=summary, description=summary)
        command.add_arguments(own)
        own.set_defaults(run=command.run)
    options = parser.parse_args()
    os.environ.setdefault("TOPHUB_LOCATION", "NONE")  # or Relay would download tuning logs
    warnings.formatwarning = lambda message, *_, **__: f"{parser.prog}: warning: {message}\n"
    try:
        options.run(options)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # a damaged file can make a library raise anything
        sys.exit(f"{parser.prog}: error: {last_line(error)}")
