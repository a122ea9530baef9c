"""The operators in torch, torchvision and CuPy, on CUDA arrays."""

import torch
from torch.nn.functional import interpolate
from torchvision import ops

from . import in_torch


class Torch:
    nms, batched_nms = staticmethod(ops.nms), staticmethod(ops.batched_nms)
    hessian, conv2d_hessian = staticmethod(in_torch.hessian), staticmethod(in_torch.conv2d_hessian)

    topk, argsort, box_iou = map(staticmethod, (torch.topk, torch.argsort, ops.box_iou))

    def roi_align(self, x, rois, bins, ratio):
        return ops.roi_align(x, rois, bins, 1.0, ratio, True)

    def grid_sample(self, x, grid):
        return torch.nn.functional.grid_sample(x, grid, align_corners=False)

    def deform_conv2d(self, x, offset, weight, mask):
        return ops.deform_conv2d(x, offset, weight, None, 1, 1, 1, mask)

    def cumsum(self, x, axis):
        return x.cumsum(axis, dtype=x.dtype)

    def resize_area(self, x, size, layout):
        """In the adaptive mode, torch's only one. It takes no integers, so it converts them."""
        planes = x.permute(0, 3, 1, 2) if layout == "NHWC" else x
        if x.is_floating_point():
            resized = interpolate(planes, size, mode="area")
        else:
            resized = interpolate(planes.half(), size, mode="area").round_().to(x.dtype)
        return resized.permute(0, 2, 3, 1) if layout == "NHWC" else resized

    def sparse_dot(self, a, b, transpose_a, transpose_b):
        """With cuSPARSE, as is CuPy's."""
        return (a.t() if transpose_a else a) @ (b.t() if transpose_b else b)

    def gather(self, table, indices):
        return table.index_select(0, indices)

    def get_valid_counts(self, data, threshold):
        """A cumsum and a scatter, with no wait for the GPU."""
        valid = (data[..., 1] > threshold) & (data[..., 0] >= 0)
        running, rows = valid.cumsum(1), torch.arange(data.shape[1], device="cuda")
        counts = running[:, -1:]
        slots = torch.where(valid, running - 1, counts + rows - running)
        out = torch.empty_like(data)
        out.scatter_(1, slots[..., None].expand_as(data), torch.where(valid[..., None], data, -1))
        indices = torch.empty_like(slots).scatter_(1, slots, torch.where(valid, rows, -1))
        return counts[:, 0], out, indices

    def combined_nms(self, boxes, scores, per_class, total, iou, threshold):
        """Image by image, as torchvision's detectors do. The limit per class must not bind."""
        rows, counts = boxes.new_zeros((len(boxes), total, 6)), []
        for image in range(len(boxes)):
            box, label = (scores[image] > threshold).nonzero(as_tuple=True)
            corners, score = boxes[image, box], scores[image, box, label]
            kept = ops.batched_nms(corners, score, label, iou)[:total]
            rows[image, : len(kept)] = torch.column_stack([corners, score, label])[kept]
            counts.append(len(kept))
        return rows[..., :4], rows[..., 4], rows[..., 5], torch.tensor(counts, device="cuda")


class TorchInOneBatch:
    def combined_nms(self, boxes, scores, per_class, total, iou, threshold):
        """One `batched_nms` for all images. Each is set apart along y, and each class along x."""
        image, box, label = (scores > threshold).nonzero(as_tuple=True)
        corners, score = boxes[image, box], scores[image, box, label]
        shift = torch.stack([label, image], dim=1).repeat(1, 2) * (2 * boxes.max())
        kept = ops.nms(corners + shift, score, iou)
        owners, order = image[kept].sort(stable=True)
        starts = torch.searchsorted(owners, torch.arange(len(boxes) + 1, device="cuda"))
        slots = torch.arange(len(kept), device="cuda") - starts[owners]
        rows = boxes.new_zeros((len(boxes), total + 1, 6))
        found = torch.column_stack([corners, score, label])[kept[order]]
        rows[owners, slots.clamp(max=total)] = found
        rows = rows[:, :total]
        return rows[..., :4], rows[..., 4], rows[..., 5], starts.diff().clamp(max=total)


class CuPy:
    def sparse_dot(self, a, b, transpose_a, transpose_b):
        return (a.T if transpose_a else a) @ (b.T if transpose_b else b)

    def gather(self, table, indices):
        return table.take(indices, axis=0)

    def cumsum(self, x, axis):
        return x.cumsum(axis, dtype=x.dtype)
