"""Sending a case to review when its imported diagnosis disagrees with the model."""

from sqlmodel import Session, col, select

from candidscan.data.vocabulary import Label
from candidscan.review.blind_reads import awaits_audit
from candidscan.review.diagnoses.diagnosed import diagnosed_cases, disagrees
from candidscan.review.readings import label_of
from candidscan.service.accounts.user import IMPORT
from candidscan.service.intake.cases import user_cases
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import reports_on
from candidscan.service.storage.review_tables import ImportedDiagnosis, Profile, Report
from candidscan.service.storage.tables import StoredCase
from candidscan.service.vocabulary import Priority, ReportKind, Source

COMMENTS = {
    Source.STATED: "An imported table states this diagnosis for the whole study.",
    Source.EXTRACTED: "Rules read this from an imported report on the whole study. "
    "They may have misread it.",
}


def unsent(database: Database) -> list[str]:
    """The cases whose disagreement has not gone to review yet."""
    rows = diagnosed_cases(database)
    return list(rows.case_id[rows.disagrees & ~rows.is_sent])


def send_to_review(database: Database) -> int:
    """Files a report for each disagreement, once. Returns how many were filed.

    A case that the audit has drawn waits for its blind read. Otherwise reviewers would see the
    answers of just the wrong cases, and only the right ones would be left to read blind.
    """
    if not (waiting := unsent(database)):
        return 0
    with database.session() as session:
        owed = select(Profile.fingerprint).where(awaits_audit(session))
        held = set(session.exec(select(Profile.case_id).where(col(Profile.fingerprint).in_(owed))))
    filed = 0
    for case_id in waiting:
        if case_id not in held:
            with database.writing() as session:
                filed += _send(session, case_id)
    return filed


def _send(session: Session, case_id: str) -> bool:
    imported = session.get(ImportedDiagnosis, case_id)
    if imported is None or imported.is_sent:
        return False
    imported.is_sent = True
    if reports_on(session, case_id) or reports_on(session, case_id, imported=True):
        return False  # reviewers have the case already
    (case,) = user_cases(session, [session.get_one(StoredCase, case_id)])
    shown = (case.series[index] for index in (*case.choice.best, *case.choice.others))
    about = next((each for each in shown if disagrees(each.analysis.label, imported.reading)), None)
    if about is None:
        return False  # its uploader has corrected it since
    kind = _kind(about.analysis.label, label_of(imported.reading))
    report = Report(
        analysis_id=about.id,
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
    note(session, IMPORT, "reported", f"report {report.id}, case {case.row.code}", about.id)
    return True


def _kind(answer: Label | None, truth: Label) -> ReportKind:
    if answer is Label.NONE:
        return ReportKind.MISSED_TUMOUR
    return ReportKind.NORMAL_MARKED if truth is Label.NONE else ReportKind.WRONG_TYPE
