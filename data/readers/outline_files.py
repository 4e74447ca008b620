"""A scan as a file for 3D Slicer or ITK-SNAP, and the outline that comes back, on its grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from numpy.typing import NDArray
from scipy import ndimage

from candidscan.data.errors import UnreadableError
from candidscan.data.geometry import LPS_TO_RAS, Grid
from candidscan.data.nifti_placement import (
    at_slice_depths,
    even_grid,
    squared,
    with_slices_in_place,
)
from candidscan.data.readers import picture
from candidscan.data.readers.dicom import header, outlines, values
from candidscan.data.readers.dicom.own_grid import outline_on_own_grid
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.label_maps import as_labels, label_scan, read_picture_labels
from candidscan.data.readers.masks import GRID_TOLERANCE_VOXELS, nifti_bytes, share_an_sform
from candidscan.data.readers.nifti import nifti_size, read_nifti
from candidscan.data.readers.nrrd_labels import NRRD_MAGIC, read_nrrd_labels
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import Plane

MOST_VOXELS = 64_000_000
"""A file may be finer than its scan, up to this or twice the scan's own count."""
MOST_BEYOND_SHARE = 0.1
THICKER = 1.5
SAMPLED_VOXELS = 1_000_000
FORMATS = "it is no NIfTI, NRRD, DICOM SEG or PNG file"
JOINED = "The file's {} labels were joined into one outline."
RESAMPLED = "The file lay on another grid, and was resampled to the scan's by nearest neighbour."
CUT_OFF = "Part of the outline lay beyond the scan, and was left out."


class EmptyOutlineError(UnreadableError):
    """A label map that is whole, and marks nothing."""


@dataclass(frozen=True, eq=False)
class PlacedOutline:
    mask: NDArray[np.bool_]
    """On the scan's displayed grid."""
    notes: tuple[str, ...]
    """A sentence for each way in which it differs from the file."""
    label_count: int
    """How many labels or segments of the file it joins."""


def nifti_for_editing(scan: Scan, displayed: NDArray[Any]) -> bytes:
    """Return a scan's voxels or its mask as NIfTI, with nothing in the header but the grid.

    The source's own forms are not repeated, since programs differ on those that disagree.
    """
    return nifti_bytes(*with_slices_in_place(replace(scan, nifti_forms=None), displayed))


def read_outline_file(file: InputFile, scan: Scan, segments: Sequence[int] = ()) -> PlacedOutline:
    """Read all labels or segments of a file as one outline, placed by patient coordinates.

    If `segments` are given, a SEG's other ones are left out.
    Raises UnreadableError if it is no label map, marks nothing, or does not lie on the scan.
    """
    most_voxels = max(MOST_VOXELS, 2 * scan.voxels.size)
    labels = _read_label_map(file, most_voxels)
    if labels is None:
        mask, count, notes = _read_dicom(file, scan, segments, most_voxels)
    else:
        count = len(np.unique(labels.voxels[labels.voxels > 0]))
        if count == 0:
            raise EmptyOutlineError(file.name, "it marks nothing")
        mask, notes = _placed(labels, scan)
    if not mask.any():
        raise UnreadableError(file.name, "it marks nothing on this scan's slices")
    if mask.all():
        raise UnreadableError(file.name, "it marks the whole scan; save it with a background of 0")
    return PlacedOutline(mask, (*notes, *([JOINED.format(count)] if count > 1 else [])), count)


def _read_label_map(file: InputFile, most_voxels: int) -> Scan | None:
    """None for a DICOM file."""
    head = file.head()
    with file.open() as stream:
        if head.startswith(NRRD_MAGIC):
            segments = read_nrrd_labels(file.name, stream, most_voxels=most_voxels)
            return as_labels(segments, may_be_cropped=True)
        if size := nifti_size(file.name, stream):
            _check_size(file, size.voxels, most_voxels)
            labels = read_nifti(file.name, stream)
            if labels.volumes > 1:
                cause = f"it holds {labels.volumes} volumes; save it as one label map"
                raise UnreadableError(file.name, cause)
            return as_labels(labels)
        if header.looks_like_dicom(head):
            return None
        if not picture.is_picture(stream):
            raise UnreadableError(file.name, FORMATS)
        return as_labels(read_picture_labels(file.name, stream))


def _check_size(file: InputFile, voxels: int, most_voxels: int) -> None:
    if voxels > most_voxels:
        raise UnreadableError(file.name, f"it holds more than {most_voxels:,} voxels")


