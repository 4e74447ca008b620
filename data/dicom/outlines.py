"""Reading a SEG (PS3.3 A.51) or an RTSTRUCT (A.19) onto the grid of the series that it outlines."""

from collections.abc import Sequence

import highdicom
import numpy as np
from matplotlib.path import Path as Polygon
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from pydicom import Dataset

from data.dicom import header
from data.errors import UnreadableError
from data.files import InputFile
from data.geometry import LPS_TO_RAS
from data.masks import GRID_TOLERANCE_VOXELS
from data.scan import Scan

OFF_GRID = "the outline is not on its series' grid"
# A contour belongs to the slice that it lies this close to, in slices.
CONTOUR_TOLERANCE = 0.25


def outlined_series(dataset: Dataset) -> str | None:
    references = list(dataset.get("ReferencedSeriesSequence", [])) + [
        series
        for frame in dataset.get("ReferencedFrameOfReferenceSequence", [])
        for study in frame.get("RTReferencedStudySequence", [])
        for series in study.get("RTReferencedSeriesSequence", [])
    ]
    return str(references[0].SeriesInstanceUID) if references else None


def part_names(dataset: Dataset) -> dict[int, str]:
    if "SegmentSequence" in dataset:
        return {each.SegmentNumber: str(each.SegmentLabel) for each in dataset.SegmentSequence}
    return {int(each.ROINumber): str(each.ROIName) for each in dataset.StructureSetROISequence}


def read_outline(file: InputFile, parts: Sequence[int], scan: Scan) -> NDArray[np.bool_]:
    """The union of the numbered segments or regions, on the displayed grid."""
    if scan.grid is None:
        raise UnreadableError(file.name, OFF_GRID)
    dataset = header.read_dataset(file, pixels=True)
    lps_to_display = np.linalg.inv(scan.grid.display_to_ras_mm) @ LPS_TO_RAS
    read = _segments if "SegmentSequence" in dataset else _contours
    mask = read(dataset, parts, lps_to_display, scan.voxels.shape)
    if mask is None:
        raise UnreadableError(file.name, f"{OFF_GRID}, or some of the series' slices are missing")
    return mask


def _segments(
    dataset: Dataset, parts: Sequence[int], to_display: NDArray[np.float64], shape: tuple[int, ...]
) -> NDArray[np.bool_] | None:
    volume = highdicom.seg.Segmentation.from_dataset(dataset).get_volume(segment_numbers=parts)
    placement = to_display @ volume.affine
    if not np.allclose(np.linalg.norm(placement[:3, 1:3], axis=0), 1, atol=0.01):
        return None
    placed = apply_affine(placement, np.argwhere((volume.array >= 0.5).any(axis=-1)))
    voxels = placed.round().astype(int)
    if (np.abs(placed - voxels) > GRID_TOLERANCE_VOXELS).any() or (
        (voxels < 0) | (voxels >= shape)
    ).any():
        return None
    mask = np.zeros(shape, bool)
    mask[tuple(voxels.T)] = True
    return mask


def _contours(
    dataset: Dataset, parts: Sequence[int], to_display: NDArray[np.float64], shape: tuple[int, ...]
) -> NDArray[np.bool_] | None:
    """A pixel is inside when its centre is, and a contour within another is a hole (C.8.8.6.3)."""
    mask = np.zeros(shape, bool)
    for region in (
        each for each in dataset.ROIContourSequence if each.ReferencedROINumber in parts
    ):
        own = np.zeros(shape, bool)
        for contour in region.get("ContourSequence", []):
            if not contour.ContourGeometricType.startswith("CLOSED"):
                continue
            points = apply_affine(
                to_display, np.reshape(contour.ContourData, (-1, 3)).astype(float)
            )
            index = round(points[0, 0])
            if np.abs(points[:, 0] - index).max() > CONTOUR_TOLERANCE or not 0 <= index < shape[0]:
                return None
            corners = np.clip([points.min(axis=0), points.max(axis=0) + 1], 0, shape).astype(int)
            window = tuple(slice(start, stop) for start, stop in corners.T[1:])
            centres = np.mgrid[window].reshape(2, -1).T
            inside = centres[Polygon(points[:, 1:]).contains_points(centres)]
            own[index][tuple(inside.T)] ^= True
        mask |= own
    return mask
