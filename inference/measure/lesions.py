"""Measuring lesions. What the file cannot support stays None."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Plane
from candidscan.data.window import HEAD_LEVEL, intensity_window
from candidscan.inference.analysis import Box, Lesion, Side
from candidscan.inference.measure.diameters import (
    chord_length_mm,
    longest_chord,
    main_piece,
    perpendicular_mm,
)
from candidscan.inference.measure.head_size import is_head_sized
from candidscan.inference.networks.normalize import model_view

# The midline is taken as the middle of the head, and a tilted head moves it by about this much.
MIDLINE_BAND_MM = 8.0
NARROWEST_HEAD_MM = 120.0
USUAL_FRAME_MM = 200.0
TOUCHING = np.ones((3, 3, 3))

Bounds = tuple[slice, slice, slice]


def voxel_ml(scan: Scan) -> float | None:
    """None for a lone slice, missing slices or an unknown spacing."""
    in_plane, between_slices = scan.spacing.in_plane, scan.spacing.between_slices
    if not in_plane or not between_slices or not scan.evenly_spaced or len(scan.voxels) == 1:
        return None
    return math.prod(in_plane) * between_slices / 1000


def measure_lesions(
    scan: Scan,
    regions: NDArray[np.integer],
    scores: Mapping[int, float],
    error_risks: Mapping[int, float] | None = None,
) -> tuple[Lesion, ...]:
    """The regions whose numbers `scores` names, largest first.

    `regions` lies on the displayed grid; each lesion's box and slices are on the source's own.
    """
    bounds = ndimage.find_objects(regions) if scores else []
    lesions = []
    for number, score in scores.items():
        box, risk = bounds[number - 1], (error_risks or {}).get(number)
        lesions.append(_measure(scan, regions[box] == number, box, score, risk))
    return tuple(sorted(lesions, key=lambda lesion: -lesion.voxels))


def numbered(mask: NDArray[np.bool_]) -> NDArray[np.uint16]:
    """Each lesion's voxels hold its number, counted from 1 in the order of `measure_lesions`."""
    box, numbers = extent(mask), np.zeros(mask.shape, np.uint16)
    regions, count = ndimage.label(mask[box], TOUCHING)
    largest_first = np.argsort(-np.bincount(regions[mask[box]])[1:], kind="stable")
    renumbered = np.zeros(count + 1, np.uint16)
    renumbered[largest_first + 1] = np.arange(1, count + 1)
    numbers[box] = renumbered[regions]
    return numbers


def extent(volume: NDArray[Any], level: int = 1) -> tuple[slice, ...]:
    """The box around the voxels from `level` up; one voxel if there is none.

    Most of a volume is empty, and working inside the box spares its time and its memory.
    """
    from_above = volume.max(axis=0)
    peaks = (volume.max(axis=(1, 2)), from_above.max(axis=1), from_above.max(axis=0))
    found = (np.flatnonzero(peak >= level) for peak in peaks)
    return tuple(slice(at[0], at[-1] + 1) if len(at) else slice(0, 1) for at in found)


def _measure(
    scan: Scan, inside: NDArray[np.bool_], bounds: Bounds, score: float, error_risk: float | None
) -> Lesion:
    in_plane = scan.spacing.in_plane
    spacing = in_plane or (1.0, 1.0)
    # Several slices often tie for the longest diameter, so that a pixel would decide between them.
    pieces = [main_piece(section) for section in inside]
    widest = int(np.argmax([piece.sum() for piece in pieces]))
    chord = longest_chord(pieces[widest], spacing)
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
        longest_mm=in_plane and round(chord_length_mm(chord), 1),
        perpendicular_mm=in_plane and round(perpendicular_mm(pieces[widest], spacing, chord), 1),
        volume_ml=each_ml and round(voxels * each_ml, 3),
        voxels=voxels,
        reaches_edge=_reaches_edge(scan, bounds),
        score=round(score, 4),
        error_risk=error_risk,
    )


def _reaches_edge(scan: Scan, bounds: Bounds) -> bool:
    uploaded = (slice(0, len(scan.voxels)), *scan.area.index)
    return any(
        whole.stop > 1 and (axis.start <= whole.start or axis.stop >= whole.stop)
        for axis, whole in zip(bounds, uploaded, strict=True)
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
    if scan.plane is None:
        return None
    if scan.plane is Plane.SAGITTAL:
        middle = _middle_sagittal_slice(scan) if scan.grid else None
        if middle is None or spacing.between_slices is None:
            return None
        leftwards_mm = (centre[0] - middle) * spacing.between_slices
    else:
        _, head = model_view(scan, shown, size_px=1)
        col_mm = spacing.between_cols or 0
        col_mm = col_mm if is_head_sized(col_mm * head.width) else USUAL_FRAME_MM / head.width
        leftwards_mm = (centre[2] - head.left - (head.width - 1) / 2) * col_mm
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
