"""The files of one DICOM series, stacked into volumes by position."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from pydicom import Dataset

from data.dicom import header
from data.dicom.frames import Frame, Placement, read_frames
from data.dicom.tiles import untile
from data.errors import UnreadableError
from data.files import InputFile
from data.geometry import Grid, Spacing
from data.limits import check_size
from data.scan import Intensities, Scan
from data.vocabulary import FileKind, Sequence

SAME_POSITION_MM = 0.05
SAME_DIRECTION = 0.002
EVEN_GAP_SHARE = 0.1
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class SeriesKey:
    patient: str
    study: str
    series: str


def series_key(dataset: Dataset, file: InputFile) -> SeriesKey:
    return SeriesKey(
        str(dataset.get("PatientID", "")),
        str(dataset.get("StudyInstanceUID", "")),
        str(dataset.get("SeriesInstanceUID") or file.name),
    )


def read_series(files: list[InputFile]) -> Iterator[Scan | UnreadableError]:
    """One scan for each orientation, size and contrast in the series. A bad file is left out."""
    source = _shared_name(files)
    stacks: list[list[Frame]] = []
    seen: set[int] = set()
    described: Scan | None = None
    voxels = unread = 0
    for file in files:
        try:
            with header.damage_named(file.name):
                dataset = header.read_dataset(file, pixels=True)
                sheets = list(read_frames(file.name, dataset))
                frames = [tile for sheet in sheets for tile in untile(file.name, dataset, sheet)]
                described = described or _describe(source, dataset)
                inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
        except UnreadableError as error:
            unread += 1
            yield error
            continue
        identity = _identity(frames[0])
        if identity in seen:
            continue
        seen.add(identity)
        voxels += sum(frame.values.size for frame in frames)
        check_size(source, rows=1, cols=1, images=voxels)
        for frame in frames:
            _add_to_stack(stacks, frame)
    if described is None:
        return
    if unread:
        warning = f"{unread} of this series' {len(files)} files could not be read."
        described = replace(described, warnings=(warning,))
    for stack in stacks:
        scan = _stack(described, stack)
        yield replace(scan, voxels=scan.voxels.max() - scan.voxels) if inverted else scan


def _identity(frame: Frame) -> int:
    """Equal for copies of one image. UIDs cannot tell: converters change them, or repeat one."""
    position = frame.placement.position.tobytes() if frame.placement else None
    return hash((frame.number, frame.contrast, position, frame.values.tobytes()))


def _shared_name(files: list[InputFile]) -> str:
    """The folder or zip that holds all the files, or else the first file."""
    shared = os.path.commonprefix([PurePath(file.name).parts for file in files])  # noqa: RUF071
    return str(PurePath(*shared)) if shared else files[0].name


def _describe(source: str, dataset: Dataset) -> Scan:
    """A scan with the header's facts and no voxels yet."""
    return Scan(
        source=source,
        kind=FileKind.DICOM,
        voxels=np.empty((0, 0, 0), np.float32),
        intensities=Intensities(0, 0, 0),
        modality=str(dataset.get("Modality") or "") or None,
        description=str(dataset.get("SeriesDescription") or ""),
        stated_sequence=header.stated_sequence(dataset),
        age_years=header.age_years(dataset),
    )


def _add_to_stack(stacks: list[list[Frame]], frame: Frame) -> None:
    for stack in stacks:
        if _belong_together(stack[0], frame):
            stack.append(frame)
            return
    stacks.append([frame])


def _belong_together(a: Frame, b: Frame) -> bool:
    if a.values.shape != b.values.shape or a.contrast != b.contrast:
        return False
    if a.placement is None or b.placement is None:
        return a.placement is b.placement and a.spacing_mm == b.spacing_mm
    first, second = (
        np.r_[place.along_row, place.down_column, spacing]
        for place, spacing in ((a.placement, a.spacing_mm), (b.placement, b.spacing_mm))
    )
    return bool(np.abs(first - second).max() < SAME_DIRECTION)


def _stack(described: Scan, frames: list[Frame]) -> Scan:
    frames = sorted(frames, key=lambda frame: frame.number or 0)
    first = frames[0]
    scan = replace(
        described,
        intensities=first.colour or Intensities.of(*(frame.values for frame in frames)),
        colour_share=first.colour_share,
        stated_sequence=Sequence.OTHER if "PHASE" in first.contrast else described.stated_sequence,
    )
    if first.placement and first.spacing_mm:
        return _stack_by_position(scan, frames, first.placement, first.spacing_mm)
    order = ("The images state no position, so they are ordered by number.",)
    return replace(
        scan,
        voxels=np.stack([frame.values for frame in frames]),
        spacing=Spacing(*(first.spacing_mm or (None, None))),
        image_numbers=tuple(frame.number for frame in frames),
        warnings=scan.warnings + (order if len(frames) > 1 else ()),
    )


def _stack_by_position(
    scan: Scan, frames: list[Frame], plane: Placement, spacing_mm: tuple[float, float]
) -> Scan:
    positions = np.array([frame.placement.position for frame in frames if frame.placement])
    depths = positions @ plane.normal
    order = np.argsort(depths, kind="stable")
    repeats = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1)
    chosen = [int(indices.min()) for indices in repeats]
    counts = {len(indices) for indices in repeats}
    gaps = np.diff(depths[chosen])
    gap_mm = float(np.median(gaps)) if gaps.size else None
    even = gap_mm is None or bool(np.abs(gaps - gap_mm).max() <= EVEN_GAP_SHARE * gap_mm)

    warnings = list(scan.warnings)
    if len(counts) > 1:
        warnings.append("Some positions hold more images than others; the first of each is used.")
    elif max(counts) > 1:
        warnings.append(f"The first of {max(counts)} volumes is used.")
    if not even:
        warnings.append(
            f"Slices are missing or unevenly spaced (gaps of {gaps.min():.1f} to "
            f"{gaps.max():.1f} mm), so no volume is given."
        )

    affine = np.eye(4)
    affine[:3, 0] = plane.along_row * spacing_mm[1]
    affine[:3, 1] = plane.down_column * spacing_mm[0]
    affine[:3, 2] = np.diff(positions[chosen], axis=0).mean(axis=0) if gaps.size else plane.normal
    affine[:3, 3] = positions[chosen[0]]
    source = np.stack([frames[index].values for index in chosen]).T
    grid = Grid.sliced_along(2, LPS_TO_RAS @ affine, source.shape)
    _, row_axis, col_axis = grid.source_axes
    numbers = grid.to_display(np.array([[[frames[index].number for index in chosen]]], object))
    return replace(
        scan,
        voxels=grid.to_display(source),
        grid=grid,
        spacing=Spacing(spacing_mm[::-1][row_axis], spacing_mm[::-1][col_axis], gap_mm),
        volumes=min(counts),
        image_numbers=tuple(numbers.ravel()),
        evenly_spaced=even,
        warnings=tuple(warnings),
    )
