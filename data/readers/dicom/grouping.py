"""DICOM files sorted into series by their headers alone."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from pydicom import Dataset

from candidscan.data.limits import DecodedSize
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.readers.dicom.values import decimals, text
from candidscan.data.readers.files import InputFile

ACQUISITION_KEYWORDS = (
    *("FrameOfReferenceUID", "Modality", "SeriesDescription", "RepetitionTime"),
    "ContrastBolusAgent",
)
# Two lone images with numbers of their own may well be two series.
FEWEST_SLICES_NUMBERED_APART = 3
JOINED = "Each of these images has a SeriesInstanceUID of its own; they were read as one series."


@dataclass(frozen=True, repr=False)
class ImageHeader:
    """What sorting needs to know of one file."""

    file: InputFile
    size: DecodedSize
    study: StudyKey
    series_uid: str
    series_number: str
    acquisition: Hashable
    """Equal for images that could be slices of one volume."""
    stack: Hashable
    position: str

    @classmethod
    def of(cls, file: InputFile, dataset: Dataset) -> Self:
        """Keep what grouping needs from a file's header.

        Raises UnreadableError for a file that is past a limit.
        """
        cosines = decimals(dataset, "ImageOrientationPatient", 6)
        direction = None if cosines is None else tuple(cosines.clip(-1, 1).round(2).tolist())
        layout = (direction, text(dataset, "Rows"), text(dataset, "Columns"))
        study = StudyKey.of(dataset)
        return cls(
            file,
            header.decoded_size(file.name, dataset),
            study,
            text(dataset, "SeriesInstanceUID") or file.name,
            text(dataset, "SeriesNumber"),
            (layout, *(text(dataset, keyword) for keyword in ACQUISITION_KEYWORDS)),
            (layout, text(dataset, "EchoNumbers")),
            text(dataset, "ImagePositionPatient"),
        )


@dataclass(frozen=True, repr=False)
class SeriesFiles:
    images: list[ImageHeader]
    warnings: tuple[str, ...] = ()

    @property
    def files(self) -> list[InputFile]:
        return [image.file for image in self.images]

    @property
    def size(self) -> DecodedSize:
        whole = sum((image.size for image in self.images), DecodedSize())
        stacks = len({image.stack for image in self.images})
        return replace(whole, series=stacks, largest_voxels=whole.voxels)


def group_series(images: Iterable[ImageHeader]) -> list[SeriesFiles]:
    """Group images by patient, study and series UID, in the order of each series' first file.

    Some scanners and anonymizers give every slice a series UID of its own. Lone slices that were
    acquired alike at different positions are therefore joined, with a warning.
    """
    by_uid = defaultdict(list)
    for image in images:
        by_uid[image.study, image.series_uid].append(image)
    series = {key: SeriesFiles(members) for key, members in by_uid.items()}
    for by_number, fewest in ((True, 2), (False, FEWEST_SLICES_NUMBERED_APART)):
        for slices in list(_alike_lone_slices(series.values(), by_number=by_number)):
            if len({image.position for image in slices}) >= fewest:
                series[slices[0].study, slices[0].series_uid] = SeriesFiles(slices, (JOINED,))
                for image in slices[1:]:
                    del series[image.study, image.series_uid]
    return list(series.values())


def _alike_lone_slices(
    series: Iterable[SeriesFiles], *, by_number: bool
) -> Iterator[list[ImageHeader]]:
    alike = defaultdict(list)
    for image, *others in (each.images for each in series):
        if not others and image.position and image.size.images == 1:
            alike[image.study, image.acquisition, by_number and image.series_number].append(image)
    yield from alike.values()


def shared_name(files: list[InputFile]) -> str:
    """The folder or zip that holds all the files, or else the first file."""
    shared = os.path.commonprefix([PurePath(file.name).parts for file in files])  # noqa: RUF071
    return str(PurePath(*shared)) if shared else files[0].name
