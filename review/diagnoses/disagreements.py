"""Sending a case to review when its imported diagnosis disagrees with the model."""

from sqlmodel import Session, col, select

from candidscan.data.vocabulary import Label
from candidscan.review.blind_reads import awaits_audit
from candidscan.review.diagnoses.concordance import read_diagnosed
from candidscan.review.readings import label_of
from candidscan.review.reports.subjects import only_series
from candidscan.service.accounts.user import IMPORT
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import ImportedDiagnosis, Report, StudyProfile
from candidscan.service.storage.tables import StoredCase, StoredResult
from candidscan.service.vocabulary import Priority, ReportKind, Source

COMMENTS = {
    Source.STATED: "An imported table states this diagnosis for the whole study.",
    Source.EXTRACTED: "Rules read this from an imported report on the whole study. "
    "They may have misread it.",
}


def unsent(database: Database) -> dict[str, str]:
    """Return, by case ID, each result whose disagreement has not gone to review yet."""
    with database.session() as session:
        if session.exec(select(ImportedDiagnosis.case_id).limit(1)).first() is None:
            return {}
    rows = read_diagnosed(database)
    rows = rows[rows.disagrees & ~rows.is_sent]
    return dict(zip(rows.case_id, rows.result_id, strict=True))


def send_to_review(database: Database) -> int:
    """File a report for each disagreement, once, and return how many were filed.

    A case that the audit has drawn waits for its blind read. Otherwise reviewers would see the
    answers of just the wrong cases, and only the right ones would be left to read blind.
    """
    waiting = unsent(database)
    if not waiting:
        return 0
    with database.session() as session:
        owed = set(session.exec(select(StudyProfile.study).where(awaits_audit(session))))
        studies = select(StudyProfile.case_id, StudyProfile.study).join(
            ImportedDiagnosis, col(ImportedDiagnosis.case_id) == StudyProfile.case_id
        )
        held = {case_id for case_id, study in session.exec(studies) if study in owed}
    filed = 0
    for case_id, result_id in waiting.items():
        if case_id not in held:
            with database.writing() as session:
                filed += _send(session, case_id, result_id)
    return filed


def _send(session: Session, case_id: str, result_id: str) -> bool:
    imported = session.get(ImportedDiagnosis, case_id)
    if imported is None or imported.is_sent:
        return False
    imported.is_sent = True
    if session.exec(select(Report.id).where(Report.case_id == case_id)).first():
        return False  # reviewers have the case already
    result = session.get_one(StoredResult, result_id)
    kind = _kind(result.label, label_of(imported.reading))
    report = Report(
        case_id=case_id,
        result_id=result_id,
        analysis_id=only_series(result),
        reporter_id=IMPORT.id,
        imported=True,
        kind=kind,
        comment=COMMENTS[Source(imported.source)],
        stated_label=imported.reading,
        # One table can bring hundreds, which must not bury what people report.
        priority=Priority.NORMAL if kind is ReportKind.MISSED_TUMOUR else Priority.LOW,
    )
    session.add(report)
    session.flush()
    code = session.get_one(StoredCase, case_id).code
    note(session, IMPORT, "reported", f"report {report.id}, case {code}", report.analysis_id)
    return True


def _kind(answer: str | None, truth: Label) -> ReportKind:
    if answer == Label.NONE:
        return ReportKind.MISSED_TUMOUR
    return ReportKind.NORMAL_MARKED if truth is Label.NONE else ReportKind.WRONG_TYPE
