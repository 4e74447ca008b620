"""What a worker does to give a study its result: read, analyse, fuse and store.

An upload and a received study differ in what the spool holds, and in who hears of the end. An
update starts from stored scans, and so has nothing to read.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from sqlmodel import Session, select

from candidscan.data.readers.files import InputFile
from candidscan.data.scan import Scan
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.supplied import GivenSequences
from candidscan.service.accounts.user import PACS
from candidscan.service.errors import ServerError, SiteError
from candidscan.service.intake.receiving import (
    Intake,
    Received,
    count_causes,
    problem_lines,
    receiving,
)
from candidscan.service.intake.results import ids_of, latest_analyses
from candidscan.service.jobs.inbox import ORDER_FILE, SpooledUpload
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.jobs.receipts import Receipt, leave_receipt
from candidscan.service.pacs.received_studies import (
    Fresh,
    fresh_series,
    merge,
    series_hash,
    staying_series,
)
from candidscan.service.pacs.sending.results import Outgoing, spooled_results
from candidscan.service.patients.follow_ups import work_out
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.tables import Cause, StoredAnalysis, StoredCase, StoredResult, now
from candidscan.service.vocabulary import Consent, Outcome

REMAINDER = (
    "This is only the rest of a series whose first images came more than the quiet period "
    "earlier. Send the study again to have the series read whole."
)
UPLOAD_GONE = "The upload's files are no longer on the server. Upload them again."
IMAGES_GONE = "Its images are no longer in the spool. Send the study again."
NO_SERIES = "No series of it could be read."
CASE_CHANGED = "Its case changed while late series were analysed."


@dataclass
class _StudyIntake(Intake):
    """Warns of each series that is only the rest of an earlier one."""

    remainders: set[str] = field(default_factory=set)

    def add(self, scan: Scan, progress: Progress | None = None) -> StoredAnalysis:
        if scan.source.partition("/")[0] in self.remainders:
            scan = replace(scan, warnings=(*scan.warnings, REMAINDER))
        return super().add(scan, progress)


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
        if stored.analysis.finding is not None:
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


def analyse_study(records: Records, run: Job) -> None:
    """Make a case of a received study, or add late series to its case. Repeats change nothing."""
    spooled = records.spool.names(run.id)
    if run.has_files and not spooled:
        raise SiteError(IMAGES_GONE)
    with records.database.session() as session:
        study = session.get_one(ReceivedStudy, run.study_id)
        of_study = select(ReceivedSeries).where(ReceivedSeries.study_id == study.id)
        known = session.exec(of_study).all()
    case_id, fresh = study.case_id, fresh_series(spooled, known)
    if not fresh:
        with records.jobs.finishing(run) as session:
            study = session.get_one(ReceivedStudy, run.study_id)
            if study.outcome is None:
                study.outcome, study.finished_at = Outcome.SKIPPED, now()
        return
    intake = _StudyIntake(
        records.analyses,
        PACS,
        consent=Consent.REVIEW,
        upload_id=run.attempt or "",
        remainders={series for series, each in fresh.items() if each.is_remainder},
    )
    files, watch = _files(records, run, fresh), partial(records.jobs.check, run)
    with receiving(records, intake, files, watch=watch) as received:
        if not received.analyses:
            raise SiteError(" ".join([NO_SERIES, *_causes(received)]))
        parts = _parts(records, study, fresh, received)
        replaced = [old for part in parts for old in fresh[part.series_hash].replaces]
        going = [scan for old in replaced for scan in old.frame_hashes]
        with records.database.session() as session:
            earlier = staying_series(session, case_id, going)
        series = [*earlier, *received.analyses]
        fused = records.results.fuse(series)
        outgoing = Outgoing(fused, received.origins, case_id, has_replaced=bool(going))
        with (
            spooled_results(records, run, outgoing) as deliveries,
            records.jobs.finishing(run, alone=case_id is not None) as session,
        ):
            study = session.get_one(ReceivedStudy, run.study_id)
            still = staying_series(session, case_id, going)
            if study.case_id != case_id or ids_of(still) != ids_of(earlier):
                raise TryLaterError(CASE_CHANGED)
            received.reveal(session)
            case = _file_case(session, study, series, [*known, *parts])
            cause = Cause.LATE_SERIES if case_id else Cause.FIRST
            result = records.results.add(session, case.id, fused, cause)
            for old in replaced:
                session.delete(session.merge(old))
            session.add_all(parts)
            for delivery in deliveries:
                records.jobs.add(session, delivery)
            _note_outcome(study, result, _causes(received))
    if going:
        records.erasure.sweep()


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


def _files(records: Records, run: Job, fresh: dict[str, Fresh]) -> list[InputFile]:
    return [
        InputFile(
            f"{series}/{image}", partial(records.spool.open, run.id, f"{series}-{image}"), False
        )
        for series, each in fresh.items()
        for image in each.image_hashes
    ]


def _parts(
    records: Records, study: ReceivedStudy, fresh: dict[str, Fresh], received: Received
) -> list[ReceivedSeries]:
    """A series that could not be read is left out, so that sending it again is a new try."""
    frames: dict[str, dict[str, str]] = {series: {} for series in fresh}
    for scan_id, origin in received.origins.items():
        frame = records.hashes.of("frame", origin.frame_of_reference)
        frames[series_hash(records.hashes, origin.tags)][scan_id] = frame
    unread = {error.source.partition("/")[0] for error in received.errors}
    return [
        ReceivedSeries(
            study_id=study.id,
            series_hash=series,
            image_hashes=each.image_hashes,
            frame_hashes=frames[series],
        )
        for series, each in fresh.items()
        if frames[series] or series not in unread
    ]


def _file_case(
    session: Session,
    study: ReceivedStudy,
    series: list[StoredAnalysis],
    parts: list[ReceivedSeries],
) -> StoredCase:
    """Return the study's case, after moving any late series into it."""
    case = session.get_one(StoredCase, series[-1].case_id)
    if study.case_id:
        late, case = case, session.get_one(StoredCase, study.case_id)
        frames = {scan: frame for part in parts for scan, frame in part.frame_hashes.items()}
        own = {each.scan_id: frames.get(each.scan_id, each.scan_id) for each in series}
        merge(session, case, late, own)
    study.case_id = case.id
    case.accession_hash, case.reference_hash = study.accession_hash, study.reference_hash
    return case


def _note_outcome(study: ReceivedStudy, result: StoredResult, causes: list[str]) -> None:
    if study.outcome not in (Outcome.ANALYSED, Outcome.REFUSED):
        study.finished_at = now()
    study.outcome = Outcome.REFUSED if result.finding is None else Outcome.ANALYSED
    study.finding, study.label, study.verdict = result.finding, result.label, result.verdict
    study.model = result.model
    study.reasons = sorted({*study.reasons, *causes})


def _causes(received: Received) -> list[str]:
    return sorted({f"{error.cause[:1].upper()}{error.cause[1:]}." for error in received.errors})
