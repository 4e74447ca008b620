"""The record of each job: whose it is, how far it has come and how it ended.

No worker looks here for work. Each change that makes a job wait also puts it in its queue.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

from sqlmodel import Session, col, delete, func, select

from candidscan.service.accounts.user import User
from candidscan.service.errors import ServerError, SiteError
from candidscan.service.jobs.queues import Queues
from candidscan.service.jobs.spool import Spool
from candidscan.service.pacs.turned_away import lasting_reasons
from candidscan.service.products.waiting import FOLDER_PREFIX, release_file
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.queue_tables import Job, ReceivedStudy, Worker
from candidscan.service.storage.scans import DamagedScanError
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
FIRST_POLL_SECONDS, SLOWEST_POLL_SECONDS, NO_WORKER_SECONDS = 0.04, 0.3, 120
NO_WORKER = "No worker is running, so this was not analysed. Tell an admin."
FORGOTTEN = "The job is no longer on record."
CANCELLED = "The {} was cancelled, and nothing of it was stored."
SET_ASIDE = "The {} was set aside, and nothing of it was stored. {} Tell an admin."


class OvertakenError(Exception):
    """The job was cancelled, reopened or given to another worker while this run was at it."""


class TryLaterError(SiteError):
    """A job cannot be done now. The message is stored, so it must hold no identifier."""

    def __init__(self, problem: str, *, pause_seconds: float = 0) -> None:
        super().__init__(problem)
        self.pause_seconds = pause_seconds
        """The least that a peer has asked to be left alone."""


def failure_of(job: Job) -> SiteError | None:
    """Return the error to show its user, if the job has ended without a result."""
    if job.problem == str(DamagedScanError()):
        return DamagedScanError()
    failures: dict[str, SiteError] = {
        JobState.REFUSED: SiteError(job.problem),
        JobState.FAILED: ServerError(job.problem),
        JobState.SET_ASIDE: SiteError(SET_ASIDE.format(job.kind, job.problem)),
        JobState.CANCELLED: SiteError(CANCELLED.format(job.kind)),
    }
    return failures.get(job.state)


class Jobs:
    """Methods that take a `run` raise OvertakenError unless it is the job's current one."""

    def __init__(self, database: Database, spool: Spool) -> None:
        self._database, self._spool = database, spool
        self.queues = Queues(database)

    def writing(self, *subjects: str) -> AbstractContextManager[Session]:
        """As `Database.writing`, for a transaction in which a job may be queued."""
        self.queues.connect()
        return self._database.writing(*subjects)

    def add(self, session: Session, job: Job) -> None:
        """Record a new job, and queue it unless it has already ended."""
        session.add(job)
        if job.state == JobState.WAITING:
            self.queues.enqueue(session, job)

    def restart(self, session: Session, job: Job, delay: timedelta = timedelta(0)) -> None:
        """Queue a job again. Any run that is still at it will find itself overtaken."""
        job.state, job.turn = JobState.WAITING, job.turn + 1
        job.due_at, job.finished_at = now() + delay, None
        job.series, job.slices_done, job.slices, job.first_analysis_id = 0, 0, 0, None
        self.queues.enqueue(session, job)

    def postpone(self, session: Session, job: Job, delay: timedelta) -> None:
        """As `restart`, but cheap enough for each image of a study: `claim` extends the delay."""
        due_at = now() + delay
        if job.state == JobState.WAITING and job.due_at <= due_at:
            job.due_at = due_at
        else:
            self.restart(session, job, delay)

    def get(self, user: User, job_id: str) -> Job | None:
        """Return the user's job, or None for one that is absent or someone else's."""
        with self._database.session() as session:
            job = session.get(Job, job_id)
        return job if job and job.owner_id in user.owner_ids else None

    def open_of(self, user: User) -> list[Job]:
        """Return the user's jobs that wait or run, oldest first."""
        own = (col(Job.owner_id).in_(user.owner_ids), col(Job.state).in_(OPEN_JOB))
        with self._database.session() as session:
            return list(session.exec(select(Job).where(*own).order_by(col(Job.created_at))))

    def wait_for(self, user: User, job: Job, seen: Callable[[Job], None] = lambda _: None) -> Job:
        """Return the job once it has ended. `seen` is told of it meanwhile, and may raise.

        If no worker runs for two minutes, the job is cancelled and ServerError is raised.
        """
        deadline, pause = time.monotonic() + NO_WORKER_SECONDS, FIRST_POLL_SECONDS
        while job.state in OPEN_JOB:
            seen(job)
            pause = min(1.1 * pause, SLOWEST_POLL_SECONDS)
            time.sleep(pause)
            if self.live_workers():
                deadline = time.monotonic() + NO_WORKER_SECONDS
            elif time.monotonic() > deadline and self.cancel(user, job.id):
                raise ServerError(NO_WORKER)
            latest = self.get(user, job.id)
            if latest is None:
                raise SiteError(FORGOTTEN)
            job = latest
        return job

    def await_success(
        self, user: User, job: Job, seen: Callable[[Job], None] = lambda _: None
    ) -> None:
        """As `wait_for`, and raise the job's failure if it has one."""
        failure = failure_of(self.wait_for(user, job, seen))
        if failure:
            raise failure

    def counts(self) -> dict[tuple[str, str], int]:
        """Count the jobs that are still on record, by kind and state."""
        query = select(Job.kind, Job.state, func.count()).group_by(col(Job.kind), col(Job.state))
        with self._database.session() as session:
            return {(kind, state): count for kind, state, count in session.exec(query)}

    def live_workers(self) -> list[str]:
        with self._database.session() as session:
            return list(session.exec(select(Worker.id).where(Worker.seen_at > now() - SILENT_FOR)))

    def cancel(self, user: User, job_id: str) -> bool:
        """End a job and store nothing of it. False if the user has no such job, or it has ended."""
        with self._changing(job_id) as (session, job):
            if not (job and job.owner_id in user.owner_ids and job.state in OPEN_JOB):
                return False
            self._end(session, job, JobState.CANCELLED)
        return True

    def troubled(self, admin: User) -> list[Job]:
        """Return the jobs that were set aside or wait for another try, newest first."""
        admin.require(Role.ADMIN)
        again = col(Job.state).in_(OPEN_JOB) & (col(Job.problem) != "")
        query = select(Job).where((col(Job.state) == JobState.SET_ASIDE) | again)
        with self._database.session() as session:
            return list(session.exec(query.order_by(col(Job.created_at).desc())))

    def try_again(self, admin: User, job_id: str) -> None:
        """Queue a job that was set aside. Raises SiteError unless it `can_run_again`."""
        admin.require(Role.ADMIN)
        with self._changing(job_id) as (session, job):
            if not (job and job.can_run_again):
                raise SiteError(NOT_SET_ASIDE)
            job.crashes, job.retries, job.lacking = 0, 0, {}
            self.restart(session, job)
            note(session, admin, "tried a job again", f"{job.kind} {job.id[:8]}")

    def give_up(self, admin: User, job_id: str) -> None:
        """Mark a job as failed, and remove its files. Raises SiteError unless it is set aside."""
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

    def queue_waiting(self) -> None:
        """Queue the waiting jobs that DBOS does not know, as after a restore or an upgrade."""
        waiting = select(Job.id).where(Job.state == JobState.WAITING).order_by(col(Job.created_at))
        with self._database.session() as session:
            job_ids = session.exec(waiting).all()
        for job_id in job_ids:
            with self._changing(job_id) as (session, job):
                if job and job.state == JobState.WAITING:
                    self.queues.enqueue(session, job)

    def sweep_spool(self) -> None:
        """Removes what a crash left. A folder without a job may still be getting its files."""
        for name, idle_seconds in self._spool.idle_seconds().items():
            with self._database.session() as session:
                job = session.get(Job, name)
            if job:
                self._release_files(job)
            elif name.startswith(FOLDER_PREFIX):
                release_file(self._database, self._spool, name)
            elif idle_seconds > STRAY_SECONDS:
                self._spool.empty(name)

    def claim(self, job_id: str, turn: int, worker_id: str) -> tuple[Job, str | None] | None:
        """Start a run. Return it, and the ID of the run before, or None if there is nothing to do.

        That is so if this turn is over or another worker's, or the job was postponed meanwhile.
        """
        with self._changing(job_id) as (session, job):
            if job is None or job.turn != turn or job.state not in OPEN_JOB:
                return None
            if job.state == JobState.RUNNING and job.worker_id != worker_id:
                return None
            if job.due_at > now():
                self.restart(session, job, job.due_at - now())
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

    @contextmanager
    def storing(self, run: Job, *subjects: str) -> Iterator[Session]:
        """As `Database.writing`, for a part of the results of a run that goes on."""
        with self._database.writing(*subjects) as session:
            _current(session.get(Job, run.id), run)
            yield session

    def go_on_later(self, run: Job, delay: timedelta = timedelta(0)) -> None:
        """Queue the job behind those that wait, with the `subject` that its run has come to."""
        with self._changing(run.id) as (session, found):
            job = _current(found, run)
            job.subject, job.crashes = run.subject, 0
            self.restart(session, job, delay)

    def finish(self, run: Job) -> None:
        """End a job whose results are already stored."""
        self.stop(run, JobState.DONE, "")

    def stop(self, run: Job, state: JobState, problem: str) -> None:
        """End the job in this state."""
        with self._changing(run.id) as (session, job):
            self._end(session, _current(job, run), state, problem)

    def try_later(self, run: Job, problem: str, at_least_seconds: float = 0) -> None:
        """Queue the job after a pause that doubles each time, or after about a day set it aside."""
        with self._changing(run.id) as (session, job):
            self._retry(session, _current(job, run), problem, at_least_seconds)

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
        """Return the workers that are on record or hold a job, but were not heard of lately."""
        holders = select(Job.worker_id).where(Job.state == JobState.RUNNING)
        with self._database.session() as session:
            known = {*session.exec(holders), *session.exec(select(Worker.id))}
        return {each for each in known if each} - set(self.live_workers())

    def take_back(self, worker_id: str, *, crashed: bool) -> list[Job]:
        """Queue a worker's jobs again, and return them. Any of them may have caused a crash."""
        held = select(Job).where(Job.worker_id == worker_id, Job.state == JobState.RUNNING)
        with self.writing(worker_id) as session:
            jobs = list(session.exec(held.with_for_update()))
            for job in jobs:
                if crashed and job.queue != QueueName.BACKGROUND:
                    job.crashes, job.queue = job.crashes + 1, QueueName.SUSPECTS
                elif crashed and len(jobs) == 1:  # beside other work it only waits
                    job.crashes += 1
                if job.crashes >= MOST_CRASHES:
                    self._end(session, job, JobState.SET_ASIDE, CRASHED)
                else:
                    self.restart(session, job)
            session.exec(delete(Worker).where(col(Worker.id) == worker_id))
        self.sweep_spool()
        return jobs

    @contextmanager
    def _changing(
        self, job_id: str, *, alone: bool = False
    ) -> Iterator[tuple[Session, Job | None]]:
        with self.writing() if alone else self.writing(job_id) as session:
            job = session.get(Job, job_id, with_for_update=True)
            yield session, job
        if job:
            self._release_files(job)

    def _retry(self, session: Session, job: Job, problem: str, at_least_seconds: float = 0) -> None:
        doubled = FIRST_PAUSE_SECONDS * 2**job.retries
        pause = min(max(doubled, at_least_seconds), LONGEST_PAUSE_SECONDS)
        job.retries, job.problem = job.retries + 1, problem
        if job.retries > MOST_RETRIES:
            self._end(session, job, JobState.SET_ASIDE, problem)
        else:
            self.restart(session, job, timedelta(seconds=pause))

    def _release_files(self, job: Job) -> None:
        may_get_images = job.kind == JobKind.STUDY and job.state == JobState.SET_ASIDE
        if not (job.state in OPEN_JOB or job.can_run_again or may_get_images):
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
            study.reasons = lasting_reasons(study)  # the others were those of its failure


def _current(job: Job | None, run: Job) -> Job:
    if job is None or (job.state, job.attempt) != (JobState.RUNNING, run.attempt):
        raise OvertakenError
    return job
