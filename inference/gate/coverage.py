"""Whether a series covers the brain, judged by the head's outline alone.

A head narrows towards its crown, its sides and its back. A series that ends where the head is
still near its widest has cut the brain there. Towards the neck and the face a head stays wide, so
those two ends are judged by how far the series reaches. The limits lie just beyond the whole heads
and skull-stripped brains of the training and validation patients.
"""

import math

import cv2
import numpy as np
from nibabel import orientations
from numpy.typing import NDArray

from candidscan.data.geometry import DISPLAY_AXES
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Plane
from candidscan.data.window import as_bytes, intensity_window

FEW_SLICES = 10
OUTLINE_PX = 64
TISSUE_LEVEL = 0.3
"""How far from the brightness of air to that of typical tissue the head begins."""
EMPTY_SHARE, FILLED_SHARE = 0.05, 0.98
HEAD_HEIGHT_MM = 170
"""What lies further below the crown is left out, since shoulders are wider than a head."""
# The area of an end section, as a share of the largest section's.
OPEN_END, WIDEST_END, WIDEST_FRONT = 0.6, 0.75, 0.9
# Distances, as shares of the head's diameter. A small head need not reach `LEAST_HEIGHT_MM`.
LEAST_HEIGHT, LEAST_DEPTH_FROM_CROWN, SMALL_HEAD_HEIGHT = 0.62, 0.7, 0.75
LEAST_HEIGHT_MM = 105
LEAST_LENGTH = 0.95
"""From front to back, as a share of the head's width."""

GAPS = "The series has gaps, in which a lesion may lie."
PART = "The series covers only part of the brain: {}. A lesion may be missed, or measured short."

Mask = NDArray[np.bool_]
Areas = NDArray[np.float64]


def signs_of_missing(scan: Scan) -> tuple[str, ...]:
    """Return a sentence for each sign, in its files or its pixels, that a series is not whole."""
    signs = [*scan.missing, *([] if scan.evenly_spaced else [GAPS])]
    shortfall = _shortfall(scan) if len(scan.voxels) > 1 else None
    return (*signs, PART.format(shortfall)) if shortfall else tuple(signs)


def _shortfall(scan: Scan) -> str | None:
    """Return how a series falls short of the brain, as a clause, or None if it covers it."""
    if len(scan.voxels) < FEW_SLICES:
        return f"it has only {len(scan.voxels)} slices"
    head, steps_mm = _head_mask(scan), _steps_mm(scan)
    if not _sections(head, 0).any():
        return "no slice shows the outline of a head"
    if scan.plane is None or steps_mm is None or scan.grid is None:
        return "it is a slab" if _is_slab(head, steps_mm) else None
    shown, axial = (orientations.axcodes2ornt(DISPLAY_AXES[p]) for p in (scan.plane, Plane.AXIAL))
    turn = orientations.ornt_transform(shown, axial)
    end = _cut_end(orientations.apply_orientation(head, turn), steps_mm[turn[:, 0].argsort()])
    return end and f"it stops short of the {end}"


def _cut_end(head: Mask, steps_mm: NDArray[np.float64]) -> str | None:
    """Name an end at which the brain is cut. The axes run up, back and to the patient's left."""
    crown = int(np.flatnonzero(head.any(axis=(1, 2)))[-1])
    head = head[max(0, crown - math.ceil(HEAD_HEIGHT_MM / steps_mm[0])) :]
    sections = [_sections(head, axis) for axis in range(3)]
    if not all(each.any() for each in sections):
        return "whole head"
    up, back, left = (each / each.max() for each in sections)
    height_mm, length_mm, width_mm = steps_mm * [len(each) for each in sections]
    diameter_mm = _diameter_mm(sections[0], steps_mm)
    # A routine series ends below the crown. What lies above it is taken for the cap of a sphere.
    depth_mm = height_mm + diameter_mm / 2 * (1 - math.sqrt(1 - up[-1]))
    least_mm = np.clip(LEAST_HEIGHT_MM, LEAST_HEIGHT * diameter_mm, SMALL_HEAD_HEIGHT * diameter_mm)
    is_short = length_mm < LEAST_LENGTH * width_mm
    cuts = {
        "top": up[-1] > WIDEST_END,
        "right side": left[0] > WIDEST_END,
        "left side": left[-1] > WIDEST_END,
        "back": back[-1] > WIDEST_END,
        "front": back[0] > (OPEN_END if is_short else WIDEST_FRONT),
        "base": depth_mm < LEAST_DEPTH_FROM_CROWN * diameter_mm,
        "top or the base": height_mm < least_mm,
    }
    return next((end for end, is_cut in cuts.items() if is_cut), None)


def _is_slab(head: Mask, steps_mm: NDArray[np.float64] | None) -> bool:
    """For slices of no known orientation, of which either end may be the neck."""
    areas = _sections(head, 0)
    if min(areas[0], areas[-1]) > WIDEST_END * areas.max():
        return True
    if steps_mm is None:
        return False
    return bool(len(areas) * steps_mm[0] < LEAST_HEIGHT * _diameter_mm(areas, steps_mm))


def _head_mask(scan: Scan) -> Mask:
    """Return where there is tissue, on slices of `OUTLINE_PX` a side."""
    size = (OUTLINE_PX, OUTLINE_PX)
    slices = (np.ascontiguousarray(each, np.float32) for each in scan.voxels[:, *scan.area.index])
    coarse = np.stack([cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in slices])
    grey = as_bytes(coarse, intensity_window(coarse))
    split, _ = cv2.threshold(grey.reshape(-1, OUTLINE_PX), 0, 1, cv2.THRESH_OTSU)
    if not grey.min() <= split < grey.max():
        return np.zeros(grey.shape, bool)
    air, tissue = np.median(grey[grey <= split]), np.median(grey[grey > split])
    bright = (grey > air + TISSUE_LEVEL * (tissue - air)).astype(np.uint8)
    bright[bright.mean(axis=(1, 2)) > FILLED_SHARE] = 0  # resampling can pad with a bright value
    speck = np.ones((2, 2), np.uint8)
    return np.stack([cv2.morphologyEx(each, cv2.MORPH_OPEN, speck) > 0 for each in bright])


def _steps_mm(scan: Scan) -> NDArray[np.float64] | None:
    """Return the size of a voxel of `_head_mask`, or None without a scale."""
    in_plane, between = scan.spacing.in_plane, scan.spacing.between_slices
    if in_plane is None or between is None:
        return None
    sides_px = scan.voxels[0][scan.area.index].shape
    return np.array([between, *(np.multiply(in_plane, sides_px) / OUTLINE_PX)])


def _sections(head: Mask, axis: int) -> Areas:
    """Return the areas within the head's outline, in the unbroken run around the largest."""
    points = (cv2.findNonZero(each.astype(np.uint8)) for each in np.moveaxis(head, axis, 0))
    areas = np.array(
        [0 if p is None else cv2.contourArea(cv2.convexHull(p)) for p in points], float
    )
    empty, largest = np.flatnonzero(areas <= EMPTY_SHARE * areas.max()), areas.argmax()
    first = max(empty[empty < largest], default=-1) + 1
    return areas[first : min(empty[empty > largest], default=len(areas))]


def _diameter_mm(areas: Areas, steps_mm: NDArray[np.float64]) -> float:
    """Return that of a circle as large as the largest of these sections across the first axis."""
    return 2 * math.sqrt(areas.max() * steps_mm[1] * steps_mm[2] / math.pi)
