"""Picture files: finding them, reading them as frames, and drawing detections on them."""

from __future__ import annotations

import colorsys
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..core import files
from ..core.interop import Array

FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP", ".webp": "WEBP"}
FORMATS |= {".tif": "TIFF", ".tiff": "TIFF"}
HUE_STEP = (math.sqrt(5) - 1) / 2  # which keeps the colours of nearby classes apart

Detection = TypedDict("Detection", {"box": list[float], "score": float, "class": int, "label": str})


def found(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file, and the pictures that are directly in each folder."""
    for path in paths:
        if path.is_dir():
            visible = (own for own in sorted(path.iterdir()) if not own.name.startswith("."))
            yield from (own for own in visible if own.suffix.lower() in FORMATS)
        else:
            yield path


def read(path: Path) -> Array:
    """As upright RGB of 8 bits. Alpha is dropped."""
    with Image.open(path, formats=list(dict.fromkeys(FORMATS.values()))) as stored:
        picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I;16"):  # which `convert` would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype("uint8"))
    return np.asarray(
        picture.convert("RGBA" if picture.mode == "P" else picture.mode).convert("RGB")
    )


def write(path: Path, frame: Array, detections: Sequence[Detection]) -> None:
    picture = Image.fromarray(frame)
    pen, width = ImageDraw.Draw(picture), max(round(sum(picture.size) / 600), 1)
    font = ImageFont.load_default(max(7 * width, 11))
    for detection in reversed(detections):  # so that the best is on top
        corners, hue = _corners(detection["box"]), detection["class"] * HUE_STEP % 1
        colour = tuple(round(255 * n) for n in colorsys.hsv_to_rgb(hue, 0.7, 1))
        pen.line([*corners, *corners[:2]], colour, width, joint="curve")
        text = " ".join([*detection["label"].split(), f"{detection['score']:.2f}"])
        x, y = min(corners, key=lambda corner: corner[::-1])
        _, _, right, bottom = pen.textbbox((0, 0), text, font)
        x, y = max(min(x, picture.width - right), 0), max(y - bottom - width, 0)
        pen.rectangle((x, y, x + right, y + bottom + width), colour)
        pen.text((x, y), text, "black", font)
    with files.replacing(path) as draft:
        picture.save(draft, FORMATS[path.suffix.lower()], quality=95)


def _corners(box: Sequence[float]) -> list[tuple[float, float]]:
    if len(box) == 4:
        left, top, right, bottom = box
        return [(left, top), (right, top), (right, bottom), (left, bottom)]
    x, y, width, height, angle = box
    offsets = (complex(a * width, b * height) / 2 for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
    turned = (offset * complex(math.cos(angle), math.sin(angle)) for offset in offsets)
    return [(x + offset.real, y + offset.imag) for offset in turned]
