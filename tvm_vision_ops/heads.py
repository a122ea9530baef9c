"""Gives a detector that ends in its raw head the rest of its job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import hosts, ops
from .core.operator import Call
from .ops.detection.yolo import LAYOUTS, check_layout

HEADS = *LAYOUTS, "boxes_scores"


def append_nms(
    mod: Any,
    head: str,
    *,
    iou_threshold: float = 0.45,
    score_threshold: float | None = 0.25,
    max_total: int = 100,
    max_output_per_class: int | None = None,
    multi_label: bool = True,
    class_agnostic: bool = False,
    extra: int = 0,
    image_size: Sequence[int] | None = None,
) -> Any:
    """A copy of `mod` that returns `combined_nms`'s (boxes, scores, classes, count).

    For a layout of `yolo_nms`, its first output is such a head, and the options are that
    function's. After the results of its `extra` numbers come the model's other outputs, such as
    the prototypes of masks. For `"boxes_scores"`, its first two outputs are corners [batch, n, 4]
    and scores [batch, n, classes].
    """
    if head not in HEADS:
        raise ValueError(f"head must be {' or '.join(HEADS)}: {head!r}")
    rules: dict[str, Any] = {"iou_threshold": iou_threshold, "score_threshold": score_threshold}
    rules |= {"max_total": max_total, "max_output_per_class": max_output_per_class}
    rules |= {"multi_label": multi_label, "class_agnostic": class_agnostic}

    def call(outputs: list[Any]) -> Call:
        if head != "boxes_scores":
            return ops.yolo_nms.describe(
                outputs[0], head, extra=extra, image_size=image_size, **rules
            )
        if len(outputs) < 2:
            raise ValueError("head='boxes_scores' needs a model with two outputs")
        return ops.combined_nms.describe(outputs[0], outputs[1], **rules)

    models = hosts.current().models
    outputs = models.outputs_of(mod)
    operator, specs = call(outputs)
    operator.check(operator.with_constants(specs, type(outputs[0])))
    if head != "boxes_scores":
        check_layout(head, outputs[0].shape)
    return models.followed_by(mod, call, slice(1, None) if extra else slice(0))
