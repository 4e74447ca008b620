"""What a worker does for an upload, a correction and a comparison.

An upload is read, analysed, fused and stored. The others start from stored scans, and so have
nothing to read. A study that a PACS sent has its own job, in `received_study`.
"""

from functools import partial

from candidscan.data.readers.files import InputFile
from candidscan.inference.supplied import GivenSequences
from candidscan.service.errors import ModelFailedError, ServerError, SiteError
from candidscan.service.intake.receiving import (
    Intake,
    count_causes,
    problem_lines,
    receiving,
)
from candidscan.service.intake.results import latest_analyses
from candidscan.service.jobs.inbox import ORDER_FILE, SpooledUpload
from candidscan.service.jobs.receipts import Receipt, leave_receipt
from candidscan.service.patients.follow_ups import work_out
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import Cause, StoredAnalysis

UPLOAD_GONE = "The upload's files are no longer on the server. Upload them again."


def analyse_upload(records: Records, run: Job) -> None:
    """Make a case of each study in a user's files, and leave the user a receipt."""
    if ORDER_FILE not in records.spool.names(run.id):
        raise ServerError(UPLOAD_GONE)
    upload = SpooledUpload.model_validate_json(records.spool.read(run.id, ORDER_FILE))
    order = upload.order
    files = [
        InputFile(name, partial(records.spool.open, run.id, str(number)), chosen)
        for number, (name, chosen) in enumerate(upload.files)
    ]
    intake = Intake(
        records.analyses,
        upload.owner,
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
        # A several-sequence model may yet give the series another answer.
        if stored.analysis.finding is not None and not records.pipeline.study_models:
            with_finding.append(stored.id)

    report = partial(records.jobs.report, run)
    with receiving(records, intake, files, advance, watch=report, answered=answered) as received:
        if order.receipt_for:
            receipt = Receipt.of(received, intake.given.problems)
            leave_receipt(records.spool, run.id, receipt, order.receipt_for)
        if not received.analyses:
            raise SiteError("\n".join(problem_lines(count_causes(received.errors))))
        if len(received.analyses) > 1:
            advance(len(received.analyses), 0, 0)
            report()
        for case in intake.cases.values():  # one by one, so that only one study is in memory
            records.results.update(case.id, first=Cause.FIRST)
        with records.jobs.finishing(run) as session:
            received.reveal(session)


def update_case(records: Records, run: Job) -> None:
    """Analyse a case's corrected series again, and bring its result up to date.

    A correction that cannot be analysed is dropped and fails the job, but the others still hold.
    """
    assert run.subject
    with records.database.session() as session:
        corrected = [each for each in latest_analyses(session, run.subject) if each.wanted]
    errors = []
    for stored in corrected:
        records.jobs.check(run)
        try:
            records.analyses.catch_up(stored)
        except ModelFailedError:
            raise
        except Exception as error:
            errors.append(error)
    records.results.update(run.subject)
    if errors:
        raise errors[0]
    records.jobs.finish(run)


def compare_series(records: Records, run: Job) -> None:
    """Register two stored series, and store what has changed from one to the other."""
    assert run.subject
    work_out(records, *run.subject.split())
    records.jobs.finish(run)
