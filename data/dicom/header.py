"""What a DICOM header says about its series."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pydicom
from pydicom import Dataset
from pydicom.uid import UID, ImplicitVRLittleEndian

from data.errors import UnreadableError
from data.files import InputFile
from data.vocabulary import Sequence

# Without the preamble, a file starts with the file meta group or the identifying group.
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
SECONDARY_CAPTURE_CLASSES = "1.2.840.10008.5.1.4.1.1.7"
YEARS_PER_AGE_UNIT = {"D": 1 / 365, "W": 1 / 52, "M": 1 / 12, "Y": 1.0}

DIFFUSION_WORDS = r"\b([ei]?so)?([ed]?dwi|dti|diff|diffusion|[ed]?adc|tracew)\d*\b"
OTHER_WORDS = (
    r"\b(r?s?fmri|bold|swi|swan|tof|mra|angio|perf|perfusion|asl|localizer|scout|survey)\b"
)
T1_WORDS = r"t1|mprage|spgr|bravo"
CONTRAST_WORDS = r"(?<![a-z])(post|gad|gado|gd|ce|km)(?![a-z])|\+ ?c\b|\bc\+|t1c\b"


def looks_like_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM" or (head[:2] in FIRST_GROUPS and head[3:4] == b"\x00")


@contextmanager
def damage_named(source: str) -> Iterator[None]:
    """pydicom parses lazily, and a damaged value can raise nearly any exception at any access."""
    try:
        yield
    except UnreadableError:
        raise
    except Exception as error:
        raise UnreadableError(source, "the DICOM file is cut short or damaged") from error


def read_dataset(file: InputFile, *, pixels: bool) -> Dataset:
    with file.open() as stream:
        dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # the default, PS3.5 10.1
    return dataset


def storage_class(dataset: Dataset) -> UID:
    return UID(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")


def is_secondary_capture(dataset: Dataset) -> bool:
    return f"{storage_class(dataset)}.".startswith(f"{SECONDARY_CAPTURE_CLASSES}.")


def image_type(dataset: Dataset) -> list[str]:
    value = dataset.get("ImageType") or []
    return [value] if isinstance(value, str) else list(value)


def age_years(dataset: Dataset) -> float | None:
    """Patient's Age (PS3.5 6.2, AS). Zero is what anonymizers write, so it counts as unknown."""
    match = re.fullmatch(r"(\d+)([DWMY])", str(dataset.get("PatientAge", "")).strip().upper())
    return (int(match[1]) * YEARS_PER_AGE_UNIT[match[2]] or None) if match else None


def stated_sequence(dataset: Dataset) -> Sequence | None:
    """The sequence where the header leaves no doubt. The rest is left to the pixels.

    A name such as "T1 axial" does not rule out contrast, so it settles nothing.
    """
    name = re.sub(r"[_\-/.]", " ", str(dataset.get("SeriesDescription", ""))).lower()
    if {"DIFFUSION", "ADC"} & set(image_type(dataset)) or re.search(DIFFUSION_WORDS, name):
        return Sequence.DWI
    if re.search(T1_WORDS, name):
        if re.search(r"(?<![a-z])pre(?![a-z])|pre ?(contrast|gad)|non ?c|\bw o\b", name):
            return Sequence.T1
        return Sequence.T1C if re.search(CONTRAST_WORDS, name) else None
    if re.search(r"flair|dark ?fluid", name):
        return Sequence.FLAIR
    if re.search(OTHER_WORDS, name) or "EP" in (dataset.get("ScanningSequence") or ""):
        return Sequence.OTHER
    return None
