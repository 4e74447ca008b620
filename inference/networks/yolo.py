"""The boxes and masks of a YOLO-style network."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.vocabulary import Label
from candidscan.models.bundle import BundleError
from candidscan.models.description import OUTLINE_SCORE, Description, Kind, Layout

Scores = NDArray[np.float32]
MOST_BOXES = 300


def painted(
    output: Scores, prototypes: Scores | None, described: Description, size: tuple[int, ...]
) -> tuple[Scores, Scores]:
    """Return each class's score inside its lesions, and the outline of those over the threshold.

    A lesion is its box, or for a segmenter its mask: the sum of the `prototypes` by the box's own
    weights, inside the box. The best box is scored even below the threshold, so that an unmarked
    slice has a score too.
    """
    extra = 0 if prototypes is None else prototypes.shape[1]
    boxes, scores, weights = decoded(output, described, extra)
    scores = scores * np.not_equal(described.labels, Label.NONE)
    maps, outline = np.zeros((*size, scores.shape[1]), np.float32), np.zeros(size, np.float32)
    best = scores.max(axis=1)
    near = np.flatnonzero(best >= min(described.threshold, best.max(initial=0)))
    kept = cv2.dnn.NMSBoxes(boxes[near].tolist(), best[near].tolist(), 0, described.nms_iou)
    for number in near[list(kept)][:MOST_BOXES][::-1]:
        corners = np.cumsum(boxes[number].reshape(2, 2), axis=0).round().clip(0, size[::-1])
        (left, top), (right, bottom) = corners.astype(int)
        lesion, box = np.zeros(size, np.float32), np.s_[top:bottom, left:right]
        lesion[box] = 1
        if prototypes is not None and described.kind is Kind.SEGMENTER:
            logits = np.tensordot(weights[number], prototypes[0], axes=1)
            lesion *= special.expit(cv2.resize(logits, size[::-1]))
        is_marked = best[number] >= described.threshold
        if is_marked and not (lesion >= OUTLINE_SCORE).any():
            continue  # or the slice would have the score of a lesion, and no mark
        maps[box] = scores[number]
        outline = np.maximum(outline, lesion * is_marked)
    return maps, outline


def decoded(output: Scores, described: Description, extra: int) -> tuple[Scores, Scores, Scores]:
    """Return boxes as left, top, width and height, their scores by class, and `extra` columns.

    Raises BundleError if the output does not fit the description.
    """
    layout, classes = described.layout, len(described.labels)
    width = {Layout.YOLOV8: 4 + classes, Layout.YOLOV5: 5 + classes, Layout.CORNERS: 6}[layout]
    axis = 1 if layout is Layout.YOLOV8 else 2
    if output.ndim != 3 or output.shape[axis] != width + extra:
        wanted = f"(1, {width + extra}, boxes)" if axis == 1 else f"(1, boxes, {width + extra})"
        raise BundleError(
            f"layout or labels: the output has shape {output.shape}, but layout {layout} and its "
            f"labels need {wanted}"
        )
    rows, weights = np.hsplit(output[0].T if axis == 1 else output[0], [width])
    first, second = rows[:, :2], rows[:, 2:4]
    if layout is Layout.CORNERS:
        if not np.isin(rows[:, 5], range(classes)).all():
            raise BundleError(f"labels: a box has a class that is not among the {classes} labels")
        boxes = np.hstack([first, second - first])
        scores = rows[:, 4:5] * (rows[:, 5:] == np.arange(classes))
    else:
        boxes = np.hstack([first - second / 2, second])
        scores = rows[:, 4:] if layout is Layout.YOLOV8 else rows[:, 4:5] * rows[:, 5:]
    if scores.size and not 0 <= scores.min() <= scores.max() <= 1:
        raise BundleError(f"layout: read as {layout}, the scores are not from 0 to 1")
    if len(boxes) and 0 < np.abs(boxes).max() <= 2:
        raise BundleError("the boxes must be in pixels of the input, not in shares of it")
    return boxes, scores, weights
