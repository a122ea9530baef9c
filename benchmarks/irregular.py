"""The cases for a detector's other irregular operators, and the peers' ways of running them."""

import functools

import numpy as np

from . import scenes
from .cases import Case

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
FILL = 114


def roi_case(boxes, bins, sides, ratio):
    """Boxes of 7 to 28 pixels are those that a feature pyramid gives to one level."""

    def make(rng):
        x = rng.standard_normal((1, 256, *sides), dtype="float32")
        sizes = np.exp(rng.uniform(*np.log([7, 28]), (boxes, 1)) + rng.normal(0, 0.3, (boxes, 2)))
        corners = rng.random((boxes, 2)) * np.maximum(sides[::-1] - sizes, 0)
        rois = np.hstack([np.zeros((boxes, 1)), corners, corners + sizes])
        return x, rois.astype("float32"), bins, ratio

    name = f"roi_align {boxes} boxes to {bins}x{bins} of {sides[0]}x{sides[1]}, ratio {ratio}"
    return Case(name, "roi_align", make)


def _distinct(rng, shape):
    """No two in a row are equal, so that peers which break ties otherwise agree."""
    levels = np.sort(rng.standard_normal(shape[-1])).astype("float32")
    levels = np.maximum.accumulate(levels + np.arange(shape[-1], dtype="float32") * 1e-6)
    return rng.permuted(np.tile(levels, (*shape[:-1], 1)), axis=-1)


def topk_case(shape, k):
    name = f"topk {k} of {'x'.join(map(str, shape))}"
    return Case(name, "topk", lambda rng: (_distinct(rng, shape), k))


def argsort_case(*shape):
    name = f"argsort {'x'.join(map(str, shape))}"
    return Case(name, "argsort", lambda rng: (_distinct(rng, shape),))


def _rotated(rng, count):
    objects = count // 20 + 1
    corners, scores, owner = scenes.clustered_boxes(rng, count, objects, 25 * count**0.5, (15, 120))
    angles = rng.uniform(-1.5, 1.5, objects)[owner] + rng.normal(0, 0.08, count)
    centres, sizes = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    return np.column_stack([centres, sizes * (1.5, 0.6), angles]).astype("float32"), scores


def rotated_nms_case(count):
    return Case(f"nms_rotated {count}", "nms_rotated", lambda rng: (*_rotated(rng, count), 0.4))


