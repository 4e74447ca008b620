"""What a DICOM header says about its series."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.uid import UID, ImplicitVRLittleEndian
from pydicom.values import convert_SQ

from candidscan.data.errors import UnreadableError
from candidscan.data.limits import DecodedSize, check_size
from candidscan.data.readers.dicom.deflated import read_if_deflated
from candidscan.data.readers.dicom.values import calendar_date, decimal, text, whole_number
from candidscan.data.readers.files import InputFile

# Without the preamble, a file starts with the file meta group or the identifying group.
FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
SECONDARY_CAPTURE_CLASSES = "1.2.840.10008.5.1.4.1.1.7"
YEARS_PER_AGE_UNIT = {"D": 1 / 365, "W": 1 / 52, "M": 1 / 12, "Y": 1.0}
PALETTE_VOXEL_BYTES = 6
UNDEFINED_LENGTH = 0xFFFFFFFF
UIH_SLICE_SEQUENCE = (0x0065, 0x1051)


def looks_like_dicom(head: bytes) -> bool:
    """Whether a file's first 132 bytes look like DICOM."""
    return head[128:132] == b"DICM" or (head[:2] in FIRST_GROUPS and head[3:4] == b"\x00")


@contextmanager
def damage_named(source: str) -> Iterator[None]:
    """Turn an error from reading a file into an UnreadableError that names it.

    pydicom parses lazily, and a damaged value can raise nearly any exception at any access.
    """
    try:
        yield
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableError(source, "the DICOM file is cut short or damaged") from error


def read_dataset(file: InputFile, *, pixels: bool) -> Dataset:
    """Read a DICOM file, with or without a preamble. Call it within `damage_named`."""
    with file.open() as stream:
        deflated = read_if_deflated(file.name, stream, pixels=pixels)
        if deflated is not None:
            return deflated
        stream.seek(0)
        dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # the default, PS3.5 10.1
    return dataset


def ends_early(dataset: Dataset) -> bool:
    """Whether a file that was just read ends within its last element, which pydicom allows."""
    last = dataset.get_item(max(dataset.keys()))
    return (
        isinstance(last, RawDataElement) and len(last.value or b"") < last.length < UNDEFINED_LENGTH
    )


def storage_class(dataset: Dataset) -> UID:
    """The SOP class; empty where the file states none."""
    return UID(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")


def is_secondary_capture(dataset: Dataset) -> bool:
    return f"{storage_class(dataset)}.".startswith(f"{SECONDARY_CAPTURE_CLASSES}.")


def image_type(dataset: Dataset) -> list[str]:
    return text(dataset, "ImageType").split("\\")


def uih_tiles(dataset: Dataset) -> list[Dataset]:
    """One item for each slice of a United Imaging grid; none for any other image."""
    if UIH_SLICE_SEQUENCE not in dataset:
        return []
    element = dataset[UIH_SLICE_SEQUENCE]
    if isinstance(element.value, bytes):  # an archive dropped the private tag's VR
        return list(convert_SQ(element.value, is_implicit_VR=True, is_little_endian=True))
    return list(element.value) if element.VR == "SQ" else []


def decoded_size(source: str, dataset: Dataset) -> DecodedSize:
    """What the file's pixels will take. Raises UnreadableError past a limit."""
    rows, cols, samples, bits = (
        max(whole_number(dataset, keyword) or 0, 0)
        for keyword in ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated")
    )
    is_palette = text(dataset, "PhotometricInterpretation") == "PALETTE COLOR"
    voxel_bytes = PALETTE_VOXEL_BYTES if is_palette else samples * math.ceil(bits / 8)
    frames = max(int(decimal(dataset, "NumberOfFrames") or 1), 1)
    return check_size(source, rows=rows, cols=cols, images=frames, voxel_bytes=voxel_bytes)


def age_years(dataset: Dataset) -> float | None:
    """Patient's Age (PS3.5 6.2, AS), or else from the dates; None where neither tells.

    Zero days, weeks or months is a newborn. Zero years is what anonymizers write, and so is one
    1 January for both dates.
    """
    match = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(dataset, "PatientAge").upper())
    count, unit = (int(match[1]), match[2] or "Y") if match else (0, "Y")
    if count:
        return count * YEARS_PER_AGE_UNIT[unit]
    born = calendar_date(dataset, "PatientBirthDate")
    dates = (calendar_date(dataset, f"{of}Date") for of in ("Study", "Series", "Acquisition"))
    scanned = next(filter(None, dates), None)
    if born and scanned and (born < scanned or (born == scanned and f"{born:%m%d}" != "0101")):
        return (scanned - born).days / 365.25
    return None if unit == "Y" else 0.0
