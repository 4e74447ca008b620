"""A received study's job: from its spooled images to its case and its outcome."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from sqlmodel import Session, select

from candidscan.data.readers.files import InputFile
from candidscan.data.scan import Scan
from candidscan.inference.networks.candidates import Progress
from candidscan.service.accounts.user import PACS
from candidscan.service.errors import SiteError
from candidscan.service.intake.receiving import Received, receiving
from candidscan.service.intake.sorting import Intake
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.pacs.inbox import series_hash
from candidscan.service.pacs.late_series import merge, staying_series
from candidscan.service.pacs.repeats import Fresh, fresh_series
from candidscan.service.pacs.sending.results import Outgoing, spooled_results
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.tables import Cause, StoredAnalysis, StoredCase, StoredResult, now
from candidscan.service.vocabulary import Consent, Outcome

REMAINDER = (
    "This is only the rest of a series whose first images came more than the quiet period "
    "earlier. Send the study again to have the series read whole."
)
FILES_GONE = "Its images are no longer in the spool. Send the study again."
NO_SERIES = "No series of it could be read."
CASE_CHANGED = "Its case changed while late series were analysed."


@dataclass
class _Intake(Intake):
    remainders: set[str] = field(default_factory=set)

    def add(self, scan: Scan, progress: Progress | None = None) -> StoredAnalysis:
        if scan.source.partition("/")[0] in self.remainders:
            scan = replace(scan, warnings=(*scan.warnings, REMAINDER))
        return super().add(scan, progress)


def analyse_study(records: Records, run: Job) -> None:
    """Repeats change nothing. Late series join the study's case, which is then read anew."""
    spooled = records.spool.names(run.id)
    if run.has_files and not spooled:
        raise SiteError(FILES_GONE)
    with records.database.session() as session:
        study = session.get_one(ReceivedStudy, run.study_id)
        case_id = study.case_id
        of_study = select(ReceivedSeries).where(ReceivedSeries.study_id == study.id)
        known = session.exec(of_study).all()
    if not (fresh := fresh_series(spooled, known)):
        with records.jobs.finishing(run) as session:
            study = session.get_one(ReceivedStudy, run.study_id)
            if study.outcome is None:
                study.outcome, study.finished_at = Outcome.SKIPPED, now()
        return
    intake = _Intake(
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
            if study.case_id != case_id or _ids(still) != _ids(earlier):
                raise TryLaterError(CASE_CHANGED)
            received.reveal(session)
            _file_case(session, study, series, [*known, *parts])
            cause = Cause.LATE_SERIES if case_id else Cause.FIRST
            result = records.results.add(session, case_id or series[-1].case_id, fused, cause)
            for old in replaced:
                session.delete(session.merge(old))
            session.add_all([*parts, *deliveries])
            _note_answer(study, result, _causes(received))
    if going:
        records.erasure.sweep()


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
) -> None:
    case = session.get_one(StoredCase, series[-1].case_id)
    if study.case_id:
        late, case = case, session.get_one(StoredCase, study.case_id)
        frames = {scan: frame for part in parts for scan, frame in part.frame_hashes.items()}
        own = {each.scan_id: frames.get(each.scan_id, each.scan_id) for each in series}
        merge(session, case, late, own)
    study.case_id = case.id
    case.accession_hash, case.reference_hash = study.accession_hash, study.reference_hash


def _note_answer(study: ReceivedStudy, result: StoredResult, causes: list[str]) -> None:
    if study.outcome not in (Outcome.ANALYSED, Outcome.REFUSED):
        study.finished_at = now()
    study.outcome = Outcome.REFUSED if result.finding is None else Outcome.ANALYSED
    study.finding, study.label, study.verdict = result.finding, result.label, result.verdict
    study.model = result.model
    study.reasons = sorted({*study.reasons, *causes})


def _causes(received: Received) -> list[str]:
    return sorted({f"{error.cause[:1].upper()}{error.cause[1:]}." for error in received.errors})


def _ids(series: Iterable[StoredAnalysis]) -> list[str]:
    return [stored.id for stored in series]
