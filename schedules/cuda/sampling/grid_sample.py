"""grid_sample: a thread finds one point's taps, and applies them to a few channels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import stages, strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.sampling import taps
from tvm_vision_ops.ops.sampling.grid_sample import GridSample

from ..block import each

CHANNELS = Knob("cuda.grid_sample.channels", 8, 2, 32)


@strategy.register(GridSample, "cuda")
def schedule(
    operator: GridSample, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    (out,), x = results, args[0]
    images, rows, columns, channels = operator.channels_last(out.shape)
    shape = images, ir.let(ir.ceil_div(channels, CHANNELS())), rows, columns
    for place in each(images * shape[1] * rows * columns):
        image, group, row, column = stages.unravelled(place, shape)
        corners, first = operator.corners(args, image, row, column), ir.let(group * CHANNELS())
        for channel in ir.loop(first, ir.minimum(first + CHANNELS(), channels)):

            def at(down: Value, across: Value) -> tuple[Value, ...]:
                return operator.in_layout(image, down, across, channel)  # noqa: B023

            out[at(row, column)] = taps.interpolate(lambda *pixel: x[at(*pixel)], corners)
