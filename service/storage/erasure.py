"""Forgetting: a case with all that was made from it, by hand or when its time is up."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, func, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from candidscan.data.errors import UnreadableError
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import SiteError
from candidscan.service.policy import read_policy
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.deleted_results import keep_count
from candidscan.service.storage.disk import has_room
from candidscan.service.storage.product_tables import ProductObject
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.review_tables import OutlineVersion, SetMember
from candidscan.service.storage.reviews import (
    forget_diagnosis,
    forget_reviews,
    leave_training_sets,
    reports_on,
    withdraw_outlines,
)
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.scans import CORRECTED_FILE
from candidscan.service.storage.tables import (
    CaseGrant,
    Comparison,
    Leftover,
    PatientLink,
    StoredAnalysis,
    StoredCase,
    StoredResult,
    as_code,
    now,
)
from candidscan.service.storage.training_set_files import remove_from_set
from candidscan.service.vocabulary import OPEN_JOB, REVIEWABLE, Consent, JobState, Role

BRIEF_HOURS = 24
EXPIRED = "deleted, its time being up"
COMPARISON_KEPT = timedelta(days=1)
ABANDONED = timedelta(hours=6)
"""An upload that is still arriving by then was cut off by a crash."""
WITHDRAWN_OUTLINES = select(OutlineVersion).where(OutlineVersion.withdrawn)


def erase(session: Session, by: User, case: StoredCase, action: str = "deleted") -> None:
    """The rows go now, but for an anonymous count. The files go with the next `Erasure.sweep`."""
    in_case = col(StoredAnalysis.case_id) == case.id
    keep_count(session, case, expired=action == EXPIRED)
    forget_reviews(session, case.id)
    for scan_id in set(session.exec(select(StoredAnalysis.scan_id).where(in_case))):
        session.add(Leftover(scan_id=scan_id))
    forget_comparisons(session, case.id)
    session.exec(delete(StoredAnalysis).where(in_case))
    for of_case in (PatientLink, CaseGrant, StoredResult):
        session.exec(delete(of_case).where(col(of_case.case_id) == case.id))
    _cancel_jobs(session, case.id)
    forget_studies(session, col(ReceivedStudy.case_id) == case.id)
    session.delete(case)
    note(session, by, action, f"case {case.code}")


def _cancel_jobs(session: Session, case_id: str) -> None:
    """End the jobs that hold late images or results of the case. A run finds itself overtaken."""
    studies = select(ReceivedStudy.id).where(ReceivedStudy.case_id == case_id)
    unended = col(Job.state).in_((*OPEN_JOB, JobState.SET_ASIDE))
    own = update(Job).where(col(Job.study_id).in_(studies))
    session.exec(own.where(unended).values(state=JobState.CANCELLED, finished_at=now()))
    session.exec(own.values(problem="", series_hashes=[], lacking={}))


def forget_comparisons(session: Session, case_id: str) -> None:
    """Delete the comparisons in which a series of this case takes part."""
    own = select(StoredAnalysis.id).where(StoredAnalysis.case_id == case_id)
    takes_part = col(Comparison.earlier_id).in_(own) | col(Comparison.later_id).in_(own)
    session.exec(delete(Comparison).where(takes_part))


def forget_studies(session: Session, which: ColumnElement[bool]) -> None:
    """Strip received studies to an anonymous count. Sent again, each is a new study."""
    studies = select(ReceivedStudy.id).where(which)
    session.exec(delete(ReceivedSeries).where(col(ReceivedSeries.study_id).in_(studies)))
    session.exec(delete(ProductObject).where(col(ProductObject.study_id).in_(studies)))
    hashes = ("study_hash", "uid_hash", "accession_hash", "reference_hash")
    personal = dict.fromkeys((*hashes, "case_id", "age_years", "sex"))
    session.exec(update(ReceivedStudy).where(which).values(personal | {"awaited": {}}))


def restrict(session: Session, case: StoredCase, consent: Consent) -> None:
    """Set the consent, and take the case out of whatever it no longer covers."""
    case.consent = consent
    if consent is not Consent.TRAINING:
        leave_training_sets(session, col(StoredAnalysis.case_id) == case.id)
    if consent not in REVIEWABLE:
        forget_diagnosis(session, case.id)
        if not reports_on(session, case.id):  # reviewers came to it only by an imported diagnosis
            of_reviewers = col(OutlineVersion.by_reviewer) & (
                col(OutlineVersion.case_id) == case.id
            )
            withdraw_outlines(session, of_reviewers & (OutlineVersion.author_id != case.owner_id))


@dataclass(frozen=True)
class CaseExtent:
    """What deleting a case would take. It tells an admin nothing of the label or the answer."""

    code: str
    uploaded_at: datetime
    series: int
    reports: int


class Erasure:
    def __init__(
        self, database: Database, files: ScanFiles, sweep_spool: Callable[[], None]
    ) -> None:
        self._database, self._files, self._sweep_spool = database, files, sweep_spool

    def erase(self, session: Session, by: User, case: StoredCase, action: str = "deleted") -> None:
        """As `erase`. On a full disk the files go first, or the rows' removal might not fit."""
        if self._files.folder.is_dir() and not has_room(self._files.folder):
            scans = select(StoredAnalysis.scan_id).where(StoredAnalysis.case_id == case.id)
            for scan_id in set(session.exec(scans)):
                with suppress(OSError):  # `sweep` tries again
                    self._files.delete(scan_id)
        erase(session, by, case, action)

    def older_than(self, admin: User, days: int) -> int:
        """How many cases a retention period of so many days would delete now."""
        admin.require(Role.ADMIN)
        old = StoredCase.created_at < now() - timedelta(days=days)
        with self._database.session() as session:
            return session.exec(select(func.count()).where(old)).one()

    def extent(self, admin: User, code: str) -> CaseExtent:
        """Say what deleting a case would take. Raises SiteError if no case has the code."""
        admin.require(Role.ADMIN)
        with self._database.session() as session:
            if (case := _coded(session, code)) is None:
                raise SiteError("No case has this code.")
            scans = select(StoredAnalysis.scan_id).where(StoredAnalysis.case_id == case.id)
            series, reports = set(session.exec(scans)), reports_on(session, case.id)
        return CaseExtent(case.code, case.created_at, len(series), len(reports))

    def by_code(self, admin: User, code: str) -> bool:
        """Delete any user's case by its code, and return whether there was one."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            if case := _coded(session, code):
                self.erase(session, admin, case)
        self.sweep()
        return case is not None

    def expire(self) -> None:
        """Delete the cases and the comparisons whose time is up."""
        is_old = col(Comparison.created_at) < now() - COMPARISON_KEPT
        with self._database.writing("comparisons") as session:
            session.exec(delete(Comparison).where(is_old))
        with self._database.session() as session:
            brief = col(StoredCase.created_at) < now() - timedelta(hours=BRIEF_HOURS)
            due: list[ColumnElement[bool]] = [brief & (col(StoredCase.consent) == Consent.BRIEF)]
            due.append(col(StoredCase.arriving) & (col(StoredCase.created_at) < now() - ABANDONED))
            if days := read_policy(session).retention_days:
                due.append(col(StoredCase.created_at) < now() - timedelta(days=days))
            found = session.exec(select(StoredCase.id).where(or_(*due))).all()
        for case_id in found:
            with self._database.writing() as session:
                still = select(StoredCase).where(StoredCase.id == case_id, or_(*due))
                if case := session.exec(still).first():
                    self.erase(session, OPERATOR, case, EXPIRED)
        self.sweep()

    def sweep(self) -> None:
        """Remove the files of deleted cases. What cannot go now is tried again next time."""
        due = select(Leftover).where(Leftover.due_at <= now())
        withdrawn = select(SetMember).where(SetMember.withdrawn)
        with self._database.session() as session:
            has_work = session.exec(due).first() or session.exec(withdrawn).first()
            has_outlines = session.exec(WITHDRAWN_OUTLINES).first()
        if has_work or has_outlines:  # only then are the other writers held up
            self._remove(due, withdrawn)
            self._sweep_spool()
        self._database.forget_old_pages()

    def _remove(self, due: SelectOfScalar[Leftover], withdrawn: SelectOfScalar[SetMember]) -> None:
        with self._database.writing() as session:
            for left in session.exec(due).all():
                try:
                    self._files.delete(left.scan_id)
                    session.delete(left)
                except OSError as error:
                    _warn(error)
            for version in session.exec(WITHDRAWN_OUTLINES).all():
                try:
                    self._files.delete_file(version.scan_id, CORRECTED_FILE.format(version.id))
                    session.delete(version)
                except OSError as error:
                    _warn(error)
            for member in session.exec(withdrawn).all():
                try:
                    remove_from_set(Path(member.folder), member.scan_id)
                    session.delete(member)
                except (OSError, UnreadableError) as error:
                    _warn(error)


def _coded(session: Session, typed: str) -> StoredCase | None:
    return session.exec(select(StoredCase).where(StoredCase.code == as_code(typed))).first()


def _warn(error: Exception) -> None:
    logging.getLogger(__name__).warning("A deleted scan's files are not removed yet: %s", error)
