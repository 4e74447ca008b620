"""Lesions as boxes: the `lesions` column of manifests and predictions, and matching by overlap."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.tables.table import NOT_STATED, Row
from candidscan.inference.measure.lesions import TOUCHING

HIT_IOU = 0.5
FORMAT = 'a JSON list such as [{"bbox": [x, y, width, height], "score": 0.9}]'


@dataclass(frozen=True)
class LesionBox:
    """Edges as (slice, row, column) on the source's own grid; `stop` lies past the last pixel."""

    start: tuple[float, ...]
    stop: tuple[float, ...]
    score: float | None = None
    label: str = ""

    @property
    def size(self) -> float:
        return math.prod(stop - start for start, stop in zip(self.start, self.stop, strict=True))

    @property
    def index(self) -> tuple[slice, ...]:
        edges = zip(self.start, self.stop, strict=True)
        return tuple(slice(max(math.floor(a), 0), max(math.ceil(b), 0)) for a, b in edges)

    def iou(self, other: "LesionBox") -> float:
        axes = zip(self.start, self.stop, other.start, other.stop, strict=True)
        shared = math.prod(max(min(b, d) - max(a, c), 0) for a, b, c, d in axes)
        return shared / (self.size + other.size - shared) if shared else 0.0


def boxes_around(mask: NDArray[np.bool_]) -> list[LesionBox]:
    """Return a box for each connected lesion of a (slice, row, column) mask."""
    if not mask.any():
        return []
    return [
        LesionBox(tuple(axis.start for axis in bounds), tuple(axis.stop for axis in bounds))
        for bounds in ndimage.find_objects(ndimage.label(mask, TOUCHING)[0])
    ]


def match(truth: Sequence[LesionBox], found: Sequence[LesionBox], *, by_label: bool) -> list[bool]:
    """Which found boxes hit. As in COCO, higher scores choose first, and a lesion counts once."""
    free, hits = list(truth), [False] * len(found)
    for number in sorted(range(len(found)), key=lambda each: -(found[each].score or 0)):
        box = found[number]
        alike = (each for each in free if not by_label or each.label == box.label)
        best = max(alike, key=box.iou, default=None)
        if best and box.iou(best) >= HIT_IOU:
            free.remove(best)
            hits[number] = True
    return hits


def boxes_cell(boxes: Iterable[LesionBox]) -> str:
    def entry(box: LesionBox) -> dict[str, object]:
        (first, y, x), (after, bottom, right) = box.start, box.stop
        fields = {
            "bbox": [round(value, 2) for value in (x, y, right - x, bottom - y)],
            "slices": None if (first, after) == (0, 1) else [first, after - 1],
            "score": box.score,
            "label": box.label or None,
        }
        return {name: value for name, value in fields.items() if value is not None}

    return json.dumps([entry(box) for box in boxes], separators=(",", ":"))


def read_boxes(row: Row) -> list[LesionBox] | None:
    """Return a row's boxes, or None for a blank cell.

    Lesions as `analyze --json` prints them are read too.
    """
    if row.text("lesions").lower() in NOT_STATED:
        return None
    try:
        return [_box(entry) for entry in json.loads(row.text("lesions"))]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise row.wrong("lesions", FORMAT) from error


def _box(entry: Any) -> LesionBox:
    start: tuple[float, ...]
    stop: tuple[float, ...]
    if "bbox" in entry:
        x, y, width, height = map(float, entry["bbox"])
        first, last = map(float, entry.get("slices", (0, 0)))
        start, stop = (first, y, x), (last + 1, y + height, x + width)
    else:
        edges = {"first_slice": 0, "last_slice": 0} | entry | entry["box"]
        start, last_voxel = (
            tuple(float(edges[f"{end}_{axis}"]) for axis in ("slice", "row", "col"))
            for end in ("first", "last")
        )
        stop = tuple(edge + 1 for edge in last_voxel)
    score = None if entry.get("score") is None else float(entry["score"])
    if not np.isfinite([*start, *stop, score or 0]).all() or np.less(stop, start).any():
        raise ValueError("not a box")
    return LesionBox(start, stop, score, str(entry.get("label") or "").lower())
