"""Listing reports for those who review them."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd
from sqlalchemy import ColumnElement, Select
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from candidscan.review.reports.filing import filed_by
from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Profile, Report
from candidscan.service.storage.tables import Account
from candidscan.service.vocabulary import DECIDED, Factor, Priority, ReportKind, ReportStatus, Role

NOBODY = ""
OF_REPORT = col(Profile.analysis_id) == Report.analysis_id
LISTED = (
    *("id", "analysis_id", "created_at", "status", "priority", "unread", "kind", "stated_label"),
    *("basis", "true_label", "decided_at", "version", "imported"),
)


@dataclass(frozen=True)
class Filters:
    """Empty or None lets everything through."""

    statuses: tuple[ReportStatus, ...] = ()
    kinds: tuple[ReportKind, ...] = ()
    priorities: tuple[Priority, ...] = ()
    assignee_id: str | None = None
    factors: tuple[tuple[Factor, str], ...] = ()
    imported: bool | None = None

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        among = {
            Report.status: self.statuses,
            Report.kind: self.kinds,
            Report.priority: self.priorities,
        }
        found = [col(column).in_(values) for column, values in among.items() if values]
        assigned = func.coalesce(Report.assignee_id, NOBODY) == self.assignee_id
        alike = [getattr(Profile, factor) == value for factor, value in self.factors]
        alike += [] if self.imported is None else [col(Report.imported) == self.imported]
        return [*found, *alike, *([] if self.assignee_id is None else [assigned])]


@dataclass(frozen=True)
class Backlog:
    unread: int
    undecided: int
    oldest: datetime | None


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def listed(
        self, reviewer: User, filters: Filters, *, skip: int = 0, count: int | None = None
    ) -> pd.DataFrame:
        """By priority, then the highest `error_risk`, then the oldest; decided ones, latest first.

        Answers without a risk follow those with one. The columns are `LISTED`, each `Factor`,
        `label`, `assignee` and `error_risk`.
        """
        reviewer.require(Role.REVIEWER)
        is_history = filters.statuses and set(filters.statuses) <= set(DECIDED)
        urgency = (col(Report.priority) != Priority.HIGH, col(Report.priority) == Priority.LOW)
        risk = col(Profile.error_risk).desc().nulls_last()
        order = (col(Report.decided_at).desc(),) if is_history else (*urgency, risk)
        query = _table(filters).add_columns(col(Profile.error_risk))
        query = query.order_by(*order, col(Report.id)).offset(skip).limit(count)
        return self._database.frame(query)

    def with_comments(self, reviewer: User, filters: Filters) -> pd.DataFrame:
        """By number: the columns of `listed`, with `comment` and `reply`."""
        reviewer.require(Role.REVIEWER)
        more = (col(Report.comment), col(Report.reply), col(Profile.error_risk))
        query = _table(filters).add_columns(*more)
        return self._database.frame(query.order_by(col(Report.id)))

    def page(
        self, user: User, filters: Filters, *, skip: int, count: int
    ) -> tuple[list[Report], int]:
        """By number, and how many there are. Those who do not review get only their own."""
        query = select(Report).join(Profile, OF_REPORT).where(*filters.conditions)
        if not user.is_at_least(Role.REVIEWER):
            query = query.where(filed_by(user))
        with self._database.session() as session:
            total = session.exec(select(func.count()).select_from(query.subquery())).one()
            return list(
                session.exec(query.order_by(col(Report.id)).offset(skip).limit(count))
            ), total

    def count(self, reviewer: User, filters: Filters) -> int:
        """Of all that `listed` finds."""
        reviewer.require(Role.REVIEWER)
        query = select(func.count()).select_from(Report).join(Profile, OF_REPORT)
        with self._database.session() as session:
            return session.exec(query.where(*filters.conditions)).one()

    def backlog(self, reviewer: User) -> Backlog:
        """Of the reports that are not decided."""
        reviewer.require(Role.REVIEWER)
        sums = select(
            func.count().filter(col(Report.unread)), func.count(), func.min(Report.created_at)
        )
        with self._database.session() as session:
            return Backlog(*session.exec(sums.where(col(Report.status).not_in(DECIDED))).one())

    def by_kind(self, reviewer: User) -> pd.DataFrame:
        """Of people's reports: a row for each kind, and a column for each status."""
        reviewer.require(Role.REVIEWER)
        each = [func.count().filter(col(Report.status) == s).label(s.value) for s in ReportStatus]
        query = select_columns(col(Report.kind), *each).where(~col(Report.imported))
        query = query.group_by(col(Report.kind))
        return self._database.frame(query.order_by(func.count().desc(), col(Report.kind)))


def _table(filters: Filters) -> Select[*tuple[object, ...]]:
    own = (getattr(Report, name) for name in LISTED)
    traits = (getattr(Profile, name) for name in (*Factor, "label"))
    return (
        select_columns(*own, *traits, col(Account.name).label("assignee"))
        .join(Profile, OF_REPORT)
        .outerjoin(Account, col(Account.id) == Report.assignee_id)
        .where(*filters.conditions)
    )
