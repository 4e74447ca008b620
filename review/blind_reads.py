"""Blind reads of whole studies: the audit sample and second reads of reports, mixed in one list."""

from abc import ABC, abstractmethod
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from candidscan.review.readings import Reading, readings_conflict
from candidscan.review.statistics.studies import PATIENT
from candidscan.service.accounts.user import User
from candidscan.service.errors import AlreadyDoneError, ConflictError
from candidscan.service.intake.results import served_result
from candidscan.service.policy import read_policy
from candidscan.service.storage.audit_log import SAW_ANSWER, note
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import (
    DeletedResult,
    DeletedReview,
    Event,
    Read,
    Report,
    SeriesProfile,
    StudyProfile,
    WithdrawnReport,
)
from candidscan.service.storage.reviews import BY_A_PERSON
from candidscan.service.storage.tables import (
    PatientLink,
    ResultStatus,
    StoredAnalysis,
    StoredCase,
    StoredResult,
    now,
)
from candidscan.service.vocabulary import REVIEWABLE, ReadPurpose, ReportStatus, ReviewKind, Role

STUDY, RESULT_ID = col(StudyProfile.study), col(StudyProfile.result_id)
_WAITING = col(Report.status) == ReportStatus.SECOND_READ
_IS_SHADOW = col(StoredResult.status) == ResultStatus.SHADOW
_AWAITS_SECOND = RESULT_ID.in_(select(Report.result_id).where(_WAITING))


def reads_agree(first: str | None, second: str | None) -> bool:
    """Return whether two reads can both be true. They never agree if a reader could not tell."""
    return first is not None and second is not None and not readings_conflict(first, second)


class ReadingList(ABC):
    """Studies that wait to be read blind. It raises PermissionError below the role of reviewer."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @abstractmethod
    def _waiting(self, session: Session) -> ColumnElement[bool]:
        """Return the condition on `StudyProfile` that its study is on this list."""

    @abstractmethod
    def record(self, reader: User, about: StoredResult, shows: Reading | None) -> None:
        """Store what a study shows, or None if the reader cannot tell.

        Raises ConflictError if no read is owed, and PermissionError if this one is not blind.
        """

    def next_for(self, reader: User, held: str | None = None) -> StoredResult | None:
        """Return the result whose scans this reader should read next.

        The order is random and starts elsewhere for each reader, so that readers rarely meet. The
        study of the result `held` stays, for as long as this reader may read it.
        """
        reader.require(Role.REVIEWER)
        order = (RESULT_ID.not_in(of_same_study(held)), reader.id > STUDY, STUDY)
        with self._database.session() as session:
            query = select(StoredResult).join(StudyProfile)
            query = query.where(self._waiting(session), blind_for(reader))
            query = query.order_by(*order, _IS_SHADOW, col(StudyProfile.analysed_at).desc())
            chosen = session.exec(query.limit(1)).first()
            return _never_a_shadow(session, chosen) if chosen else None

    def owed(self, reader: User) -> tuple[int, int]:
        """Return how many studies wait for a read, and how many of them this reader may read."""
        reader.require(Role.REVIEWER)
        count = func.count(STUDY.distinct())
        with self._database.session() as session:
            both = select(count, count.filter(blind_for(reader))).where(self._waiting(session))
            in_all, for_reader = session.exec(both).one()
        return in_all, for_reader


class BlindReads(ReadingList):
    """The audit's sample and the second reads. A reader cannot tell one from the other."""

    def _waiting(self, session: Session) -> ColumnElement[bool]:
        return awaits_blind_read(session)

    def would_spoil(self, reviewer: User, report: Report) -> bool:
        """Return whether opening a report would bar the reviewer from a read that it waits for."""
        reviewer.require(Role.REVIEWER)
        with self._database.session() as session:
            owed = awaits_blind_read(session) if report.imported else _AWAITS_SECOND
            query = of_same_study(report.result_id).where(owed, blind_for(reviewer))
            return session.exec(query).first() is not None

    def record(self, reader: User, about: StoredResult, shows: Reading | None) -> None:
        """One read serves the audit and every report on the study that awaits a second read."""
        reader.require(Role.REVIEWER)
        results = of_same_study(about.id)
        with self._database.writing() as session:
            is_audit = session.exec(results.where(awaits_audit(session))).first() is not None
            waiting = select(Report).where(_WAITING, col(Report.result_id).in_(results))
            reports = session.exec(waiting).all()
            if not (is_audit or reports):
                raise not_needed(session, reader, about, shows)
            enter_read(session, reader, about, shows, ReadPurpose.AUDIT if is_audit else None)
            for report in reports:
                _settle(session, report, shows)
                session.add(read_of(report, ReadPurpose.SECOND, reader, shows))

    def of_report(self, reviewer: User, report: Report) -> list[Read]:
        """Return the first and the second read, or neither while the second is awaited."""
        reviewer.require(Role.REVIEWER)
        if report.status == ReportStatus.SECOND_READ:
            return []
        own = select(Read).where(Read.report_id == report.id).order_by(Read.purpose)
        with self._database.session() as session:
            return list(session.exec(own))

    def pairs(self, reviewer: User) -> pd.DataFrame:
        """Return `first`, `second` and `patient` for each report whose two readers could tell."""
        reviewer.require(Role.REVIEWER)
        other = aliased(Read)
        query = (
            select(Read.label, other.label, PATIENT)
            .join(other, col(other.report_id) == Read.report_id)
            .join(StudyProfile, col(Read.result_id) == RESULT_ID)
            .outerjoin(PatientLink, col(PatientLink.case_id) == Read.case_id)
            .where(Read.purpose == ReadPurpose.FIRST, other.purpose == ReadPurpose.SECOND)
        )
        return self._database.frame(query).set_axis(["first", "second", "patient"], axis=1).dropna()


