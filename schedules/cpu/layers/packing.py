"""Chooses each product's algorithm and tile, and packs its constant weights for them.

The choice minimises an estimate of one core's cycles. A knob that is not 0 overrides its part.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tvm_vision_ops.core.extents import ceil_div, estimate
from tvm_vision_ops.core.interop import Array
from tvm_vision_ops.core.knobs import Knob
from tvm_vision_ops.core.operands import Shape, Spec
from tvm_vision_ops.ir import Index
from tvm_vision_ops.ir.compat import Target
from tvm_vision_ops.ops.layers import Conv, Product

from ..primitives import paired_tile
from ..primitives.machine import Machine
from ..primitives.paired_tile import PairedTile
from ..primitives.tile import LINE, Tile
from . import toom_cook
from .panels import tile_of
from .toom_cook import Filtering

VECTORS = Knob("cpu.tile.vectors", 0, 1, 2, 3, 4)
ROWS = Knob("cpu.tile.rows", 0, 4, 6, 8)
PAIRED = Knob("cpu.tile.paired", 0, 1, 2)  # 1 for no, and 2 for yes
WINOGRAD = Knob("cpu.conv.winograd", 0, 1, 2, 3, 4)  # the side of its tiles, or 1 for direct

PAIRING_CPUS = ("znver5",)  # on which it has been measured to pay
MIN_PAIRED_ROWS, MIN_PAIRED_DEPTH, MIN_PAIRED_OUTPUTS = 16, 96, 64
L1_BYTES, L2_BYTES_PER_CYCLE = 32 << 10, 32
WEIGHT_BYTES_PER_CYCLE = 7  # from memory, for each core
# Where sizes are dynamic, an image is taken to have about this product of side and channels.
TYPICAL_SIDE_TIMES_CHANNELS = 4096

Packing = dict[str, int]


class _Form(NamedTuple):
    """An algorithm, as products of [rows, depth] by a group's weights."""

    winograd: int
    products: int
    rows: int
    depth: int
    weights: int  # how many distinct matrices of them
    transforms: float = 0  # their cycles


