"""An upload, from its files to stored analyses: all of it, or none."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from sqlmodel import Session, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import Reading, Skipped, SurveyedUpload, survey_upload
from candidscan.data.scan import Scan
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.admission import WATCH_SECONDS, Limiter, Ticket, Watch
from candidscan.service.intake.problems import count_causes
from candidscan.service.intake.results import FusedStudy, Results
from candidscan.service.intake.sorting import Intake
from candidscan.service.policy import Accessions
from candidscan.service.records import Records
from candidscan.service.storage.disk import require_room
from candidscan.service.storage.scans import fingerprint
from candidscan.service.storage.tables import Cause, StoredAnalysis, StoredCase

UPLOAD = "The upload"
FILES_IN_A_TURN = 200
LARGE_FROM_BYTES, HUGE_FROM_BYTES = 50_000_000, 500_000_000

Advance = Callable[[int, int, int], None]
"""Told the number of the series, its slices done, and its slices in all."""


@dataclass(repr=False)
class Received:
    """Names and origins can identify a patient, so this is never stored."""

    upload_id: str = ""
    analyses: list[StoredAnalysis] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """Series descriptions or file names, by scan ID, like `origins`."""
    origins: dict[str, Origin] = field(default_factory=dict)
    errors: list[UnreadableError] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    reference_hash: str | None = None
    accession_hashes: dict[str, str | None] = field(default_factory=dict)
    """By case ID."""

    @property
    def origins_by_case(self) -> dict[str, Origin]:
        placed = (each for each in self.analyses if each.scan_id in self.origins)
        return {each.case_id: self.origins[each.scan_id] for each in placed}

    def add(self, stored: StoredAnalysis, scan: Scan) -> None:
        """With what is known of the scan now and is not stored."""
        self.analyses.append(stored)
        self.names[stored.scan_id] = scan.description or scan.source
        if scan.origin:
            self.origins[stored.scan_id] = scan.origin

    def fuse(self, results: Results) -> dict[str, FusedStudy]:
        """The result of each case, by its ID. It is slow, so call it outside a transaction."""
        series: dict[str, list[StoredAnalysis]] = {}
        for stored in self.analyses:
            series.setdefault(stored.case_id, []).append(stored)
        return {case_id: results.fuse(own) for case_id, own in series.items()}

    def reveal(self, session: Session) -> None:
        """Lets the upload's cases be seen, now that all its series are stored."""
        for case in session.exec(select(StoredCase).where(StoredCase.upload_id == self.upload_id)):
            case.arriving, case.problems = False, count_causes(self.errors)
            case.reference_hash = self.reference_hash
            case.accession_hash = self.accession_hashes.get(case.id)


def receive(
    records: Records,
    intake: Intake,
    files: list[InputFile],
    advance: Advance = lambda *_: None,
    *,
    watch: Watch = lambda: None,
) -> Received:
    """`receiving` in one call, here and now rather than by a worker."""
    with receiving(records, intake, files, advance, watch=watch) as received:
        studies = received.fuse(records.results)
        with records.database.writing(intake.upload_id) as session:
            for case_id, fused in studies.items():
                records.results.add(session, case_id, fused, Cause.FIRST)
            received.reveal(session)
    return received


