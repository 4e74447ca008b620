"""What an uploader says of a result: that it is wrong, or that it is right."""

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, or_, select

from candidscan.review.readings import Reading
from candidscan.review.reports.marks import Marks
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.access import may_open
from candidscan.service.intake.analyses import GONE
from candidscan.service.storage.audit_log import note, series_subject
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import Erasure, drop_report, withdraw_report
from candidscan.service.storage.review_tables import Profile, Report
from candidscan.service.storage.scans import ScanStore
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.vocabulary import Basis, Consent, Priority, ReportKind

LONGEST_COMMENT = 2000
OWNERS_ONLY = "Only its owner may report or confirm a result, or withdraw a report."
BY_A_PERSON = ~col(Report.imported)


class Claim(BaseModel, frozen=True):
    kind: ReportKind
    comment: str = Field(default="", max_length=LONGEST_COMMENT)
    stated_label: Reading | None = Field(default=None, description="What the scan really shows.")
    basis: Basis | None = None
    marks: Marks | None = None


def storable(text: str) -> str:
    """PostgreSQL cannot store NUL."""
    return text.replace("\0", "").strip()[:LONGEST_COMMENT]


def filed_by(user: User) -> ColumnElement[bool]:
    """A condition on a report and its `Profile`."""
    people = (col(Profile.owner_id), col(Report.reporter_id))
    return or_(*(each.in_(user.owner_ids) for each in people)) & BY_A_PERSON


class Reports:
    def __init__(self, database: Database, scans: ScanStore, erasure: Erasure) -> None:
        self._database, self._scans, self._erasure = database, scans, erasure

    def file(self, user: User, about: StoredAnalysis, claim: Claim) -> Report:
        """An analysis has one report: sending it again returns the first.

        It takes the place of one that an import made, since only a person's counts in the rates.
        """
        with self._database.writing() as session:
            case = _case(session, about)
            if not may_open(session, user, case):
                raise PermissionError(OWNERS_ONLY)
            if first := _about(session, about):
                return first
            if claim.marks and not claim.marks.fit(self._scans.voxels(about.scan_id).shape):
                raise SiteError("A mark lies outside the scan.")
            urgent = claim.kind is ReportKind.MISSED_TUMOUR or claim.basis is Basis.PATHOLOGY
            report = Report(
                **claim.model_dump(mode="json", include={"kind", "stated_label", "basis"}),
                analysis_id=about.id,
                reporter_id=user.id,
                comment=storable(claim.comment),
                marks=claim.marks.model_dump(mode="json") if claim.marks else None,
                priority=Priority.HIGH if urgent else Priority.NORMAL,
            )
            if case.consent == Consent.BRIEF:
                case.consent = Consent.PRIVATE  # or the report would vanish before it is read
            session.get_one(Profile, about.id).agreed = False
            if made := session.exec(select(Report).where(Report.analysis_id == about.id)).first():
                drop_report(session, made)
                note(session, user, "replaced the imported", f"report {made.id}", about.id)
            session.add(report)
            session.flush()
            note(session, user, "reported", f"report {report.id}, case {case.code}", about.id)
        return report

    def withdraw(self, user: User, number: int) -> None:
        """Takes a report from the queue, the gallery and every export, decided or not.

        Does nothing if it is gone already. Raises PermissionError unless `may_withdraw`.
        """
        with self._database.writing() as session:
            if report := session.get(Report, number):
                if not _may_withdraw(session, user, report):
                    raise PermissionError(OWNERS_ONLY)
                withdraw_report(session, user, report)
        self._erasure.sweep()

    def may_withdraw(self, user: User, report: Report) -> bool:
        """Only its reporter may, or the case's owner."""
        with self._database.session() as session:
            return _may_withdraw(session, user, report)

    def agree(self, user: User, about: StoredAnalysis) -> None:
        """It is no audit: the uploader saw the answer first, and chose which result to confirm."""
        with self._database.writing() as session:
            if _case(session, about).owner_id not in user.owner_ids:
                raise PermissionError(OWNERS_ONLY)
            if _about(session, about):
                raise SiteError("This result has been reported as incorrect.")
            session.get_one(Profile, about.id).agreed = True
            note(session, user, "confirmed a result", series_subject(session, about), about.id)

    def is_agreed(self, about: StoredAnalysis) -> bool:
        """Whether its uploader confirmed this answer."""
        with self._database.session() as session:
            profile = session.get(Profile, about.id)
        return bool(profile and profile.agreed)

    def about(self, analysis: StoredAnalysis) -> Report | None:
        """A person's report on this very answer."""
        with self._database.session() as session:
            return _about(session, analysis)

    def on_series(self, stored: StoredAnalysis) -> list[tuple[Report, StoredAnalysis]]:
        """People's, by number, each with the answer that it is about: maybe an earlier one."""
        same = (
            StoredAnalysis.case_id == stored.case_id,
            StoredAnalysis.position == stored.position,
        )
        query = select(Report, StoredAnalysis).join(StoredAnalysis).where(*same, BY_A_PERSON)
        with self._database.session() as session:
            return list(session.exec(query.order_by(col(Report.id))))

    def own(
        self, user: User, *, skip: int, count: int
    ) -> tuple[list[tuple[Report, StoredCase]], int]:
        """Newest first, and how many there are."""
        own, of_report = filed_by(user), col(Profile.analysis_id) == Report.analysis_id
        query = select(Report, StoredCase).select_from(Report).join(Profile, of_report).where(own)
        query = query.join(StoredCase, col(StoredCase.id) == Profile.case_id)
        with self._database.session() as session:
            total = session.exec(select(func.count()).select_from(query.subquery())).one()
            page = query.order_by(col(Report.id).desc()).offset(skip).limit(count)
            return list(session.exec(page)), total

    def numbered(self, number: int) -> Report | None:
        """For a caller who goes on to check that the user may see its analysis."""
        with self._database.session() as session:
            return session.get(Report, number)


def _about(session: Session, analysis: StoredAnalysis) -> Report | None:
    own = select(Report).where(Report.analysis_id == analysis.id, BY_A_PERSON)
    return session.exec(own).first()


def _may_withdraw(session: Session, user: User, report: Report) -> bool:
    own = select(Report.id).join(Profile, col(Profile.analysis_id) == Report.analysis_id)
    return session.exec(own.where(Report.id == report.id, filed_by(user))).first() is not None


def _case(session: Session, about: StoredAnalysis) -> StoredCase:
    if case := session.get(StoredCase, about.case_id):
        return case
    raise SiteError(GONE)
