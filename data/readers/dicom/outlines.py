"""Reading a SEG (PS3.3 A.51) or an RTSTRUCT (A.19) onto the grid of the series that it outlines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.path import Path as Polygon
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import iter_pixels
from pydicom.uid import RTStructureSetStorage, SegmentationStorage

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import LPS_TO_RAS
from candidscan.data.readers.dicom import header, values
from candidscan.data.readers.dicom.jpeg import check_codestreams
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.masks import GRID_TOLERANCE_VOXELS
from candidscan.data.scan import Scan

# A contour belongs to the slice that it lies this close to, in slices.
CONTOUR_TOLERANCE = 0.25
# A contour whose corners all lie this close to pixel centres was traced around a mask.
TRACED_TOLERANCE = 0.02
LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
OUTLINE_CLASSES = (SegmentationStorage, LABEL_MAP_STORAGE, RTStructureSetStorage)


@dataclass(frozen=True, eq=False)
class DrawnOutline:
    mask: NDArray[np.bool_]
    """On the displayed grid."""
    cut_off: bool
    """Whether part of it lies beyond the series' slices."""


@dataclass(frozen=True, eq=False)
class MarkedFrame:
    """One frame of a SEG, with its place in the patient in LPS."""

    marked: NDArray[np.bool_]
    corner_mm: NDArray[np.float64]
    steps_mm: NDArray[np.float64]
    """From one row to the next, and from one column to the next."""
    stated_step_mm: float | None
    """From one frame to the next. Writers often state a wrong one."""


def outlined_series(dataset: Dataset) -> list[str]:
    """The SeriesInstanceUIDs that the outline was drawn on."""
    references = list(dataset.get("ReferencedSeriesSequence", [])) + [
        series
        for frame in dataset.get("ReferencedFrameOfReferenceSequence", [])
        for study in frame.get("RTReferencedStudySequence", [])
        for series in study.get("RTReferencedSeriesSequence", [])
    ]
    return list(filter(None, (values.text(each, "SeriesInstanceUID") for each in references)))


def frame_of_reference(dataset: Dataset) -> str:
    """The FrameOfReferenceUID of its coordinates, or ""."""
    holders = [*dataset.get("ReferencedFrameOfReferenceSequence", []), dataset]
    return next(filter(None, (values.text(each, "FrameOfReferenceUID") for each in holders)), "")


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
    outline = outline_on_grid(file.name, header.read_dataset(file, pixels=True), parts, scan)
    if outline is None:
        raise UnreadableError(file.name, "the outline is not on its series' grid")
    return outline


def outline_on_grid(
    source: str, dataset: Dataset, parts: Sequence[int], scan: Scan
) -> DrawnOutline | None:
    """As `read_outline`, but None on another grid."""
    if scan.grid is None:
        return None
    to_display = np.linalg.inv(scan.grid.display_to_ras_mm) @ LPS_TO_RAS
    if "SegmentSequence" in dataset:
        return _segments(marked_frames(source, dataset, parts), to_display, scan.voxels.shape)
    return fill_contours(dataset, parts, to_display, scan.voxels.shape)


def drawn_parts(dataset: Dataset) -> dict[int, bool]:
    """The numbers of the parts that are not empty, each with whether it encloses any pixel.

    One does not if it is only points or lines, or a fraction that never reaches one half.
    """
    if "SegmentSequence" not in dataset:
        regions = (each for each in dataset.ROIContourSequence if each.get("ContourSequence"))
        return {int(each.ReferencedROINumber): any(map(len, _closed(each))) for each in regions}
    if values.whole_number(dataset, "NumberOfFrames") == 0:
        return {}
    if dataset.SegmentationType == "LABELMAP":
        labels = {int(each) for pixels, _ in _frames(dataset) for each in np.unique(pixels)}
        return dict.fromkeys(labels - {dataset.get("PixelPaddingValue", 0)}, True)
    peaks = _peaks(dataset)
    lowest = _half(dataset, peaks)
    return {number: peak >= lowest for number, peak in peaks.items() if peak}


def marked_frames(source: str, dataset: Dataset, parts: Sequence[int]) -> Iterator[MarkedFrame]:
    """Yield the frames of a SEG's numbered segments."""
    lowest = _lowest_marked(source, dataset, parts)
    for pixels, groups in _frames(dataset):
        if dataset.SegmentationType == "LABELMAP":
            marked = np.isin(pixels, parts)
        elif _group(dataset, groups, "SegmentIdentification").ReferencedSegmentNumber in parts:
            marked = pixels >= lowest
        else:
            continue
        directions = _group(dataset, groups, "PlaneOrientation").ImageOrientationPatient
        measures = _group(dataset, groups, "PixelMeasures")
        steps = (
            values.decimal(measures, key) for key in ("SpacingBetweenSlices", "SliceThickness")
        )
        yield MarkedFrame(
            marked,
            np.array(_group(dataset, groups, "PlanePosition").ImagePositionPatient, float),
            np.reshape(directions, (2, 3))[::-1] * np.array(measures.PixelSpacing, float)[:, None],
            next((abs(each) for each in steps if each), None),
        )


