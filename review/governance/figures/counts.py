"""How many studies came, and what became of them. These totals are exact and never hidden."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import pandas as pd
from sqlalchemy import distinct
from sqlmodel import col, func, select

from candidscan.review.statistics.period import Period
from candidscan.review.statistics.small_groups import shown_count
from candidscan.review.statistics.studies import UNANSWERED
from candidscan.service.accounts.user import PACS
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.review_tables import DeletedResult, DeletedReview, Report
from candidscan.service.storage.reviews import BY_A_PERSON
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.vocabulary import DECIDED, Outcome, ReportStatus

NO_REASON = "No reason was noted."


@dataclass(frozen=True)
class StudyCounts:
    """By the day of a study's first image. Received = analysed + skipped + failed + waiting."""

    received: int
    analysed: int
    refused: int
    """Those of `analysed` of which the gate let no series through."""
    skipped: int
    failed: int
    waiting: int

    @classmethod
    def of(cls, outcomes: Counter[str | None]) -> "StudyCounts":
        return cls(
            received=outcomes.total(),
            analysed=outcomes[Outcome.ANALYSED] + outcomes[Outcome.REFUSED],
            refused=outcomes[Outcome.REFUSED],
            skipped=outcomes[Outcome.SKIPPED],
            failed=outcomes[Outcome.FAILED],
            waiting=outcomes[None],
        )


@dataclass(frozen=True)
class UploadCounts:
    """What people uploaded on a page or through the API."""

    cases: int
    series: int
    refused: int
    """Those of `cases` of which the gate let no series through."""
    deleted: int
    """Those of `cases` that have been deleted since, by hand or by the retention period."""


@dataclass(frozen=True)
class ReportCounts:
    """People's reports on some cases. `filed` is the sum of the rest, without withdrawn ones."""

    filed: int
    confirmed: int
    dismissed: int
    disputed: int
    waiting: int
    """For a decision, or for a second read."""
    deleted_undecided: int


def count_studies(database: Database, period: Period) -> StudyCounts:
    """Count a period's studies in one query, so the counts add up while studies keep coming."""
    query = select(ReceivedStudy.outcome, func.count()).group_by(col(ReceivedStudy.outcome))
    with database.session() as session:
        rows = session.exec(query.where(period.holds(ReceivedStudy.received_at))).all()
    return StudyCounts.of(Counter(dict(rows)))


def last_received(database: Database) -> datetime | None:
    """Return when the first image of the latest study came."""
    with database.session() as session:
        return session.exec(select(func.max(ReceivedStudy.received_at))).one()


def count_uploads(database: Database, period: Period, latest: pd.DataFrame) -> UploadCounts:
    """Count a period's manual uploads, of which `latest` has each one's row of `read_results`.

    A series that was analysed again counts once.
    """
    scan = col(StoredAnalysis.scan_id)
    query = (
        select(func.count(distinct(col(StoredCase.id))), func.count(distinct(scan)))
        .select_from(StoredCase)
        .join(StoredAnalysis)
        .where(StoredCase.owner_id != PACS.id, ~col(StoredCase.arriving))
        .where(period.holds(StoredCase.created_at))
    )
    gone = select(DeletedResult.case_id, DeletedResult.series).distinct()
    gone = gone.where(~col(DeletedResult.received), period.holds(DeletedResult.at))
    with database.session() as session:
        (cases, series), deleted = session.exec(query).one(), dict(session.exec(gone).all())
    return UploadCounts(
        cases=cases + len(deleted),
        series=series + sum(deleted.values()),
        refused=int((latest.answer == UNANSWERED).sum()),
        deleted=len(deleted),
    )


def count_reports(database: Database, case_ids: Iterable[str]) -> ReportCounts:
    """Count the reports on some cases of `read_results`, by what has become of them."""
    stored = select(Report.case_id, Report.status).where(BY_A_PERSON)
    kept = select(DeletedResult.case_id, DeletedReview.status).join(DeletedReview)
    kept = kept.where(col(DeletedReview.status).is_not(None))
    own = set(case_ids)
    with database.session() as session:
        statuses = Counter(status for case, status in session.exec(stored) if case in own)
        deleted = [status for case, status in session.exec(kept) if case in own]
    undecided = sum(status not in DECIDED for status in deleted)
    statuses.update(str(status) for status in deleted if status in DECIDED)
    return ReportCounts(
        filed=statuses.total() + undecided,
        confirmed=statuses[ReportStatus.CONFIRMED],
        dismissed=statuses[ReportStatus.DISMISSED],
        disputed=statuses[ReportStatus.DISPUTED],
        waiting=statuses[ReportStatus.OPEN] + statuses[ReportStatus.SECOND_READ],
        deleted_undecided=undecided,
    )


def count_reasons(database: Database, period: Period, outcome: Outcome) -> dict[str, int | None]:
    """Count studies by reason, the commonest first, with None for a few. One may have several."""
    own = (ReceivedStudy.outcome == outcome, period.holds(ReceivedStudy.received_at))
    with database.session() as session:
        lists = session.exec(select(ReceivedStudy.reasons).where(*own))
        counts = Counter(reason for reasons in lists for reason in reasons or [NO_REASON])
    shown = {reason: shown_count(count) for reason, count in counts.items()}
    return dict(sorted(shown.items(), key=lambda each: (-(each[1] or 0), each[0])))
