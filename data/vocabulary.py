"""Words that every layer shares. The values appear in output files, so they never change."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field


class Sequence(StrEnum):
    T1C = "T1c"
    T1 = "T1"
    T2 = "T2"
    FLAIR = "FLAIR"
    DWI = "DWI"
    OTHER = "other"


class Plane(StrEnum):
    AXIAL = "axial"
    CORONAL = "coronal"
    SAGITTAL = "sagittal"


class Label(StrEnum):
    GLIOMA = "glioma"
    MENINGIOMA = "meningioma"
    PITUITARY = "pituitary"
    TUMOUR = "tumour"
    NONE = "none"


ClassName = Annotated[Label | str, Field(union_mode="left_to_right")]
"""One of our labels, or the name that an added model keeps for a kind of lesion."""


def our_label(name: str) -> Label:
    """Return the label under which a class is counted. A kept name is a tumour of no known type."""
    return Label(name) if name in list(Label) else Label.TUMOUR


class FileKind(StrEnum):
    PICTURE = "picture"
    DICOM = "dicom"
    NIFTI = "nifti"


class Purpose(StrEnum):
    DIAGNOSTIC = "diagnostic"
    LOCALIZER = "localizer"
    DERIVED = "derived"


class Export(StrEnum):
    MASK = "mask"
    OVERLAY = "overlay"
    JSON = "json"
    PDF = "pdf"
    DICOM = "dicom"
    """A SEG, and an SR that points to it."""


VENDORS = ("Siemens", "Philips", "GE", "Toshiba", "Canon", "Hitachi", "Fujifilm", "United Imaging")
TUMOUR_TYPES = (Label.GLIOMA, Label.MENINGIOMA, Label.PITUITARY)
TYPE_OUTPUTS = (*TUMOUR_TYPES, Label.TUMOUR)
"""What the tumour network tells apart. The last stands for a kind that is none of the three."""


def labels_conflict(one: object, other: object) -> bool:
    """Whether the findings differ, or the types do where both sides name one."""
    one, other = str(one), str(other)
    typed = one in TUMOUR_TYPES and other in TUMOUR_TYPES
    return (one == Label.NONE) != (other == Label.NONE) or (typed and one != other)