def iou_case(operator, rows, columns):
    def make(rng):
        count = rows + columns
        if operator == "box_iou":
            boxes = scenes.clustered_boxes(rng, count, count // 20 + 1, 640, (20, 200))[0]
        else:
            boxes = _rotated(rng, count)[0]
        return boxes[:rows].copy(), boxes[rows:].copy()

    return Case(f"{operator} {rows}x{columns}", operator, make)


def deform_case(channels, side):
    def make(rng):
        shapes = (1, channels, side, side), (1, 18, side, side), (channels, channels, 3, 3)
        x, offset, weight = (rng.standard_normal(shape, dtype="float32") for shape in shapes)
        return x, offset * 2, weight / 48, rng.random((1, 9, side, side), dtype="float32")

    return Case(f"deform_conv2d {channels} channels of {side}x{side}", "deform_conv2d", make)


def flow_case(channels, height, width):
    def make(rng):
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        grid = np.stack([x + 0.03 * np.sin(5 * y + 3 * x), y + 0.04 * np.cos(4 * x)], -1)[None]
        return rng.random((1, channels, height, width), dtype="float32"), grid.astype("float32")

    return Case(f"grid_sample flow {channels}x{height}x{width}", "grid_sample", make)


def attention_case(queries, side):
    def make(rng):
        grid = rng.uniform(-1, 1, (8, queries, 1, 2)) + rng.normal(0, 0.05, (8, queries, 4, 2))
        return rng.random((8, 32, side, side), dtype="float32"), grid.astype("float32")

    return Case(f"grid_sample {queries}x4 points of 8x32x{side}x{side}", "grid_sample", make)


def frame_case(operator, size):
    """A 1080p frame of bytes, to normalised NCHW floats."""

    def make(rng):
        return scenes.frames(rng, (1, 1080, 1920, 3), "uint8"), size

    return Case(f"{operator} 1080p to {size[0]}x{size[1]}", operator, make)


def keywords_of(operator, args):
    """A case's arguments, as this package's positional ones and keywords, or None."""
    if operator == "roi_align":
        return args[:3], {"sampling_ratio": args[3], "aligned": True}
    if operator == "deform_conv2d":
        return args[:3], {"mask": args[3], "padding": 1}
    if operator in ("resize", "letterbox"):
        return args, {"out_layout": "NCHW", "mean": MEAN, "std": STD}
    return None


def _inner(frame, size):
    ratio = min(size[0] / frame.shape[1], size[1] / frame.shape[2])
    return [round(side * ratio) for side in frame.shape[1:3]]


def _listed(results):
    return [np.asarray(result) for result in results]


class OnnxNodes:
    """For a peer whose `run_model` takes an ONNX model and its inputs."""

    def _node(self, kind, arrays, constants=(), outputs="y", **attributes):
        from onnx import helper, numpy_helper

        names = [f"x{n}" * (a is not None) for n, a in enumerate((*arrays, *constants))]
        feeds = {name: a for name, a in zip(names, arrays, strict=False) if name}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        ]
        weights = list(map(numpy_helper.from_array, constants, names[len(arrays) :]))
        node = helper.make_node(kind, names, list(outputs), **attributes)
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph([node], "g", inputs, results, weights)
        opsets = [helper.make_opsetid("", 19)]
        return self.run_model(helper.make_model(graph, ir_version=9, opset_imports=opsets), feeds)

    def roi_align(self, x, rois, bins, ratio):
        arrays = x, rois[:, 1:].copy(), rois[:, 0].astype("int64")
        options = {"output_height": bins, "output_width": bins, "sampling_ratio": ratio}
        return self._node(
            "RoiAlign", arrays, coordinate_transformation_mode="half_pixel", **options
        )

    def topk(self, x, k):
        return self._node("TopK", [x], [np.int64([k])], outputs="yz")

    def grid_sample(self, x, grid):
        return self._node("GridSample", [x, grid])

    def deform_conv2d(self, x, offset, weight, mask):
        arrays = x, weight, offset, np.zeros(len(weight), "float32"), mask
        return self._node("DeformConv", arrays, pads=[1] * 4, kernel_shape=[3, 3])


