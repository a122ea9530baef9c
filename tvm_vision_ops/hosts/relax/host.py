"""Relax as a `Host`. The parts that need onnx or a tuner are imported when they are first used."""

from __future__ import annotations

from typing import Any

from tvm.s_tir import meta_schedule

from ...ir.compat import Target
from .. import taps
from ..measuring.measurer import Measurer, Tracker
from . import models as models
from . import recording
from .layers import steps as steps
from .patches import take_over as take_over


def is_tuning() -> bool:
    return meta_schedule.Database.current() is not None


def convert_onnx(model: Any) -> Any:
    from .importing.onnx import convert

    return convert(model)


def tapped(module: Any, params: Any) -> taps.Model:
    return recording.Model(module, params)


def measurer(target: Target, tracker: Tracker | None, timeout: float, folder: str) -> Measurer:
    from .measurer import RelaxMeasurer

    return RelaxMeasurer(target, tracker, timeout, folder)
