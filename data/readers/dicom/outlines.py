"""Reading a SEG (PS3.3 A.51) or an RTSTRUCT (A.19) onto the grid of the series that it outlines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.path import Path as Polygon
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import LPS_TO_RAS
from candidscan.data.readers.dicom import header, values
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.masks import GRID_TOLERANCE_VOXELS
from candidscan.data.scan import Scan

# A contour belongs to the slice that it lies this close to, in slices.
CONTOUR_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False)
class DrawnOutline:
    mask: NDArray[np.bool_]
    """On the displayed grid."""
    cut_off: bool
    """Whether part of it lies beyond the series' slices."""


def outlined_series(dataset: Dataset) -> str | None:
    """The SeriesInstanceUID that the outline was drawn on."""
    references = list(dataset.get("ReferencedSeriesSequence", [])) + [
        series
        for frame in dataset.get("ReferencedFrameOfReferenceSequence", [])
        for study in frame.get("RTReferencedStudySequence", [])
        for series in study.get("RTReferencedSeriesSequence", [])
    ]
    return str(references[0].SeriesInstanceUID) if references else None


def part_names(dataset: Dataset) -> dict[int, str]:
    """The segments or regions by their number, without a label map's background."""
    if "SegmentSequence" in dataset:
        names = {
            each.SegmentNumber: values.text(each, "SegmentLabel")
            for each in dataset.SegmentSequence
        }
        if dataset.get("SegmentationType") == "LABELMAP":
            background = dataset.get("PixelPaddingValue", 0)
            return {number: name for number, name in names.items() if number != background}
        return names
    return {
        int(each.ROINumber): values.text(each, "ROIName")
        for each in dataset.StructureSetROISequence
    }


def read_outline(file: InputFile, parts: Sequence[int], scan: Scan) -> DrawnOutline:
    """The union of the numbered segments or regions. Raises UnreadableError on another grid."""
    dataset, outline = header.read_dataset(file, pixels=True), None
    if scan.grid:
        to_display = np.linalg.inv(scan.grid.display_to_ras_mm) @ LPS_TO_RAS
        if "SegmentSequence" in dataset:
            lowest = _lowest_marked(file.name, dataset, parts)
            outline = _segments(dataset, parts, lowest, to_display, scan.voxels.shape)
        else:
            outline = _contours(dataset, parts, to_display, scan.voxels.shape)
    if outline is None:
        raise UnreadableError(file.name, "the outline is not on its series' grid")
    return outline


def _lowest_marked(source: str, dataset: Dataset, parts: Sequence[int]) -> float:
    """Return the value from which a SEG's pixel is marked: half of a fractional one's maximum.

    Some writers store a binary mask as fractions of only 0 and 1. Raises UnreadableError for
    any other segment that would vanish whole.
    """
    if dataset.SegmentationType != "FRACTIONAL":
        return 1
    peaks: dict[int, int] = {}
    for pixels, groups in _frames(dataset):
        number = _group(dataset, groups, "SegmentIdentification").ReferencedSegmentNumber
        peaks[number] = max(peaks.get(number, 0), int(pixels.max()))
    if max(peaks.values()) <= 1:
        return 1
    maximum = int(dataset.get("MaximumFractionalValue") or 255)
    for number in parts:
        if 0 < peaks.get(number, 0) < maximum / 2:
            cause = f"its segment {number} reaches only {peaks[number]} of {maximum}, so none of "
            raise UnreadableError(source, f"{cause}it is over one half; save it as a binary SEG")
    return maximum / 2


def _frames(dataset: Dataset) -> Iterator[tuple[NDArray[Any], Dataset]]:
    return zip(iter_pixels(dataset), dataset.PerFrameFunctionalGroupsSequence, strict=True)


def _segments(
    dataset: Dataset,
    parts: Sequence[int],
    lowest: float,
    to_display: NDArray[np.float64],
    shape: tuple[int, ...],
) -> DrawnOutline | None:
    """Return the union of a SEG's segments.

    Each frame goes to its own position, since writers often state a wrong step between them.
    """
    mask, cut_off = np.zeros(shape, bool), False
    for pixels, groups in _frames(dataset):
        if dataset.SegmentationType == "LABELMAP":
            marked = np.isin(pixels, parts)
        elif _group(dataset, groups, "SegmentIdentification").ReferencedSegmentNumber in parts:
            marked = pixels >= lowest
        else:
            continue
        directions = _group(dataset, groups, "PlaneOrientation").ImageOrientationPatient
        spacing_mm = np.array(_group(dataset, groups, "PixelMeasures").PixelSpacing, float)
        steps_mm = np.reshape(directions, (2, 3))[::-1] * spacing_mm[:, None]
        corner_mm = np.array(_group(dataset, groups, "PlanePosition").ImagePositionPatient, float)
        placed = apply_affine(to_display, corner_mm + np.argwhere(marked) @ steps_mm)
        voxels = placed.round().astype(int)
        inside = ((voxels >= 0) & (voxels < shape)).all(axis=1)
        step_lengths = np.linalg.norm(to_display[:3, :3] @ steps_mm.T, axis=0)
        is_off = (np.abs(placed - voxels)[inside] > GRID_TOLERANCE_VOXELS).any()
        if is_off or not np.allclose(step_lengths, 1, atol=0.01):
            return None
        mask[tuple(voxels[inside].T)] = True
        cut_off |= not inside.all()
    return DrawnOutline(mask, cut_off)


def _group(dataset: Dataset, own: Dataset, name: str) -> Dataset:
    """A frame's functional group, which may be shared by all frames (PS3.3 C.7.6.16)."""
    holder = own if own.get(f"{name}Sequence") else dataset.SharedFunctionalGroupsSequence[0]
    item: Dataset = holder[f"{name}Sequence"][0]
    return item


def _contours(
    dataset: Dataset, parts: Sequence[int], to_display: NDArray[np.float64], shape: tuple[int, ...]
) -> DrawnOutline | None:
    """Fill an RTSTRUCT's contours.

    A pixel is inside when its centre is, and a contour within another is a hole.
    """
    mask, cut_off = np.zeros(shape, bool), False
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
            if not 0 <= index < shape[0]:
                cut_off = True
                continue
            if np.abs(points[:, 0] - index).max() > CONTOUR_TOLERANCE:
                return None
            corners = np.clip([points.min(axis=0), points.max(axis=0) + 1], 0, shape).astype(int)
            window = tuple(slice(start, stop) for start, stop in corners.T[1:])
            centres = np.mgrid[window].reshape(2, -1).T
            inside = centres[Polygon(points[:, 1:]).contains_points(centres)]
            own[index][tuple(inside.T)] ^= True
        mask |= own
    return DrawnOutline(mask, cut_off)
