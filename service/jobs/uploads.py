"""An upload as a job: handing it in, analysing it in a worker, and waiting for it."""

import time
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel
from sqlmodel import Session, col, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.inference.given_sequences import GivenSequences
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.service.accounts.user import User
from candidscan.service.errors import ServerError, SiteError
from candidscan.service.intake.admission import Limiter, Watch
from candidscan.service.intake.problems import count_causes, problem_lines
from candidscan.service.intake.receiving import lane_for, receiving
from candidscan.service.intake.sorting import Intake
from candidscan.service.jobs.receipts import Receipt, leave_receipt
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import Cause, StoredAnalysis
from candidscan.service.vocabulary import OPEN_JOB, Consent, JobKind, JobState, QueueName

ORDER_FILE = "order"
LONGEST_REFERENCE = 200
FIRST_POLL_SECONDS, SLOWEST_POLL_SECONDS, NO_WORKER_SECONDS = 0.04, 0.3, 120
NO_WORKER = "No worker is running, so this was not analysed. Tell an admin."
FILES_GONE = "The upload's files are no longer on the server. Upload them again."
CANCELLED = "The upload was cancelled, and nothing of it was stored."
SET_ASIDE = "The upload was set aside, and nothing of it was stored. {} Tell an admin."


class Order(BaseModel):
    """What an upload asks for. It can name a patient, so it waits in the spool with the files."""

    supplied: Supplied = NOTHING
    sequence_of: list[str] = []
    consent: Consent = Consent.PRIVATE
    answer_hidden: bool = False
    reference: str = ""
    label: str = ""
    receipt_for: str | None = None
    """The public key of whoever waits to learn the files' names and identifiers."""


class _Sent(BaseModel):
    order: Order
    owner: User
    files: list[tuple[str, bool]]
    """Each one's name, and whether it was chosen."""
    size_bytes: int


def submit(
    records: Records,
    owner: User,
    order: Order,
    files: list[InputFile],
    *,
    watch: Watch = lambda: None,
    sent_bytes: int | None = None,
) -> Job:
    """Returns once the upload would outlast a crash. Raises as `receiving` does."""
    admission = records.admission
    lines = {
        admission.small: QueueName.SMALL,
        admission.large: QueueName.LARGE,
        admission.huge: QueueName.HUGE,
    }
    lane = lane_for(records, owner, files, watch, sent_bytes)
    job = Job(kind=JobKind.UPLOAD, line=lines[lane], owner_id=owner.id)
    with records.database.session() as session:
        _require_place(session, job, lane)  # before the files are written in vain
    records.database.fill_reserve()
    try:
        size_bytes = sum(_spool(records, job, *each) for each in enumerate(files))
        named = [(file.name, file.chosen) for file in files]
        sent = _Sent(order=order, owner=owner, files=named, size_bytes=size_bytes)
        records.spool.write(job.id, ORDER_FILE, sent.model_dump_json().encode())
        with records.database.writing(job.line) as session:
            _require_place(session, job, lane)
            session.add(job)
    except BaseException:
        records.spool.empty(job.id)
        raise
    return job


def wait_for(records: Records, owner: User, job: Job, seen: Callable[[Job], None]) -> Job:
    """The job once it has ended. `seen` is told of it meanwhile, and may raise to stop waiting.

    If no worker runs for two minutes, it is cancelled and ServerError is raised.
    """
    deadline, pause = time.monotonic() + NO_WORKER_SECONDS, FIRST_POLL_SECONDS
    while job.state in OPEN_JOB:
        seen(job)
        time.sleep(pause := min(1.1 * pause, SLOWEST_POLL_SECONDS))
        if records.jobs.live_workers():
            deadline = time.monotonic() + NO_WORKER_SECONDS
        elif time.monotonic() > deadline and records.jobs.cancel(owner, job.id):
            raise ServerError(NO_WORKER)
        if (latest := records.jobs.get(owner, job.id)) is None:
            raise SiteError(FILES_GONE)
        job = latest
    return job


def failure_of(job: Job) -> SiteError | None:
    """Why an upload that has ended gave no case."""
    failures: dict[str, SiteError] = {
        JobState.REFUSED: SiteError(job.problem),
        JobState.FAILED: ServerError(job.problem),
        JobState.SET_ASIDE: SiteError(SET_ASIDE.format(job.problem)),
        JobState.CANCELLED: SiteError(CANCELLED),
    }
    return failures.get(job.state)


def analyse_upload(records: Records, run: Job) -> None:
    """The worker's part."""
    if ORDER_FILE not in records.spool.names(run.id):
        raise ServerError(FILES_GONE)
    sent = _Sent.model_validate_json(records.spool.read(run.id, ORDER_FILE))
    order = sent.order
    files = [
        InputFile(name, partial(records.spool.open, run.id, str(number)), chosen)
        for number, (name, chosen) in enumerate(sent.files)
    ]
    intake = Intake(
        records.analyses,
        sent.owner,
        order.supplied,
        answer_hidden=order.answer_hidden,
        consent=order.consent,
        given=GivenSequences(order.sequence_of),
        reference=order.reference,
        label=order.label,
        upload_id=run.attempt or "",
    )
    with_finding: list[str] = []

    def advance(series: int, done: int, total: int) -> None:
        run.series, run.slices_done, run.slices = series, done, total
        # Only now is it clear that more follows. A lone series goes straight to its own page.
        run.first_analysis_id = next(iter(with_finding), None)

    def answered(stored: StoredAnalysis) -> None:
        if stored.analysis.finding is not None:
            with_finding.append(stored.id)

    watch = partial(records.jobs.report, run)
    with receiving(
        records, intake, files, advance, watch=watch, sent_bytes=sent.size_bytes, answered=answered
    ) as received:
        if order.receipt_for:
            receipt = Receipt.of(received, intake.given.problems)
            leave_receipt(records.spool, run.id, receipt, order.receipt_for)
        if not received.analyses:
            raise SiteError("\n".join(problem_lines(count_causes(received.errors))))
        studies = received.fuse(records.results)
        with records.jobs.finishing(run) as session:
            for case_id, fused in studies.items():
                records.results.add(session, case_id, fused, Cause.FIRST)
            received.reveal(session)


def _spool(records: Records, job: Job, number: int, file: InputFile) -> int:
    try:
        with file.open() as stream:
            content = stream.read()
    except UnreadableError:
        return 0  # the worker finds it missing, and names it
    records.spool.write(job.id, str(number), content)
    return len(content)


def _require_place(session: Session, job: Job, lane: Limiter) -> None:
    in_line = select(Job.owner_id).where(Job.line == job.line, col(Job.state).in_(OPEN_JOB))
    owners = list(session.exec(in_line))
    lane.require_place(own=owners.count(job.owner_id), taken=len(owners))