def _read_dicom(
    file: InputFile, scan: Scan, segments: Sequence[int], most_voxels: int
) -> tuple[NDArray[np.bool_], int, list[str]]:
    """Return the mask, how many segments it joins, and the notes."""
    with header.damage_named(file.name):
        dataset = header.read_dataset(file, pixels=False)
        if "SegmentSequence" not in dataset and "StructureSetROISequence" not in dataset:
            raise UnreadableError(file.name, "it is a DICOM file, but no SEG")
        counts = (values.whole_number(dataset, n) for n in ("Rows", "Columns", "NumberOfFrames"))
        _check_size(file, math.prod(count or 1 for count in counts), most_voxels)
        dataset = header.read_dataset(file, pixels=True)
        parts = [number for number, encloses in outlines.drawn_parts(dataset).items() if encloses]
        parts = [number for number in parts if number in (segments or parts)]
        if not parts:
            raise EmptyOutlineError(file.name, "it marks nothing")
        step_mm = scan.spacing.between_slices or 1.0
        own = outline_on_own_grid(file.name, dataset, parts, step_mm)
        # Thicker slices can lie on the scan's, and would leave gaps between them.
        if scan.evenly_spaced and own.step_mm < THICKER * step_mm:
            exact = outlines.outline_on_grid(file.name, dataset, parts, scan)
            if exact and not exact.cut_off:
                return exact.mask, len(parts), []
    grid = Grid(own.to_ras_mm, own.mask.shape, Plane.AXIAL, oriented=True)
    mask, notes = _placed(label_scan(file.name, own.mask, grid), scan)
    return mask, len(parts), notes


def _placed(labels: Scan, stored: Scan) -> tuple[NDArray[np.bool_], list[str]]:
    """Return the marked voxels on a scan's displayed grid, and the notes."""
    scan = even_grid(stored)
    marked, shape = labels.to_source(labels.voxels > 0), scan.to_source(scan.voxels).shape
    are_oriented = all(each.grid and each.grid.oriented for each in (scan, labels))
    notes: list[str] = []
    if marked.shape != shape or (are_oriented and not share_an_sform(scan, labels)):
        to_file, is_same_lattice = _way_to_file(labels, scan)
        beyond = _share_beyond(marked, np.linalg.inv(to_file), shape)
        if beyond > MOST_BEYOND_SHARE:
            cause = f"it lies on another grid, with {beyond:.0%} of its outline beyond this scan"
            raise UnreadableError(labels.source, f"{cause}; was it drawn on another one?")
        notes = [RESAMPLED] * (not is_same_lattice) + [CUT_OFF] * (beyond > 0)
        marked = ndimage.affine_transform(
            marked, to_file, output_shape=shape, order=0, mode="grid-constant"
        )
    displayed = scan.grid.to_display(marked) if scan.grid else np.ascontiguousarray(marked.T)
    return at_slice_depths(stored, displayed), notes


def _way_to_file(labels: Scan, scan: Scan) -> tuple[NDArray[np.float64], bool]:
    """Return the matrix from the scan's source indices to the file's, and if their voxels agree.

    ITK stacks the slices of a tilted series along their normal, and takes the axes of an
    unoriented file for LPS. A file that it cropped is still on that lattice.
    """
    own, grid, shape = labels.grid, scan.grid, scan.to_source(scan.voxels).shape
    if grid and grid.oriented:
        frames = [grid.source_to_ras_mm, squared(grid.source_to_ras_mm)]
    else:
        sizes_mm = voxel_sizes(grid.source_to_ras_mm) if grid else np.ones(3)
        frames = [LPS_TO_RAS @ np.diag([*sizes_mm, 1])]
    if own and own.oriented:
        ways = [np.linalg.inv(own.source_to_ras_mm) @ frame for frame in frames]
        for way in ways:
            if _keeps_voxels(way, shape):
                return way, True
        if grid and grid.oriented:
            return ways[0], False
    sizes = (" × ".join(map(str, each)) for each in (labels.to_source(labels.voxels).shape, shape))
    cause = "it lies on another grid: it is {}, the scan is {}, and one of them states no position"
    raise UnreadableError(labels.source, cause.format(*sizes))


def _keeps_voxels(way: NDArray[np.float64], shape: tuple[int, ...]) -> bool:
    """Whether a matrix only crops, flips or swaps the axes of a grid of this shape."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(shape) - 1)
    offset = np.abs(apply_affine(way, corners) - apply_affine(way.round(), corners)).max()
    steps = np.abs(way.round()[:3, :3]).sum(axis=0)[np.array(shape) > 1]
    return bool(offset <= GRID_TOLERANCE_VOXELS and (steps == 1).all())


def _share_beyond(
    marked: NDArray[np.bool_], to_scan: NDArray[np.floating], shape: tuple[int, ...]
) -> float:
    step = math.ceil((np.count_nonzero(marked) / SAMPLED_VOXELS) ** (1 / 3))
    voxels = apply_affine(to_scan, np.argwhere(marked[::step, ::step, ::step]) * step).round()
    return float(((voxels < 0) | (voxels >= shape)).any(axis=1).sum() / max(len(voxels), 1))
