"""Whose images a series holds. This names people, so it lives in memory and is never stored."""

from dataclasses import dataclass
from typing import Self

from pydicom import Dataset

# What a PACS files an object by: the Patient and General Study modules (PS3.3 C.7.1.1, C.7.2.1).
FILING_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
SERIES_KEYWORDS = ("SeriesInstanceUID", "FrameOfReferenceUID", "LossyImageCompression")
OPTIONAL_KEYWORDS = ("IssuerOfPatientID", "StudyDescription", *SERIES_KEYWORDS)


@dataclass(frozen=True, repr=False)
class StudyKey:
    patient: tuple[str, ...]
    """Anonymizers blank the ID or give everyone the same, so name and birth date count too."""
    study_uid: str

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        person = (dataset.get(key) for key in ("PatientID", "PatientName", "PatientBirthDate"))
        words = tuple(str(word or "").casefold().strip("^ ") for word in person)
        return cls(words, str(dataset.get("StudyInstanceUID", "")))


@dataclass(frozen=True, repr=False)
class SourceImage:
    class_uid: str
    instance_uid: str
    frame_number: int | None
    """From 1, in a multi-frame file."""
    is_tile: bool = False
    series_uid: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Origin:
    study: StudyKey
    tags: Dataset
    images: tuple[SourceImage, ...] = ()
    """In the order of the source's slices, like `positions_lps_mm`."""
    positions_lps_mm: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        tags = Dataset()
        for keyword in (*FILING_KEYWORDS, *OPTIONAL_KEYWORDS):
            if dataset.get(keyword):
                tags.add(dataset[keyword])
            elif keyword in FILING_KEYWORDS:
                setattr(tags, keyword, None)
        return cls(StudyKey.of(dataset), tags)

    @property
    def frame_of_reference(self) -> str:
        return str(self.tags.get("FrameOfReferenceUID", ""))