def choose(operator: Product, target: Target, specs: Sequence[Spec]) -> Packing:
    machine, outputs = Machine(target), operator.weight_shape[-1]
    groups = getattr(operator, "groups", 1)

    def cycles(choice: tuple[_Form, Tile]) -> float:
        form, tile = choice
        each = _cycles(tile, form.rows, form.depth, outputs // groups)
        memory = 4 * form.weights * form.depth * outputs / WEIGHT_BYTES_PER_CYCLE
        return math.hypot(groups * form.products * each + form.transforms, memory)

    forms = _forms(machine, operator, _typical(operator.shapes(specs)[0]))
    choices = [(f, t) for f in forms for t in _tiles(machine, _kinds(machine, operator, f.rows))]
    form, tile = min(choices, key=cycles)
    return _packing(tile, form.winograd)


def _typical(shape: Shape) -> list[int]:
    """The extents of a result before its channels: images, tokens or rows."""
    side = min(TYPICAL_SIDE_TIMES_CHANNELS // estimate(shape[-1], 64) + 4, 160)
    usual = {2: [12], 3: [1, side**2]}.get(len(shape), [1] + [side] * len(shape))
    return list(map(estimate, shape[:-1], usual))


def _forms(machine: Machine, operator: Product, sizes: Sequence[int]) -> Iterator[_Form]:
    *taps, inputs, outputs = operator.weight_shape
    for side in _tile_sides(operator):
        if not (side and isinstance(operator, Conv)):
            yield _Form(0, 1, math.prod(sizes), inputs * math.prod(taps), 1)
            continue
        down, across = filterings(operator, side)
        rows = sizes[0] * ceil_div(sizes[1], down.size) * ceil_div(sizes[2], across.size)
        planes, distinct = down.products * across.products, len(down.weights) * len(across.weights)
        before, after = (ceil_div(n, machine.lanes) for n in (inputs * operator.groups, outputs))
        yield _Form(
            side, planes, rows, inputs, distinct, rows * planes * (3.2 * before + 2.2 * after)
        )


def for_unpacked(machine: Machine, rows: Index, outputs: Index) -> Packing:
    """The packing for weights that are not constants."""
    sizes = estimate(rows, 960), 64, estimate(outputs, 192)
    return _packing(min(_tiles(machine, [Tile]), key=lambda tile: _cycles(tile, *sizes)), 0)


def filterings(layer: Any, size: int) -> list[Filtering]:
    """Down and across, if both exist."""
    found = (toom_cook.filtering(size, window.size, window.stride) for window in layer.window)
    return [filtering for filtering in found if filtering]


def _tile_sides(operator: Product) -> list[int]:
    """Of Winograd's tiles, with 0 for the direct form."""
    if not isinstance(operator, Conv) or any(window.dilation > 1 for window in operator.window):
        return [0]
    possible = [size for size in WINOGRAD.values[2:] if len(filterings(operator, size)) == 2]
    is_useful = (
        possible and operator.weight_shape[2] > 4 and math.prod(operator.weight_shape[:2]) > 1
    )
    return _narrowed([1, *possible], WINOGRAD, {1: 0}) if is_useful else [0]


def _narrowed(
    values: Sequence[int], knob: Knob, meanings: dict[int, int] | None = None
) -> list[int]:
    chosen = [knob()] if knob() in values else values
    return [(meanings or {}).get(value, value) for value in chosen]


def _kinds(machine: Machine, operator: Product, rows: int) -> list[type[Tile]]:
    """Pairing pays only where many outputs share the work of preparing each long row."""
    *_, depth, outputs = operator.weight_shape
    is_large = (
        rows >= MIN_PAIRED_ROWS and depth >= MIN_PAIRED_DEPTH and outputs >= MIN_PAIRED_OUTPUTS
    )
    if isinstance(operator, Conv) or machine.registers < 32 or not is_large:
        return [Tile]
    if PAIRED():
        return [PairedTile if PAIRED() == 2 else Tile]
    return [Tile, PairedTile] if machine.cpu in PAIRING_CPUS and machine.lanes == 16 else [Tile]


def _tiles(machine: Machine, kinds: Sequence[type[Tile]]) -> Iterator[Tile]:
    for kind in kinds:
        widths = [vectors for vectors in range(8, 0, -1) if kind.max_rows(machine, vectors) > 0]
        for vectors in _narrowed(widths, VECTORS):
            for rows in _narrowed(range(min(kind.max_rows(machine, vectors), 12), 0, -1), ROWS):
                yield kind(machine, rows, vectors)


def _term_cycles(tile: Tile, depth: int) -> float:
    """A panel is read from the second cache unless it fits the first, and leaves less of that."""
    size = 4 * depth * tile.width
    streaming = 4 * (tile.width + tile.rows) / L2_BYTES_PER_CYCLE * (size > L1_BYTES)
    return max(tile.cycles, streaming) * (1 + size / tile.machine.l2_bytes / 4)


def _cycles(tile: Tile, rows: int, depth: int, outputs: int) -> float:
    whole, rest = divmod(ceil_div(outputs, tile.machine.lanes), tile.vectors)
    panels = [tile] * whole + [type(tile)(tile.machine, tile.rows, rest)] * (rest > 0)
    per_tile = sum(depth * _term_cycles(panel, depth) + panel.overhead for panel in panels)
    if isinstance(tile, PairedTile):
        per_tile += tile.rows * (14 + depth / 3)
    return ceil_div(rows, tile.rows) * per_tile


def _packing(tile: Tile, winograd: int) -> Packing:
    shape = {"lanes": tile.machine.lanes, "vectors": tile.vectors, "rows": tile.rows}
    return shape | {"paired": int(isinstance(tile, PairedTile)), "winograd": winograd}


def pack(operator: Product, target: Target, weights: Array) -> Array:
    """Packs weights in the order that `Panels` reads."""
    assert operator.packing is not None
    tile = tile_of(Machine(target, operator.packing["lanes"]), operator.packing)
    if size := operator.packing["winograd"]:
        transform = np.kron(*(filtering.weights for filtering in filterings(operator, size)))
        planes = np.tensordot(transform, weights.reshape(-1, *weights.shape[2:]), 1).astype(
            "float32"
        )
    else:
        planes = weights.reshape(1, -1, weights.shape[-1])
    parts = []
    if isinstance(tile, PairedTile):
        terms, planes = paired_tile.balance(planes)
        parts.append(np.pad(terms, [(0, 0), (0, -terms.shape[1] % LINE)]))
    for group in np.split(planes, getattr(operator, "groups", 1), axis=2):
        padded = np.pad(group, [(0, 0), (0, 0), (0, -group.shape[2] % tile.machine.lanes)])
        parts += np.split(padded, range(tile.width, padded.shape[2], tile.width), axis=2)
    return np.concatenate([part.ravel() for part in parts], dtype="float32")
