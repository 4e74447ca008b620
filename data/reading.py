"""From whatever was uploaded to scans. One bad file never stops the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from data.dicom import header
from data.dicom.series import SeriesKey, read_series, series_key
from data.errors import UnreadableError
from data.files import InputFile, Unpacker, files_under
from data.nifti import NotNiftiError, looks_like_nifti, read_nifti
from data.picture import NotAPictureError, read_picture
from data.scan import Scan

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".heic"),
    *(".dcm", ".ima", ".nii", ".nii.gz", ".zip"),
)
MIXED_PATIENTS = "The upload holds more than one patient."


@dataclass(frozen=True)
class Skipped:
    """Something that came along in a folder or zip and is not an image."""

    source: str
    cause: str

    def __str__(self) -> str:
        return f"{self.source}: skipped, {self.cause}"


Reading = Scan | Skipped | UnreadableError


def read_path(path: Path) -> Iterator[Reading]:
    return read_files(str(path), files_under(path))


def read_one(path: Path) -> Scan:
    """The scan at a path that should hold exactly one."""
    scans = []
    for reading in read_path(path):
        if isinstance(reading, UnreadableError):
            raise reading
        if isinstance(reading, Scan):
            scans.append(reading)
    if len(scans) > 1:
        raise UnreadableError(str(path), f"it holds {len(scans)} series where one is expected")
    return scans[0]


def read_files(name: str, files: Iterable[InputFile]) -> Iterator[Reading]:
    """Scans are decoded one at a time, so memory follows the largest series, not the upload."""
    nothing = True
    for reading in _read(files):
        nothing = nothing and isinstance(reading, Skipped)
        yield reading
    if nothing:
        yield UnreadableError(name, "it holds no picture, DICOM image or NIfTI file")


def _read(files: Iterable[InputFile]) -> Iterator[Reading]:
    series: dict[SeriesKey, list[InputFile]] = defaultdict(list)
    for item in Unpacker().unpack(files):
        if isinstance(item, UnreadableError):
            yield item
            continue
        file, head = item
        try:
            found = _identify(file, head)
        except UnreadableError as error:
            yield error
            continue
        if isinstance(found, SeriesKey):
            series[found].append(file)
        elif isinstance(found, Skipped) and file.chosen:
            yield UnreadableError(found.source, found.cause)
        else:
            yield found

    mixed = len({key.patient for key in series}) > 1
    for members in series.values():
        try:
            for reading in read_series(members):
                if mixed and isinstance(reading, Scan):
                    yield replace(reading, warnings=(*reading.warnings, MIXED_PATIENTS))
                else:
                    yield reading
        except UnreadableError as error:
            yield error


def _identify(file: InputFile, head: bytes) -> Scan | Skipped | SeriesKey:
    """Files are told apart by content, since exports name them at will."""
    if not head:
        raise UnreadableError(file.name, "the file is empty")
    if header.looks_like_dicom(head):
        return _identify_dicom(file)
    try:
        with file.open() as stream:
            return (read_nifti if looks_like_nifti(head) else read_picture)(file.name, stream)
    except (NotAPictureError, NotNiftiError) as error:
        if file.name.lower().endswith(IMAGE_SUFFIXES):
            raise
        return Skipped(file.name, error.cause)


def _identify_dicom(file: InputFile) -> Skipped | SeriesKey:
    with header.damage_named(file.name):
        dataset = header.read_dataset(file, pixels=False)
        kind = header.storage_class(dataset)
        if "Rows" in dataset or "Image" in kind.name or not kind:
            return series_key(dataset, file)
        name = kind.name.removesuffix(" Storage") if kind.keyword else "private object"
        return Skipped(file.name, f"a DICOM file without pixel data ({name})")
