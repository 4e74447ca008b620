"""What a user says of a study's result: that it is wrong, or that it is right."""

from collections.abc import Iterable

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, func, select

from candidscan.review.readings import Reading
from candidscan.review.reports.outlines import add_version
from candidscan.review.reports.subjects import Marks, only_series
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.access import may_open
from candidscan.service.intake.analyses import existing_case
from candidscan.service.intake.results import results_of
from candidscan.service.storage.audit_log import SAW_ANSWER, AuditLog, note
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import Erasure
from candidscan.service.storage.review_tables import Confirmation, Report, StudyProfile
from candidscan.service.storage.reviews import (
    BY_A_PERSON,
    drop_report,
    is_shared_by_a_report,
    reports_on,
    withdraw_report,
)
from candidscan.service.storage.scans import ScanStore
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, StoredResult
from candidscan.service.vocabulary import Basis, Consent, OutlineSource, Priority, ReportKind, Role

LONGEST_COMMENT = 2000
OWNERS_ONLY = "Only its owner may report or confirm a result, or withdraw a report."
NO_RESULT = "This case's result is still being made. Try again in a moment."


class Claim(BaseModel, frozen=True):
    kind: ReportKind
    comment: str = Field(default="", max_length=LONGEST_COMMENT)
    stated_label: Reading | None = Field(default=None, description="What the study really shows.")
    basis: Basis | None = None
    marks: Marks | None = Field(default=None, description="On the series that the report names.")
    lesion: int | None = Field(default=None, ge=1, description="One of the result's, from 1.")


def storable(text: str) -> str:
    """Return a comment or a reply trimmed, and without NUL, which PostgreSQL cannot store."""
    return text.replace("\0", "").strip()[:LONGEST_COMMENT]


def filed_by(user: User) -> ColumnElement[bool]:
    """Return the condition on a report and its `StoredCase` that the user filed it or owns that."""
    is_reporter = col(Report.reporter_id).in_(user.owner_ids)
    return (is_reporter | col(StoredCase.owner_id).in_(user.owner_ids)) & BY_A_PERSON


