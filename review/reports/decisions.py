"""Deciding reports. A change names the version that it saw, so nobody overwrites anyone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select, update

from candidscan.review.blind_reads import read_of, reads_agree
from candidscan.review.readings import Reading
from candidscan.review.reports.filing import storable
from candidscan.review.reports.implications import check_consistent, implied_reading
from candidscan.review.reports.outlines import unopened_version
from candidscan.service.accounts.accounts import as_user
from candidscan.service.accounts.user import User
from candidscan.service.errors import AlreadyDoneError, ConflictError, SiteError
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Read, Report
from candidscan.service.storage.reviews import reports_covering
from candidscan.service.storage.tables import Account, StoredAnalysis, StoredCase, StoredResult, now
from candidscan.service.vocabulary import (
    DECIDED,
    Priority,
    ReadPurpose,
    ReportStatus,
    Role,
)

IsDone = Callable[[Session, Report], bool]
"""Whether a report is as a change would leave it."""


class Seen(NamedTuple):
    """A report as someone saw it."""

    number: int
    version: int

    @classmethod
    def of(cls, report: Report) -> "Seen":
        assert report.id is not None
        return cls(report.id, report.version)


def change_each(change: Callable[[User, Seen], object], seen: list[Seen], by: User) -> str:
    """Change what can be changed, and say so. Raises SiteError, with causes, if any is left."""
    left = []
    for each in seen:
        try:
            with suppress(AlreadyDoneError):
                change(by, each)
        except SiteError as error:
            left.append(str(error))
    done = f"Changed {len(seen) - len(left)} of {len(seen)} reports."
    if left:
        raise SiteError(" ".join([done, *left[:3]]))
    return done


class Triage:
    """Every change raises PermissionError below the role of reviewer, ConflictError if the report
    is no longer as it was seen, and SiteError if its status does not allow the change or a
    decision contradicts itself. The conflict is an AlreadyDoneError if the same change was made.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def mark_read(self, reviewer: User, report: Report) -> None:
        reviewer.require(Role.REVIEWER)
        if report.unread:
            with self._database.writing() as session:
                session.exec(update(Report).where(col(Report.id) == report.id).values(unread=False))

    def decide(
        self,
        reviewer: User,
        seen: Seen,
        status: ReportStatus,
        shows: Reading | None,
        reply: str = "",
    ) -> Report:
        """Confirm or dismiss a report. `shows` is None when the reviewer cannot tell."""

        def is_done(_: Session, report: Report) -> bool:
            is_same = (report.true_label, report.reply) == (shows, storable(reply))
            return is_same and (report.status, report.decided_by) == (status, reviewer.id)

        with self._changing(reviewer, seen, status, is_done) as (session, report):
            _decide(session, reviewer, report, status, shows, reply)
        return report

    def decide_as_implied(self, reviewer: User, seen: Seen, status: ReportStatus) -> Report:
        """Decide a report with its `implied_reading`, and without a reply.

        This is done from the list, so it confirms no report whose outline is still to be opened.
        """

        def implied(session: Session, report: Report) -> Reading | None:
            return implied_reading(report, _result_of(session, report), status)

        def is_done(session: Session, report: Report) -> bool:
            is_own = (report.status, report.decided_by) == (status, reviewer.id)
            return is_own and report.true_label == implied(session, report)

        with self._changing(reviewer, seen, status, is_done) as (session, report):
            if status is ReportStatus.CONFIRMED:
                _require_outlines_opened(session, reviewer, report)
            _decide(session, reviewer, report, status, implied(session, report))
        return report

    def ask_second_read(
        self,
        reviewer: User,
        seen: Seen,
        status: ReportStatus,
        shows: Reading | None,
        reply: str = "",
    ) -> Report:
        """Propose a decision. It stands if a blind reader finds the same, or else is disputed."""

        def is_done(session: Session, report: Report) -> bool:
            own = select(Read).filter_by(report_id=report.id, reader_id=reviewer.id, label=shows)
            is_asked = (report.status, report.proposed) == (ReportStatus.SECOND_READ, status)
            return is_asked and report.reply == storable(reply) and bool(session.exec(own).first())

        action = "asked for a second read of"
        with self._changing(reviewer, seen, action, is_done) as (session, report):
            if report.status != ReportStatus.OPEN or status not in DECIDED:
                raise SiteError("Only an open report can go to a second read.")
            check_consistent(report, _result_of(session, report), status, shows)
            session.exec(delete(Read).where(_is_read_of(report)))
            session.add(read_of(report, ReadPurpose.FIRST, reviewer, shows))
            report.status, report.proposed = ReportStatus.SECOND_READ, status
            report.reply, report.unread = storable(reply), False
        return report

    def call_off_second_read(self, admin: User, seen: Seen) -> Report:
        """Reopen a report that nobody is left to read blind, and drop its first read."""
        admin.require(Role.ADMIN)
        action, is_done = "called off the second read of", _has(status=ReportStatus.OPEN)
        with self._changing(admin, seen, action, is_done) as (session, report):
            if report.status != ReportStatus.SECOND_READ:
                raise SiteError(f"Report {report.id} awaits no second read.")
            session.exec(delete(Read).where(_is_read_of(report)))
            report.status, report.proposed = ReportStatus.OPEN, None
        return report

    def reopen(self, reviewer: User, seen: Seen) -> Report:
        """Undo a decision. An adjudicated report is disputed again, so no reader settles it."""
        with self._changing(reviewer, seen, "reopened", _has(decided_at=None, proposed=None)) as (
            session,
            report,
        ):
            if report.status not in DECIDED:
                raise SiteError(f"Report {report.id} is not decided.")
            labels = session.exec(select(Read.label).where(_is_read_of(report))).all()
            differed = len(labels) == 2 and not reads_agree(*labels)
            report.status = ReportStatus.DISPUTED if differed else ReportStatus.OPEN
            report.true_label = report.decided_by = report.decided_at = report.proposed = None
            report.independent = False
        return report

    def assignable(self, reviewer: User) -> dict[str, Account]:
        """Return the accounts that can be given a report, by name."""
        reviewer.require(Role.REVIEWER)
        with self._database.session() as session:
            accounts = session.exec(select(Account).order_by(Account.name))
            return {each.name: each for each in accounts if _reviews(each)}

    def assignees(self, reviewer: User) -> dict[str, Account]:
        """Return the assignable accounts, and those that hold a report but no longer review."""
        people = self.assignable(reviewer)
        holders = select(Account).where(col(Account.id).in_(select(Report.assignee_id)))
        with self._database.session() as session:
            former = (a for a in session.exec(holders.order_by(Account.name)) if not _reviews(a))
            return people | {f"{each.name} (no longer reviews)": each for each in former}

    def prioritize(self, reviewer: User, seen: Seen, priority: Priority) -> Report:
        action = f"gave {priority} priority to"
        with self._changing(reviewer, seen, action, _has(priority=priority)) as (_, report):
            report.priority = priority
        return report

    def assign(self, reviewer: User, seen: Seen, assignee: Account | None) -> Report:
        if assignee and not _reviews(assignee):
            raise SiteError("Only a reviewer or an admin can be given a report.")
        action = f"assigned {assignee.name if assignee else 'nobody'} to"
        assignee_id = assignee.id if assignee else None
        with self._changing(reviewer, seen, action, _has(assignee_id=assignee_id)) as (_, report):
            report.assignee_id = assignee_id
        return report

    def redact(self, admin: User, seen: Seen, comment: str, reply: str) -> Report:
        """Replace a report's comment and reply. The earlier text is kept nowhere."""
        admin.require(Role.ADMIN)
        comment, reply = storable(comment), storable(reply)
        is_done = _has(comment=comment, reply=reply)
        with self._changing(admin, seen, "redacted", is_done) as (_, report):
            report.comment, report.reply = comment, reply
        self._database.forget_old_pages()
        return report

    @contextmanager
    def _changing(
        self, reviewer: User, seen: Seen, action: str, is_done: IsDone
    ) -> Iterator[tuple[Session, Report]]:
        reviewer.require(Role.REVIEWER)
        with self._database.writing() as session:
            report = session.get(Report, seen.number)
            if report is None:
                raise ConflictError(f"Report {seen.number} has been withdrawn or deleted.")
            if report.version == seen.version + 1 and is_done(session, report):
                raise AlreadyDoneError(f"That change to report {seen.number} is saved already.")
            if report.version != seen.version:
                raise ConflictError(
                    f"Report {seen.number} was changed meanwhile. Nothing was overwritten."
                )
            yield session, report
            report.version += 1
            note(session, reviewer, action, f"report {report.id}", report.analysis_id)


