"""A worker: it runs the queue's jobs, and looks after those of workers that have died."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

from candidscan.data.process import release_freed_memory
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import ServerError, SiteError
from candidscan.service.jobs.engine import Engine
from candidscan.service.jobs.jobs import OvertakenError, TryLaterError
from candidscan.service.jobs.uploads import analyse_upload
from candidscan.service.jobs.watchdog import Watchdog
from candidscan.service.pacs.analysing import analyse_study
from candidscan.service.pacs.sending.delivering import deliver
from candidscan.service.records import UPKEEP_SECONDS, Records
from candidscan.service.storage.database import is_database_fault
from candidscan.service.storage.disk import DISK_FULL, NO_FILES, is_disk_full
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobKind, JobState

Handler = Callable[[Records, Job], None]
"""Does a job, and ends it through `Jobs.finishing`."""
HANDLERS: Mapping[str, Handler] = {
    JobKind.UPLOAD: analyse_upload,
    JobKind.STUDY: analyse_study,
    JobKind.DELIVERY: deliver,
}
LOOK_SECONDS, BEAT_SECONDS = 0.1, 2
BEATS_BEFORE_JUDGING = 3
"""After the database was down, the other workers need a moment to be heard of again."""
UNEXPECTED = "It failed unexpectedly ({}). The worker's log has the place."
LOG = logging.getLogger("candidscan.jobs")


def work(
    records: Records, worker_id: str, stopping: threading.Event, *, after: str | None = None
) -> None:
    """Until `stopping` is set. `after` is the worker whose crash this one makes up for."""
    jobs, watchdog = records.jobs, Watchdog(stopping)

    def run(job_id: str, turn: int) -> None:
        with watchdog.watching():
            run_job(records, worker_id, job_id, turn)
        release_freed_memory()

    jobs.beat(worker_id)
    if after:
        take_over(records, after)
    engine = Engine(records.database, worker_id, run)
    for job in jobs.due(even_if_queued=True):  # a restored site's engine knows none of them
        engine.enqueue(job)
    beats = 0

    def hand_over() -> None:
        for job in jobs.due():
            engine.enqueue(job)
            jobs.note_queued(job)

    def beat() -> None:
        nonlocal beats
        in_a_row, beats = beats, 0
        jobs.beat(worker_id)
        beats = in_a_row + 1

    def look_after_others() -> None:
        if beats >= BEATS_BEFORE_JUDGING:
            for silent in jobs.silent_workers() - {worker_id}:
                take_over(records, silent)
            engine.recover(jobs.live_workers, jobs.revive)

    chores = {
        hand_over: LOOK_SECONDS,
        beat: BEAT_SECONDS,
        look_after_others: BEAT_SECONDS,
        records.tidy: UPKEEP_SECONDS,
    }
    for chore, seconds in chores.items():
        threading.Thread(target=_repeat, args=(chore, seconds, stopping), daemon=True).start()
    LOG.info("worker started", extra={"worker": worker_id})
    stopping.wait()
    engine.stop()
    jobs.take_back(worker_id, crashed=False)


def take_over(records: Records, worker_id: str) -> None:
    """The jobs of a worker that crashed go to the others, or are set aside."""
    for job in records.jobs.take_back(worker_id, crashed=True):
        LOG.warning("job interrupted", extra=_fields(job))
        if job.attempt:
            _discard(records, job.attempt)


def run_job(records: Records, worker_id: str, job_id: str, turn: int) -> None:
    """Raises only if it cannot record how the job went. It may then be called again."""
    if (claimed := records.jobs.claim(job_id, turn, worker_id)) is None:
        return
    (run, earlier), started = claimed, time.monotonic()
    if earlier:
        _discard(records, earlier)
    try:
        run.state = _attempt(records, run)
    except OvertakenError:
        run.state = "overtaken"
    LOG.info("job", extra=_fields(run) | {"seconds": round(time.monotonic() - started, 3)})


def _discard(records: Records, attempt: str) -> None:
    """What a run that never finished has left: hidden cases, and results for the PACS."""
    records.cases.discard(OPERATOR, attempt)
    records.spool.empty(attempt)


def _attempt(records: Records, run: Job) -> JobState:
    try:
        HANDLERS[run.kind](records, run)
    except Exception as error:
        is_database_down = is_database_fault(error) and not is_disk_full(error)
        if is_database_down or isinstance(error, OvertakenError):
            raise
        state, problem = _judged(run, error)
        if state is JobState.WAITING:
            records.jobs.try_later(run, problem)
        else:
            records.jobs.stop(run, state, problem)
        return state
    return JobState.DONE


def _judged(run: Job, error: Exception) -> tuple[JobState, str]:
    """Someone waits for an upload and can send it again. Nobody would resend a study."""
    for_server_fault = JobState.FAILED if run.kind == JobKind.UPLOAD else JobState.WAITING
    if isinstance(error, OSError) or is_disk_full(error):
        return for_server_fault, DISK_FULL if is_disk_full(error) else NO_FILES
    if isinstance(error, TryLaterError | ServerError):
        return for_server_fault, str(error)
    if isinstance(error, SiteError):
        return JobState.REFUSED, str(error)
    # A library's message can quote a header, so only the places are logged.
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    LOG.error("job failed", extra=_fields(run) | {"error": type(error).__name__, "at": places})
    return JobState.SET_ASIDE, UNEXPECTED.format(type(error).__name__)


def _fields(job: Job) -> dict[str, object]:
    return {"job": job.id, "kind": job.kind, "state": job.state, "crashes": job.crashes}


def _repeat(chore: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            chore()
        except Exception as error:
            if not stopping.is_set():
                LOG.warning("chore failed", extra={"error": type(error).__name__})
            stopping.wait(BEAT_SECONDS)
        stopping.wait(seconds)
