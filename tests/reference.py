"""Independent answers: onnxruntime's NMS, and plain NumPy for what it does not cover."""

import functools

import numpy as np
import onnx
import onnxruntime


@functools.cache
def _session(centered, filtered):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 11]>
        nms (float[?,?,4] boxes, float[?,?,?] scores, int64[1] limit, float[1] iou, float[1] bar)
            => (int64[?,3] rows) {{
            rows = NonMaxSuppression<center_point_box = {int(centered)}>(
                boxes, scores, limit, iou {", bar" if filtered else ""})
        }}""")
    return onnxruntime.InferenceSession(model.SerializeToString())


def all_class_nms(boxes, scores, limit, iou, threshold=None, *, center_point_box=False):
    feed = {
        "boxes": boxes.astype("float32"),
        "scores": scores.astype("float32"),
        "limit": np.array([limit], "int64"),
        "iou": np.array([iou], "float32"),
        "bar": np.array([threshold or 0], "float32"),
    }
    return _session(center_point_box, threshold is not None).run(None, feed)[0]


def nms(boxes, scores, iou, threshold=None, limit=2**40):
    return all_class_nms(boxes[None], scores[None, None], limit, iou, threshold)[:, 2]


def batched_nms(boxes, scores, class_ids, iou, threshold=None, limit=2**40):
    groups = [np.flatnonzero(class_ids == label) for label in np.unique(class_ids)]
    kept = np.concatenate([g[nms(boxes[g], scores[g], iou, threshold)] for g in groups])
    return kept[np.lexsort((kept, -scores[kept]))][:limit]


def combined_nms(boxes, scores, per_class, total, iou, threshold):
    batch, size, classes = scores.shape
    boxes = np.broadcast_to(
        boxes if boxes.ndim == 4 else boxes[:, :, None], (batch, size, classes, 4)
    )
    out_boxes, out_scores = (
        np.zeros((batch, total, 4), boxes.dtype),
        np.zeros((batch, total), scores.dtype),
    )
    out_classes, counts = np.zeros((batch, total), "float32"), np.zeros(batch, "int32")
    for b in range(batch):
        found = [
            (-scores[b, i, c], c, i)
            for c in range(classes)
            for i in nms(boxes[b, :, c], scores[b, :, c], iou, threshold, per_class)
        ]
        for slot, (score, c, i) in enumerate(sorted(found)[:total]):
            out_boxes[b, slot], out_scores[b, slot], out_classes[b, slot] = (
                boxes[b, i, c],
                -score,
                c,
            )
            counts[b] += 1
    return out_boxes, out_scores, out_classes, counts


def ious(box, boxes):
    """In the boxes' own precision."""
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    with np.errstate(all="ignore"):
        areas = (high - low).prod(axis=1)
        shared = (np.minimum(high, high[box]) - np.maximum(low, low[box])).clip(0).prod(axis=1)
        return np.nan_to_num(shared / (areas + areas[box] - shared), nan=0, posinf=0)


def greedy(boxes, scores, iou):
    alive, kept = ~np.isnan(scores), []
    for box in np.argsort(-scores, kind="stable"):
        if alive[box]:
            kept.append(box)
            alive &= ious(box, boxes) <= iou
    return np.array(kept, "int64")


def get_valid_counts(data, threshold, id_index=0, score_index=1):
    wide = data.astype(np.promote_types(data.dtype, "float32"))
    valid = (wide[..., score_index] > threshold) & ((wide[..., id_index] >= 0) | (id_index < 0))
    out, indices = np.full_like(data, -1), np.full(valid.shape, -1, "int32")
    for image, flags in enumerate(valid):
        out[image, : flags.sum()] = data[image, flags]
        indices[image, : flags.sum()] = np.flatnonzero(flags)
    return valid.sum(axis=1, dtype="int32"), out, indices


def assert_same(actual, expected, note=""):
    """Equal in values, shapes and dtypes."""
    pairs = (
        zip(actual, expected, strict=True) if isinstance(expected, tuple) else [(actual, expected)]
    )
    for got, wanted in pairs:
        np.testing.assert_array_equal(got, wanted, err_msg=str(note), strict=True)


