"""Runs a detector on pictures, and writes them with their boxes drawn, and the boxes as JSON."""

from __future__ import annotations

import argparse
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from .. import model
from ..core import files
from ..core.errors import last_line
from ..core.interop import Array
from . import models

if TYPE_CHECKING:
    from .pictures import Detection

RESULTS = "detections.json"
LIBRARIES = ".so", ".tar"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models.add_compile_arguments(parser)
    add = parser.add_argument
    add("images", nargs="+", type=Path, metavar="IMAGE", help="a picture, or a folder of them")
    add("-o", "--output", required=True, type=Path, metavar="DIR", help="made if it is missing")


def run(options: argparse.Namespace) -> None:
    from . import pictures  # only this command needs Pillow

    sources, folder = list(dict.fromkeys(pictures.found(options.images))), options.output
    if not sources:
        raise ValueError(f"there are no pictures in {', '.join(map(str, options.images))}")
    targets = [folder / name for name in _names(sources, list(pictures.FORMATS))]
    given = {path.resolve() for path in (*sources, Path(options.model))}
    if clash := next((t for t in (*targets, folder / RESULTS) if t.resolve() in given), None):
        raise ValueError(f"{clash} is also an input: choose another folder")
    detector, results = _detector(options), list[dict[str, Any]]()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for source, target in zip(
            tqdm(sources, unit="picture", disable=None), targets, strict=True
        ):
            try:
                frame = pictures.read(source)
            except Exception as error:  # a damaged file can make a decoder raise anything
                tqdm.write(f"cannot read {source}: {last_line(error)}", sys.stderr)
                continue
            detections = list(_detections(detector, frame))
            pictures.write(target, frame, detections)
            results.append({"image": str(source), "drawn": target.name, "detections": detections})
    finally:
        if results:
            with files.replacing(folder / RESULTS) as draft:
                draft.write_text(json.dumps(results, indent=1) + "\n")
    count = sum(len(result["detections"]) for result in results)
    print(f"Wrote {count} detections in {len(results)} of {len(sources)} pictures to {folder}")
    if len(results) < len(sources):
        sys.exit(1)


def _names(sources: Sequence[Path], suffixes: Sequence[str]) -> Iterator[str]:
    """Each picture keeps its name, with a number if that is taken."""
    taken: set[str] = set()
    for source in sources:
        is_known = source.suffix.lower() in suffixes
        stem, suffix = (source.stem, source.suffix) if is_known else (source.name, ".png")
        numbered = (f"{stem}-{n}{suffix}" for n in itertools.count(2))
        yield (
            name := next(
                n for n in itertools.chain([stem + suffix], numbered) if n.lower() not in taken
            )
        )
        taken.add(name.lower())


def _detector(options: argparse.Namespace) -> model.Model:
    if not options.model.endswith(LIBRARIES):
        if not options.nms and not options.model.endswith(".json"):
            raise ValueError("name the model's head with --nms")
        if options.nms:
            options.letterbox, options.multi_label = True, bool(options.multi_label)
        detector = models.compiled(options)
    elif given := [*models.settings(options), *filter(vars(options).get, ("target", "records"))]:
        raise ValueError(
            f"{options.model} is compiled already, so it takes no {models.flag(given[0])}"
        )
    else:
        detector = model.load(options.model)
    if not detector.facts.get("is_detector"):
        raise ValueError(f"{options.model} was not compiled with --letterbox and --nms")
    return detector


def _detections(detector: model.Model, frame: Array) -> Iterator[Detection]:
    boxes, scores, classes, (count,), *_ = detector(frame)
    labels = detector.facts.get("labels", {})
    for box, score, number in zip(
        boxes[0, :count], scores[0], classes[0].astype(int), strict=False
    ):
        if np.isfinite([*box, score]).all():  # JSON has no other numbers
            yield {
                "box": [round(float(n), 4) for n in box],
                "score": round(float(score), 6),
                "class": int(number),
                "label": labels.get(str(number), str(number)),
            }
