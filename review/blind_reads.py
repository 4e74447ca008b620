"""Blind reads: of the audit sample and of reports sent for a second one, mixed in one list."""

import pandas as pd
from sqlalchemy import ColumnElement
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select

from candidscan.review.readings import Reading, readings_conflict
from candidscan.service.accounts.user import User
from candidscan.service.errors import ConflictError
from candidscan.service.policy import read_policy
from candidscan.service.storage.audit_log import SAW_ANSWER, note, series_subject
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Event, Profile, Read, Report
from candidscan.service.storage.tables import StoredAnalysis, now
from candidscan.service.vocabulary import OF_A_REPORT, ReadPurpose, ReportStatus, Role


def reads_agree(first: str | None, second: str | None) -> bool:
    """Never if a reader could not tell."""
    return first is not None and second is not None and not readings_conflict(first, second)


class Reads:
    def __init__(self, database: Database) -> None:
        self._database = database

    def next_for(self, reader: User, held: str | None = None) -> StoredAnalysis | None:
        """In the order of random IDs, from the reader's own on, so that readers rarely meet.

        The analysis with the ID `held` stays, for as long as this reader may read it.
        """
        reader.require(Role.REVIEWER)
        own = col(Profile.analysis_id)
        with self._database.session() as session:
            query = select(own).where(_owed(session), _blind_for(reader))
            query = query.order_by(own != (held or ""), own < reader.id, own)
            chosen = session.exec(query.limit(1)).first()
            return session.get(StoredAnalysis, chosen) if chosen else None

    def owed(self, reader: User) -> tuple[int, int]:
        """In all, and those that this reader may do."""
        reader.require(Role.REVIEWER)
        both = select(func.count(), func.count().filter(_blind_for(reader))).select_from(Profile)
        with self._database.session() as session:
            in_all, for_reader = session.exec(both.where(_owed(session))).one()
        return in_all, for_reader

    def would_spoil(self, reviewer: User, report: Report) -> bool:
        """Whether opening a report would bar the reviewer from a blind read that it waits for."""
        reviewer.require(Role.REVIEWER)
        scan = select(Profile.fingerprint).where(Profile.analysis_id == report.analysis_id)
        twins = select(Profile.analysis_id).where(col(Profile.fingerprint).in_(scan))
        with self._database.session() as session:
            owed = _owed(session) if report.imported else _awaits_second()
            return bool(session.exec(twins.where(owed, _blind_for(reviewer))).first())

    def record(self, reader: User, about: StoredAnalysis, shows: Reading | None) -> None:
        """`shows` is None when the reader cannot tell. A second read settles or disputes a report.

        Raises ConflictError if no read is owed, and PermissionError if this one is not blind.
        """
        reader.require(Role.REVIEWER)
        this = select(Profile.analysis_id).where(Profile.analysis_id == about.id)
        with self._database.writing() as session:
            if not session.exec(this.where(_owed(session))).first():
                raise ConflictError("This scan no longer needs a read. Nothing was overwritten.")
            if not session.exec(this.where(_blind_for(reader))).first():
                raise PermissionError("You uploaded this scan, or have seen the model's answer.")
            waiting = (Report.analysis_id == about.id, Report.status == ReportStatus.SECOND_READ)
            report = session.exec(select(Report).where(*waiting)).first()
            # The report of an import leaves the audit as it is, so one read can serve both.
            is_audit = session.exec(this.where(awaits_audit(session))).first()
            for purpose, is_owed in {
                ReadPurpose.AUDIT: is_audit,
                ReadPurpose.SECOND: report,
            }.items():
                if is_owed:
                    session.add(
                        Read(
                            analysis_id=about.id, purpose=purpose, reader_id=reader.id, label=shows
                        )
                    )
            note(session, reader, "read blind", series_subject(session, about), about.id)
            if report:
                _settle(session, report, shows)

    def of_report(self, reviewer: User, report: Report) -> list[Read]:
        """The first and the second read; none while the second is awaited."""
        reviewer.require(Role.REVIEWER)
        if report.status == ReportStatus.SECOND_READ:
            return []
        own = (Read.analysis_id == report.analysis_id, col(Read.purpose).in_(OF_A_REPORT))
        with self._database.session() as session:
            return list(session.exec(select(Read).where(*own).order_by(Read.purpose)))

    def pairs(self, reviewer: User) -> pd.DataFrame:
        """`first` and `second`, where both readers could tell."""
        reviewer.require(Role.REVIEWER)
        other = aliased(Read)
        query = (
            select(Read.label, other.label)
            .join(other, col(other.analysis_id) == Read.analysis_id)
            .where(Read.purpose == ReadPurpose.FIRST, other.purpose == ReadPurpose.SECOND)
        )
        return self._database.frame(query).set_axis(["first", "second"], axis=1).dropna()


def _owed(session: Session) -> ColumnElement[bool]:
    return awaits_audit(session) | _awaits_second()


def awaits_audit(session: Session) -> ColumnElement[bool]:
    """A condition on `Profile`: drawn, and not yet read blind or reported by a person."""
    own = col(Profile.analysis_id)
    drawn = col(Profile.auditable) & col(Profile.counted) & col(Profile.label).is_not(None)
    return (
        (drawn & (col(Profile.lot) < read_policy(session).audit_share))
        & ~col(Profile.consent_withdrawn)
        & col(Profile.withdrawn_label).is_(None)
        & ~select(Report.id).where(Report.analysis_id == own, ~col(Report.imported)).exists()
        & ~select(Read.id)
        .where(Read.analysis_id == own, Read.purpose == ReadPurpose.AUDIT)
        .exists()
    )


def _awaits_second() -> ColumnElement[bool]:
    waiting = select(Report.analysis_id).where(Report.status == ReportStatus.SECOND_READ)
    return col(Profile.analysis_id).in_(waiting)


def _blind_for(reader: User) -> ColumnElement[bool]:
    """Not a scan that they uploaded, reviewed or saw the answer to, in any of its repeats."""
    twin = aliased(Profile)
    saw = select(Event.analysis_id).where(Event.actor_id == reader.id, Event.action == SAW_ANSWER)
    reviewed = select(Read.analysis_id).where(
        Read.reader_id == reader.id, Read.purpose == ReadPurpose.FIRST
    )
    own = col(twin.analysis_id)
    knows = col(twin.owner_id).in_(reader.owner_ids) | own.in_(saw) | own.in_(reviewed)
    return ~select(twin.analysis_id).where(twin.fingerprint == Profile.fingerprint, knows).exists()


def _settle(session: Session, report: Report, second: Reading | None) -> None:
    own = (Read.analysis_id == report.analysis_id, Read.purpose == ReadPurpose.FIRST)
    first = session.exec(select(Read).where(*own)).one()
    report.version += 1
    if not reads_agree(first.label, second):
        report.status, report.unread = ReportStatus.DISPUTED, True
        return
    report.status, report.true_label, report.independent = str(report.proposed), first.label, True
    report.decided_by, report.decided_at = first.reader_id, now()
