"""The patient and the study in words, from the source's tags. A stored scan has none."""

from pydicom import Dataset

from candidscan.data.readers.dicom.values import calendar_date, text

LONGEST_VALUE = 200


def patient_words(tags: Dataset) -> str:
    """Name, ID, birth date and sex, as far as they are stated."""
    spellings = (each.split("^") for each in _value(tags, "PatientName").split("="))
    names = (_joined(", ", family, " ".join(rest).strip()) for family, *rest in spellings)
    return _joined(
        " · ",
        _joined(" / ", *names),
        _named("ID", _value(tags, "PatientID")),
        _named("born", calendar_date(tags, "PatientBirthDate")),
        _named("sex", _value(tags, "PatientSex")),
    )


def study_words(tags: Dataset) -> str:
    """Date, description, accession number, ID and UID, as far as they are stated."""
    return _joined(
        " · ",
        str(calendar_date(tags, "StudyDate") or ""),
        _value(tags, "StudyDescription"),
        _named("accession", _value(tags, "AccessionNumber")),
        _named("ID", _value(tags, "StudyID")),
        _named("UID", _value(tags, "StudyInstanceUID")),
    )


def _value(tags: Dataset, keyword: str) -> str:
    """Read a tag, cut short where it would not fit its place on a page."""
    value = text(tags, keyword)
    return value if len(value) <= LONGEST_VALUE else value[:LONGEST_VALUE] + "…"


def _named(name: str, value: object) -> str:
    return f"{name} {value}" if value else ""


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))