def not_needed(
    session: Session, reader: User, about: StoredResult, shows: Reading | None
) -> ConflictError:
    """Return the error for a read of a study that waits for none."""
    same = select(Read).filter_by(reader_id=reader.id, label=shows)
    if session.exec(same.where(col(Read.result_id).in_(of_same_study(about.id)))).first():
        return AlreadyDoneError("Your read is recorded.")
    return ConflictError("This study no longer needs a read. Nothing was overwritten.")


def enter_read(
    session: Session,
    reader: User,
    about: StoredResult,
    shows: Reading | None,
    purpose: ReadPurpose | None,
) -> None:
    """Log a blind read, and store it if it has a `purpose` apart from a report's.

    Raises PermissionError if it is not blind.
    """
    if session.exec(of_same_study(about.id).where(~blind_for(reader))).first():
        raise PermissionError("You uploaded this study, or have seen the model's answer.")
    if purpose:
        served = _never_a_shadow(session, about)
        session.add(
            Read(
                case_id=about.case_id,
                result_id=served.id,
                reader_id=reader.id,
                purpose=purpose,
                label=shows,
            )
        )
    note(session, reader, "read blind", f"case {session.get_one(StoredCase, about.case_id).code}")


def _never_a_shadow(session: Session, result: StoredResult) -> StoredResult:
    """A read belongs to a served result, since the figures of those leave every shadow out."""
    is_shadow = result.status == ResultStatus.SHADOW
    return (is_shadow and served_result(session, result.case_id)) or result


def read_of(report: Report, purpose: ReadPurpose, reader: User, shows: Reading | None) -> Read:
    """Return a report's first or second read, ready to be stored."""
    about = report.model_dump(include={"case_id", "result_id"})
    return Read(**about, report_id=report.id, purpose=purpose, reader_id=reader.id, label=shows)


def awaits_audit(session: Session) -> ColumnElement[bool]:
    """Return the condition on `StudyProfile` that its study is drawn, and not yet reviewed."""
    is_drawn = col(StudyProfile.audit_draw) < read_policy(session).audit_share
    consent = select(StoredCase.consent).where(
        StoredCase.id == StudyProfile.case_id, ~col(StoredCase.arriving)
    )
    counts = col(DeletedReview.true_label).is_not(None) | (
        col(DeletedReview.kind) == ReviewKind.READ
    )
    return (
        (col(StudyProfile.auditable) & is_drawn)
        & STUDY.not_in(select(DeletedResult.study).join(DeletedReview).where(counts))
        & STUDY.not_in(studies_with(Read, col(Read.purpose) == ReadPurpose.AUDIT))
        & STUDY.not_in(studies_with(Report, BY_A_PERSON))
        & STUDY.not_in(studies_with(WithdrawnReport, col(WithdrawnReport.true_label).is_not(None)))
        & consent.scalar_subquery().in_(REVIEWABLE)
    )


def awaits_blind_read(session: Session) -> ColumnElement[bool]:
    """Return the condition on `StudyProfile` that it awaits the audit or a second read."""
    return awaits_audit(session) | _AWAITS_SECOND


def studies_with(table: Any, which: ColumnElement[bool]) -> SelectOfScalar[str]:
    """Return a query for the studies that have such a read or report."""
    reviewed = aliased(StudyProfile)
    return select(reviewed.study).join(table, table.result_id == reviewed.result_id).where(which)


def of_same_study(result_id: str | None) -> SelectOfScalar[str]:
    """Return a query for the IDs of all the results of one result's study."""
    own = aliased(StudyProfile)
    study = select(own.study).where(own.result_id == result_id)
    return select(RESULT_ID).where(STUDY.in_(study)).correlate(None)


def blind_for(reader: User) -> ColumnElement[bool]:
    """Return the condition on `StudyProfile` that a reader knows none of its case's scans.

    They know a scan if they uploaded it, reviewed it or saw its answer, in any of its repeats.
    """
    own, twin = aliased(StoredAnalysis), aliased(StoredAnalysis)
    own_scan, twin_scan = aliased(SeriesProfile), aliased(SeriesProfile)
    saw = select(Event.analysis_id).where(Event.actor_id == reader.id, Event.action == SAW_ANSWER)
    reviewed = select(Read.case_id).where(
        Read.reader_id == reader.id, Read.purpose == ReadPurpose.FIRST
    )
    is_own = col(StoredCase.owner_id).in_(reader.owner_ids)
    # Unrelated studies can share a series that has no finding, such as a blank screen capture.
    is_telling = col(own_scan.finding).is_not(None) | (col(twin.case_id) == own.case_id)
    return ~(
        select(own.id)
        .join(own_scan, col(own_scan.analysis_id) == own.id)
        .join(twin_scan, col(twin_scan.fingerprint) == own_scan.fingerprint)
        .join(twin, col(twin.id) == twin_scan.analysis_id)
        .join(StoredCase, col(StoredCase.id) == twin.case_id)
        .where(own.case_id == StudyProfile.case_id, is_telling)
        .where(is_own | col(twin.id).in_(saw) | col(twin.case_id).in_(reviewed))
        .exists()
    )


def _settle(session: Session, report: Report, second: Reading | None) -> None:
    own = (Read.report_id == report.id, Read.purpose == ReadPurpose.FIRST)
    first = session.exec(select(Read).where(*own)).one()
    report.version += 1
    if not reads_agree(first.label, second):
        report.status, report.unread = ReportStatus.DISPUTED, True
        return
    report.status, report.true_label, report.independent = str(report.proposed), first.label, True
    report.decided_by, report.decided_at = first.reader_id, now()
