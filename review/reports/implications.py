"""What a decision on a report says that its study shows, and what it rules out."""

from candidscan.data.vocabulary import TUMOUR_TYPES, Label
from candidscan.review.readings import NO_TUMOUR, Reading, as_reading, readings_conflict
from candidscan.service.errors import SiteError
from candidscan.service.storage.review_tables import Report
from candidscan.service.storage.tables import StoredResult
from candidscan.service.vocabulary import ReportKind, ReportStatus

IMPLIED = {ReportKind.MISSED_TUMOUR: Label.TUMOUR, ReportKind.NORMAL_MARKED: Label.NONE}


def implied_reading(
    report: Report, result: StoredResult | None, status: ReportStatus
) -> Reading | None:
    """Return what the study shows if the decision is all that is known, or None if it is unclear.

    Raises SiteError for a disputed report, whose adjudicator has to say.
    """
    if report.status == ReportStatus.DISPUTED:
        raise SiteError(f"Report {report.id} is disputed: say what the study shows.")
    if status is ReportStatus.CONFIRMED and report.stated_label:
        return as_reading(report.stated_label)
    if status is ReportStatus.DISMISSED or report.kind == ReportKind.POOR_OUTLINE:
        return Label(result.label) if result and result.label else None
    if report.kind == ReportKind.NORMAL_MARKED and result and _leaves_a_lesion(report, result):
        return None
    return IMPLIED.get(ReportKind(report.kind))


def _leaves_a_lesion(report: Report, result: StoredResult) -> bool:
    """Return whether the result marks a lesion beyond the one, or the series, that is named."""
    lesions = result.answer.lesions
    if report.lesion:
        return len(lesions) > 1
    marking = {result.analysis_ids[index] for lesion in lesions for index in lesion.series}
    return report.analysis_id is not None and bool(marking - {report.analysis_id})


def check_consistent(
    report: Report, result: StoredResult | None, status: ReportStatus, shows: Reading | None
) -> None:
    """Raise SiteError if a decision and what the study is said to show cannot both be true."""
    if shows is None or result is None:
        return
    is_confirmed = status is ReportStatus.CONFIRMED
    refutes = _refutes_report if is_confirmed else _proves_report
    if refutes(report, result, shows):
        found = "no tumour" if shows == Label.NONE else shows
        verdict, other = ("wrong", "Dismiss") if is_confirmed else ("right", "Confirm")
        raise SiteError(
            f"Report {report.id} says “{report.kind}”, which is {verdict} if the study shows "
            f"“{found}”. {other} it, or change what the study shows."
        )


def _refutes_report(report: Report, result: StoredResult, shows: Reading) -> bool:
    if report.kind == ReportKind.MISSED_TUMOUR:
        return shows in NO_TUMOUR
    if report.kind == ReportKind.NORMAL_MARKED:
        # A false mark can lie beside a true one, or beside a tumour that the reporter points out.
        is_stated = report.stated_label is not None and report.stated_label not in NO_TUMOUR
        return shows not in NO_TUMOUR and not is_stated and len(result.answer.lesions) <= 1
    return report.kind == ReportKind.WRONG_TYPE and shows in TUMOUR_TYPES and shows == result.label


def _proves_report(report: Report, result: StoredResult, shows: Reading) -> bool:
    if report.kind == ReportKind.MISSED_TUMOUR:
        return result.label == Label.NONE and shows not in NO_TUMOUR
    if report.kind == ReportKind.NORMAL_MARKED:
        return bool(result.finding) and shows == Label.NONE
    is_typed = report.kind == ReportKind.WRONG_TYPE and result.label in TUMOUR_TYPES
    return is_typed and shows not in NO_TUMOUR and readings_conflict(str(result.label), shows)
