"""From whatever was uploaded to scans. One bad file never stops the others."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import DecodedSize, check_series, check_upload
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.grouping import (
    ImageHeader,
    SeriesFiles,
    group_series,
    shared_name,
)
from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.readers.dicom.series import read_series
from candidscan.data.readers.file_names import named_sequence, named_subjects
from candidscan.data.readers.files import InputFile, Unpacker, files_under
from candidscan.data.readers.nifti import nifti_size, read_nifti
from candidscan.data.readers.picture import is_smaller_than, picture_size, read_picture
from candidscan.data.scan import Scan
from candidscan.data.vocabulary import FileKind

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".heic"),
    *(".dcm", ".ima", ".nii", ".nii.gz", ".zip"),
)
MIXED_PATIENTS = "The upload holds more than one patient; each is kept apart."
MIXED_STUDIES = "The upload holds more than one study; each is kept apart."
NO_IMAGE = "it holds no picture, DICOM image or NIfTI file"

ICON_PX = 128
# Where an export keeps its viewer's artwork and its web previews (IHE PDI).
VIEWER_FOLDER = re.compile(r"ihe_pdi|.*viewer.*|weasis.*|.+\.app|resources|icons?|skins?|html?")


@dataclass(frozen=True)
class Skipped:
    """Something that came along in a folder or zip and is not an image."""

    source: str
    cause: str

    def __str__(self) -> str:
        return f"{self.source}: skipped, {self.cause}"


Reading = Scan | Skipped | UnreadableError


@dataclass(frozen=True)
class Part:
    """Files that are read together: one picture, one NIfTI file or one DICOM series."""

    kind: FileKind
    files: list[InputFile]
    warnings: tuple[str, ...] = ()
    size: DecodedSize = field(default_factory=DecodedSize)
    subject: str = ""

    def read(self) -> Iterator[Scan | UnreadableError]:
        """Decode the part's scans. Errors are yielded, never raised."""
        try:
            for reading in self._decode():
                if isinstance(reading, Scan):
                    yield replace(reading, warnings=reading.warnings + self.warnings)
                else:
                    yield reading
        except UnreadableError as error:
            yield error

    def _decode(self) -> Iterable[Scan | UnreadableError]:
        if self.kind is FileKind.DICOM:
            return read_series(self.files)
        read = read_nifti if self.kind is FileKind.NIFTI else read_picture
        with self.files[0].open() as stream:
            scan = read(self.files[0].name, stream)
        named = named_sequence(scan.source) if self.kind is FileKind.NIFTI else None
        return [replace(scan, named_sequence=named, subject=self.subject)]


Found = Part | Skipped | UnreadableError


@dataclass(frozen=True)
class SurveyedUpload:
    """An upload whose headers have been read, and which is within a site's limits."""

    name: str
    found: list[Found]
    size: DecodedSize

    def read(self) -> Iterator[Reading]:
        """Yield the upload's scans, errors and skipped files, as `read_files` does.

        Raises UnreadableError if multi-frame files turn out to hold too many series.
        """
        series = 0
        for reading in _read(self.name, self.found):
            series += isinstance(reading, Scan)
            check_upload(self.name, DecodedSize(series))
            yield reading
            del reading  # or two scans would be in memory while the next is decoded


def read_path(path: Path) -> Iterator[Reading]:
    """As `read_files`, for a file, a zip or a folder."""
    return read_files(str(path), files_under(path))


def read_one(path: Path) -> Scan:
    """The scan at a path. Raises UnreadableError unless it holds exactly one, all readable.

    Its name is no evidence of its sequence, since a data set's names give the truth away.
    """
    scans = []
    for reading in read_path(path):
        if isinstance(reading, UnreadableError):
            raise reading
        if isinstance(reading, Scan):
            scans.append(reading)
    if len(scans) > 1:
        raise UnreadableError(str(path), f"it holds {len(scans)} series where one is expected")
    return replace(scans[0], named_sequence=None)


def read_files(name: str, files: Iterable[InputFile]) -> Iterator[Reading]:
    """Yield each scan, error and skipped file of an upload.

    Scans are decoded one at a time, so memory follows the largest series, not the upload.
    """
    yield from _read(name, survey(files))


def _read(name: str, found: list[Found]) -> Iterator[Reading]:
    for each in found:
        yield from each.read() if isinstance(each, Part) else [each]
    if all(isinstance(each, Skipped) for each in found):
        yield UnreadableError(name, NO_IMAGE)


def survey_upload(
    name: str,
    files: Iterable[InputFile],
    on_file: Callable[[], None] = lambda: None,
    *,
    one_study: bool = False,
) -> SurveyedUpload:
    """`survey` for a site. What `on_file` raises passes through.

    Raises UnreadableError as soon as the headers pass a limit on series, images or voxels.
    """

    def so_far(size: DecodedSize) -> None:
        on_file()
        check_upload(name, size)

    found = survey(files, so_far, one_study=one_study)
    size = sum((each.size for each in found if isinstance(each, Part)), DecodedSize())
    check_upload(name, size)
    return SurveyedUpload(name, found, size)


