"""Listing reports for those who review them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

import pandas as pd
from sqlalchemy import ColumnElement, Select
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from candidscan.review.reports.filing import filed_by
from candidscan.review.statistics.models import read_answers
from candidscan.review.statistics.studies import FACTOR_COLUMNS, conflicts
from candidscan.service.accounts.user import User
from candidscan.service.intake.profiles import AND
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Report, StudyProfile
from candidscan.service.storage.tables import Account, StoredCase, StoredResult
from candidscan.service.vocabulary import DECIDED, Factor, Priority, ReportKind, ReportStatus, Role

Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])
NOBODY = ""
LISTED = (
    *("created_at", "status", "priority", "unread", "kind", "stated_label"),
    *("basis", "true_label", "decided_at", "version", "imported"),
)


@dataclass(frozen=True)
class Filters:
    """Empty or None lets everything through."""

    statuses: tuple[ReportStatus, ...] = ()
    kinds: tuple[ReportKind, ...] = ()
    priorities: tuple[Priority, ...] = ()
    assignee_id: str | None = None
    """`NOBODY` also finds the reports of someone who can no longer review."""
    factors: tuple[tuple[Factor, str], ...] = ()
    sequence: str | None = None
    """One that the study holds, maybe among others."""
    imported: bool | None = None

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        among = {
            Report.status: self.statuses,
            Report.kind: self.kinds,
            Report.priority: self.priorities,
        }
        found = [col(column).in_(values) for column, values in among.items() if values]
        assigned = col(Report.assignee_id) == self.assignee_id
        if self.assignee_id == NOBODY:
            may_review = col(Account.active) & col(Account.role).in_((Role.REVIEWER, Role.ADMIN))
            reviewers = select(Account.id).where(may_review).correlate(None)
            assigned = func.coalesce(Report.assignee_id, NOBODY).not_in(reviewers)
        alike = [FACTOR_COLUMNS[factor] == value for factor, value in self.factors]
        if self.sequence:
            alike.append(
                (AND + col(StudyProfile.sequence) + AND).contains(AND + self.sequence + AND)
            )
        alike += [] if self.imported is None else [col(Report.imported) == self.imported]
        return [*found, *alike, *([] if self.assignee_id is None else [assigned])]


@dataclass(frozen=True)
class Backlog:
    unread: int
    undecided: int
    oldest: datetime | None
    disputed: int
    awaiting_second_read: int


class Queue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def listed(
        self, reviewer: User, filters: Filters, *, skip: int = 0, count: int | None = None
    ) -> pd.DataFrame:
        """List reports by priority, highest risk and age; or decided ones, the latest first.

        Results without a risk follow those with one. `analysis_id` is that of the series that a
        report names, or else of its study's main series.
        """
        reviewer.require(Role.REVIEWER)
        is_history = filters.statuses and set(filters.statuses) <= set(DECIDED)
        urgency = (col(Report.priority) != Priority.HIGH, col(Report.priority) == Priority.LOW)
        risk = col(StoredResult.error_risk).desc().nulls_last()
        order = (col(Report.decided_at).desc(),) if is_history else (*urgency, risk)
        query = _table(filters).order_by(*order, col(Report.id)).offset(skip).limit(count)
        return self._database.frame(query)

    def with_comments(self, reviewer: User, filters: Filters) -> pd.DataFrame:
        """List reports by number, with the columns of `listed`, `comment` and `reply`."""
        reviewer.require(Role.REVIEWER)
        query = _table(filters, Report.comment, Report.reply)
        return self._database.frame(query.order_by(col(Report.id)))

    def beside(self, admin: User, model: str) -> pd.DataFrame:
        """List the reports on the cases that a model answered, as `with_comments` does.

        It adds `chosen_model`, its `chosen_label` and `chosen_is_wrong`, which is None until a
        reviewer has said what the study shows. Only admins see a shadow's answers.
        """
        admin.require(Role.ADMIN)
        answers = read_answers(self._database, model)
        labels = answers[answers.model == model].set_index("case_id").label
        reports = self.with_comments(admin, Filters())
        reports = reports[reports.case_id.isin(labels.index)]
        label = reports.case_id.map(labels)
        is_wrong = conflicts(label, reports.true_label).astype(object)
        return reports.assign(
            chosen_model=model,
            chosen_label=label,
            chosen_is_wrong=is_wrong.where(reports.true_label.notna(), None),
        )

    def by_kind_beside(self, admin: User, model: str) -> pd.DataFrame:
        """Count people's reports of `beside` by kind: those filed, settled, and wrong in it too."""
        reports = self.beside(admin, model)
        reports = reports[~reports.imported.astype(bool)]
        flags = {"settled": reports.true_label.notna(), "wrong": reports.chosen_is_wrong.eq(1)}
        counts = pd.DataFrame(flags).assign(filed=1).groupby(reports.kind).sum()
        return counts[["filed", *flags]].sort_values("filed", ascending=False).reset_index()

    def page(
        self, user: User, filters: Filters, *, skip: int, count: int
    ) -> tuple[list[Report], int]:
        """Return reports by number, and how many there are. Only reviewers get other people's."""
        query = _matching(select(Report), filters)
        if not user.is_at_least(Role.REVIEWER):
            query = query.join(StoredCase, col(StoredCase.id) == Report.case_id).where(
                filed_by(user)
            )
        with self._database.session() as session:
            total = session.exec(select(func.count()).select_from(query.subquery())).one()
            return list(
                session.exec(query.order_by(col(Report.id)).offset(skip).limit(count))
            ), total

    def count(self, reviewer: User, filters: Filters) -> int:
        """Count all that `listed` finds."""
        reviewer.require(Role.REVIEWER)
        query = _matching(select(func.count()), filters)
        with self._database.session() as session:
            return session.exec(query).one()

    def backlog(self, reviewer: User) -> Backlog:
        """Count the reports that are not decided."""
        reviewer.require(Role.REVIEWER)
        status = col(Report.status)
        sums = select_columns(
            func.count().filter(col(Report.unread)),
            func.count(),
            func.min(Report.created_at),
            func.count().filter(status == ReportStatus.DISPUTED),
            func.count().filter(status == ReportStatus.SECOND_READ),
        )
        with self._database.engine.connect() as connection:
            return Backlog(*connection.execute(sums.where(status.not_in(DECIDED))).one())

    def by_kind(self, reviewer: User) -> pd.DataFrame:
        """Count people's reports, with a row for each kind, and a column for each status."""
        reviewer.require(Role.REVIEWER)
        each = [func.count().filter(col(Report.status) == s).label(s.value) for s in ReportStatus]
        query = select_columns(col(Report.kind), *each).where(~col(Report.imported))
        query = query.group_by(col(Report.kind))
        return self._database.frame(query.order_by(func.count().desc(), col(Report.kind)))


def _matching(query: Query, filters: Filters) -> Query:
    """Join each report to its result, which a case of an earlier release may still lack."""
    return (
        query.select_from(Report)
        .outerjoin(StoredResult, col(StoredResult.id) == Report.result_id)
        .outerjoin(StudyProfile, col(StudyProfile.result_id) == Report.result_id)
        .where(*filters.conditions)
    )


def _table(filters: Filters, *more: Any) -> Select[*tuple[Any, ...]]:
    columns: tuple[Any, ...] = (
        Report.id,
        func.coalesce(Report.analysis_id, StudyProfile.analysis_id).label("analysis_id"),
        *(getattr(Report, name) for name in LISTED),
        *FACTOR_COLUMNS.values(),
        StoredResult.label,
        col(Account.name).label("assignee"),
        *more,
        StoredResult.error_risk,
        *(getattr(Report, name) for name in ("case_id", "result_id", "lesion")),
    )
    query = _matching(select_columns(*columns), filters)
    return query.outerjoin(Account, col(Account.id) == Report.assignee_id)
