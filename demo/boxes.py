"""From BlazeFace's raw heads to its detections, in TVM's own operators."""

from typing import Any

import numpy as np

SIDE = 128
SCORE_THRESHOLD, IOU_THRESHOLD = 0.5, 0.3


def anchor_centres() -> np.ndarray:
    """Two anchors in each cell of a 16 x 16 grid, then six in each of an 8 x 8 grid."""
    grids = []
    for cells, per_cell in ((16, 2), (8, 6)):
        y, x = np.divmod(np.arange(cells * cells), cells)
        grids.append(np.repeat((np.column_stack([x, y]) + 0.5) * SIDE / cells, per_cell, axis=0))
    return np.concatenate(grids)


def post_process(op: Any, const: Any, concatenate: Any, offsets: Any, logits: Any) -> Any:
    """Rows of (score, left, top, right, bottom), best first and padded with -1."""
    shift, size = (
        op.take(offsets, const(np.int64(pair)), axis=2, mode="clip") for pair in ([0, 1], [2, 3])
    )
    centre = shift + const(anchor_centres().astype("float32"))
    half = size * const(np.float32(0.5))
    rows = concatenate([op.sigmoid(logits), centre - half, centre + half], axis=2)
    columns = {"id_index": -1, "score_index": 0}
    valid = op.vision.get_valid_counts(rows, SCORE_THRESHOLD, **columns)
    return op.vision.non_max_suppression(
        valid[1],
        valid[0],
        valid[2],
        iou_threshold=IOU_THRESHOLD,
        coord_start=1,
        return_indices=False,
        invalid_to_bottom=True,
        **columns,
    )
