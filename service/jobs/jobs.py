"""The record of each job: whose it is, how far it has come and how it ended.

A job is written in the transaction that causes it, and workers hand it to the engine from there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlmodel import Session, col, delete, func, select, update

from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.jobs.spool import Spool
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import Job, ReceivedStudy, Worker
from candidscan.service.storage.tables import new_id, now
from candidscan.service.vocabulary import OPEN_JOB, JobKind, JobState, Outcome, QueueName, Role

MOST_CRASHES, MOST_RETRIES = 3, 100
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 900
SILENT_FOR = timedelta(seconds=15)
"""A worker that has not been heard of for so long is taken for dead."""
KEPT_FOR = timedelta(days=7)
"""The row of a job that has ended, and the files of one that was set aside."""
STRAY_SECONDS = 600
CRASHED = f"Its worker crashed {MOST_CRASHES} times."
BROKE_OFF = "Its run broke off."
NOT_SET_ASIDE = "That job is no longer set aside."


class OvertakenError(Exception):
    """The job was cancelled, reopened or given to another worker while this run was at it."""


class TryLaterError(SiteError):
    """A job cannot be done now. The message is stored, so it must hold no identifier."""


def requeue(job: Job, delay: timedelta = timedelta(0)) -> None:
    """Any run that is still at it will find itself overtaken."""
    job.state, job.turn, job.is_queued = JobState.WAITING, job.turn + 1, False
    job.due_at, job.finished_at = now() + delay, None
    job.series, job.slices_done, job.slices, job.first_analysis_id = 0, 0, 0, None


class Jobs:
    """Methods that take a `run` raise OvertakenError unless it is the job's current one."""

    def __init__(self, database: Database, spool: Spool) -> None:
        self._database, self._spool = database, spool

    def get(self, user: User, job_id: str) -> Job | None:
        """None for a job that is absent or someone else's."""
        with self._database.session() as session:
            job = session.get(Job, job_id)
        return job if job and job.owner_id in user.owner_ids else None

    def open_of(self, user: User) -> list[Job]:
        """Waiting or running, oldest first."""
        own = (col(Job.owner_id).in_(user.owner_ids), col(Job.state).in_(OPEN_JOB))
        with self._database.session() as session:
            return list(session.exec(select(Job).where(*own).order_by(col(Job.created_at))))

    def counts(self) -> dict[tuple[str, str], int]:
        """By kind and state, of the jobs that are still on record."""
        query = select(Job.kind, Job.state, func.count()).group_by(col(Job.kind), col(Job.state))
        with self._database.session() as session:
            return {(kind, state): count for kind, state, count in session.exec(query)}

    def live_workers(self) -> list[str]:
        with self._database.session() as session:
            return list(session.exec(select(Worker.id).where(Worker.seen_at > now() - SILENT_FOR)))

    def cancel(self, user: User, job_id: str) -> bool:
        """False if the user has no such job, or it has ended. Nothing of it is stored."""
        with self._changing(job_id) as (session, job):
            if not (job and job.owner_id in user.owner_ids and job.state in OPEN_JOB):
                return False
            self._end(session, job, JobState.CANCELLED)
        return True

    def troubled(self, admin: User) -> list[Job]:
        """Those that were set aside or wait for another try, newest first."""
        admin.require(Role.ADMIN)
        again = col(Job.state).in_(OPEN_JOB) & (col(Job.problem) != "")
        query = select(Job).where((col(Job.state) == JobState.SET_ASIDE) | again)
        with self._database.session() as session:
            return list(session.exec(query.order_by(col(Job.created_at).desc())))

    def try_again(self, admin: User, job_id: str) -> None:
        """Raises SiteError unless it is set aside with its files, which no upload is."""
        admin.require(Role.ADMIN)
        with self._changing(job_id) as (session, job):
            if not (job and job.can_run_again):
                raise SiteError(NOT_SET_ASIDE)
            job.crashes = job.retries = 0
            requeue(job)
            note(session, admin, "tried a job again", f"{job.kind} {job.id[:8]}")

    def give_up(self, admin: User, job_id: str) -> None:
        """Removes its files. Raises SiteError unless it is set aside."""
        admin.require(Role.ADMIN)
        with self._changing(job_id) as (session, job):
            if not (job and job.state == JobState.SET_ASIDE):
                raise SiteError(NOT_SET_ASIDE)
            job.state = JobState.FAILED
            note(session, admin, "gave up a job", f"{job.kind} {job.id[:8]}")

    def tidy(self) -> None:
        """Forgets old jobs, and removes every file of the spool that no job needs."""
        with self._database.writing("old jobs") as session:
            session.exec(delete(Job).where(col(Job.finished_at) < now() - KEPT_FOR))
        self.sweep_spool()

    def sweep_spool(self) -> None:
        """Removes what a crash left. A folder without a job may still be getting its files."""
        for name, idle_seconds in self._spool.idle_seconds().items():
            with self._database.session() as session:
                job = session.get(Job, name)
            if job:
                self._release_files(job)
            elif idle_seconds > STRAY_SECONDS:
                self._spool.empty(name)

    def due(self, *, even_if_queued: bool = False) -> list[Job]:
        """The waiting jobs whose time has come, oldest first."""
        query = select(Job).where(Job.state == JobState.WAITING, Job.due_at <= now())
        query = query if even_if_queued else query.where(~col(Job.is_queued))
        with self._database.session() as session:
            return list(session.exec(query.order_by(col(Job.due_at))))

    def note_queued(self, job: Job) -> None:
        same = update(Job).where(col(Job.id) == job.id, col(Job.turn) == job.turn)
        with self._database.writing(job.id) as session:
            session.exec(same.values(is_queued=True))

    def claim(self, job_id: str, turn: int, worker_id: str) -> tuple[Job, str | None] | None:
        """A new run, and the ID of the one before. None if this turn is over, or another's."""
        with self._changing(job_id) as (_, job):
            if job is None or job.turn != turn or job.state not in OPEN_JOB:
                return None
            if job.state == JobState.RUNNING and job.worker_id != worker_id:
                return None
            earlier = job.attempt
            job.state, job.worker_id, job.attempt = JobState.RUNNING, worker_id, new_id()
        return job, earlier

    def check(self, run: Job) -> None:
        with self._database.session() as session:
            _current(session.get(Job, run.id), run)

    def report(self, run: Job) -> None:
        """Stores how far the run says it is."""
        with self._changing(run.id) as (_, found):
            job = _current(found, run)
            job.series, job.slices_done, job.slices = run.series, run.slices_done, run.slices
            job.first_analysis_id = run.first_analysis_id

    @contextmanager
    def finishing(self, run: Job, *, alone: bool = False) -> Iterator[Session]:
        """One transaction for the job's end and its results, so that they are stored just once.

        `alone` keeps every other writer out, for a block that changes what others can see.
        """
        with self._changing(run.id, alone=alone) as (session, job):
            self._end(session, _current(job, run), JobState.DONE)
            yield session

    def stop(self, run: Job, state: JobState, problem: str) -> None:
        """Ends it without a result."""
        with self._changing(run.id) as (session, job):
            self._end(session, _current(job, run), state, problem)

    def try_later(self, run: Job, problem: str) -> None:
        """After a pause that doubles each time. After about a day, it is set aside."""
        with self._changing(run.id) as (session, job):
            self._retry(session, _current(job, run), problem)

    def revive(self, job_id: str, turn: int) -> None:
        """As `try_later`, for a turn whose run could not record how it went."""
        with self._changing(job_id) as (session, job):
            if job and job.turn == turn and job.state in OPEN_JOB:
                self._retry(session, job, BROKE_OFF)

    def beat(self, worker_id: str) -> None:
        """Says that a worker is alive."""
        with self._database.writing(worker_id) as session:
            session.merge(Worker(id=worker_id))

    def silent_workers(self) -> set[str]:
        """Those that are on record, or hold a job, and have not been heard of lately."""
        holders = select(Job.worker_id).where(Job.state == JobState.RUNNING)
        with self._database.session() as session:
            known = {*session.exec(holders), *session.exec(select(Worker.id))}
        return {each for each in known if each} - set(self.live_workers())

    def take_back(self, worker_id: str, *, crashed: bool) -> list[Job]:
        """Frees a worker's jobs, and gives them. After a crash, any of them may be its cause."""
        held = select(Job).where(Job.worker_id == worker_id, Job.state == JobState.RUNNING)
        with self._database.writing(worker_id) as session:
            for job in (jobs := list(session.exec(held.with_for_update()))):
                if crashed:
                    job.crashes, job.line = job.crashes + 1, QueueName.SUSPECTS
                if job.crashes >= MOST_CRASHES:
                    self._end(session, job, JobState.SET_ASIDE, CRASHED)
                else:
                    requeue(job)
            session.exec(delete(Worker).where(col(Worker.id) == worker_id))
        self.sweep_spool()
        return jobs

    @contextmanager
    def _changing(
        self, job_id: str, *, alone: bool = False
    ) -> Iterator[tuple[Session, Job | None]]:
        with self._database.writing(*(() if alone else (job_id,))) as session:
            yield session, (job := session.get(Job, job_id, with_for_update=True))
        if job:
            self._release_files(job)

    def _retry(self, session: Session, job: Job, problem: str) -> None:
        pause = min(FIRST_PAUSE_SECONDS * 2**job.retries, LONGEST_PAUSE_SECONDS)
        job.retries, job.problem = job.retries + 1, problem
        if job.retries > MOST_RETRIES:
            self._end(session, job, JobState.SET_ASIDE, problem)
        else:
            requeue(job, timedelta(seconds=pause))

    def _release_files(self, job: Job) -> None:
        if not (job.state in OPEN_JOB or job.can_run_again):
            self._spool.empty(job.id)

    def _end(self, session: Session, job: Job, state: JobState, problem: str = "") -> None:
        job.state, job.problem, job.finished_at = state, problem, now()
        if job.kind != JobKind.STUDY:
            return
        study = session.get_one(ReceivedStudy, job.study_id)
        if state is not JobState.DONE:
            study.reasons = sorted({*study.reasons, problem})
            if study.outcome in (None, Outcome.SKIPPED):
                study.outcome, study.finished_at = Outcome.FAILED, now()
        elif study.outcome == Outcome.FAILED and job.has_files:
            study.reasons = []  # they were those of its failure


def _current(job: Job | None, run: Job) -> Job:
    if job is None or (job.state, job.attempt) != (JobState.RUNNING, run.attempt):
        raise OvertakenError
    return job