def survey(
    files: Iterable[InputFile],
    so_far: Callable[[DecodedSize], None] = lambda _: None,
    *,
    one_study: bool = False,
) -> list[Found]:
    """Sort an upload's files into parts by their headers, without decoding any pixels.

    After each file, `so_far` is told the least that the upload will decode to. With `one_study`,
    the DICOM files are known to be of one study, however they spell the patient's name.
    """
    items = list(Unpacker().unpack(files))
    identified: dict[int, Found | ImageHeader] = {}
    size, dicom_folders = DecodedSize(), set[PurePath]()
    acquisitions: set[Hashable] = set()
    # DICOM files come first, since they decide which pictures are only their companions.
    for index, item in sorted(enumerate(items), key=lambda pair: not _is_dicom(pair[1])):
        each = item if isinstance(item, UnreadableError) else _identified(*item)
        if isinstance(each, ImageHeader):
            dicom_folders.add(PurePath(each.file.name).parent)
            each = replace(each, study=StudyKey((), "")) if one_study else each
            acquisition = (each.study, each.acquisition)
            size += replace(each.size, series=int(acquisition not in acquisitions))
            acquisitions.add(acquisition)
        elif isinstance(each, Part):
            if dicom_folders and (why := _why_no_scan(each.files[0], each.kind, dicom_folders)):
                each = Skipped(each.files[0].name, why)
            else:
                size += each.size
        identified[index] = each
        so_far(size)

    in_order = [identified[index] for index in range(len(items))]
    images = [each for each in in_order if isinstance(each, ImageHeader)]
    studies = {image.study for image in images}
    mixed = MIXED_PATIENTS if len({study.patient for study in studies}) > 1 else MIXED_STUDIES
    warnings = (mixed,) if len(studies) > 1 else ()
    others = [each for each in in_order if not isinstance(each, ImageHeader)]
    subjects = _subjects(each for each in others if isinstance(each, Part))
    named = [
        replace(e, subject=subjects.get(e.files[0].name, "")) if isinstance(e, Part) else e
        for e in others
    ]
    return named + [_series_part(series, warnings) for series in group_series(images)]


def _subjects(parts: Iterable[Part]) -> dict[str, str]:
    """Return by the name of each NIfTI file whose it is, as the names in its folder tell."""
    folders = defaultdict(list)
    for name in (part.files[0].name for part in parts if part.kind is FileKind.NIFTI):
        folders[Path(name).absolute().parent].append(name)
    return {name: own for each in folders.values() for name, own in named_subjects(each).items()}


def _is_dicom(item: tuple[InputFile, bytes] | UnreadableError) -> bool:
    return isinstance(item, tuple) and header.looks_like_dicom(item[1])


def _series_part(series: SeriesFiles, warnings: tuple[str, ...]) -> Part | UnreadableError:
    size = series.size
    try:
        check_series(shared_name(series.files), size)
    except UnreadableError as error:
        return error
    return Part(FileKind.DICOM, series.files, series.warnings + warnings, size)


def _identified(file: InputFile, head: bytes) -> Found | ImageHeader:
    try:
        found = _identify(file, head)
    except UnreadableError as error:
        return error
    return (
        UnreadableError(file.name, found.cause)
        if isinstance(found, Skipped) and file.chosen
        else found
    )


def _identify(file: InputFile, head: bytes) -> Part | Skipped | ImageHeader:
    """Tell what a file is by its content, since exports name files at will."""
    if not head:
        cause = "the file is empty"
    elif header.looks_like_dicom(head):
        return _identify_dicom(file)
    else:
        with file.open() as stream:
            if size := nifti_size(file.name, stream):
                return Part(FileKind.NIFTI, [file], size=size)
            if size := picture_size(file.name, stream):
                return Part(FileKind.PICTURE, [file], size=size)
        cause = "not a picture, DICOM or NIfTI file"
    # An extensionless file in an export is most likely a slice, so its loss must not pass quietly.
    if file.name.lower().endswith(IMAGE_SUFFIXES) or not (head or PurePath(file.name).suffix):
        raise UnreadableError(file.name, cause)
    return Skipped(file.name, cause)


def _identify_dicom(file: InputFile) -> Skipped | ImageHeader:
    with header.damage_named(file.name):
        dataset = header.read_dataset(file, pixels=False)
        kind = header.storage_class(dataset)
        has_image = "Rows" in dataset and "Spectroscopy" not in kind.name
        if has_image or "Image" in kind.name or not kind:
            return ImageHeader.of(file, dataset)
        name = kind.name.removesuffix(" Storage") if kind.keyword else "private object"
        return Skipped(file.name, f"a DICOM file without pixel data ({name})")


def by_study(parts: Iterable[Part]) -> list[list[Part]]:
    """Group parts into studies: DICOM by patient and study, NIfTI by folder and subject.

    Each picture is alone.
    """
    parts = list(parts)
    subjects, studies = _subjects(parts), defaultdict(list)
    for part in parts:
        studies[_key(part), subjects.get(part.files[0].name)].append(part)
    return list(studies.values())


def _key(part: Part) -> Hashable:
    file = part.files[0]
    if part.kind is FileKind.DICOM:
        with header.damage_named(file.name):
            return StudyKey.of(header.read_dataset(file, pixels=False))
    return Path(file.name).absolute().parent if part.kind is FileKind.NIFTI else id(part)


def _why_no_scan(file: InputFile, kind: FileKind, dicom_folders: set[PurePath]) -> str | None:
    """Return why a file that came along with DICOM is no scan, or None if it should be read."""
    if file.chosen:
        return None
    folder = PurePath(file.name).parent
    if kind is FileKind.NIFTI:
        converted = "NIfTI among DICOM files is taken for a conversion of them; send it alone"
        return converted if folder in dicom_folders else None
    around_dicom = {parent for each in dicom_folders for parent in (each, *each.parents)}
    own_folders = (each.name for each in (folder, *folder.parents) if each not in around_dicom)
    in_viewer = any(VIEWER_FOLDER.fullmatch(name.lower()) for name in own_folders)
    with file.open() as stream:
        if in_viewer or is_smaller_than(stream, ICON_PX):
            return "part of the export's viewer program or web pages"
    return None
