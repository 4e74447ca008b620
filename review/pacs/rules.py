"""Which images are worth analysing, by their headers. The gate judges the pixels afterwards."""

from pydicom import Dataset

from candidscan.data.readers.dicom.values import text

NOT_MRI = "It is not MRI."


def reason_to_skip(dataset: Dataset) -> str | None:
    """None for an image to keep. A reason is stored, so it never quotes the header."""
    return None if text(dataset, "Modality").upper() == "MR" else NOT_MRI
