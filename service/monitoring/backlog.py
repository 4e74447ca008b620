"""The jobs that have not ended well yet, and the workers that are there for them."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, inspect
from sqlmodel import Session, col, func, select

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.jobs.jobs import SILENT_FOR
from candidscan.service.storage.database import inspecting
from candidscan.service.storage.queue_tables import Job, Worker
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import OPEN_JOB, JobState, QueueName


class Pile(NamedTuple):
    jobs: int = 0
    oldest_seconds: float = 0


class Backlog(NamedTuple):
    workers: int = 0
    due: Pile = Pile()
    """Waiting for a worker, and not for a quiet period or the pause before another try.

    Background jobs and the updates of old cases are left out: they are meant to wait.
    """
    spooled: Pile = Pile()
    set_aside: Pile = Pile()


def read_backlog(session: Session) -> Backlog:
    moment = now()

    def pile(since: datetime | None, *conditions: ColumnElement[bool] | bool) -> Pile:
        query = select(func.count(), func.min(since)).where(*conditions)
        count, oldest = session.exec(query).one()
        return Pile(count, (moment - oldest).total_seconds()) if oldest else Pile()

    is_due = (
        Job.state == JobState.WAITING,
        Job.due_at <= moment,
        Job.queue != QueueName.BACKGROUND,
    )
    holding = col(Job.state).in_((*OPEN_JOB, JobState.SET_ASIDE))
    return Backlog(
        session.exec(select(func.count()).where(Worker.seen_at > moment - SILENT_FOR)).one(),
        due=pile(Job.due_at, *is_due, Job.owner_id != OPERATOR.id),
        spooled=pile(Job.created_at, holding, Job.has_files),
        set_aside=pile(Job.finished_at, Job.state == JobState.SET_ASIDE),
    )


def inspect_backlog(url: str) -> Backlog:
    """Read the backlog of any revision, changing nothing. Raises SiteError if it is down."""
    with inspecting(url) as connection:
        if connection is None or not inspect(connection).has_table("job"):
            return Backlog()
        return read_backlog(Session(connection))
