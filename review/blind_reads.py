"""Blind reads of whole studies: the audit sample and second reads of reports, mixed in one list."""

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
    StoredAnalysis,
    StoredCase,
    StoredResult,
    now,
)
from candidscan.service.vocabulary import REVIEWABLE, ReadPurpose, ReportStatus, ReviewKind, Role

STUDY, RESULT_ID = col(StudyProfile.study), col(StudyProfile.result_id)
_WAITING = col(Report.status) == ReportStatus.SECOND_READ
_AWAITS_SECOND = RESULT_ID.in_(select(Report.result_id).where(_WAITING))


def reads_agree(first: str | None, second: str | None) -> bool:
    """Return whether two reads can both be true. They never agree if a reader could not tell."""
    return first is not None and second is not None and not readings_conflict(first, second)


class BlindReads:
    """Every method raises PermissionError below the role of reviewer."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def next_for(self, reader: User, held: str | None = None) -> StoredResult | None:
        """Return the result whose scans this reader should read next.

        The order is random and starts elsewhere for each reader, so that readers rarely meet. The
        study of the result `held` stays, for as long as this reader may read it.
        """
        reader.require(Role.REVIEWER)
        order = (RESULT_ID.not_in(_of_same_study(held)), reader.id > STUDY, STUDY)
        with self._database.session() as session:
            query = select(RESULT_ID).where(_owed(session), _blind_for(reader))
            query = query.order_by(*order, col(StudyProfile.analysed_at).desc())
            chosen = session.exec(query.limit(1)).first()
            return session.get(StoredResult, chosen) if chosen else None

    def owed(self, reader: User) -> tuple[int, int]:
        """Return how many studies wait for a read, and how many of them this reader may read."""
        reader.require(Role.REVIEWER)
        count = func.count(STUDY.distinct())
        with self._database.session() as session:
            both = select(count, count.filter(_blind_for(reader))).where(_owed(session))
            in_all, for_reader = session.exec(both).one()
        return in_all, for_reader

    def would_spoil(self, reviewer: User, report: Report) -> bool:
        """Return whether opening a report would bar the reviewer from a read that it waits for."""
        reviewer.require(Role.REVIEWER)
        with self._database.session() as session:
            owed = _owed(session) if report.imported else _AWAITS_SECOND
            query = _of_same_study(report.result_id).where(owed, _blind_for(reviewer))
            return session.exec(query).first() is not None

    def record(self, reader: User, about: StoredResult, shows: Reading | None) -> None:
        """Store what a study shows, or None if the reader cannot tell.

        One read serves the audit and every report on the study that awaits a second read. Raises
        ConflictError if no read is owed, and PermissionError if this one is not blind.
        """
        reader.require(Role.REVIEWER)
        results = _of_same_study(about.id)
        read: dict[str, Any] = {
            "case_id": about.case_id,
            "result_id": about.id,
            "reader_id": reader.id,
        }
        with self._database.writing() as session:
            is_audit = session.exec(results.where(awaits_audit(session))).first() is not None
            waiting = select(Report).where(_WAITING, col(Report.result_id).in_(results))
            reports = session.exec(waiting).all()
            if not (is_audit or reports):
                same = select(Read).filter_by(reader_id=reader.id, label=shows)
                if session.exec(same.where(col(Read.result_id).in_(results))).first():
                    raise AlreadyDoneError("Your read is recorded.")
                raise ConflictError("This study no longer needs a read. Nothing was overwritten.")
            if session.exec(results.where(~_blind_for(reader))).first():
                raise PermissionError("You uploaded this study, or have seen the model's answer.")
            if is_audit:
                session.add(Read(**read, purpose=ReadPurpose.AUDIT, label=shows))
            for report in reports:
                _settle(session, report, shows)
                session.add(read_of(report, ReadPurpose.SECOND, reader, shows))
            code = session.get_one(StoredCase, about.case_id).code
            note(session, reader, "read blind", f"case {code}")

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
        & STUDY.not_in(_studies_with(Read, col(Read.purpose) == ReadPurpose.AUDIT))
        & STUDY.not_in(_studies_with(Report, BY_A_PERSON))
        & STUDY.not_in(_studies_with(WithdrawnReport, col(WithdrawnReport.true_label).is_not(None)))
        & consent.scalar_subquery().in_(REVIEWABLE)
    )


def _owed(session: Session) -> ColumnElement[bool]:
    return awaits_audit(session) | _AWAITS_SECOND


def _studies_with(table: Any, which: ColumnElement[bool]) -> SelectOfScalar[str]:
    reviewed = aliased(StudyProfile)
    return select(reviewed.study).join(table, table.result_id == reviewed.result_id).where(which)


def _of_same_study(result_id: str | None) -> SelectOfScalar[str]:
    own = aliased(StudyProfile)
    study = select(own.study).where(own.result_id == result_id)
    return select(RESULT_ID).where(STUDY.in_(study)).correlate(None)


def _blind_for(reader: User) -> ColumnElement[bool]:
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
