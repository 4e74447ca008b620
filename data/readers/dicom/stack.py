"""Frames of one orientation and contrast, stacked into a volume by position."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candidscan.data.geometry import LPS_TO_RAS, Grid, Spacing
from candidscan.data.limits import check_slices
from candidscan.data.readers.dicom.acquisitions import (
    MIXED,
    at_each_depth,
    first_volume,
    may_be_mixed,
)
from candidscan.data.readers.dicom.frames import DicomFrame, Placement
from candidscan.data.scan import Intensities, Scan, voxel_type

EVEN_GAP_SHARE = 0.1
# Without a stated step, slices this many thicknesses apart have room for another between them.
WIDEST_USUAL_GAP = 1.9
BURNED_IN = (
    "The header says that text is burned into the images, and it may name the patient. What is "
    "recognized as text is blacked out in stored copies and exported pictures; some may remain."
)


def stack_frames(described: Scan, frames: list[DicomFrame]) -> Scan:
    frames = sorted(frames, key=lambda frame: frame.number or 0)
    first, burned_in = frames[0], any(frame.burned_in_text for frame in frames)
    scan = replace(
        described,
        coloured=first.coloured,
        states_burned_in_text=burned_in,
        warnings=described.warnings + ((BURNED_IN,) if burned_in else ()),
    )
    if first.placement and first.spacing_mm:
        frames.sort(key=lambda frame: (frame.acquisition, frame.time, frame.volume_order))
        return _by_position(scan, frames, first.placement, first.spacing_mm)
    check_slices(scan.source, len(frames))
    warnings = [
        f"The header's {tag} is not valid, so it was not used." for tag in first.invalid_tags
    ]
    if plane := first.placement:
        frames.sort(key=lambda f: float(f.placement.position @ plane.normal) if f.placement else 0)
        warnings.append("Without a PixelSpacing, no size or side is given.")
    elif len(frames) > 1:
        warnings.append("The images state no position, so they are ordered by number.")
    return replace(
        scan,
        voxels=np.stack([frame.values for frame in frames], dtype=_voxel_type(frames)),
        intensities=_intensities(frames),
        spacing=Spacing(*(first.spacing_mm or (None, None))),
        image_numbers=tuple(frame.number for frame in frames),
        warnings=(*scan.warnings, *warnings),
    )


def _voxel_type(frames: list[DicomFrame]) -> np.dtype[Any]:
    stored = np.result_type(*{frame.values.dtype for frame in frames})
    return voxel_type(stored, len(frames) * frames[0].values.size)


def _missing_slices(gaps_mm: NDArray[np.float64], usual_mm: float, frame: DicomFrame) -> str | None:
    """The evidence that slices are missing, in words; None if there is none."""
    if np.abs(gaps_mm - usual_mm).max() > EVEN_GAP_SHARE * usual_mm:
        return f"gaps of {gaps_mm.min():.1f} to {gaps_mm.max():.1f} mm"
    step_mm, thickness_mm = frame.step_mm, frame.thickness_mm
    if step_mm:
        steps = usual_mm / step_mm
        # Some scanners state the space between two slices instead, without their thickness.
        is_space = thickness_mm and steps > 2.5 and abs(thickness_mm + step_mm - usual_mm) < 0.05
        if steps > 1.5 and abs(steps - round(steps)) < EVEN_GAP_SHARE and not is_space:
            return f"gaps of {usual_mm:.1f} mm, where the header states {step_mm:.1f} mm"
    elif thickness_mm and usual_mm > WIDEST_USUAL_GAP * thickness_mm:
        return f"gaps of {usual_mm:.1f} mm between slices that are {thickness_mm:.1f} mm thick"
    return None


def _intensities(frames: list[DicomFrame]) -> Intensities:
    if colours := [frame.colour for frame in frames if frame.colour]:
        lows, highs, means = zip(*((c.min, c.max, c.mean) for c in colours), strict=True)
        return Intensities(min(lows), max(highs), float(np.mean(means)))
    return Intensities.of(*(frame.values for frame in frames))


def _by_position(
    scan: Scan, frames: list[DicomFrame], plane: Placement, spacing_mm: tuple[float, float]
) -> Scan:
    positions = np.array([frame.placement.position for frame in frames if frame.placement])
    depths = positions @ plane.normal
    repeats = at_each_depth(depths)
    check_slices(scan.source, len(repeats))
    chosen = first_volume(frames, depths)
    slices = [frames[index] for index in chosen]
    counts = {len(indices) for indices in repeats}
    gaps = np.diff(depths[chosen])
    gap_mm = float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else None
    missing = _missing_slices(gaps, gap_mm, slices[0]) if gap_mm else None

    warnings = list(scan.warnings)
    if len(counts) > 1 or len(chosen) < len(repeats):
        warnings.append("Some slices are repeated; the first of the fullest acquisitions is used.")
    elif max(counts) > 1:
        warnings.append(f"The first of {max(counts)} volumes is used.")
    if missing:
        warnings.append(
            f"Slices are missing or unevenly spaced ({missing}), so no volume is given."
        )

    affine = np.eye(4)
    affine[:3, 0] = plane.along_row * spacing_mm[1]
    affine[:3, 1] = plane.down_column * spacing_mm[0]
    affine[:3, 2] = np.diff(positions[chosen], axis=0).mean(axis=0) if gaps.size else plane.normal
    affine[:3, 3] = positions[chosen[0]]
    grid = Grid.sliced_along(2, LPS_TO_RAS @ affine, (*slices[0].values.T.shape, len(slices)))
    voxels = np.empty(grid.display_shape, _voxel_type(slices))
    for place, frame in zip(grid.to_source(voxels).T, slices, strict=True):
        place[:] = frame.values
    _, row_axis, col_axis = grid.source_axes
    numbers = grid.to_display(np.array([[[frame.number for frame in slices]]], object))
    origin = scan.origin and replace(
        scan.origin,
        images=tuple(frame.image for frame in slices),
        positions_lps_mm=tuple(map(tuple, positions[chosen].tolist())),
    )
    return replace(
        scan,
        voxels=voxels,
        intensities=_intensities(frames if min(counts) > 1 else slices),
        grid=grid,
        spacing=Spacing(spacing_mm[::-1][row_axis], spacing_mm[::-1][col_axis], gap_mm),
        volumes=min(counts),
        image_numbers=tuple(numbers.ravel()),
        evenly_spaced=not missing,
        slice_depths_mm=tuple((depths[chosen] - depths[chosen[0]]).tolist()) if missing else None,
        origin=origin,
        missing=(*scan.missing, MIXED)
        if gaps.size and may_be_mixed(frames, depths)
        else scan.missing,
        warnings=tuple(warnings),
    )