class InOpenVino(OnnxNodes):
    def nms_rotated(self, boxes, scores, iou):
        import openvino
        from openvino import opset13

        arrays = boxes[None], scores[None, None]
        inputs = [opset13.parameter(array.shape, np.float32) for array in arrays]
        numbers = np.int64(len(scores)), np.float32(iou), np.float32(0)
        node = opset13.nms_rotated(*inputs, *map(opset13.constant, numbers))
        run, read = self._prepare(openvino.Model([node.output(0)], inputs), *arrays)
        return run, lambda _: (padded := read()[0])[padded[:, 0] >= 0, 2]

    def _preprocessed(self, frame, inner, size):
        import openvino
        from openvino import opset13 as op

        x = op.parameter(frame.shape, np.uint8)
        y = op.interpolate(
            op.convert(x, "f32"), np.int64(inner), "linear_onnx", "sizes", axes=np.int64([1, 2])
        )
        before = np.int64([0, *((np.subtract(size, inner)) // 2), 0])
        if list(size) != list(inner):
            after = np.int64([0, *np.subtract(size, inner), 0]) - before
            y = op.pad(y, before, after, "constant", np.float32(FILL))
        y = op.multiply(op.subtract(y, np.float32(MEAN)), 1 / np.float32(STD))
        model = openvino.Model([op.transpose(y, np.int64([0, 3, 1, 2])).output(0)], [x])
        run, read = self._prepare(model, frame)
        return run, lambda _: read()

    def resize(self, frame, size):
        return self._preprocessed(frame, size, size)

    def letterbox(self, frame, size):
        return self._preprocessed(frame, _inner(frame, size), size)


class InTorch:
    """For a peer with `torch`, and `_call`, which binds NumPy's arrays as tensors."""

    def _prepared(self, function, *args):
        return self._call(function, *args), lambda r: _listed(r if isinstance(r, tuple) else [r])

    def roi_align(self, x, rois, bins, ratio):
        from torchvision import ops

        return self._prepared(ops.roi_align, x, rois, bins, 1.0, ratio, True)

    def topk(self, x, k):
        return self._prepared(self.torch.topk, x, k)

    def argsort(self, x):
        return self._prepared(self.torch.argsort, x)

    def box_iou(self, a, b):
        from torchvision import ops

        return self._prepared(ops.box_iou, a, b)

    def box_iou_rotated(self, a, b):
        from torchvision import ops

        a, b = (boxes * np.float32([1, 1, 1, 1, -180 / np.pi]) for boxes in (a, b))
        return self._prepared(functools.partial(ops.box_iou, fmt="cxcywhr"), a, b)

    def grid_sample(self, x, grid):
        sample = functools.partial(self.torch.nn.functional.grid_sample, align_corners=False)
        return self._prepared(sample, x, grid)

    def deform_conv2d(self, x, offset, weight, mask):
        from torchvision import ops

        return self._prepared(ops.deform_conv2d, x, offset, weight, None, 1, 1, 1, mask)


class InNumPy:
    def argsort(self, x):
        """Its fastest, which is not stable."""
        return x.argsort, lambda order: order

    def topk(self, x, k):
        def run():
            best = np.argpartition(x, -k)[..., -k:]
            values = np.take_along_axis(x, best, -1)
            order = np.argsort(-values)
            return [np.take_along_axis(array, order, -1) for array in (values, best)]

        return run, lambda results: results

    def box_iou(self, a, b):
        def run():
            (x1, y1, x2, y2), (u1, v1, u2, v2) = a.T[..., None], b.T.copy()
            width = (np.minimum(x2, u2) - np.maximum(x1, u1)).clip(0)
            shared = width * (np.minimum(y2, v2) - np.maximum(y1, v1)).clip(0)
            return shared / ((x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1) - shared)

        return run, lambda ious: ious


class InOpenCv:
    def _blob(self, frame, size, mode):
        import cv2

        options = cv2.dnn.Image2BlobParams()
        options.size, options.mean, options.scalefactor = size[::-1], MEAN, tuple(1 / np.array(STD))
        options.paddingmode, options.borderValue = getattr(cv2.dnn, mode), (FILL,) * 3
        return lambda: cv2.dnn.blobFromImageWithParams(frame[0], options), lambda blob: blob

    def resize(self, frame, size):
        return self._blob(frame, size, "DNN_PMODE_NULL")

    def letterbox(self, frame, size):
        return self._blob(frame, size, "DNN_PMODE_LETTERBOX")

    def nms_rotated(self, boxes, scores, iou):
        import cv2

        if len(scores) > 10_000:  # it would take minutes
            return None
        rectangles = [((x, y), (w, h), np.degrees(a)) for x, y, w, h, a in boxes.tolist()]
        run = functools.partial(cv2.dnn.NMSBoxesRotated, rectangles, scores.tolist(), 0, iou)
        return run, lambda kept: np.int64(kept)


# How far answers may be from the reference peer's: ours, and another peer's.
TOLERANCES = {
    "roi_align": (1e-4, 1e-3),
    "grid_sample": (1e-4, 1e-3),
    "deform_conv2d": (1e-4, 1e-3),
    "box_iou": (1e-6, 1e-5),
    "box_iou_rotated": (1e-3, 1e-2),  # torchvision clips in float32
    "resize": (1e-3, 0.02),  # OpenCV rounds to bytes first
    "letterbox": (1e-3, 0.02),
}
