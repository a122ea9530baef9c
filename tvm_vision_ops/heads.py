"""The rest of a detector's job: the letterbox before its network, and the NMS after it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import hosts, ops
from .core.operands import Spec, describe
from .core.operator import Call
from .ops.detection.yolo import LAYOUTS, check_layout
from .ops.resizing.frames import BoxesInFrame, FrameLetterbox
from .ops.resizing.images import image_options
from .ops.resizing.interpolation import finite_fill

HEADS = *LAYOUTS, "boxes_scores"
FRAME = "frame"  # the name of the input
# Attributes of `main`, by which each end of a detector finds the other.
LETTERBOXED, SUPPRESSED = "tvo_letterbox", "tvo_nms"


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
    and scores [batch, n, classes]. With `prepend_letterbox`, the boxes are in the frame's pixels.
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

    if SUPPRESSED in _marks(mod):
        raise ValueError("the module ends in NMS already")
    models = hosts.current().models
    outputs = models.outputs_of(mod)
    operator, specs = call(outputs)
    operator.check(operator.with_constants(specs, type(outputs[0])))
    if head != "boxes_scores":
        check_layout(head, outputs[0].shape)
    ended = models.followed_by(mod, lambda add, _, own: [*add(call(own)), *own[1:] * bool(extra)])
    return _joined(ended, SUPPRESSED, head)


def prepend_letterbox(
    module: Any, *, fill: float = 114, mean: Any = 0, std: Any = 255, bgr: bool = False
) -> Any:
    """A copy of `module` that takes a uint8 `frame`, [height, width, 3], of any size.

    The frame goes through `letterbox`, into what was the first input: one image of a fixed size,
    channels first or last. `bgr` reverses the channels, and `mean` and `std` apply after that.
    With `append_nms`, before or after this, the boxes are in the frame's pixels.
    """
    models = hosts.current().models
    if takes_frame(module):
        raise ValueError("the module takes a frame already")
    inputs = models.inputs_of(models.bind(module, None))
    if not inputs or FRAME in list(inputs)[1:]:
        raise ValueError(f"the module's first input must be an image: it takes {list(inputs)}")
    name, image = next(iter(inputs.items()))
    layout, size = _image_of(name, image)
    frame = Spec.with_unknowns((None, None, 3), "uint8")
    options = image_options(np.empty((0, 0, 3), "uint8"), "HWC", image.dtype, layout, mean, std)
    if "int" in image.dtype and (np.any(mean) or np.any(np.not_equal(std, 1))):
        raise ValueError(
            f"{name} is {image.dtype}, so it takes plain pixels: give mean=0 and std=1"
        )
    operator = FrameLetterbox(*options, fill=finite_fill(fill), reverses_channels=bool(bgr))
    operator.check([frame, *size])
    begun = models.preceded_by(module, FRAME, frame, lambda x: (operator, (x, *size)))
    return _joined(begun, LETTERBOXED, json.dumps(size))


def _image_of(name: str, image: Spec) -> tuple[str, Sequence[int]]:
    """The layout and the size of an input that is one colour image."""
    shape = [n if isinstance(n, int) else None for n in image.shape]
    if len(shape) != 4 or shape[0] not in (1, None) or 3 not in (shape[1], shape[3]):
        raise ValueError(f"{name} must be one colour image: it is {describe(image.shape)}")
    layout, (height, width) = ("CHW", shape[2:]) if shape[1] == 3 else ("HWC", shape[1:3])
    if height is None or width is None:
        raise ValueError(
            f"{name} is {describe(image.shape)}: fix its size, with `shapes` or --shape"
        )
    return layout, (height, width)


def takes_frame(module: Any) -> bool:
    return LETTERBOXED in _marks(module)


def is_detector(module: Any) -> bool:
    """Whether it has both ends."""
    return len(_marks(module)) == 2


def _marks(module: Any) -> dict[str, str]:
    attrs = module["main"].attrs or {}
    return {key: str(attrs[key]) for key in (LETTERBOXED, SUPPRESSED) if key in attrs}


def _joined(module: Any, mark: str, text: str) -> Any:
    """`module`, marked. Once it has both ends, its boxes are moved into the frame."""
    module["main"] = module["main"].with_attr(mark, text)
    if not is_detector(module):
        return module
    operator = BoxesInFrame(json.loads(_marks(module)[LETTERBOXED]))

    def finish(add: Callable[[Call], list[Any]], inputs: list[Any], own: list[Any]) -> list[Any]:
        return [*add((operator, (own[0], own[3], inputs[0]))), *own[1:]]

    return hosts.current().models.followed_by(module, finish)
