"""What a reporter or a reader can say that a scan shows, which is more than the model can say.

The values are stored and appear in the API, so they stay.
"""

from collections.abc import Collection
from enum import StrEnum

from candidscan.data.vocabulary import TUMOUR_TYPES, Label


class Diagnosis(StrEnum):
    """What the model has no name for."""

    METASTASIS = "metastasis"
    SCHWANNOMA = "schwannoma"
    LYMPHOMA = "lymphoma"
    MEDULLOBLASTOMA = "medulloblastoma"
    CRANIOPHARYNGIOMA = "craniopharyngioma"
    OTHER_TUMOUR = "other tumour"
    ABSCESS = "abscess"
    STROKE = "stroke"
    HAEMORRHAGE = "haemorrhage"
    DEMYELINATION = "demyelination"
    VASCULAR_MALFORMATION = "vascular malformation"
    CYST = "cyst"
    TREATMENT_CHANGE = "treatment change"
    OTHER_DISEASE = "other disease"


Reading = Label | Diagnosis

_NARROWER: dict[Reading, tuple[Reading, ...]] = {
    Label.TUMOUR: (*TUMOUR_TYPES, Diagnosis.OTHER_TUMOUR),
    Diagnosis.OTHER_TUMOUR: (
        Diagnosis.METASTASIS,
        Diagnosis.SCHWANNOMA,
        Diagnosis.LYMPHOMA,
        Diagnosis.MEDULLOBLASTOMA,
        Diagnosis.CRANIOPHARYNGIOMA,
    ),
    Label.NONE: (Diagnosis.OTHER_DISEASE,),
    Diagnosis.OTHER_DISEASE: (
        Diagnosis.ABSCESS,
        Diagnosis.STROKE,
        Diagnosis.HAEMORRHAGE,
        Diagnosis.DEMYELINATION,
        Diagnosis.VASCULAR_MALFORMATION,
        Diagnosis.CYST,
        Diagnosis.TREATMENT_CHANGE,
    ),
}
_BROADER: dict[str, Reading] = {each: of for of, kinds in _NARROWER.items() for each in kinds}


def as_reading(stored: str) -> Reading:
    """Raises ValueError for a word that is neither a label nor a diagnosis."""
    return Label(stored) if stored in list(Label) else Diagnosis(stored)


def label_of(reading: str) -> Label:
    """The label that a perfect model would give: `tumour` for a metastasis, `none` for a stroke."""
    return Label(next(each for each in _lineage(reading) if each in list(Label)))


def readings_conflict(one: str, other: str) -> bool:
    """Whether both cannot be true. A vaguer reading agrees with any that it includes."""
    return one not in _lineage(other) and other not in _lineage(one)


def narrowest(readings: Collection[Reading]) -> Reading | None:
    """The one that all the others include. None if there is none, or if any two conflict."""
    return next((each for each in readings if set(readings) <= set(_lineage(each))), None)


def _lineage(reading: str) -> list[str]:
    return [reading, *(_lineage(_BROADER[reading]) if reading in _BROADER else ())]


NO_TUMOUR = [each for each in (*Label, *Diagnosis) if label_of(each) is Label.NONE]
