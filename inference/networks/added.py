"""Serving someone else's segmenter, classifier or detector, as its description says."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import special

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import TUMOUR_TYPES, Label, Sequence
from candidscan.inference.analysis import Outline
from candidscan.inference.networks.candidates import Candidates, Progress, SliceAnswer, gather
from candidscan.inference.networks.normalize import model_view, whole_view
from candidscan.inference.networks.runtime import ForeignNetwork
from candidscan.models.bundle import Bundle, BundleError
from candidscan.models.description import (
    OUTLINE_SCORE,
    Activation,
    Description,
    Framing,
    Kind,
    Layout,
)

Scores = NDArray[np.float32]
OUTLINES = {Kind.SEGMENTER: Outline.LESION, Kind.DETECTOR: Outline.BOX, Kind.CLASSIFIER: None}
ROUNDING = 1e-3
SAME_LESION_IOU = 0.45


class AddedModel:
    def __init__(self, bundle: Bundle) -> None:
        if bundle.card.description is None:
            raise BundleError(f"{bundle.folder}: its card does not say how to run it")
        self.bundle, self.card = bundle, bundle.card
        self.description: Description = bundle.card.description
        self._network = ForeignNetwork(bundle.weights, self.description.output)

    def outline_on(self, _sequence: Sequence) -> Outline | None:
        return OUTLINES[self.description.kind]

    def gives_types_on(self, _sequence: Sequence) -> bool:
        return self.description.gives_types

    def candidates(
        self, scan: Scan, _sequence: Sequence, progress: Progress | None = None
    ) -> Candidates:
        return gather(scan, self.read_slice, progress)

    def read_slice(self, scan: Scan, index: int) -> SliceAnswer:
        described, size_px = self.description, self.card.input_px
        view = model_view if described.framing is Framing.HEAD else whole_view
        image, frame = view(scan, index, size_px=size_px)
        channels = self._network.channels
        if not {len(described.mean), len(described.std)} <= {1, channels}:
            raise BundleError(
                f"mean and std need one value, or one for each of {channels} channels"
            )
        scaled = (image[..., None] - described.mean) / described.std
        output = self._network(np.broadcast_to(scaled, (size_px, size_px, channels)))
        if described.kind is Kind.DETECTOR:
            maps, boxed = _painted_boxes(output, described, size_px)
        else:
            maps = self._as_maps(output)
        by_label: dict[Label, Scores] = {
            label: np.sum(maps, axis=0, where=np.equal(described.labels, label)[:, None, None])
            for label in described.labels
            if label is not Label.NONE
        }
        # Classes that exclude each other add up to a lesion; the others each speak alone.
        exclusive = described.kind is not Kind.DETECTOR and Label.NONE in described.labels
        evidence = (np.sum if exclusive else np.max)(list(by_label.values()), axis=0).clip(0, 1)
        outline = {Kind.SEGMENTER: evidence, Kind.CLASSIFIER: np.zeros_like(evidence)}
        where = evidence >= min(OUTLINE_SCORE, evidence.max())
        types = np.array(
            [by_label.get(name, evidence)[where].sum() + 1e-9 for name in TUMOUR_TYPES]
        )
        shown = boxed if described.kind is Kind.DETECTOR else outline[described.kind]
        return SliceAnswer(frame, shown, evidence, types / types.sum())

    def _as_maps(self, output: Scores) -> Scores:
        """By label, row and column; a classifier's have one pixel."""
        described, count = self.description, len(self.description.labels)
        is_classifier = described.kind is Kind.CLASSIFIER
        if is_classifier and output.size == count:
            maps = output.reshape(count, 1, 1)
        elif not is_classifier and output.ndim == 4 and count in (output.shape[1::2]):
            maps = output[0] if output.shape[1] == count else np.moveaxis(output[0], -1, 0)
        else:
            wanted = f"(1, {count})" if is_classifier else f"(1, {count}, height, width)"
            raise BundleError(f"the output has shape {output.shape}, but its labels need {wanted}")
        if described.activation is Activation.SIGMOID:
            return np.asarray(special.expit(maps))
        if described.activation is Activation.SOFTMAX:
            return np.asarray(special.softmax(maps, axis=0))
        if maps.min() < -ROUNDING or maps.max() > 1 + ROUNDING:
            raise BundleError(
                "the scores are not from 0 to 1: set activation to sigmoid or softmax"
            )
        return maps.clip(0, 1)


def _painted_boxes(output: Scores, described: Description, size_px: int) -> tuple[Scores, Scores]:
    """Each class's scores inside its boxes, and 1 inside the boxes that reach the threshold.

    The best box is scored even below the threshold, so that an unmarked slice has a score too.
    """
    boxes, scores = _decoded(output, described)
    if scores.size and not 0 <= scores.min() <= scores.max() <= 1:
        raise BundleError(f"read as layout {described.layout}, the scores are not from 0 to 1")
    if len(boxes) and 0 < np.abs(boxes).max() <= 2:
        raise BundleError("the boxes must be in pixels of the input, not in shares of it")
    scores = scores * np.not_equal(described.labels, Label.NONE)
    maps = np.zeros((scores.shape[1], size_px, size_px), np.float32)
    boxed, best = np.zeros((size_px, size_px), np.float32), scores.max(axis=1)
    near = np.flatnonzero(best >= min(described.threshold, best.max(initial=0)))
    kept = cv2.dnn.NMSBoxes(boxes[near].tolist(), best[near].tolist(), 0, SAME_LESION_IOU)
    for number in near[list(kept)][::-1]:
        corners = np.cumsum(boxes[number].reshape(2, 2), axis=0).round().clip(0, size_px)
        (left, top), (right, bottom) = corners.astype(int)
        maps[:, top:bottom, left:right] = scores[number, :, None, None]
        boxed[top:bottom, left:right] = best[number] >= described.threshold
    return maps, boxed


def _decoded(output: Scores, described: Description) -> tuple[Scores, Scores]:
    """Boxes as left, top, width and height, and their scores by class."""
    layout, classes = described.layout, len(described.labels)
    width = {Layout.YOLOV8: 4 + classes, Layout.YOLOV5: 5 + classes, Layout.CORNERS: 6}[layout]
    axis = 1 if layout is Layout.YOLOV8 else 2
    if output.ndim != 3 or output.shape[axis] != width:
        wanted = f"(1, {width}, boxes)" if axis == 1 else f"(1, boxes, {width})"
        raise BundleError(
            f"the output has shape {output.shape}, but layout {layout} and its labels need {wanted}"
        )
    rows = output[0].T if axis == 1 else output[0]
    first, second = rows[:, :2], rows[:, 2:4]
    if layout is Layout.CORNERS:
        if not np.isin(rows[:, 5], range(classes)).all():
            raise BundleError(f"a box has a class that is not among the {classes} labels")
        scores = rows[:, 4:5] * (rows[:, 5:] == np.arange(classes))
        return np.hstack([first, second - first]), scores
    scores = rows[:, 4:] if layout is Layout.YOLOV8 else rows[:, 4:5] * rows[:, 5:]
    return np.hstack([first - second / 2, second]), scores
