"""The review loop's values as people read them."""

from datetime import datetime

from candidscan.data.vocabulary import Label
from candidscan.review.readings import Diagnosis, Reading, as_reading
from candidscan.review.statistics.intervals import Share
from candidscan.service.storage.review_tables import Report
from candidscan.service.vocabulary import ReportStatus

TOO_FEW = "too few to tell"
COMMON: dict[Reading, str] = {
    Label.NONE: "No tumour",
    Label.GLIOMA: "Glioma",
    Label.MENINGIOMA: "Meningioma",
    Label.PITUITARY: "Pituitary tumour",
    Label.TUMOUR: "Tumour of unknown type",
}
DIAGNOSES: dict[Reading, str] = {
    **{each: each.capitalize() for each in Diagnosis},
    Diagnosis.OTHER_TUMOUR: "Another kind of tumour",
    Diagnosis.DEMYELINATION: "Demyelination, such as multiple sclerosis",
    Diagnosis.OTHER_DISEASE: "Another disease, not a tumour",
}
SHOWS = COMMON | DIAGNOSES
CANNOT_TELL = "Cannot tell"
READINGS: dict[str, Reading | None] = {words: reading for reading, words in SHOWS.items()}
READINGS[CANNOT_TELL] = None
WITHDRAWAL = (
    "A withdrawn report is deleted, with its comment, its corrected outlines and the reply. This "
    "site's error rate goes on counting the answer, without its picture."
)
OUTCOMES = {
    ReportStatus.OPEN: "It is waiting for review.",
    ReportStatus.SECOND_READ: "It is waiting for a second reader.",
    ReportStatus.DISPUTED: "Two readers differed, and it is waiting for adjudication.",
    ReportStatus.CONFIRMED: "A reviewer confirmed it.",
    ReportStatus.DISMISSED: "A reviewer dismissed it.",
}


def shows_words(label: str | None) -> str:
    return SHOWS[as_reading(label)] if label else CANNOT_TELL


def outcome_words(report: Report) -> str:
    found = f" Their read: {shows_words(report.true_label).lower()}." if report.true_label else ""
    return OUTCOMES[ReportStatus(report.status)] + found


def share_words(share: Share | None) -> str:
    return str(share or TOO_FEW)


def time_words(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
