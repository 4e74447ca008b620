"""What a worker does for a study that came image by image, at first and when more of it comes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial

from sqlmodel import Session, select

from candidscan.data.deidentify.blackout import isolated
from candidscan.data.scan import Scan
from candidscan.inference.analysis import Verdict
from candidscan.inference.gate.model import Gate
from candidscan.inference.gate.scope import judge
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.service.accounts.user import PACS
from candidscan.service.errors import SiteError
from candidscan.service.intake.receiving import (
    Intake,
    Received,
    receiving,
)
from candidscan.service.intake.results import ids_of, served_result
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.jobs.study_images import StudyImages
from candidscan.service.pacs.received_studies import (
    merge,
    staying_series,
)
from candidscan.service.pacs.rules import NOT_HEAD
from candidscan.service.pacs.sealed_files import release_images
from candidscan.service.pacs.sending.results import Outgoing, spooled_results
from candidscan.service.pacs.turned_away import lasting_reasons
from candidscan.service.products.reading import copy_outlines
from candidscan.service.records import Records
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.tables import Cause, StoredAnalysis, StoredCase, StoredResult, now
from candidscan.service.vocabulary import Consent, Outcome

IMAGES_GONE = "Its images are no longer in the spool. Send the study again."
NO_SERIES = "No series of it could be read."
CASE_CHANGED = "Its case changed while late series were analysed."
SERIES_LACKING = (
    "The study is incomplete: a series did not arrive whole, or could not be read. It may show "
    "what the others do not."
)
OTHER_PART = "The header names another body part, but the images look like brain MRI."


@dataclass(kw_only=True)
class _StudyIntake(Intake):
    """Adds to each series what is known of how it came, and passes over other body parts."""

    images: StudyImages
    gate: Gate
    corrected: dict[str, Supplied]
    """What was supplied for each stored scan. A series that replaces one takes that over."""
    passed_over: set[str] = field(default_factory=set)

    def takes(self, scan: Scan) -> bool:
        series = self.images.series_of(scan.origin)
        if not self.images.names_no_head(series[0]):
            return True
        seen = isolated(scan)
        scope = judge(seen, self.gate.assess(seen), NOTHING, self.gate.card.thresholds)
        if scope.verdict is Verdict.REFUSED:
            self.passed_over.update(series)
        return scope.verdict is not Verdict.REFUSED

    def add(self, scan: Scan, progress: Progress | None = None) -> StoredAnalysis:
        series = self.images.series_of(scan.origin)[0]
        if self.images.names_no_head(series):
            scan = replace(scan, warnings=(*scan.warnings, OTHER_PART))
        replaced = [each for old in self.images.fresh[series].replaces for each in old.frame_hashes]
        self.supplied = self.corrected.get(replaced[0], NOTHING) if len(replaced) == 1 else NOTHING
        return super().add(self.images.with_signs(scan), progress)


def analyse_study(records: Records, run: Job) -> None:
    """Make a case of a received study, or add late images to its case. Repeats change nothing."""
    has_images = bool(records.spool.names(run.id))
    if run.has_files and not has_images:
        raise SiteError(IMAGES_GONE)
    with records.database.session() as session:
        study = session.get_one(ReceivedStudy, run.study_id)
        of_study = select(ReceivedSeries).where(ReceivedSeries.study_id == study.id)
        known = session.exec(of_study).all()
        corrected = {
            each.scan_id: each.supplied for each in staying_series(session, study.case_id, ())
        }
    images = StudyImages(records, run, study, known) if has_images else None
    if not (images and images.fresh):
        _finish_without_answer(records, run, [], [])
        return
    intake = _StudyIntake(
        records.analyses,
        PACS,
        consent=Consent.REVIEW,
        one_study=True,
        upload_id=run.attempt or "",
        images=images,
        gate=records.pipeline.gate,
        corrected=corrected,
    )
    watch = partial(records.jobs.check, run)
    with receiving(records, intake, images.files(images.fresh), watch=watch) as received:
        parts = _parts(records, study, intake, received)
        replaced = [old for part in parts for old in images.fresh[part.series_hash].replaces]
        if received.analyses:
            _answer(records, run, study, images, received, _Parts(known, parts, replaced))
        elif intake.passed_over:
            _finish_without_answer(records, run, parts, replaced)
        else:
            raise SiteError(" ".join([NO_SERIES, *_causes(received)]))
    if any(old.frame_hashes for old in replaced):
        records.erasure.sweep()
        for old in replaced:  # a scan that was reported stays, but needs its images no more
            release_images(records.scan_files, old)


@dataclass(frozen=True)
class _Parts:
    known: Collection[ReceivedSeries]
    new: list[ReceivedSeries]
    replaced: list[ReceivedSeries]

    def lack_any(self, awaited: dict[str, int]) -> bool:
        """Whether a series is short of images without a new scan of it saying so."""
        counts = Counter[str]()
        for part in self.known:
            counts[part.series_hash] += len(part.image_hashes)
        read = {part.series_hash for part in self.new}
        return any(counts[key] < least for key, least in awaited.items() if key not in read)


def _answer(
    records: Records,
    run: Job,
    study: ReceivedStudy,
    images: StudyImages,
    received: Received,
    parts: _Parts,
) -> None:
    """Fuse the new series with those that stay, and end the job with the case's next result."""
    case_id, going = study.case_id, [scan for old in parts.replaced for scan in old.frame_hashes]
    with records.database.session() as session:
        earlier = staying_series(session, case_id, going)
    series = records.analyses.read_together([*earlier, *received.analyses])
    earlier = series[: len(earlier)]
    unread = dict.fromkeys(images.fresh.keys() - {part.series_hash for part in parts.new}, 1)
    is_lacking = parts.lack_any(unread | study.awaited) or lasting_reasons(study)
    fused = records.results.fuse(series, [SERIES_LACKING] if is_lacking else [])
    images.keep(parts.new, received)
    moved = copy_outlines(records, parts.replaced, parts.new)
    latest = next(iter(received.origins.values()))
    outgoing = Outgoing(
        fused,
        received.origins,
        images.earlier_origins((each.scan_id for each in earlier), latest),
        _served(records, case_id),
        has_replaced=bool(going),
    )
    with (
        spooled_results(records, run, outgoing) as deliveries,
        records.jobs.finishing(run, alone=case_id is not None) as session,
    ):
        study = session.get_one(ReceivedStudy, run.study_id)
        still = staying_series(session, case_id, going)
        if study.case_id != case_id or ids_of(still) != ids_of(earlier):
            raise TryLaterError(CASE_CHANGED)
        received.reveal(session)
        case = _file_case(session, study, series, [*parts.known, *parts.new])
        cause = Cause.LATE_SERIES if case_id else Cause.FIRST
        result = records.results.add(session, case.id, fused, cause)
        _record_parts(session, study, parts.new, parts.replaced)
        for delivery in deliveries:
            records.jobs.add(session, delivery)
        study.awaited = unread | study.awaited
        _note_outcome(study, result, _causes(received))
        if outgoing.is_news:
            study.last_image_at = run.last_image_at or study.last_image_at
            study.finished_at, study.delivered_at = now(), None
        records.inbox.product_objects.follow(session, study, moved)


