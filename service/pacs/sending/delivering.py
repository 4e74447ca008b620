"""Delivering results from the spool to the PACS, and turning that on and off."""

import io
from contextlib import AbstractContextManager, suppress

from pydicom import dcmread
from sqlmodel import col, select

from candidscan.service.accounts.user import PACS, User
from candidscan.service.errors import SiteError
from candidscan.service.jobs.jobs import Jobs, OvertakenError, TryLaterError
from candidscan.service.pacs.sending import c_store, stow_rs
from candidscan.service.pacs.sending.destination import Destination, RefusedError, Store
from candidscan.service.pacs.sending.settings import SendSettings
from candidscan.service.policy import Policies, read_policy
from candidscan.service.records import Records
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import Job, ReceivedStudy
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import OPEN_JOB, JobKind, JobState

NAMES = {"seg": "SEG", "sr": "SR", "pdf": "PDF", "images": "key images"}
FILES_GONE = "Its results are not in the spool. Every worker must see the same data folder."


def deliver(records: Records, run: Job) -> None:
    """Send a job's files. Those acknowledged leave the spool, so a later try sends the rest."""
    destination, settings = _destination(records, run), SendSettings.read()
    spooled = records.spool.names(run.id)
    if not spooled:
        raise TryLaterError(FILES_GONE)
    left, refusals = set(spooled), []
    wanted = [name for name in spooled if _kind(name) in settings.objects]
    if wanted:
        with _connected(destination, settings) as store:
            for name in wanted:
                try:
                    content = records.spool.read(run.id, name)
                finally:
                    records.jobs.check(run)  # a job that was cancelled has lost its files
                try:
                    store(dcmread(io.BytesIO(content)))
                except RefusedError as error:
                    refusals.append(f"The PACS refused the {NAMES[_kind(name)]}: {error}.")
                    continue
                left.remove(name)
                if left:  # the last goes with the job, so that an empty spool always means a loss
                    records.spool.remove(run.id, name)
    if refusals:
        raise TryLaterError(" ".join(dict.fromkeys(refusals)))
    with records.jobs.finishing(run) as session:
        study = session.get_one(ReceivedStudy, run.study_id)
        study.delivered_at = study.delivered_at or now()


def _destination(records: Records, run: Job) -> Destination:
    """Return where to send. Cancel if the site is silent, or the results are gone or outdated."""
    newer = select(Job.id).where(
        Job.study_id == run.study_id,
        Job.kind == JobKind.DELIVERY,
        Job.created_at > run.created_at,
        col(Job.has_files),
    )
    with records.database.session() as session:
        url, study = read_policy(session).send_to, session.get_one(ReceivedStudy, run.study_id)
        if url and study.case_id and session.exec(newer).first() is None:
            return Destination.parse(url)
    records.jobs.cancel(PACS, run.id)
    raise OvertakenError


def _connected(to: Destination, settings: SendSettings) -> AbstractContextManager[Store]:
    return c_store.connected(to, settings) if to.ae_title else stow_rs.connected(to, settings)


def _kind(name: str) -> str:
    return name.partition("-")[2]


def check_destination(to: Destination) -> list[str]:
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
