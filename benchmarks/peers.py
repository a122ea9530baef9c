"""The other libraries.

Each method takes an operator's arguments, and returns the call to time and a function that turns
its result into the operator's. Unless a method says so, converting inputs and results is not timed.
A method returns None for arguments that its library does not take.
"""

import functools
import os

import numpy as np

from . import in_torch, irregular, postprocess


def threads():
    return int(os.environ["TVM_NUM_THREADS"])


def best_first(indices, scores):
    return indices[np.lexsort((indices, -scores[indices]))]


class OnnxStyle:
    """Poses every NMS as ONNX's NonMaxSuppression, which a subclass runs."""

    def all_class_nms(self, boxes, scores, limit, iou, threshold):
        raise NotImplementedError

    def nms(self, boxes, scores, iou):
        run, rows = self.all_class_nms(boxes[None], scores[None, None], len(scores), iou, 0.0)
        return run, lambda result: rows(result)[:, 2]

    def batched_nms(self, boxes, scores, class_ids, iou):
        """ONNX has no class ids, so spreading the scores and ordering the result are timed too."""
        by_class = np.zeros((1, class_ids.max() + 1, len(scores)), "float32")
        places = np.arange(len(scores))
        run, rows = self.all_class_nms(boxes[None], by_class, len(scores), iou, 0.0)

        def whole():
            by_class.fill(0)
            by_class[0, class_ids, places] = scores
            kept = rows(run())[:, 2]
            return kept[np.argsort(-scores[kept])]

        return whole, lambda kept: best_first(kept, scores)

    def combined_nms(self, boxes, scores, per_class, total, iou, threshold):
        by_class = np.ascontiguousarray(scores.transpose(0, 2, 1))
        run, rows = self.all_class_nms(boxes, by_class, per_class, iou, threshold)

        def merge(result):
            _, label, box = rows(result).T
            best = np.argsort(-scores[0, box, label], kind="stable")[:total]
            fields = boxes[0, box[best]], scores[0, box[best], label[best]], label[best]
            padded = (np.concatenate([f, np.zeros((total - len(f), *f.shape[1:]))]) for f in fields)
            return (*(field[None] for field in padded), np.array([len(best)]))

        return run, merge