@contextmanager
def receiving(
    records: Records,
    intake: Intake,
    files: list[InputFile],
    advance: Advance = lambda *_: None,
    *,
    watch: Watch = lambda: None,
    sent_bytes: int | None = None,
    answered: Callable[[StoredAnalysis], None] = lambda _: None,
) -> Iterator[Received]:
    """Wait for admission, then analyse and store every series. Bad files are listed, not raised.

    The cases stay hidden until the block calls `reveal`. Nothing is stored if the block, `advance`
    or `watch` raises, the lane has no place (ThrottledError), the upload is past a limit
    (SiteError) or the disk is full (OSError). With `sent_bytes`, no file is opened before its
    turn. `answered` is told of each series as soon as it is stored.
    """
    received, now_and_then = Received(intake.upload_id), _now_and_then(watch)
    intake.arriving = True

    def progress(done: int, total: int) -> None:
        now_and_then()
        advance(len(received.analyses) + 1, done, total)

    records.database.fill_reserve()
    require_room(records.scans.files.folder)
    try:
        with _admitted(records, intake.owner, files, now_and_then, sent_bytes) as readings:
            for reading in readings:
                if isinstance(reading, Scan):
                    received.add(intake.add(reading, progress), reading)
                    answered(received.analyses[-1])
                elif isinstance(reading, Skipped):
                    received.skipped.append(reading)
                else:
                    received.errors.append(reading)
                del reading  # it must not stay in memory while others have their turn
        watch()
        records.links.link_by_headers(intake.owner, received.origins_by_case)
        _hash_names(records, intake, received)
        yield received
    except BaseException:
        records.cases.discard(intake.owner, intake.upload_id)  # half a study would mislead
        raise


def _hash_names(records: Records, intake: Intake, received: Received) -> None:
    received.reference_hash = records.hashes.of_reference(intake.reference)
    if records.policies.current.accessions is Accessions.ALL:
        for case_id, origin in received.origins_by_case.items():
            accession = text(origin.tags, "AccessionNumber")
            received.accession_hashes[case_id] = records.hashes.of_accession(accession)


def lane_for(
    records: Records, user: User, files: list[InputFile], watch: Watch, sent_bytes: int | None
) -> Limiter:
    """Reads only the headers. Raises as `receiving` does."""
    with _surveyed(records, user, files, _now_and_then(watch), sent_bytes) as (_, _, lane):
        return lane


def find_origin(
    records: Records, user: User, scan_id: str, files: list[InputFile]
) -> Origin | None:
    """The identifiers of a stored scan, if its files are among these. Raises as `receive` does."""
    wanted = records.scans.header(scan_id).fingerprint
    with _admitted(records, user, files, lambda: None, None) as readings:
        scans = (each for each in readings if isinstance(each, Scan))
        return next((scan.origin for scan in scans if fingerprint(scan) == wanted), None)


@contextmanager
def _admitted(
    records: Records, user: User, files: list[InputFile], watch: Watch, sent_bytes: int | None
) -> Iterator[Iterator[Reading]]:
    with _surveyed(records, user, files, watch, sent_bytes) as (upload, ticket, lane):
        ticket.move_to(lane)
        yield upload.read(before_part=ticket.give_way)


@contextmanager
def _surveyed(
    records: Records, user: User, files: list[InputFile], watch: Watch, sent_bytes: int | None
) -> Iterator[tuple[SurveyedUpload, Ticket, Limiter]]:
    """The bytes choose the lane in which the headers are read, and they the lane for the rest."""
    admission, surveyed = records.admission, count(1)
    sent_bytes = sum(map(_size, files)) if sent_bytes is None else sent_bytes
    slow = admission.huge if sent_bytes >= HUGE_FROM_BYTES else admission.large
    first = slow if sent_bytes >= LARGE_FROM_BYTES else admission.small

    def after_file() -> None:
        if next(surveyed) % FILES_IN_A_TURN == 0:
            ticket.move_to(slow)
            ticket.give_way()

    try:
        with admission.admit(user.id, first, watch) as ticket:
            upload = survey_upload(UPLOAD, files, after_file)
            size = upload.size
            lane = admission.lane_to_analyse(
                series=size.series, images=size.images, largest_voxels=size.largest_voxels
            )
            yield upload, ticket, lane
    except UnreadableError as error:
        # A job stores these words, so they must not name a file.
        raise SiteError(f"{UPLOAD}: {error.cause}. Nothing was stored.") from error


def _now_and_then(watch: Watch) -> Watch:
    """Asking a web server whether its client is still there costs too much for every slice."""
    due = 0.0

    def sparing() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + WATCH_SECONDS
            watch()

    return sparing


def _size(file: InputFile) -> int:
    try:
        with file.open() as stream:
            return stream.seek(0, io.SEEK_END)
    except UnreadableError:
        return 0  # reading it will name the cause
