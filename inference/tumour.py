"""Running the tumour network over a series, and joining its slices into lesions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from data.scan import Scan
from data.vocabulary import TUMOUR_TYPES, Label
from inference.normalize import normalize_slice, slices_with_signal
from inference.runtime import Network
from models.bundle import Bundle

OUTLINE_LEVEL = 0.5
# Specks under this share of the head's square, about 2 mm across, are resampling noise.
SMALLEST_AREA_SHARE = 1e-4

Progress = Callable[[int, int], None]
"""Called with the slices done and their total."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Everything that the network outlined, before the detection threshold."""

    regions: NDArray[np.int32]
    """Connected regions, numbered from 1, on the displayed grid."""
    scores: NDArray[np.float64]
    """By region number: its highest product of outline score and its slice's presence score."""
    slice_scores: NDArray[np.float64]
    """By slice: the highest such product anywhere on it."""
    type_scores: NDArray[np.float32]
    """By slice and tumour type."""

    def kept(self, threshold: float) -> list[int]:
        return (np.flatnonzero(self.scores[1:] >= threshold) + 1).tolist()

    def mask(self, threshold: float) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.scores)), self.kept(threshold))[self.regions]

    def tumour_type(self, mask: NDArray[np.bool_]) -> tuple[Label, float]:
        """Each slice votes by the area marked on it."""
        scores = np.average(self.type_scores, axis=0, weights=mask.sum(axis=(1, 2)))
        return TUMOUR_TYPES[int(scores.argmax())], float(scores.max())


class TumourModel:
    def __init__(self, bundle: Bundle) -> None:
        self.card = bundle.card
        self._network = Network(bundle.weights)

    def candidates(self, scan: Scan, progress: Progress | None = None) -> Candidates:
        evidence = np.zeros(scan.voxels.shape, np.float16)
        type_scores = np.zeros((len(evidence), len(TUMOUR_TYPES)), np.float32)
        outlined = np.zeros(evidence.shape, bool)
        usable = slices_with_signal(scan.voxels)
        slice_scores, frame_area = np.zeros(len(evidence)), 0
        for done, index in enumerate(usable, start=1):
            image, frame = normalize_slice(
                scan.voxels[index],
                size_px=self.card.input_px,
                pixel_aspect=scan.spacing.pixel_aspect,
            )
            outline, presence, types = self._network(image, "outline", "presence", "type")
            outline, present = special.expit(outline[0]), float(special.expit(presence[0]))
            slice_scores[index] = present * outline.max()
            frame_area = max(frame_area, frame.height * frame.width)
            type_scores[index] = special.softmax(types)
            if outline.max() > OUTLINE_LEVEL:
                in_slice = frame.paste(outline)
                outlined[index] = in_slice > OUTLINE_LEVEL
                evidence[index][outlined[index]] = present * in_slice[outlined[index]]
            if progress:
                progress(done, len(usable))

        regions, count = ndimage.label(outlined, np.ones((3, 3, 3)))
        members = regions[outlined]
        scores = np.zeros(count + 1)
        np.maximum.at(scores, members, evidence[outlined])
        scores[np.bincount(members, minlength=count + 1) < SMALLEST_AREA_SHARE * frame_area] = 0
        return Candidates(regions, scores, slice_scores, type_scores)
