"""Measuring lesions. What the file cannot support stays None."""

import math
from collections.abc import Mapping

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage

from data.scan import Scan
from data.vocabulary import Plane
from inference.analysis import Box, Lesion, Side
from inference.diameters import chord_length_mm, longest_chord, perpendicular_mm
from inference.normalize import HEAD_LEVEL, intensity_window, normalize_slice

# The midline is taken as the middle of the head, and a tilted head moves it by about this much.
MIDLINE_BAND_MM = 8.0
NARROWEST_HEAD_MM = 120.0

Bounds = tuple[slice, slice, slice]


def voxel_ml(scan: Scan) -> float | None:
    in_plane, between_slices = scan.spacing.in_plane, scan.spacing.between_slices
    if not in_plane or not between_slices or not scan.evenly_spaced or len(scan.voxels) == 1:
        return None
    return math.prod(in_plane) * between_slices / 1000


def measure_lesions(
    scan: Scan, regions: NDArray[np.int32], scores: Mapping[int, float]
) -> tuple[Lesion, ...]:
    """The regions whose numbers `scores` names, largest first."""
    bounds = ndimage.find_objects(regions) if scores else []
    lesions = [
        _measure(scan, regions[bounds[number - 1]] == number, bounds[number - 1], score)
        for number, score in scores.items()
    ]
    return tuple(sorted(lesions, key=lambda lesion: -lesion.voxels))


def _measure(scan: Scan, inside: NDArray[np.bool_], bounds: Bounds, score: float) -> Lesion:
    in_plane = scan.spacing.in_plane
    spacing = in_plane or (1.0, 1.0)
    chords = [longest_chord(section, spacing) for section in inside]
    widest = int(np.argmax([chord_length_mm(chord) for chord in chords]))
    start = np.array([axis.start for axis in bounds])
    corners = np.array([start, [axis.stop - 1 for axis in bounds]])
    (first_slice, first_row, first_col), (last_slice, last_row, last_col) = _in_source(
        scan, corners
    )
    shown = int(start[0]) + widest
    voxels, each_ml = int(inside.sum()), voxel_ml(scan)
    return Lesion(
        box=Box(first_row=first_row, last_row=last_row, first_col=first_col, last_col=last_col),
        first_slice=first_slice,
        last_slice=last_slice,
        viewer_slice=shown,
        image_number=scan.image_numbers[shown] if scan.image_numbers else None,
        side=_side(scan, start + ndimage.center_of_mass(inside), shown),
        longest_mm=in_plane and round(chord_length_mm(chords[widest]), 1),
        perpendicular_mm=in_plane
        and round(perpendicular_mm(inside[widest], spacing, chords[widest]), 1),
        volume_ml=each_ml and round(voxels * each_ml, 3),
        voxels=voxels,
        reaches_edge=any(
            size > 1 and (axis.start == 0 or axis.stop == size)
            for axis, size in zip(bounds, scan.voxels.shape, strict=True)
        ),
        score=round(score, 4),
    )


def _in_source(scan: Scan, corners: NDArray[np.int64]) -> list[list[int]]:
    """Opposite corners of a displayed box as the source's own (slice, row, column)."""
    if scan.grid:
        in_source = apply_affine(scan.grid.display_to_source, corners).round().astype(int)
        corners = in_source[:, scan.grid.source_slice_row_col]
    return list(np.sort(corners, axis=0).tolist())


def _side(scan: Scan, centre: NDArray[np.float64], shown: int) -> Side | None:
    """On the display, the patient's left lies towards higher columns or higher sagittal slices."""
    spacing = scan.spacing
    if scan.plane is None or spacing.between_cols is None:
        return None
    if scan.plane is Plane.SAGITTAL:
        middle = _middle_sagittal_slice(scan)
        if middle is None or spacing.between_slices is None:
            return None
        leftwards_mm = (centre[0] - middle) * spacing.between_slices
    else:
        _, head = normalize_slice(scan.voxels[shown], size_px=1, pixel_aspect=spacing.pixel_aspect)
        leftwards_mm = (centre[2] - head.left - (head.width - 1) / 2) * spacing.between_cols
    if abs(leftwards_mm) < MIDLINE_BAND_MM:
        return Side.MIDLINE
    return Side.LEFT if leftwards_mm > 0 else Side.RIGHT


def _middle_sagittal_slice(scan: Scan) -> float | None:
    """None unless the series spans the head, since a slab's middle can be anywhere."""
    coarse = scan.voxels[:, ::4, ::4]
    low, high = intensity_window(coarse)
    areas = (coarse > low + HEAD_LEVEL * (high - low)).sum(axis=(1, 2))
    width_mm = np.count_nonzero(areas) * (scan.spacing.between_slices or 0)
    if width_mm < NARROWEST_HEAD_MM or not scan.evenly_spaced:
        return None
    return float(np.average(np.arange(len(areas)), weights=areas))
