"""The files of one DICOM series, sorted into stacks that can each be one volume."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import MAX_STACKS, DecodedSize, check_series
from candidscan.data.readers.dicom import header, naming
from candidscan.data.readers.dicom.counts import FileCounts, missing_images
from candidscan.data.readers.dicom.frames import DicomFrame, read_frames
from candidscan.data.readers.dicom.grouping import shared_name
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.readers.dicom.stack import stack_frames
from candidscan.data.readers.dicom.tiles import untile
from candidscan.data.readers.dicom.values import text, whole_number
from candidscan.data.readers.files import InputFile
from candidscan.data.scan import Intensities, Scan
from candidscan.data.vocabulary import FileKind, Purpose, Sequence

SAME_DIRECTION = 0.002
MOST_LOCALIZER_SLICES = 9
UNREAD = "Some of the series' images could not be read."


def read_series(files: list[InputFile]) -> Iterator[Scan | UnreadableError]:
    """One scan for each orientation, size and contrast in the series. A bad file is left out."""
    source = shared_name(files)
    stacks: list[list[DicomFrame]] = []
    described: list[Scan] = []
    seen: set[int] = set()
    counts: list[FileCounts] = []
    size, unread = DecodedSize(), 0
    for file in files:
        try:
            description, frames, count = _read_file(source, file)
        except UnreadableError as error:
            unread += 1
            yield error
            continue
        identity = _identity(frames)
        if identity in seen:
            continue
        counts.append(count)
        seen.add(identity)
        size += DecodedSize(images=len(frames), voxels=sum(each.values.size for each in frames))
        check_series(source, size)
        _add_to_stacks(source, stacks, frames)
        described += [description] * (len(stacks) - len(described))

    warnings = (f"{unread} of this series' {len(files)} files could not be read.",)
    missing = (UNREAD,) if unread else tuple(missing_images(counts))
    several_planes = len({_direction(stack[0]) for stack in stacks} - {None}) > 1
    for description, stack in zip(described, stacks, strict=True):
        for frames in [[frame] for frame in stack] if _are_re_encodings(stack) else [stack]:
            warned = replace(description, warnings=warnings if unread else (), missing=missing)
            yield _finish(warned, frames, several_planes=several_planes)


def _read_file(source: str, file: InputFile) -> tuple[Scan, list[DicomFrame], FileCounts]:
    """Read one file's facts and frames.

    The dataset, with its copy of the pixels, is freed when this returns.
    """
    with header.damage_named(file.name):
        dataset = header.read_dataset(file, pixels=True)
        sheets = list(read_frames(file.name, dataset))
        frames = [tile for sheet in sheets for tile in untile(file.name, dataset, sheet)]
        counts = FileCounts.of(dataset, len(frames), is_placed=frames[0].placement is not None)
        return _describe(source, dataset), frames, counts


def _identity(frames: list[DicomFrame]) -> int:
    """Return a hash that is equal for copies of one file.

    UIDs cannot tell: converters change them, or repeat one.
    """
    first, middle = frames[0], frames[len(frames) // 2]
    place = first.placement and (*first.placement.position, *first.placement.normal)
    return hash((first.number, first.contrast, place, middle.values.astype(np.float32).tobytes()))


def _describe(source: str, dataset: Dataset) -> Scan:
    """A scan with the header's facts and no voxels yet."""
    return Scan(
        source=source,
        kind=FileKind.DICOM,
        voxels=np.empty((0, 0, 0), np.float32),
        intensities=Intensities(0, 0, 0),
        modality=naming.modality(dataset),
        vendor=naming.vendor(dataset),
        description=text(dataset, "SeriesDescription"),
        series_number=whole_number(dataset, "SeriesNumber"),
        purpose=naming.purpose(dataset),
        stated_sequence=naming.stated_sequence(dataset),
        contrast=naming.contrast_clues(dataset),
        age_years=header.age_years(dataset),
        origin=Origin.of(dataset),
    )


def _add_to_stacks(source: str, stacks: list[list[DicomFrame]], frames: list[DicomFrame]) -> None:
    """Move each frame to its stack. This empties `frames`, so that only the stacks hold them."""
    for frame in frames:
        stack = next((each for each in stacks if _belong_together(each[0], frame)), None)
        if stack is not None:
            stack.append(frame)
        elif len(stacks) < MAX_STACKS:
            stacks.append([frame])
        else:
            cause = f"a series with more than {MAX_STACKS} orientations, sizes or echoes"
            raise UnreadableError(source, cause)
    frames.clear()


def _belong_together(a: DicomFrame, b: DicomFrame) -> bool:
    if (a.values.shape, a.contrast, a.inverted) != (b.values.shape, b.contrast, b.inverted):
        return False
    if a.placement is None or b.placement is None:
        return a.placement is b.placement and a.spacing_mm == b.spacing_mm
    if (a.spacing_mm is None) != (b.spacing_mm is None):
        return False
    first, second = (
        np.concatenate([place.along_row, place.down_column, spacing or ()])
        for place, spacing in ((a.placement, a.spacing_mm), (b.placement, b.spacing_mm))
    )
    return bool(np.abs(first - second).max() < SAME_DIRECTION)


def _direction(frame: DicomFrame) -> int | None:
    return int(np.abs(frame.placement.normal).argmax()) if frame.placement else None


def _are_re_encodings(stack: list[DicomFrame]) -> bool:
    """Whether the stack is one image that an archive compressed in several ways.

    Such a stack is not a series in time.
    """
    places = {frame.placement and frame.placement.position.tobytes() for frame in stack}
    in_one_place = len(places) == 1 and None not in places
    return in_one_place and len({frame.encoding for frame in stack}) == len(stack)


def _finish(described: Scan, frames: list[DicomFrame], *, several_planes: bool) -> Scan:
    scan, first = stack_frames(described, frames), frames[0]
    frames.clear()  # they would take as much memory again while the scan is analysed
    if first.inverted:
        scan = replace(scan, voxels=np.subtract(scan.voxels.max(), scan.voxels, dtype=np.float32))
    if "PHASE" in first.contrast:
        return replace(scan, purpose=Purpose.DERIVED, stated_sequence=Sequence.OTHER)
    few = several_planes and len(scan.voxels) <= MOST_LOCALIZER_SLICES
    is_named = scan.stated_sequence or scan.contrast.by_name is not None
    if few and scan.purpose is Purpose.DIAGNOSTIC and not is_named:
        return replace(scan, purpose=Purpose.LOCALIZER)
    return scan