def closed_contours(dataset: Dataset, parts: Sequence[int]) -> list[list[NDArray[np.float64]]]:
    """For each numbered region of an RTSTRUCT, the corners of its contours in LPS millimetres."""
    regions = dataset.ROIContourSequence
    return [_closed(each) for each in regions if each.ReferencedROINumber in parts]


def _closed(region: Dataset) -> list[NDArray[np.float64]]:
    return [
        np.reshape(contour.ContourData, (-1, 3)).astype(float)
        for contour in region.get("ContourSequence", [])
        if contour.ContourGeometricType.startswith("CLOSED")
    ]


def _lowest_marked(source: str, dataset: Dataset, parts: Sequence[int]) -> float:
    """Return the value from which a SEG's pixel is marked: half of a fractional one's maximum.

    Some writers store a binary mask as fractions of only 0 and 1. Raises UnreadableError for
    any other segment that would vanish whole.
    """
    if dataset.SegmentationType != "FRACTIONAL":
        return 1
    peaks = _peaks(dataset)
    half = _half(dataset, peaks)
    for number in parts:
        if 0 < peaks.get(number, 0) < half:
            cause = (
                f"its segment {number} reaches only {peaks[number]} of {2 * half:g}, so none of "
            )
            raise UnreadableError(source, f"{cause}it is over one half; save it as a binary SEG")
    return half


def _peaks(dataset: Dataset) -> dict[int, int]:
    peaks: dict[int, int] = {}
    for pixels, groups in _frames(dataset):
        number = _group(dataset, groups, "SegmentIdentification").ReferencedSegmentNumber
        peaks[number] = max(peaks.get(number, 0), int(pixels.max()))
    return peaks


def _half(dataset: Dataset, peaks: dict[int, int]) -> float:
    return 1 if max(peaks.values()) <= 1 else int(dataset.get("MaximumFractionalValue") or 255) / 2


def _frames(dataset: Dataset) -> Iterator[tuple[NDArray[Any], Dataset]]:
    check_codestreams("", dataset)
    is_packed = dataset.BitsAllocated == 1 and not dataset.file_meta.TransferSyntaxUID.is_compressed
    pixels = _unpacked(dataset) if is_packed else iter_pixels(dataset)
    return zip(pixels, dataset.PerFrameFunctionalGroupsSequence, strict=True)


def _unpacked(dataset: Dataset) -> Iterator[NDArray[np.uint8]]:
    """Yield frames of single bits. pydicom 3.0 fails on one that starts within a byte.

    Frames follow each other without a gap (PS3.5 8.1.1), but some writers start each on a byte.
    """
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    count = int(dataset.get("NumberOfFrames") or 1)
    lengths = math.ceil(count * size / 16) * 2, math.ceil(count * math.ceil(size / 8) / 2) * 2
    is_padded = len(packed) != lengths[0] and len(packed) == lengths[1]
    stride = math.ceil(size / 8) * 8 if is_padded else size
    for start in range(0, count * stride, stride):
        bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
        yield bits[start % 8 :][:size].reshape(dataset.Rows, dataset.Columns)


def _segments(
    frames: Iterator[MarkedFrame], to_display: NDArray[np.float64], shape: tuple[int, ...]
) -> DrawnOutline | None:
    """Return the union of a SEG's segments.

    Each frame goes to its own position, since writers often state a wrong step between them.
    """
    mask, cut_off = np.zeros(shape, bool), False
    for frame in frames:
        steps_mm = frame.steps_mm
        placed = apply_affine(to_display, frame.corner_mm + np.argwhere(frame.marked) @ steps_mm)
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


def fill_contours(
    dataset: Dataset, parts: Sequence[int], to_display: NDArray[np.float64], shape: tuple[int, ...]
) -> DrawnOutline | None:
    """Fill an RTSTRUCT's contours, or return None unless each lies in a slice of the grid.

    A pixel is inside when its centre is, and a contour within another is a hole.
    """
    mask, cut_off = np.zeros(shape, bool), False
    for contours in closed_contours(dataset, parts):
        own = np.zeros(shape, bool)
        for points in (apply_affine(to_display, each) for each in contours):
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
            mask[index][tuple(_traced_pixels(points[:, 1:], shape[1:]).T)] = True
        mask |= own
    return DrawnOutline(mask, cut_off)


def _traced_pixels(corners: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Return the pixels whose centres a contour runs through, if it was traced around a mask.

    OpenCV, and so rt-utils, traces a mask's own outermost pixels, around a hole too.
    """
    starts = corners.round().astype(np.int64)
    is_in_view = ((starts >= 0) & (starts < shape)).all()
    if not is_in_view or np.abs(corners - starts).max() > TRACED_TOLERANCE:
        return starts[:0]
    edges = np.roll(starts, -1, axis=0) - starts
    counts = np.maximum(np.gcd(*edges.T), 1)
    along = zip(starts, edges // counts[:, None], counts, strict=True)
    return np.concatenate([start + np.outer(range(count), step) for start, step, count in along])
