"""How many studies came, and what became of them. These totals are exact and never hidden."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import distinct
from sqlmodel import col, func, select

from candidscan.review.statistics.period import Period
from candidscan.review.statistics.small_groups import shown_count
from candidscan.service.accounts.user import PACS
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import ReceivedStudy
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.vocabulary import Outcome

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
    """What people uploaded on a page or through the API, and has not been deleted."""

    cases: int
    series: int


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


def count_uploads(database: Database, period: Period) -> UploadCounts:
    """Count a period's manual uploads. A series that was analysed again counts once."""
    scan = col(StoredAnalysis.scan_id)
    query = (
        select(func.count(distinct(col(StoredCase.id))), func.count(distinct(scan)))
        .select_from(StoredCase)
        .join(StoredAnalysis)
        .where(StoredCase.owner_id != PACS.id, ~col(StoredCase.arriving))
        .where(period.holds(StoredCase.created_at))
    )
    with database.session() as session:
        return UploadCounts(*session.exec(query).one())


def count_reasons(database: Database, period: Period, outcome: Outcome) -> dict[str, int | None]:
    """Count studies by reason, the commonest first, with None for a few. One may have several."""
    own = (ReceivedStudy.outcome == outcome, period.holds(ReceivedStudy.received_at))
    with database.session() as session:
        lists = session.exec(select(ReceivedStudy.reasons).where(*own))
        counts = Counter(reason for reasons in lists for reason in reasons or [NO_REASON])
    shown = {reason: shown_count(count) for reason, count in counts.items()}
    return dict(sorted(shown.items(), key=lambda each: (-(each[1] or 0), each[0])))
