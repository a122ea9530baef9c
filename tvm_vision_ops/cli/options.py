"""What users type for targets, shapes and settings."""

from __future__ import annotations

import argparse
from typing import Any

from ..core import machine, targets
from ..core.errors import last_line
from ..ir.compat import Target


def add_target(parser: argparse.ArgumentParser) -> None:
    examples = """'llvm -mcpu=haswell', 'cuda -arch=sm_90', or JSON (default: this CPU)"""
    parser.add_argument("--target", help=f"such as {examples}")


def target(text: str | None) -> Target:
    try:
        return machine.host_target() if text is None else targets.parse(text)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"--target {text!r}: {last_line(error)}") from None


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    """[NAME=]1x3x224x224"""
    name, _, extents = text.rpartition("=")
    numbers = extents.lower().replace(",", "x").split("x")
    if not all(number.strip().isdecimal() for number in numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1x3x224x224")
    return name, tuple(map(int, numbers))


def numbers(text: str) -> list[float]:
    """0.5, or one for each channel: 124,116,104"""
    return list(map(float, text.split(",")))


def setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, targets.literal(value)