def _has(**values: object) -> IsDone:
    return lambda _, report: report.model_dump(include=set(values)) == values


def _result_of(session: Session, report: Report) -> StoredResult | None:
    return session.get(StoredResult, report.result_id) if report.result_id else None


def _require_outlines_opened(session: Session, reviewer: User, report: Report) -> None:
    for stored in session.exec(select(StoredAnalysis).filter_by(case_id=report.case_id)).all():
        is_shared = report in reports_covering(session, stored)
        if is_shared and unopened_version(session, reviewer, stored):
            raise SiteError(f"Report {report.id} has a corrected outline. Open it to confirm it.")


def _reviews(account: Account) -> bool:
    return account.active and as_user(account).is_at_least(Role.REVIEWER)


def _is_read_of(report: Report) -> ColumnElement[bool]:
    return col(Read.report_id) == report.id


def _decide(
    session: Session,
    reviewer: User,
    report: Report,
    status: ReportStatus,
    shows: Reading | None,
    reply: str = "",
) -> None:
    """Only the reply that comes with a decision is sent, never an earlier reader's."""
    if status not in DECIDED:
        raise SiteError("A report is either confirmed or dismissed.")
    if report.status in DECIDED:
        raise ConflictError(f"Report {report.id} is decided. Reopen it first.")
    if report.status == ReportStatus.SECOND_READ:
        raise SiteError(f"Report {report.id} awaits its blind second read, which decides it.")
    if report.status == ReportStatus.DISPUTED and reviewer.role is not Role.ADMIN:
        readers = session.exec(select(Read.reader_id).where(_is_read_of(report))).all()
        if reviewer.id in readers:
            raise SiteError("You were one of the two readers. A third, or an admin, adjudicates.")
    check_consistent(report, _result_of(session, report), status, shows)
    report.status, report.true_label, report.unread = status, shows, False
    report.decided_by, report.decided_at, report.reply = reviewer.id, now(), storable(reply)
    involved = {session.get_one(StoredCase, report.case_id).owner_id, report.reporter_id}
    report.independent = involved.isdisjoint(reviewer.owner_ids)
