"""A worker: it runs the queue's jobs, and looks after those of workers that have died."""

import logging
import math
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from candidscan.data.process import release_freed_memory
from candidscan.service.accounts.user import OPERATOR, PACS
from candidscan.service.errors import OUT_OF_MEMORY, ModelFailedError, ServerError, SiteError
from candidscan.service.jobs.analysis import (
    analyse_upload,
    compare_series,
    update_case,
)
from candidscan.service.jobs.jobs import OvertakenError, TryLaterError
from candidscan.service.jobs.received_study import analyse_study
from candidscan.service.models.background import (
    add_uploaded_model,
    answer_new_case,
    answer_stored_cases,
)
from candidscan.service.pacs.sending.delivering import deliver
from candidscan.service.pacs.turned_away import why_lacking
from candidscan.service.products.reading import read_objects
from candidscan.service.records import UPKEEP_SECONDS, Records
from candidscan.service.storage.database import is_database_fault
from candidscan.service.storage.disk import DISK_FULL, NO_FILES, is_disk_full
from candidscan.service.storage.queue_tables import Job
from candidscan.service.vocabulary import JobKind, JobState, QueueName

Handler = Callable[[Records, Job], None]
"""Does a job, and ends it through `Jobs.finishing`."""
HANDLERS: Mapping[str, Handler] = {
    JobKind.UPLOAD: analyse_upload,
    JobKind.STUDY: analyse_study,
    JobKind.UPDATE: update_case,
    JobKind.COMPARISON: compare_series,
    JobKind.DELIVERY: deliver,
    JobKind.SHADOW: answer_new_case,
    JobKind.STORED_CASES: answer_stored_cases,
    JobKind.NEW_MODEL: add_uploaded_model,
    JobKind.PRODUCT: read_objects,
}
LONGEST_RUN_SECONDS, LONGEST_STOP_SECONDS = 3600, 15
BEAT_SECONDS, OLD_CASES_SECONDS = 2, 20
BEATS_BEFORE_JUDGING = 3
"""After the database was down, the other workers need a moment to be heard of again."""
UNEXPECTED = "It failed unexpectedly ({}). The worker's log has the place."
LOG = logging.getLogger("candidscan.jobs")


class Watchdog:
    """Exits the process if one run, or the stop that `stopping` asks for, takes too long.

    No thread can be stopped from outside, so the whole process has to go.
    """

    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._deadlines: dict[int, float] = {}
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """One run, in the calling thread."""
        self._deadlines[threading.get_ident()] = time.monotonic() + LONGEST_RUN_SECONDS
        try:
            yield
        finally:
            del self._deadlines[threading.get_ident()]

    def excuse(self) -> None:
        """Let the calling thread's run take any time, since it has limits of its own."""
        self._deadlines[threading.get_ident()] = math.inf

    def _watch(self) -> None:
        while not self._stopping.wait(1):
            if any(deadline < time.monotonic() for deadline in list(self._deadlines.values())):
                LOG.error("job hangs")
                exit_now(1)
        time.sleep(LONGEST_STOP_SECONDS)
        exit_now(1)


def exit_now(code: int) -> NoReturn:
    """End the process without waiting for its threads, once the log is written."""
    logging.shutdown()
    os._exit(code)


