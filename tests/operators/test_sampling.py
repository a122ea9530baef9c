"""grid_sample and deform_conv2d."""

from dataclasses import replace

import numpy as np
import pytest
import tvm
from interfaces import ARRAYS, PUBLIC, STATIC_GRAPH, Interface, build_te
from models import assert_close, of_node

from tvm_vision_ops import ops
from tvm_vision_ops.core.lowering import lower

f32 = np.float32
BAD = f32([np.nan, np.inf, -np.inf, 3e38, -1e12])


def check_grid(interface, x, grid, mode="bilinear", padding="zeros", align=False):
    named = {"mode": mode.removeprefix("bi"), "padding_mode": padding, "align_corners": int(align)}
    expected = of_node("GridSample", f32(x), f32(grid), **named).astype(x.dtype)
    result = interface.grid_sample(x, grid, mode=mode, padding_mode=padding, align_corners=align)
    assert_close([result], [expected], max(np.finfo(x.dtype).eps, 1e-4))


def images_and_grid(rng, channels, sides, points, dtype="float32"):
    x, grid = rng.normal(size=(2, channels, *sides)), rng.uniform(-1.6, 1.6, (2, *points, 2))
    return x.astype(dtype), grid.astype(dtype)


SHAPES = [(1, (1, 1), (1, 3)), (3, (9, 2), (19, 15)), (13, (5, 7), (9, 9)), (70, (2, 3), (1, 5))]


def test_grids_from_planes_and_by_blocks(kernels, rng):
    for shape in (*SHAPES, (20, (30, 1), (3, 3))):
        check_grid(kernels, *images_and_grid(rng, *shape))


@pytest.mark.parametrize(
    ("mode", "padding", "align", "dtype"),
    [
        ("bilinear", "reflection", True, "float64"),
        ("bilinear", "border", False, "float16"),
        ("nearest", "reflection", False, "float32"),
        ("bicubic", "zeros", True, "float32"),
        ("bicubic", "reflection", False, "float32"),
    ],
)
def test_grid_modes(mode, padding, align, dtype, rng):
    for shape in SHAPES[1:]:
        check_grid(ARRAYS, *images_and_grid(rng, *shape, dtype), mode, padding, align)


@pytest.mark.parametrize("channels", [2, 16])
def test_bad_points_and_pixels_harm_no_other(channels, rng):
    x, grid = images_and_grid(rng, channels, (4, 4), (5, 8))
    expected = ARRAYS.grid_sample(x, grid)
    grid[0, :, 0, 0], expected[0, :, :, 0] = BAD, 0
    x[1], grid[1], expected[1] = np.nan, 1.5, 0
    assert_close([ARRAYS.grid_sample(x, grid)], [expected])


def deformation(rng, channels, outputs, sides, groups=1, offset_groups=1, dtype="float32"):
    """For a 3 x 2 kernel, and the stride, the padding and the dilation of `deform`."""
    positions = sides[0], sides[1] // 2
    shapes = [(2, channels, *sides), (2, 12 * offset_groups, *positions)]
    shapes += [(outputs, channels // groups, 3, 2), (outputs,), (2, 6 * offset_groups, *positions)]
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def deform(interface, x, offset, weight, bias, mask):
    options = {"stride": (1, 2), "padding": (2, 0), "dilation": (2, 1)}
    return interface.deform_conv2d(x, offset, weight, bias, mask=mask, **options)


def check_deformation(interface, x, offset, weight, bias, mask):
    options = {"strides": (1, 2), "pads": (2, 0, 2, 0), "dilations": (2, 1)}
    options |= {"group": x.shape[1] // weight.shape[1], "offset_group": offset.shape[1] // 12}
    arrays = [a if a is None else f32(a) for a in (x, weight, offset, bias, mask)]
    expected = of_node("DeformConv", *arrays, **options).astype(x.dtype)
    result = deform(interface, x, offset, weight, bias, mask)
    assert_close([result], [expected], max(np.finfo(x.dtype).eps, 1e-4))


def test_deformation_across_blocks_tiles_and_groups(kernels, rng):
    for sizes in ((1, 1, (1, 2)), (70, 7, (4, 4)), (6, 70, (9, 25)), (12, 4, (3, 11), 2, 3)):
        check_deformation(kernels, *deformation(rng, *sizes))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_deformation_without_bias_or_mask(dtype, rng):
    check_deformation(ARRAYS, *deformation(rng, 5, 3, (6, 9), dtype=dtype)[:3], None, None)


def test_a_bad_offset_is_a_tap_of_zero(rng):
    x, offset, weight, bias, mask = deformation(rng, 3, 2, (5, 4))
    expected = deform(ARRAYS, x, offset, weight, bias, mask * (np.arange(6) > 0).reshape(-1, 1, 1))
    offset[:, 0] = BAD[:, None]
    assert_close([deform(ARRAYS, x, offset, weight, bias, mask)], [expected], 1e-5)
    with pytest.raises(ValueError, match="the height and the width of the result"):
        deform(ARRAYS, x[:, :, 1:].copy(), offset, weight, bias, mask)


@pytest.mark.large
def test_on_threads(rng):
    check_deformation(ARRAYS, *deformation(rng, 40, 50, (31, 42), 1, 2))
    for channels in (3, 40):
        check_grid(ARRAYS, *images_and_grid(rng, channels, (50, 61), (70, 53)))


@pytest.mark.parametrize("api", [*PUBLIC, STATIC_GRAPH], ids=str)
def test_each_interface(api, rng):
    check_grid(api, *images_and_grid(rng, 13, (5, 7), (9, 9)))
    check_deformation(api, *deformation(rng, 6, 4, (5, 9), 2, 3))


class ChannelsLast:
    """The forms that a network's plan uses."""

    def __getattr__(self, name):
        def function(*args, **options):
            operator, tensors = getattr(ops, name)(*args, **options)
            return lower(replace(operator, layout="NHWC"), tensors, tvm.target.Target.current())

        return function


@pytest.mark.parametrize("is_definition", [False, True])
def test_channels_last(is_definition, device, rng):
    api = Interface("te", ChannelsLast(), build_te, "c" if is_definition else device.target)
    x, grid = images_and_grid(rng, 19, (5, 6), (11, 7))
    x[0, :, 0, 0] = np.nan
    result = api.grid_sample(x.transpose(0, 2, 3, 1).copy(), grid).transpose(0, 3, 1, 2)
    assert_close([result], [of_node("GridSample", x, grid)], 1e-4)
    x, *rest = deformation(rng, 6, 38, (5, 14), groups=2, offset_groups=3)
    result = deform(api, x.transpose(0, 2, 3, 1).copy(), *rest).transpose(0, 3, 1, 2)
    assert_close([result], [deform(ARRAYS, x, *rest)], 1e-4)