def area_weights(n, m, align_corners=False, mode="exact"):
    """[m, n] integers: how much of each source pixel each result covers, in a common unit."""
    result, pixel = np.arange(m)[:, None], np.arange(n)
    if mode == "adaptive":
        return ((pixel >= result * n // m) & (pixel < -(-(result + 1) * n // m))).astype("int64")
    step, unit = (n - 1, m - 1) if align_corners and min(n, m) > 1 else (n, m)
    ends = np.where(pixel == n - 1, (m + 1) * step, (pixel + 1) * unit)
    overlap = np.minimum((result + 1) * step, ends) - np.maximum(result * step, pixel * unit)
    return overlap.clip(0)


def resize_area(x, size, **options):
    """Of NHWC images. Integers are exact, rounded to nearest with ties to even."""
    down, across = (area_weights(n, m, **options) for n, m in zip(x.shape[1:3], size, strict=True))
    wide = x.astype("float64" if x.dtype.kind == "f" else "int64")
    sums = np.einsum("jw,niwc->nijc", across, np.einsum("ih,nhwc->niwc", down, wide))
    totals = np.outer(down.sum(1), across.sum(1))[..., None]
    if x.dtype.kind == "f":
        return sums / totals
    quotient, remainder = np.divmod(sums, totals)
    return (quotient + (2 * remainder + quotient % 2 > totals)).astype(x.dtype)


def hessian(x):
    rows = x.reshape(-1, x.shape[-1]).astype("float64")
    return 2 * rows.T @ rows / max(len(rows), 1)


def conv2d_hessian(x, kernel_size, stride=(1, 1), padding=(0,) * 4, dilation=(1, 1), groups=1):
    """Of NHWC images, by unfolding them."""
    padded = np.pad(x, [(0, 0), padding[::2], padding[1::2], (0, 0)])
    span = [(taps - 1) * gap + 1 for taps, gap in zip(kernel_size, dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, span, axis=(1, 2))
    patches = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    rows = patches.reshape(-1, groups, np.prod(patches.shape[3:]) // groups)
    matrices = np.stack([hessian(rows[:, group]) for group in range(groups)])
    return matrices if groups > 1 else matrices[0]


def assert_hessian(actual, expected, tolerance=1e-6):
    """Exactly symmetric, zero where it should be, and close in the Frobenius norm."""
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, actual.swapaxes(-1, -2))
    assert not actual[expected == 0].any()
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def yolo_nms(head, layout, per_class, total, iou, threshold):
    rows = (
        head.astype("float32") if layout == "yolov5" else head.astype("float32").transpose(0, 2, 1)
    )
    centres, sizes, scores = np.split(rows, [2, 4], axis=2)
    if layout == "yolov5":
        scores = np.where(scores[..., :1] > threshold, scores[..., :1] * scores[..., 1:], -np.inf)
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=2)
    boxes, scores, *rest = combined_nms(
        corners, np.ascontiguousarray(scores), per_class, total, iou, threshold
    )
    return boxes.astype(head.dtype), scores.astype(head.dtype), *rest


def _outline(box):
    x, y, width, height, angle = map(float, box)
    turn = np.exp(1j * angle)
    corners = (1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j)
    return [complex(x, y) + turn * complex(c.real * width, c.imag * height) / 2 for c in corners]


def rotated_iou(a, b):
    """By Sutherland and Hodgman's clipping, in float64."""
    a, b = np.float64(a), np.float64(b)
    if np.hypot(*(a - b)[:2]) * 2 > np.hypot(*a[2:4]) + np.hypot(*b[2:4]):
        return 0.0
    polygon, window = _outline([0, 0, *a[2:]]), _outline([*(b - a)[:2], *b[2:]])

    def cross(p, q):
        return (p.conjugate() * q).imag

    for start, end in zip(window, window[1:] + window[:1], strict=True):
        sides, clipped = [(p, cross(end - start, p - start)) for p in polygon], []
        for (p, s), (q, t) in zip(sides, sides[1:] + sides[:1], strict=True):
            clipped += [p] * int(s >= 0) + ([p + (q - p) * s / (s - t)] if s * t < 0 else [])
        polygon = clipped
    shared = sum(map(cross, polygon, polygon[1:] + polygon[:1])) / 2
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)
