"""Leaving silent mode, and going back to it."""

from contextlib import suppress

from sqlmodel import col, select

from candidscan.service.accounts.user import PACS, User
from candidscan.service.errors import SiteError
from candidscan.service.jobs.jobs import Jobs
from candidscan.service.pacs.sending import c_store, stow_rs
from candidscan.service.pacs.sending.destination import Destination
from candidscan.service.pacs.sending.settings import SendSettings
from candidscan.service.policy import Policies
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import OPEN_JOB, JobKind, JobState


def check(to: Destination) -> list[str]:
    """Test a destination, and return the kinds of object it would refuse. Raises SiteError."""
    settings = SendSettings.read()
    return c_store.check(to, settings) if to.ae_title else stow_rs.check(to, settings)


def undelivered(database: Database) -> list[Job]:
    """The deliveries whose results are still in the spool, oldest first."""
    holding = col(Job.state).in_((*OPEN_JOB, JobState.SET_ASIDE)) & col(Job.has_files)
    query = select(Job).where(Job.kind == JobKind.DELIVERY, holding)
    with database.session() as session:
        return list(session.exec(query.order_by(col(Job.created_at))))


def go_silent(database: Database, jobs: Jobs, admin: User) -> int:
    """Stop sending, and drop the results that have not gone yet. Return of how many studies."""
    Policies(database).change(admin, send_to=None)
    dropped = undelivered(database)
    for job in dropped:
        if not jobs.cancel(PACS, job.id):
            with suppress(SiteError):  # it has ended by itself meanwhile
                jobs.give_up(admin, job.id)
    return len(dropped)
