"""Which images are worth analysing, by their headers. The gate judges the pixels afterwards."""

from collections.abc import Iterator

from pydicom import Dataset

from candidscan.data.readers.dicom.header import image_type, is_secondary_capture, storage_class
from candidscan.data.readers.dicom.naming import modality
from candidscan.data.readers.dicom.values import text
from candidscan.inference.product import NAME
from candidscan.service.pacs.body_parts import names_head

OWN_RESULT = f"It is a result of {NAME}'s own."
NO_IMAGE = "It is a report, a segmentation or another object that is no scan."
NOT_MRI = "It is not MRI."
SCREENSHOT = "It is a screenshot or another secondary capture."
PHANTOM = "It is a phantom or a quality control scan."
NOT_HEAD = "It is not of the head."
QUALITY_CONTROL = ("QualityControlImage", "QualityControlSubject")


def reason_to_skip(dataset: Dataset) -> str | None:
    """None for an image to keep. A reason is stored, so it never quotes the header."""
    if text(dataset, "Manufacturer").casefold() == NAME.casefold():
        return OWN_RESULT
    if not _is_image(dataset):
        return NO_IMAGE
    if not _is_mri(dataset):
        return NOT_MRI
    if is_secondary_capture(dataset) or "SCREEN SAVE" in image_type(dataset):
        return SCREENSHOT
    if _is_phantom(dataset):
        return PHANTOM
    signs = (names_head(words) for words in _namings(dataset))
    return None if next((sign for sign in signs if sign is not None), True) else NOT_HEAD


def _is_image(dataset: Dataset) -> bool:
    """Segmentations, dose grids and spectra have rows too, so a known class decides."""
    kind = storage_class(dataset)
    return "Image Storage" in kind.name if kind.keyword else "Rows" in dataset


def _is_mri(dataset: Dataset) -> bool:
    stated = modality(dataset)
    return stated == "MR" if stated else " MR " in f" {storage_class(dataset).name}"


def _is_phantom(dataset: Dataset) -> bool:
    is_marked = any(text(dataset, keyword).upper() == "YES" for keyword in QUALITY_CONTROL)
    return is_marked or text(dataset, "BodyPartExamined").upper() == "PHANTOM"


def _namings(dataset: Dataset) -> Iterator[str]:
    """From the most particular to the most general, since a study may cover brain and spine."""
    yield text(dataset, "SeriesDescription")
    shared = _items(dataset, "SharedFunctionalGroupsSequence")
    holders = [dataset, *(each for item in shared for each in _items(item, "FrameAnatomySequence"))]
    regions = (_meanings(holder, "AnatomicRegionSequence") for holder in holders)
    yield " ".join([text(dataset, "BodyPartExamined"), *regions])
    yield text(dataset, "ProtocolName")
    yield " ".join(
        [
            text(dataset, "StudyDescription"),
            text(dataset, "PerformedProcedureStepDescription"),
            text(dataset, "RequestedProcedureDescription"),
            _meanings(dataset, "ProcedureCodeSequence"),
        ]
    )


def _meanings(holder: Dataset, keyword: str) -> str:
    return " ".join(text(code, "CodeMeaning") for code in _items(holder, keyword))


def _items(holder: Dataset, keyword: str) -> list[Dataset]:
    """Anonymizers leave text where a sequence belongs."""
    return [item for item in holder.get(keyword) or [] if isinstance(item, Dataset)]