def work(
    records: Records, worker_id: str, stopping: threading.Event, *, after: str | None = None
) -> None:
    """Run jobs until `stopping` is set. `after` is the crashed worker that this one replaces."""
    jobs, watchdog = records.jobs, Watchdog(stopping)

    def run(job_id: str, turn: int) -> None:
        with watchdog.watching():
            run_job(records, worker_id, job_id, turn, in_background=watchdog.excuse)
        release_freed_memory()

    jobs.queues.connect()
    jobs.beat(worker_id)
    if after:
        take_over(records, after)
    beats = 0

    def beat() -> None:
        nonlocal beats
        in_a_row, beats = beats, 0
        jobs.beat(worker_id)
        beats = in_a_row + 1

    def look_after_others() -> None:
        if beats >= BEATS_BEFORE_JUDGING:
            for silent in jobs.silent_workers() - {worker_id}:
                take_over(records, silent)
            jobs.queues.recover(jobs.live_workers, jobs.revive)

    def queue_old_cases() -> None:
        while records.inbox.take_old_cases(records.results.lacking()):
            if stopping.wait(OLD_CASES_SECONDS):
                return

    chores = {
        beat: BEAT_SECONDS,
        look_after_others: BEAT_SECONDS,
        jobs.queue_waiting: UPKEEP_SECONDS,
        queue_old_cases: UPKEEP_SECONDS,
        records.tidy: UPKEEP_SECONDS,
    }
    for chore, seconds in chores.items():
        threading.Thread(target=_repeat, args=(chore, seconds, stopping), daemon=True).start()
    with jobs.queues.consuming(worker_id, run):
        LOG.info("worker started", extra={"worker": worker_id})
        stopping.wait()
    jobs.take_back(worker_id, crashed=False)


def take_over(records: Records, worker_id: str) -> None:
    """The jobs of a worker that crashed go to the others, or are set aside."""
    for job in records.jobs.take_back(worker_id, crashed=True):
        LOG.warning("job interrupted", extra=_fields(job))
        if job.attempt:
            _discard(records, job.attempt)


def run_job(
    records: Records,
    worker_id: str,
    job_id: str,
    turn: int,
    *,
    in_background: Callable[[], None] = lambda: None,
) -> None:
    """Do one turn of a job. It raises only if it cannot record how that went, and may be rerun."""
    claimed = records.jobs.claim(job_id, turn, worker_id)
    if claimed is None:
        return
    (run, earlier), started = claimed, time.monotonic()
    if earlier:
        _discard(records, earlier)
    if run.queue == QueueName.BACKGROUND:
        in_background()
    elif run.kind != JobKind.DELIVERY:
        records.answering.add(run.id)
    try:
        run.state = _attempt(records, run)
    except OvertakenError:
        run.state = "overtaken"
    finally:
        records.answering.discard(run.id)
    LOG.info("job", extra=_fields(run) | {"seconds": round(time.monotonic() - started, 3)})


def _discard(records: Records, attempt: str) -> None:
    """Delete what a run that never finished has left: hidden cases, and results for the PACS."""
    records.cases.discard(OPERATOR, attempt)
    records.spool.empty(attempt)


def _attempt(records: Records, run: Job) -> JobState:
    if lacking := why_lacking(run):  # the images themselves will queue it again
        records.jobs.stop(run, JobState.SET_ASIDE, lacking)
        return JobState.SET_ASIDE
    try:
        HANDLERS[run.kind](records, run)
    except ModelFailedError as failure:  # the model before it answers the whole study
        records.models.set_aside(failure.short_name, failure.problem)
        records.jobs.go_on_later(run)
        return JobState.WAITING
    except Exception as error:
        is_database_down = is_database_fault(error) and not is_disk_full(error)
        if is_database_down or isinstance(error, OvertakenError):
            raise
        state, problem = _judged(run, error)
        if state is JobState.WAITING:
            asked_seconds = error.pause_seconds if isinstance(error, TryLaterError) else 0
            records.jobs.try_later(run, problem, asked_seconds)
        else:
            records.jobs.stop(run, state, problem)
        return state
    return JobState.DONE


def _judged(run: Job, error: Exception) -> tuple[JobState, str]:
    """Return the job's next state and why. A user can ask again, but nobody resends a study."""
    has_user = run.owner_id not in (PACS.id, OPERATOR.id)
    for_server_fault = JobState.FAILED if has_user else JobState.WAITING
    if isinstance(error, OSError) or is_disk_full(error):
        return for_server_fault, DISK_FULL if is_disk_full(error) else NO_FILES
    if isinstance(error, MemoryError):
        return for_server_fault, OUT_OF_MEMORY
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
