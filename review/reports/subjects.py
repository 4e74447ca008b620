"""What a report can be about: the whole study, one of its series, or one of its lesions."""

from collections.abc import Sequence
from typing import NamedTuple

from candidscan.inference.wording import series_name
from candidscan.service.storage.review_tables import Report
from candidscan.service.storage.tables import StoredAnalysis, StoredResult


class Subject(NamedTuple):
    analysis_id: str | None
    lesion: int | None = None


def only_series(result: StoredResult) -> str | None:
    """Return the analysis ID of a study of one series, which every report on it names."""
    return None if result.analysis_ids[1:] else result.analysis_ids[0]


def subjects_of(result: StoredResult, series: Sequence[StoredAnalysis]) -> dict[str, Subject]:
    """Return all that a report on this result can be about, by its name on the form."""
    whole, lesions = only_series(result), len(result.answer.lesions)
    subjects = {"The whole scan" if whole else "The whole study": Subject(whole)}
    if not whole:
        subjects |= {name: Subject(own) for own, name in _names(series).items()}
    if lesions > 1:
        subjects |= {f"Lesion {n}": Subject(whole, n) for n in range(1, lesions + 1)}
    return subjects


def subject_words(report: Report, series: Sequence[StoredAnalysis]) -> str:
    """Return words such as ", on FLAIR (series 3)", or none for a report on the whole study."""
    names = _names(series) if series[1:] else {}
    parts = (report.lesion and f"lesion {report.lesion}", names.get(report.analysis_id or ""))
    return "".join(f", on {part}" for part in parts if part)


def _names(series: Sequence[StoredAnalysis]) -> dict[str, str]:
    analyses = [stored.analysis for stored in series]
    return {stored.id: series_name(analyses, index) for index, stored in enumerate(series)}