class OnnxRuntime(OnnxStyle, irregular.OnnxNodes):
    def all_class_nms(self, boxes, scores, limit, iou, threshold):
        import onnx

        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["": 11]>
            nms (float[?,?,4] boxes, float[?,?,?] scores) => (int64[?,3] rows)
            <int64[1] limit = {{{limit}}}, float[1] iou = {{{iou}}}, float[1] bar = {{{threshold}}}>
            {{ rows = NonMaxSuppression(boxes, scores, limit, iou, bar) }}""")
        return self._prepare(model, boxes=boxes, scores=scores), lambda result: result[0]

    def yolo_nms(self, head, layout, threshold):
        model = postprocess.model(head.shape, layout, threshold)
        return self._prepare(model, head=head), postprocess.padded

    def run_model(self, model, feeds):
        return self._prepare(model, **feeds), lambda results: results

    def _prepare(self, model, **feed):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads()
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda: session.run(None, feed)


class OpenVino(OnnxStyle, irregular.InOpenVino):
    def all_class_nms(self, boxes, scores, limit, iou, threshold):
        import openvino
        from openvino import opset9

        inputs = [opset9.parameter(array.shape, np.float32) for array in (boxes, scores)]
        numbers = np.int64(limit), np.float32(iou), np.float32(threshold)
        node = opset9.non_max_suppression(
            *inputs, *map(opset9.constant, numbers), sort_result_descending=False, output_type="i32"
        )
        run, read = self._prepare(openvino.Model([node.output(0)], inputs), boxes, scores)
        return run, lambda _: (padded := read()[0])[padded[:, 0] >= 0]

    def yolo_nms(self, head, layout, threshold):
        import openvino

        model = postprocess.model(head.shape, layout, threshold).SerializeToString()
        run, read = self._prepare(openvino.Core().read_model(model), head)
        return run, lambda _: postprocess.padded(read())

    def run_model(self, model, feeds):
        import openvino

        read_model = openvino.Core().read_model(model.SerializeToString())
        run, read = self._prepare(read_model, *(feeds[x.any_name] for x in read_model.inputs))
        return run, lambda _: read()

    def _prepare(self, model, *arrays):
        import openvino

        settings = {"INFERENCE_NUM_THREADS": threads(), "INFERENCE_PRECISION_HINT": "f32"}
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        self.inputs = arrays  # the request only points to them
        for index, array in enumerate(arrays):
            request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
        # Called below its Python wrapper, which would add tens of microseconds.
        infer = super(openvino.InferRequest, request).infer
        return lambda: infer({}, True, False), lambda: [t.data for t in request.output_tensors]


class Torch(irregular.InTorch):
    def __init__(self):
        import torch

        torch.set_num_threads(threads())
        self.torch = torch

    def _call(self, function, *args):
        args = [self.torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in args]
        return lambda: function(*args)

    def nms(self, boxes, scores, iou):
        from torchvision import ops

        return self._call(ops.nms, boxes, scores, iou), lambda kept: kept.numpy()

    def batched_nms(self, boxes, scores, class_ids, iou):
        from torchvision import ops

        run = self._call(ops.batched_nms, boxes, scores, class_ids, iou)
        return run, lambda kept: best_first(kept.numpy(), scores)

    def tensor(self, array):
        if isinstance(array, np.ndarray):
            return self.torch.from_numpy(array)
        return self.torch.sparse_csr_tensor(array.indptr, array.indices, array.data, array.shape)

    def sparse_dot(self, a, b, transpose_a, transpose_b):
        """With MKL."""
        a, b = self.tensor(a), self.tensor(b)
        a, b = a.t() if transpose_a else a, b.t() if transpose_b else b
        return lambda: a @ b, lambda result: result.numpy()

    def hessian(self, x):
        return self._call(in_torch.hessian, x), lambda matrix: matrix.numpy()

    def conv2d_hessian(self, x, taps, options):
        return self._call(in_torch.conv2d_hessian, x, taps, options), lambda matrix: matrix.numpy()

    def gather(self, table, indices):
        return self._call(self.torch.index_select, table, 0, indices), lambda rows: rows.numpy()

    def cumsum(self, x, axis):
        tensor = self.torch.from_numpy(x)
        return lambda: tensor.cumsum(axis, dtype=tensor.dtype), lambda result: result.numpy()


class _Resizer:
    """For libraries that resize one interleaved image, or one plane, at a time."""

    def resize_area(self, x, size, layout):
        images = x if layout == "NHWC" else x.reshape(-1, *x.shape[2:])
        calls = [self.prepare(image, size) for image in images]
        shape = (len(x), *size, -1) if layout == "NHWC" else (len(x), -1, *size)
        if None in calls:
            return None
        return lambda: [call() for call in calls], lambda result: np.stack(result).reshape(shape)


class OpenCv(_Resizer, irregular.InOpenCv):
    def prepare(self, image, size):
        import cv2

        cv2.setNumThreads(threads())
        if image.ndim == 3 and image.shape[2] > 4:
            return None
        return lambda: cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


class Pillow(_Resizer):
    """Its box filter counts a pixel whole or not at all, so only its speed compares."""

    is_approximate = True

    def prepare(self, image, size):
        from PIL import Image

        channels = image.shape[2] if image.ndim == 3 else 1
        modes = {("uint8", 1): "L", ("uint8", 3): "RGB", ("uint8", 4): "RGBA", ("float32", 1): "F"}
        mode = modes.get((image.dtype.name, channels))
        return mode and self.resizer(Image.frombytes(mode, image.shape[1::-1], image), size[::-1])

    def resizer(self, image, size):
        from PIL import Image

        image = image.convert("RGBX") if image.mode == "RGBA" else image  # or it would premultiply
        return lambda: image.resize(size, Image.Resampling.BOX)


class PicScale(Pillow):
    def resizer(self, image, size):
        from pic_scale import Plan, Resampling

        plan = Plan(image.size, size, Resampling.BOX, image.mode, False, threads())
        return lambda: plan.resize(image)


class Copy:
    """Reads and writes as many bytes in all as the operator does, on all threads."""

    def move(self, traffic):
        source, target = Torch().torch.ones(2, traffic // 8)
        return lambda: target.copy_(source)


class TensorFlow:
    def __init__(self):
        import tensorflow

        tensorflow.config.threading.set_intra_op_parallelism_threads(threads())
        self.tf = tensorflow

    def resize_area(self, x, size, layout):
        """Its result is always float32, and is not converted back."""
        images = self.tf.constant(x if layout == "NHWC" else x.reshape(-1, *x.shape[2:], 1))
        shape = (len(x), *size, -1) if layout == "NHWC" else (len(x), -1, *size)
        run = functools.partial(
            self.tf.raw_ops.ResizeArea, images=images, size=self.tf.constant(size)
        )
        return run, lambda result: result.numpy().reshape(shape)


class PowerBoxes:
    function = "nms"

    def nms(self, boxes, scores, iou):
        return self.batched_nms(boxes, scores, np.zeros(len(scores), "int64"), iou)

    def batched_nms(self, boxes, scores, class_ids, iou):
        import powerboxes

        nms = getattr(powerboxes, self.function)
        groups = [np.flatnonzero(class_ids == label) for label in np.unique(class_ids)]
        inputs = [(boxes[group], scores[group].astype("float64")) for group in groups]

        def merge(result):
            kept = [group[local] for group, local in zip(groups, result, strict=True)]
            return best_first(np.concatenate(kept), scores)

        return lambda: [nms(*pair, iou, 0.0) for pair in inputs], merge


class PowerBoxesRTree(PowerBoxes):
    function = "rtree_nms"


class SciPy:
    def sparse_dot(self, a, b, transpose_a, transpose_b):
        a, b = a.T if transpose_a else a, b.T if transpose_b else b
        return lambda: a @ b, lambda result: result


class NumPy(irregular.InNumPy):
    def hessian(self, x):
        """BLAS's SYRK. Scaling the result is not timed."""
        return lambda: x.T @ x, lambda product: product * (2 / len(x))

    def conv2d_hessian(self, x, taps, options):
        stride, pad, groups, layout = options.values()

        def run():
            images = x if layout == "NHWC" else x.transpose(0, 2, 3, 1)
            padded = np.pad(images, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, (taps, taps), axis=(1, 2))
            parts = np.split(windows[:, ::stride, ::stride], groups, axis=3)
            unfolded = (part.reshape(-1, np.prod(part.shape[3:])) for part in parts)
            return [(rows.T @ rows, len(rows)) for rows in unfolded]

        return run, lambda pairs: np.squeeze([product * (2 / rows) for product, rows in pairs])

    def gather(self, table, indices):
        return lambda: table.take(indices, axis=0), lambda result: result

    def cumsum(self, x, axis):
        return lambda: x.cumsum(axis, dtype=x.dtype), lambda result: result

    def get_valid_counts(self, data, threshold):
        def run():
            counts = np.empty(len(data), "int32")
            out, indices = np.full_like(data, -1), np.full(data.shape[:2], -1, "int32")
            for image, rows in enumerate(data):
                valid = np.flatnonzero((rows[:, 1] > threshold) & (rows[:, 0] >= 0))
                counts[image] = len(valid)
                rows.take(valid, axis=0, out=out[image, : len(valid)], mode="clip")
                indices[image, : len(valid)] = valid
            return counts, out, indices

        return run, lambda result: result
