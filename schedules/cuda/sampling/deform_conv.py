"""deform_conv2d: a tiled matrix product whose right factor is sampled into shared memory.

A block has a square of one group's outputs and one image's positions, and a thread 4 x 4 of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm_vision_ops import ir
from tvm_vision_ops.core import stages, strategy
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.ir import Memory, Value
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.detection.geometry import working_type
from tvm_vision_ops.ops.sampling.deform_conv import DeformConv, Sizes

from ..block import Block, launch
from ..intrinsics import multiply_add

SLAB = Knob("cuda.deform_conv.slab", 16, 8, 32)  # terms in shared memory
ACROSS, ITEMS = 16, 4
SIDE = ACROSS * ITEMS


@strategy.register(DeformConv, "cuda")
def schedule(
    operator: DeformConv, target: Target, args: Sequence[Any], results: Sequence[Memory]
) -> None:
    (out,), sizes = results, Sizes(operator, args)
    images, _, rows, columns = args[1].shape
    positions = ir.let(rows * columns)
    counts = sizes.groups, ir.ceil_div(sizes.outputs, SIDE), ir.ceil_div(positions, SIDE)
    groups, down, across = map(ir.let, counts)
    with launch(images * groups * down * across, ACROSS**2) as block:
        image, group, top, left = stages.unravelled(block.index, (images, groups, down, across))
        top, left, outputs = ir.let(top * SIDE), ir.let(left * SIDE), ir.let(sizes.outputs)
        totals = _multiply(operator, block, args, (image, group, top, left))
        for i, line in enumerate(totals):
            own = ir.let(top + block.thread // ACROSS + i * ACROSS)
            for j, total in enumerate(line):
                position = ir.let(left + block.thread % ACROSS + j * ACROSS)
                with ir.when((own < outputs) & (position < positions)):
                    output = ir.let(group * outputs + own)
                    bias = 0 if args[3] is None else args[3][output].astype(total.dtype)
                    row, column = stages.unravelled(position, (rows, columns))
                    out[operator.in_layout(image, row, column, output)] = total + bias


def _multiply(
    operator: DeformConv, block: Block, args: Sequence[Any], square: Sequence[Value]
) -> list[list[ir.Variable]]:
    (image, group, top, left), sizes, dtype = (
        square,
        Sizes(operator, args),
        working_type(args[0].dtype),
    )
    taps, inputs, outputs = map(ir.let, (sizes.taps, sizes.inputs, sizes.outputs))
    depth, (_, _, rows, columns) = ir.let(inputs * taps), args[1].shape
    weights = args[2].reshape(args[2].shape[0], depth)
    factors, samples = (
        block.shared(SLAB() * (SIDE + 1), dtype).reshape(SLAB(), SIDE + 1) for _ in "ab"
    )
    totals = [[ir.var(0, dtype) for _ in range(ITEMS)] for _ in range(ITEMS)]
    position = ir.let(ir.minimum(left + block.thread % SIDE, rows * columns - 1))
    row, column = stages.unravelled(position, (rows, columns))
    for first in ir.loop(0, depth, SLAB()):
        count = ir.let(ir.minimum(depth - first, SLAB()))
        for entry in block.across(SLAB() * SIDE):
            own, term = ir.let(entry // SLAB()), ir.let(entry % SLAB())
            output = group * outputs + ir.minimum(top + own, outputs - 1)
            factors[term, own] = weights[output, ir.minimum(first + term, depth - 1)]
        for term in ir.loop(block.thread // SIDE, count, block.threads // SIDE):
            channel, tap = stages.unravelled(ir.let(first + term), (inputs, taps))
            at = ir.let(group * inputs + channel), tap, row, column
            samples[term, block.thread % SIDE] = operator.sample(args, image, *at)
        block.sync()
        for term in ir.loop(count):
            a = [ir.let(factors[term, block.thread // ACROSS + i * ACROSS]) for i in range(ITEMS)]
            b = [ir.let(samples[term, block.thread % ACROSS + j * ACROSS]) for j in range(ITEMS)]
            for factor, line in zip(a, totals, strict=True):
                for sample, total in zip(b, line, strict=True):
                    total.set(multiply_add(factor, sample, total))
        block.sync()
    return totals