class Reports:
    def __init__(self, database: Database, scans: ScanStore, erasure: Erasure) -> None:
        self._database, self._scans, self._erasure = database, scans, erasure

    def file(
        self,
        user: User,
        about: StoredResult,
        claim: Claim,
        analysis_id: str | None = None,
        *,
        series_only: bool = False,
    ) -> Report:
        """Store a report on a result. `analysis_id` names one of its series.

        A result takes one report for the whole study, and one for each series or lesion. Sending
        that again returns the first. Raises SiteError if the claim does not fit the result.
        """
        analysis_id = analysis_id or only_series(about)
        with self._database.writing() as session:
            case = existing_case(session, about.case_id)
            if not may_open(session, user, case):
                raise PermissionError(OWNERS_ONLY)
            for earlier in _about(session, about):
                if (earlier.analysis_id, earlier.lesion) == (analysis_id, claim.lesion):
                    return earlier
            self._check(session, about, claim, analysis_id)
            is_urgent = claim.kind is ReportKind.MISSED_TUMOUR or claim.basis is Basis.PATHOLOGY
            report = Report(
                **claim.model_dump(mode="json", exclude={"comment", "marks"}),
                case_id=case.id,
                result_id=about.id,
                analysis_id=analysis_id,
                series_only=series_only,
                reporter_id=user.id,
                comment=storable(claim.comment),
                marks=claim.marks.model_dump(mode="json") if claim.marks else None,
                priority=Priority.HIGH if is_urgent else Priority.NORMAL,
            )
            if case.consent == Consent.BRIEF:
                case.consent = Consent.PRIVATE  # or the report would vanish before it is read
            session.exec(delete(Confirmation).where(col(Confirmation.result_id) == about.id))
            for made in reports_on(session, case.id, imported=True):  # only a person's is counted
                drop_report(session, made)
                note(session, user, "replaced the imported", f"report {made.id}")
            drawn = None
            if claim.marks and claim.marks.loops:
                stored = session.get_one(StoredAnalysis, analysis_id)
                drawn = add_version(session, user, stored, OutlineSource.LOOPS)
            session.add(report)
            session.flush()
            if drawn:
                drawn.report_id = report.id
            note(session, user, "reported", f"report {report.id}, case {case.code}", analysis_id)
        return report

    def file_on_series(self, user: User, stored: StoredAnalysis, claim: Claim) -> Report:
        """As `file`, for someone who saw one series. Of a private case it shares only that one."""
        return self.file(user, self.result_holding(stored), claim, stored.id, series_only=True)

    def result_holding(self, stored: StoredAnalysis) -> StoredResult:
        """Return the latest result that rests on an analysis. Raises SiteError if there is none."""
        with self._database.session() as session:
            case = existing_case(session, stored.case_id)
            results = [r for r in results_of(session, case.id) if stored.id in r.analysis_ids]
        if not results:
            raise SiteError(NO_RESULT)
        return results[-1]

    def withdraw(self, user: User, number: int) -> None:
        """Take a report from the queue, the gallery and every export, decided or not.

        Does nothing if it is gone already. Raises PermissionError unless `may_withdraw`.
        """
        with self._database.writing() as session:
            report = session.get(Report, number)
            if report:
                if not _may_withdraw(session, user, report):
                    raise PermissionError(OWNERS_ONLY)
                withdraw_report(session, user, report)
        self._erasure.sweep()

    def may_withdraw(self, user: User, report: Report) -> bool:
        """Return whether the user is the report's reporter, or the case's owner."""
        with self._database.session() as session:
            return _may_withdraw(session, user, report)

    def confirm_result(
        self, user: User, about: StoredResult, analysis_id: str | None = None
    ) -> None:
        """Note that a case's owner finds a result right. It is no audit: they saw the answer."""
        with self._database.writing() as session:
            case = existing_case(session, about.case_id)
            if case.owner_id not in user.owner_ids:
                raise PermissionError(OWNERS_ONLY)
            if any(analysis_id in (None, each.analysis_id) for each in _about(session, about)):
                raise SiteError("This result has been reported as incorrect.")
            same = select(Confirmation).filter_by(result_id=about.id, analysis_id=analysis_id)
            if session.exec(same).first() is None:
                session.add(
                    Confirmation(case_id=case.id, result_id=about.id, analysis_id=analysis_id)
                )
                note(session, user, "confirmed a result", f"case {case.code}", analysis_id)

    def is_confirmed(self, about: StoredResult) -> bool:
        """Return whether the case's owner has confirmed this result, or a series of it."""
        own = select(Confirmation).where(Confirmation.result_id == about.id)
        with self._database.session() as session:
            return session.exec(own).first() is not None

    def on_case(self, case_id: str) -> list[Report]:
        """Return people's reports on any result of a case, by number."""
        with self._database.session() as session:
            return reports_on(session, case_id)

    def result_of(self, report: Report) -> StoredResult | None:
        """Return the result that was reported. None until an earlier release's case has one."""
        with self._database.session() as session:
            return session.get(StoredResult, report.result_id) if report.result_id else None

    def shares_study(self, reviewer: User, report: Report) -> bool:
        """Return whether reviewers may see the whole study of a report, or only its series."""
        reviewer.require(Role.REVIEWER)
        with self._database.session() as session:
            return is_shared_by_a_report(session, existing_case(session, report.case_id), None)

    def note_seen(self, user: User, report: Report) -> None:
        """Log a look at each series behind a report, which bars the user from reading it blind."""
        result = self.result_of(report)
        seen = col(StoredAnalysis.id).in_(result.analysis_ids if result else [report.analysis_id])
        with self._database.session() as session:
            series = session.exec(select(StoredAnalysis).where(seen)).all()
        for stored in series:
            AuditLog(self._database).saw(user, SAW_ANSWER, stored)

    def series_to_show(self, reports: Iterable[Report]) -> list[str]:
        """Return for each report the ID of the analysis that it names, or of the main one."""
        reports = list(reports)
        own = col(StudyProfile.result_id).in_([each.result_id for each in reports])
        with self._database.session() as session:
            mains = session.exec(
                select(StudyProfile.result_id, StudyProfile.analysis_id).where(own)
            )
            main: dict[str | None, str] = dict(mains.all())
        return [each.analysis_id or main.get(each.result_id, "") for each in reports]

    def own(
        self, user: User, *, skip: int, count: int
    ) -> tuple[list[tuple[Report, StoredCase]], int]:
        """Return a page of the user's reports, newest first, and how many there are."""
        query = select(Report, StoredCase).join(StoredCase).where(filed_by(user))
        with self._database.session() as session:
            total = session.exec(select(func.count()).select_from(query.subquery())).one()
            page = query.order_by(col(Report.id).desc()).offset(skip).limit(count)
            return list(session.exec(page)), total

    def numbered(self, number: int) -> Report | None:
        """Return a report without checking access, which the caller must do."""
        with self._database.session() as session:
            return session.get(Report, number)

    def _check(
        self, session: Session, about: StoredResult, claim: Claim, analysis_id: str | None
    ) -> None:
        stored = session.get(StoredAnalysis, analysis_id) if analysis_id else None
        if analysis_id and (stored is None or analysis_id not in about.analysis_ids):
            raise SiteError("That series is no part of this result.")
        if claim.lesion and claim.lesion > len(about.answer.lesions):
            raise SiteError(f"This result has no lesion {claim.lesion}.")
        if claim.marks:
            if stored is None:
                raise SiteError("Marks lie on one series. Name that series.")
            if not claim.marks.fit(self._scans.voxels(stored.scan_id).shape):
                raise SiteError("A mark lies outside the scan.")


def _about(session: Session, result: StoredResult) -> list[Report]:
    return [each for each in reports_on(session, result.case_id) if each.result_id == result.id]


def _may_withdraw(session: Session, user: User, report: Report) -> bool:
    own = select(Report.id).join(StoredCase).where(Report.id == report.id, filed_by(user))
    return session.exec(own).first() is not None
