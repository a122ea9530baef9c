"""Random boxes and scores, in the arrangements that take different paths through the kernels."""

import numpy as np

from benchmarks import scenes

# Either side of a vector, a warp, the last tier, a block, the sorting network, the index, and a
# span of scores.
SIZES = [
    1,
    2,
    7,
    8,
    9,
    15,
    16,
    17,
    31,
    32,
    33,
    100,
    400,
    401,
    511,
    512,
    513,
    601,
    1025,
    1501,
    2049,
    5000,
]
# Either side of a vector and a block; then shared along the axis, by rows, by strips, by segments.
SCAN_SHAPES = [(0, 3), (3, 0), (1, 1), (3, 7), (17, 16), (2, 2047), (2, 2049), (1, 70_001)]
SCAN_SHAPES += [(2, 40_003), (13, 5_000), (30_001, 5), (140_001, 1), (5, 9_001), (500, 300)]
SCAN_SHAPES += [(9_001, 4), (50, 20), (50, 21)]  # short rows
THRESHOLDS = [0.0, 0.01, 0.05, 0.1, 0.25, 0.3, 1 / 3, 0.5, 0.6, 0.7, 0.9, 1.0]


def _around(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)


def clustered(rng, n):
    boxes, _, _ = scenes.clustered_boxes(rng, n, n // 12 + 1, 30 * n**0.5, (10, 90), jitter=0.1)
    return boxes.astype("float64")


def integer_grid(rng, n):
    """Many IoUs land exactly on a threshold. Some boxes are flipped, and some have no area."""
    corners = rng.integers(0, int(n**0.5) + 2, (n, 2))
    return np.concatenate([corners, corners + rng.integers(-2, 7, (n, 2))], axis=1)


def scaled_grid(rng, n):
    """IoUs land within rounding of a threshold, so that a fused multiply-add would show."""
    return integer_grid(rng, n) * 0.1


def mixed_sizes(rng, n):
    sizes = 10 ** (rng.uniform(-1, 2.5, (n, 1)) + rng.uniform(-0.5, 0.5, (n, 2)))
    return _around(rng.uniform(-40, 40, (n, 2)) * n**0.5, sizes)


def with_outliers(rng, n):
    boxes = clustered(rng, n)
    strays = [
        [-1e9, -1e9, 1e9, 1e9],
        [1e12, 1e12, 1.1e12, 1.1e12],
        [0, 0, 1e5, 3],
        [0, 0, 3, 1e5],
        [0, 9, 3, 1e5],
        [-900, -900, 900, 900],
    ]
    boxes[rng.integers(n, size=len(strays))] = strays
    return boxes


def scales_far_apart(rng, n):
    """Copies of one scene, each stretched along either axis, by very different factors."""
    return clustered(rng, n // 6 + 1)[rng.integers(n // 6 + 1, size=n)] * np.tile(
        rng.uniform(0.9, 1.1, (n, 2))
        * 4.0 ** rng.integers(-12, 9, (6, 2))[rng.integers(6, size=n)],
        2,
    )


def concentric(rng, n):
    """Every size has rivals just above and below it, and a few are far larger than the mean."""
    sizes = np.exp(rng.uniform(-14, 0, (n, 1)) + rng.normal(0, 1, (n, 2)))
    sizes[: n // 40] = np.exp(rng.uniform(0, 7, (n // 40, 1)) + rng.normal(0, 0.3, (n // 40, 2)))
    return _around(sizes * rng.normal(0, 0.2, (n, 2)), sizes)


def far_from_origin(rng, n):
    return clustered(rng, n) + 3e7


def offset_by_class(rng, n):
    return clustered(rng, n) + rng.integers(8, size=(n, 1)) * 7680


def denormal_areas(rng, n):
    return clustered(rng, n) * 1e-24


def identical(rng, n):
    return np.tile([3, 4, 50, 60], (n, 1))


def chain(rng, n):
    return np.array([0, 0, 10, 10]) + np.arange(n)[:, None] * [3, 0, 3, 0]


ARRANGEMENTS = [
    clustered,
    integer_grid,
    scaled_grid,
    mixed_sizes,
    with_outliers,
    scales_far_apart,
    concentric,
    far_from_origin,
    offset_by_class,
    denormal_areas,
    identical,
    chain,
]


def scores(rng, *shape):
    kinds = [
        rng.random(shape),
        rng.normal(size=shape),
        rng.integers(-2, 5, shape) / 4 * rng.choice([1, -1], shape),  # ties, and both zeros
        np.full(shape, 0.5),
        np.broadcast_to(np.linspace(0, 1, shape[-1]), shape),
    ]
    return kinds[rng.integers(len(kinds))].astype("float32")


def boxes(rng, n, batch=None):
    arrange = ARRANGEMENTS[rng.integers(len(ARRANGEMENTS))]
    images = np.stack([arrange(rng, n) for _ in range(batch or 1)]).astype("float32")
    return images if batch else images[0]


def sizes_for(interface):
    """The plain definition takes quadratic time."""
    return SIZES[:-5] if str(interface) == "definition" else SIZES


def rows(rng, batch, n, classes=3, arrange=clustered):
    """TVM's (class, score, corners) rows, with a full valid count and plain indices."""
    data = np.empty((batch, n, 6), "float32")
    data[..., 0], data[..., 1] = (
        rng.integers(classes, size=(batch, n)),
        rng.uniform(0.01, 1, (batch, n)),
    )
    data[..., 2:] = [arrange(rng, n) for _ in range(batch)]
    return data, np.full(batch, n, "int32"), np.tile(np.arange(n, dtype="int32"), (batch, 1))


def yolo_head(rng, layout, batch, n, classes):
    """With many ties among the scores."""
    corners = np.stack([clustered(rng, n) for _ in range(batch)])
    boxes = (corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]
    chances = (rng.integers(33, size=(batch, n, classes + (layout == "yolov5"))) / 32) ** 3
    head = np.concatenate([*boxes, chances], axis=2).astype("float32")
    return head if layout == "yolov5" else head.transpose(0, 2, 1).copy()


def rotated(rng, n, arrange=clustered):
    corners = arrange(rng, n)
    angles = rng.choice([0, 0.8, -2], (n, 1)) + rng.normal(0, 0.2, (n, 1))
    parts = (corners[:, :2] + corners[:, 2:]) / 2, abs(corners[:, 2:] - corners[:, :2]), angles
    return np.hstack(parts).astype("float32")
