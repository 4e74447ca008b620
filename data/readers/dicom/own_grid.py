"""Reading a SEG or an RTSTRUCT on a grid of its own, for when it lies on no series' grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from numpy.typing import NDArray
from pydicom import Dataset

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import LPS_TO_RAS
from candidscan.data.readers.dicom.outlines import closed_contours, fill_contours, marked_frames

SAME_PLANE_MM = 0.05
OFF_STEP_SHARE = 0.1
CONTOUR_PIXEL_MM = 0.25
MOST_VOXELS = 200_000_000
UNEVEN = "its slices are not parallel and evenly spaced"


@dataclass(frozen=True, eq=False)
class PlacedMask:
    mask: NDArray[np.bool_]
    to_ras_mm: NDArray[np.float64]
    """From the mask's indices. The first axis counts its slices."""

    @property
    def volume_ml(self) -> float:
        return float(self.mask.sum() * abs(np.linalg.det(self.to_ras_mm)) / 1000)

    @property
    def step_mm(self) -> float:
        return float(np.linalg.norm(self.to_ras_mm[:3, 0]))


def outline_on_own_grid(
    source: str, dataset: Dataset, parts: Sequence[int], series_step_mm: float
) -> PlacedMask:
    """Return the union of numbered parts, none of them empty, in a box around it.

    `series_step_mm` is its series' step, which counts where the outline shows none. Raises
    UnreadableError unless its slices are parallel and evenly spaced.
    """
    if "SegmentSequence" in dataset:
        return _stacked_frames(source, dataset, parts, series_step_mm)
    return _stacked_contours(source, dataset, parts, series_step_mm)


def _stacked_frames(
    source: str, dataset: Dataset, parts: Sequence[int], series_step_mm: float
) -> PlacedMask:
    frames = list(marked_frames(source, dataset, parts))
    first = frames[0]
    if not all(np.allclose(each.steps_mm, first.steps_mm, atol=1e-3) for each in frames):
        raise UnreadableError(source, UNEVEN)
    normal = _unit(np.cross(*first.steps_mm))
    corners_mm = np.array([each.corner_mm for each in frames])
    step_mm = _step_mm(source, corners_mm @ normal, first.stated_step_mm, series_step_mm)
    to_lps_mm = from_matvec(np.column_stack([step_mm * normal, *first.steps_mm]), first.corner_mm)
    starts = apply_affine(np.linalg.inv(to_lps_mm), corners_mm).round().astype(int)
    marking = [
        (start, each.marked)
        for start, each in zip(starts, frames, strict=True)
        if each.marked.any()
    ]
    low = np.min([start for start, _ in marking], axis=0)
    shape = np.max([start for start, _ in marking], axis=0) - low + (1, *first.marked.shape)
    mask = np.zeros(_within_limit(source, shape), bool)
    for start, marked in marking:
        index, row, column = start - low
        mask[index, row : row + marked.shape[0], column : column + marked.shape[1]] |= marked
    return PlacedMask(mask, LPS_TO_RAS @ to_lps_mm @ from_matvec(np.eye(3), low))


def _stacked_contours(
    source: str, dataset: Dataset, parts: Sequence[int], series_step_mm: float
) -> PlacedMask:
    contours = [each for region in closed_contours(dataset, parts) for each in region]
    # Twice a polygon's area, along its normal.
    areas = (np.cross(each, np.roll(each, -1, axis=0)).sum(axis=0) for each in contours)
    widest = max(areas, key=lambda each: float(np.linalg.norm(each)))
    if np.linalg.norm(widest) < CONTOUR_PIXEL_MM**2:
        raise UnreadableError(source, "its contours enclose nothing")
    normal = _unit(widest)
    down = _unit(np.cross(normal, np.eye(3)[np.abs(normal).argmin()]))
    depths_mm = np.array([each.mean(axis=0) @ normal for each in contours])
    step_mm = _step_mm(source, depths_mm, None, series_step_mm)
    in_plane = CONTOUR_PIXEL_MM * np.array([down, np.cross(normal, down)])
    axes = np.column_stack([step_mm * normal, *in_plane])
    indices = np.concatenate(contours) @ np.linalg.inv(axes).T
    # Half a pixel off, so that no straight edge runs through the pixels' centres.
    low = np.array([depths_mm.min() / step_mm, *indices[:, 1:].min(axis=0) - 0.5])
    shape = _within_limit(source, (indices.max(axis=0) - low).round().astype(int) + 1)
    to_lps_mm = from_matvec(axes, axes @ low)
    outline = fill_contours(dataset, parts, np.linalg.inv(to_lps_mm), shape)
    if outline is None or outline.cut_off:
        raise UnreadableError(source, UNEVEN)
    return PlacedMask(outline.mask, LPS_TO_RAS @ to_lps_mm)


def _step_mm(
    source: str, depths_mm: NDArray[np.float64], stated_mm: float | None, series_step_mm: float
) -> float:
    """Return the distance between slices, of which the empty ones may have been left out.

    Gaps that are whole steps of the series are empty slices, unless the header states thicker
    ones. Otherwise a gap that occurs twice is believed before the header.
    """
    gaps_mm = np.diff(np.sort(depths_mm))
    gaps_mm = gaps_mm[gaps_mm > SAME_PLANE_MM]
    if not gaps_mm.size:
        return stated_mm or series_step_mm
    least_mm = float(gaps_mm.min())
    is_repeated = np.isclose(gaps_mm, least_mm, rtol=OFF_STEP_SHARE).sum() > 1
    believed_mm = least_mm if is_repeated else stated_mm or series_step_mm
    is_no_thicker = stated_mm is not None and stated_mm < 1.01 * series_step_mm
    first_mm = series_step_mm if is_no_thicker else believed_mm
    for step_mm in (first_mm, believed_mm, least_mm, series_step_mm):
        steps = gaps_mm / step_mm
        if steps.round().all() and np.abs(steps - steps.round()).max() < OFF_STEP_SHARE:
            return float(gaps_mm.sum() / steps.round().sum())
    raise UnreadableError(source, UNEVEN)


def _within_limit(source: str, sizes: NDArray[np.int64]) -> tuple[int, ...]:
    shape = tuple(map(int, sizes))
    if math.prod(shape) > MOST_VOXELS:
        raise UnreadableError(
            source, f"its outline spans over {MOST_VOXELS // 10**6} million voxels"
        )
    return shape


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(vector / np.linalg.norm(vector))
