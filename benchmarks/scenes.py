"""Seeded inputs that look like a detector's: many jittered boxes around each object."""

import numpy as np


def clustered_boxes(rng, count, objects, canvas, sizes, jitter=0.08):
    """Returns corners, scores, and the object that each box belongs to.

    Sizes are log-uniform. A box scores less the farther it is from its object.
    """
    centres = rng.uniform(0, canvas, (objects, 2))
    extents = np.exp(rng.uniform(*np.log(sizes), (objects, 1)) + rng.normal(0, 0.25, (objects, 2)))
    confidence = rng.uniform(0.3, 1, objects)
    owner = rng.integers(objects, size=count)
    error = rng.normal(0, jitter, (count, 4))
    centre = centres[owner] + error[:, :2] * extents[owner]
    half = extents[owner] * np.exp(error[:, 2:]) / 2
    fit = np.exp(-np.linalg.norm(error, axis=1) / (4 * jitter))
    scores = confidence[owner] * fit * rng.uniform(0.7, 1, count)
    boxes = np.concatenate([centre - half, centre + half], axis=1)
    return boxes.astype("float32"), scores.astype("float32"), owner


def detection_head(rng, anchors, classes, objects=25, boxes_per_object=30):
    """Boxes [anchors, 4] and scores [classes, anchors] of a dense one-stage detector.

    Of the background scores about 20% are above 0.001, and 0.4% above 0.01.
    """
    boxes, _, _ = clustered_boxes(rng, anchors, anchors, 640, (8, 200))
    scores = (1 / (1 + np.exp(-rng.normal(-8, 1.3, (classes, anchors))))).astype("float32")
    hits = rng.choice(anchors, objects * boxes_per_object, replace=False)
    boxes[hits], confidence, owner = clustered_boxes(rng, len(hits), objects, 640, (20, 300), 0.05)
    label = rng.zipf(1.5, objects) % classes  # a few classes are common
    scores[(label[owner] + 1) % classes, hits] = confidence * 0.05
    scores[label[owner], hits] = np.sqrt(confidence)
    return boxes, scores


def ssd_rows(rng, batch, anchors, valid):
    """[batch, anchors, 6] rows of class, score and corners. A `valid` share scores above 0.5."""
    rows = rng.random((batch, anchors, 6), dtype="float32")
    rows[..., 0] = rng.integers(20, size=(batch, anchors))
    rows[..., 1] = rows[..., 1] / 2 + np.where(rng.random((batch, anchors)) < valid, 0.5, 0)
    return rows


def frames(rng, shape, dtype):
    """Noise, since no resize's speed depends on the picture."""
    levels = rng.integers(256, size=shape, dtype="uint8")
    return levels.astype(dtype) / 255 if "float" in dtype else levels.astype(dtype, copy=False)


def csr_matrix(rng, kind, rows, columns, per_row):
    """A float32 CSR matrix of one of four kinds, with about so many non-zeros in a row."""
    import scipy.sparse

    if kind == "pruned":
        weights = rng.standard_normal((rows, columns), dtype="float32")
        return scipy.sparse.csr_array(weights * (rng.random(weights.shape) < per_row / columns))
    if kind == "power-law":  # in both directions
        sources, targets = (
            rng.permutation(n)[(n * rng.random(rows * per_row) ** 3).astype(int)]
            for n in (rows, columns)
        )
    else:
        sources, targets = (rng.integers(n, size=rows * per_row) for n in (rows, columns))
        if (
            kind == "heavy-first"
        ):  # nine tenths of the matrix are in the first hundredth of its rows
            sources[rng.random(len(sources)) < 0.9] //= 100
    pairs = sources.astype("int32"), targets.astype("int32")
    return scipy.sparse.csr_array(
        (rng.random(len(sources), dtype="float32"), pairs), (rows, columns)
    )


def table(rows, width):
    """Every row differs from the others."""
    cells = np.empty((rows, width), "int32")
    cells[:] = np.arange(rows, dtype="int32")[:, None] + 0x3F000000
    return cells.view("float32")
