"""What the service must know of reviews: what a report shares, and how each is taken back."""

from typing import Any

from sqlalchemy import ColumnElement, Select, literal, null
from sqlalchemy import case as sql_case
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, delete, select, update

from candidscan.service.accounts.user import User
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.review_tables import (
    AboutStudy,
    Confirmation,
    Embedding,
    ImportedDiagnosis,
    OutlineVersion,
    Read,
    Report,
    SeriesProfile,
    SetMember,
    StudyProfile,
    WithdrawnReport,
)
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, StoredResult
from candidscan.service.vocabulary import REVIEWABLE, ReadPurpose, ReviewKind

ABOUT_A_STUDY: tuple[type[AboutStudy], ...] = (Report, Read, Confirmation, WithdrawnReport)
BY_A_PERSON = ~col(Report.imported)


def reports_on(session: Session, case_id: str, *, imported: bool = False) -> list[Report]:
    """Return people's reports on any result of a case, or else an import's, by number."""
    own = select(Report).where(Report.case_id == case_id, Report.imported == imported)
    return list(session.exec(own.order_by(col(Report.id))))


def reports_covering(session: Session, stored: StoredAnalysis) -> list[Report]:
    """Return the reports that share a series with the reviewers, under any of its analyses."""
    same_scan = select(StoredAnalysis.id).where(StoredAnalysis.scan_id == stored.scan_id)
    covers = ~col(Report.series_only) | col(Report.analysis_id).in_(same_scan)
    return list(session.exec(select(Report).where(Report.case_id == stored.case_id, covers)))


def is_shared_by_a_report(session: Session, case: StoredCase, analysis_id: str | None) -> bool:
    """Return whether a report lets reviewers see an answer: a series', or with None the study's."""
    reports = session.exec(select(Report).where(Report.case_id == case.id))
    return any(
        case.consent in REVIEWABLE or not each.series_only or each.analysis_id == analysis_id
        for each in reports
    )


def reviewed_analyses(session: Session, case_id: str | None) -> set[str]:
    """Return the IDs of the analyses that a case's reviews and corrected outlines rest on."""
    corrected = select(OutlineVersion.analysis_id).filter_by(case_id=case_id)
    found = set(session.exec(corrected))
    for table in ABOUT_A_STUDY:
        own = select(table.analysis_id, StoredResult.analysis_ids).where(table.case_id == case_id)
        for named, of_result in session.exec(own.select_from(table).outerjoin(StoredResult)):
            found.update([named] if named else of_result)
    return found


def select_reviews() -> list[Select[*tuple[Any, ...]]]:
    """Return queries for people's reports, the withdrawn ones and the audit's reads.

    Each gives `result_id`, `kind`, `true_label`, `status` and `of_unmarked_series`.
    """

    def of(
        table: Any, kind: ReviewKind, label: Any, series_only: Any, status: Any
    ) -> Select[*tuple[Any, ...]]:
        columns = {"kind": literal(kind.value), "true_label": label, "status": status}
        columns["of_unmarked_series"] = series_only & ~col(SeriesProfile.finding)
        named = (column.label(name) for name, column in columns.items())
        same = col(SeriesProfile.analysis_id) == table.analysis_id
        return select_columns(table.result_id, *named).outerjoin(SeriesProfile, same)

    settled = sql_case((col(Report.independent), col(Report.true_label)))
    gone, is_audit = WithdrawnReport, col(Read.purpose) == ReadPurpose.AUDIT
    of_one_series = col(Read.analysis_id).is_not(None)
    return [
        of(Report, ReviewKind.REPORT, settled, Report.series_only, Report.status).where(
            BY_A_PERSON
        ),
        of(gone, ReviewKind.WITHDRAWN, gone.true_label, gone.series_only, null()),
        of(Read, ReviewKind.READ, Read.label, of_one_series, null()).where(is_audit),
    ]


def withdraw_report(session: Session, by: User, report: Report) -> None:
    """Delete a report's words, marks, outlines and reads. Files go with the next sweep.

    Field accuracy goes on counting it, since wrong answers are the ones that get reported.
    """
    study = select(StudyProfile.study).where(StudyProfile.case_id == report.case_id)
    auditable = select(StudyProfile).where(
        col(StudyProfile.study).in_(study), StudyProfile.auditable
    )
    if report.result_id is None or session.exec(auditable).first():
        kept = report.model_dump(include={*AboutStudy.model_fields, "series_only"})
        found = report.true_label if report.independent else None
        session.add(WithdrawnReport(**kept, true_label=found))
    series = session.exec(select(StoredAnalysis).where(StoredAnalysis.case_id == report.case_id))
    only_its = [
        each.scan_id for each in series.all() if reports_covering(session, each) == [report]
    ]
    its_loops = col(OutlineVersion.report_id) == report.id
    withdraw_outlines(session, its_loops | col(OutlineVersion.scan_id).in_(only_its))
    drop_report(session, report)
    note(session, by, "withdrew", f"report {report.id}", report.analysis_id)


def withdraw_outlines(session: Session, which: ColumnElement[bool]) -> None:
    """Hide corrected outlines at once. The next sweep deletes them."""
    session.exec(update(OutlineVersion).where(which).values(withdrawn=True))


def drop_report(session: Session, report: Report) -> None:
    """Delete a report with its reads, and take what it labels out of every training set."""
    whole_case = col(StoredAnalysis.case_id) == report.case_id
    named = col(StoredAnalysis.id) == report.analysis_id
    corrected = whole_case & col(StoredAnalysis.scan_id).in_(select(OutlineVersion.scan_id))
    leave_training_sets(session, named | corrected if report.analysis_id else whole_case)
    session.exec(delete(Read).where(col(Read.report_id) == report.id))
    session.delete(report)
    session.flush()


def forget_diagnosis(session: Session, case_id: str) -> None:
    """Delete what was imported for a case, with the report that was made from it."""
    for report in reports_on(session, case_id, imported=True):
        drop_report(session, report)
    session.exec(delete(ImportedDiagnosis).where(col(ImportedDiagnosis.case_id) == case_id))


def forget_reviews(session: Session, case_id: str) -> None:
    """Delete all that the review loop holds of a case, before its results and analyses go."""
    in_case = col(StoredAnalysis.case_id) == case_id
    leave_training_sets(session, in_case)
    tables: tuple[Any, ...] = (*ABOUT_A_STUDY, ImportedDiagnosis, OutlineVersion, StudyProfile)
    for of_case in tables:
        session.exec(delete(of_case).where(col(of_case.case_id) == case_id))
    analyses = select(StoredAnalysis.id).where(in_case)
    for of_series in (SeriesProfile, Embedding):
        session.exec(delete(of_series).where(col(of_series.analysis_id).in_(analyses)))


def leave_training_sets(session: Session, analyses: ColumnElement[bool]) -> None:
    """Note that the exported copies of these analyses' scans are to go with the next sweep."""
    scans = select(StoredAnalysis.scan_id).where(analyses)
    session.exec(update(SetMember).where(col(SetMember.scan_id).in_(scans)).values(withdrawn=True))