def _served(records: Records, case_id: str | None) -> StoredResult | None:
    """Return the result that late images replace. A case of an earlier release gets one first."""
    if case_id is None:
        return None
    with records.database.session() as session:
        if session.get(StoredCase, case_id) is None:
            raise TryLaterError(CASE_CHANGED)
        served = served_result(session, case_id)
    return served or records.results.update(case_id)


def _finish_without_answer(
    records: Records, run: Job, parts: list[ReceivedSeries], replaced: list[ReceivedSeries]
) -> None:
    with records.jobs.finishing(run) as session:
        study = session.get_one(ReceivedStudy, run.study_id)
        _record_parts(session, study, parts, replaced)
        if study.outcome is None:
            study.outcome, study.finished_at = Outcome.SKIPPED, now()


def _parts(
    records: Records, study: ReceivedStudy, intake: _StudyIntake, received: Received
) -> list[ReceivedSeries]:
    """A series that could not be read is left out, so that sending it again is a new try."""
    fresh = intake.images.fresh
    frames: dict[str, dict[str, str]] = {series: {} for series in fresh}
    for scan_id, origin in received.origins.items():
        for series in intake.images.series_of(origin):
            frames[series][scan_id] = records.hashes.of("frame", origin.frame_of_reference)
    unread = {error.source.partition("/")[0] for error in received.errors} - intake.passed_over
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


def _record_parts(
    session: Session,
    study: ReceivedStudy,
    parts: list[ReceivedSeries],
    replaced: list[ReceivedSeries],
) -> None:
    for old in replaced:
        session.delete(session.merge(old))
    session.add_all(parts)
    if not all(part.frame_hashes for part in parts):
        study.reasons = sorted({*study.reasons, NOT_HEAD})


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
    study.outcome = Outcome.REFUSED if result.finding is None else Outcome.ANALYSED
    study.finding, study.label, study.verdict = result.finding, result.label, result.verdict
    study.model = result.model
    study.reasons = sorted({*study.reasons, *causes})


def _causes(received: Received) -> list[str]:
    return sorted({f"{error.cause[:1].upper()}{error.cause[1:]}." for error in received.errors})
