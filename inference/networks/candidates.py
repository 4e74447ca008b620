"""Running a model over a series, and joining its slices into lesions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import TYPE_OUTPUTS, Sequence
from candidscan.inference.analysis import OUTLINE_LEVEL
from candidscan.inference.measure.lesions import TOUCHING, extent
from candidscan.inference.networks.normalize import Frame, slices_with_signal
from candidscan.inference.parallel import in_parallel
from candidscan.inference.reliability import Doubt, bounded_logit

# The viewer can draw an outline from this score, out of 255, upwards.
FAINTEST_LEVEL = 25
# Specks under this share of the head's square, about 2 mm across, are resampling noise.
SMALLEST_AREA_SHARE = 1e-4

Progress = Callable[[int, int], None]
"""Called with the slices done and their total."""


@dataclass(frozen=True, eq=False)
class SliceAnswer:
    """The maps cover the frame, at any resolution, with values from 0 to 1."""

    frame: Frame
    outline: NDArray[np.float32]
    evidence: NDArray[np.float32]
    """The raw score of a lesion being there."""
    types: NDArray[np.float32]
    """Of the three types and, from a model that has it, of another kind; or of its own classes."""
    mirror_gap: float = 0.0
    """How far the slice's score moved when it was mirrored."""
    core: NDArray[np.float32] | None = None
    """From a model that outlines the core within the whole abnormality."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Everything that the network outlined, before the detection threshold."""

    outline: NDArray[np.uint8]
    """The outline score of each voxel, out of 255."""
    regions: NDArray[np.integer]
    """Connected regions, numbered from 1, on the displayed grid."""
    scores: NDArray[np.float64]
    """By region number: its highest evidence."""
    lasting_scores: NDArray[np.float64]
    """The same over twice the depth, which a mark on one thick slice alone does not keep."""
    areas_px: NDArray[np.float64]
    """By region number: its mean area on the slices that it crosses."""
    slice_scores: NDArray[np.float64]
    """By slice: the highest evidence anywhere on it."""
    type_scores: NDArray[np.float32]
    """By slice and tumour type."""
    mirror_gaps: NDArray[np.float64]
    frame_area_px: int
    box: tuple[slice, ...] = (slice(None),)
    """Holds every region."""
    core: NDArray[np.bool_] | None = None

    def kept(self, threshold: float) -> list[int]:
        return (np.flatnonzero(self.scores[1:] >= threshold) + 1).tolist()

    def mask(self, threshold: float) -> NDArray[np.bool_]:
        mask, kept = np.zeros(self.regions.shape, bool), self.kept(threshold)
        mask[self.box] = np.isin(np.arange(len(self.scores)), kept)[self.regions[self.box]]
        return mask

    def outline_scores(self, mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
        """The outline score where it fades away around `mask`, and under the level outside it."""
        outline_scores = np.zeros(self.outline.shape, np.uint8)
        for index in np.flatnonzero(mask.any(axis=(1, 2))):
            scores, inside = self.outline[index], mask[index]
            _, patches = cv2.connectedComponents((scores >= FAINTEST_LEVEL).astype(np.uint8))
            around = np.minimum(scores, OUTLINE_LEVEL - 1) * np.isin(patches, patches[inside])
            outline_scores[index] = np.where(inside, scores, around)
        return outline_scores

    def signs(self, number: int) -> dict[str, float]:
        """What the chance that one region is not a tumour is regressed on."""
        return {
            "logit_score": bounded_logit(self.scores[number]),
            "logit_lasting": bounded_logit(self.lasting_scores[number]),
            "log_area": math.log(self.areas_px[number] / self.frame_area_px / 0.02),
            "log_slices": math.log(len(self.slice_scores)),
            "behind_strongest": float(self.scores[number] < self.scores.max()),
        }

    def doubt(
        self, outline_scores: NDArray[np.uint8], *, novelty: float, sequence: Sequence
    ) -> Doubt:
        """The signs of doubt on each slice, given what `outline_scores` returned."""
        areas = np.zeros((len(outline_scores), 3))
        for index in np.flatnonzero(outline_scores.max(axis=(1, 2))):
            scores = outline_scores[index]
            inside = scores[scores >= OUTLINE_LEVEL]
            areas[index] = inside.size, inside.sum() / 255, scores.sum() / 255
        areas /= max(self.frame_area_px, 1)
        return Doubt(self.slice_scores, self.mirror_gaps, areas, novelty, sequence)

    def type_vote(
        self, mask: NDArray[np.bool_], names: tuple[str, ...] = TYPE_OUTPUTS
    ) -> dict[str, float]:
        """Each slice votes by the area marked on it; with nothing marked, the likeliest decide."""
        if mask.any():
            scores = np.average(self.type_scores, axis=0, weights=mask.sum(axis=(1, 2)))
        else:
            scores = self.type_scores[self.slice_scores == self.slice_scores.max()].mean(axis=0)
        return dict(zip(names, scores.tolist(), strict=False))


SliceReader = Callable[[Scan, int], SliceAnswer]


def gather(
    scan: Scan, read_slice: SliceReader, progress: Progress | None, *, slab: int = 1
) -> Candidates:
    """Read the slices that show more than air. Scores are means over `slab` adjacent slices."""
    outlines = np.zeros(scan.voxels.shape, np.uint8)
    slice_scores, mirror_gaps = np.zeros((2, len(outlines)))
    types, evidence, frame_area = {}, {}, 0
    core = None
    usable = slices_with_signal(scan.voxels)
    answers = zip(usable, in_parallel(partial(read_slice, scan), usable), strict=True)
    for done, (index, answer) in enumerate(answers, start=1):
        frame = answer.frame
        slice_scores[index], types[index] = answer.evidence.max(), answer.types
        mirror_gaps[index] = answer.mirror_gap
        frame_area = max(frame_area, frame.height * frame.width)
        if 255 * answer.outline.max() >= OUTLINE_LEVEL:
            outlines[index] = (255 * frame.paste(answer.outline)).round()
            evidence[index] = frame.paste(answer.evidence)[outlines[index] >= OUTLINE_LEVEL]
        if answer.core is not None:
            core = np.zeros(outlines.shape, bool) if core is None else core
            core[index] = frame.paste(answer.core) >= 0.5
        if progress:
            progress(done, len(usable))
    kinds = max(map(len, types.values()), default=len(TYPE_OUTPUTS))
    type_scores = np.array([types.get(i, np.zeros(kinds)) for i in range(len(outlines))], "f4")

    box = extent(outlines, OUTLINE_LEVEL)
    numbers, count = ndimage.label(outlines[box] >= OUTLINE_LEVEL, TOUCHING)
    regions = np.zeros(outlines.shape, np.min_scalar_type(count))
    regions[box] = numbers
    by_slice, sizes = np.zeros((2, len(outlines), count + 1))
    for index, values in evidence.items():
        members = regions[index][regions[index] > 0]
        np.maximum.at(by_slice[index], members, values)
        sizes[index] = np.bincount(members, minlength=count + 1)
    by_slice[:, sizes.sum(axis=0) < SMALLEST_AREA_SHARE * frame_area] = 0
    return Candidates(
        outline=outlines,
        regions=regions,
        scores=_slab_means(by_slice, slab).max(axis=0),
        lasting_scores=_slab_means(by_slice, 2 * slab).max(axis=0),
        areas_px=sizes.sum(axis=0) / np.count_nonzero(sizes, axis=0).clip(1),
        slice_scores=_slab_means(slice_scores, slab),
        type_scores=type_scores,
        mirror_gaps=mirror_gaps,
        frame_area_px=frame_area,
        box=box,
        core=core,
    )


def _slab_means(by_slice: NDArray[np.float64], slab: int) -> NDArray[np.float64]:
    size = min(slab, len(by_slice))
    if size == 1:
        return by_slice
    return np.asarray(ndimage.uniform_filter1d(by_slice, size, axis=0, mode="constant").clip(0, 1))
