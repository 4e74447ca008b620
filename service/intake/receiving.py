"""Reading and analysing files into hidden cases: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import PurePath

from sqlmodel import Session, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom.origin import Origin
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import Skipped, survey_upload
from candidscan.data.scan import Scan
from candidscan.inference.networks.candidates import Progress
from candidscan.inference.supplied import NOTHING, GivenSequences, Supplied
from candidscan.service.accounts.user import User
from candidscan.service.intake.admission import (
    UPLOAD,
    Watch,
    now_and_then,
    refusing_past_limits,
)
from candidscan.service.intake.analyses import Analyses
from candidscan.service.policy import Accessions
from candidscan.service.records import Records
from candidscan.service.storage.disk import require_room
from candidscan.service.storage.scans import fingerprint
from candidscan.service.storage.tables import Cause, StoredAnalysis, StoredCase, new_id, now
from candidscan.service.vocabulary import Consent

Advance = Callable[[int, int, int], None]
"""Told the number of the series, its slices done, and its slices in all."""


@dataclass
class Intake:
    """Sorts the series of one upload into cases, while their identifiers are still known."""

    analyses: Analyses
    owner: User
    supplied: Supplied = NOTHING
    answer_hidden: bool = False
    consent: Consent = Consent.PRIVATE
    arriving: bool = False
    given: GivenSequences = field(default_factory=GivenSequences, repr=False)
    reference: str = field(default="", repr=False)
    """The caller's own name for the upload. Only its keyed hash is stored."""
    label: str = ""
    one_study: bool = False
    """Whether all its series are known to be of one study, however they name the patient."""
    at: datetime = field(default_factory=now)
    upload_id: str = field(default_factory=new_id)
    cases: dict[Hashable, StoredCase] = field(default_factory=dict, repr=False)
    _spaces: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list), repr=False)

    def takes(self, scan: Scan) -> bool:
        """Whether a series is to be analysed and stored. Every series of an upload is."""
        return True

    def add(self, scan: Scan, progress: Progress | None = None) -> StoredAnalysis:
        """Analyse a series, and store it in its study's case, or else in that of its folder."""
        own = scan.origin.study if scan.origin else (PurePath(scan.source).parent, scan.subject)
        key = None if self.one_study else own
        case = self.cases.get(key) or StoredCase(
            owner_id=self.owner.id,
            upload_id=self.upload_id,
            answer_hidden=self.answer_hidden,
            consent=self.consent,
            label=self.label,
            arriving=self.arriving,
            # Keeps the cases of one upload in their order.
            created_at=self.at + timedelta(microseconds=len(self.cases)),
        )
        spaces = self._spaces[case.id]
        spaces.append(scan.origin.frame_of_reference if scan.origin else "")
        stored = self.analyses.add(
            self.owner,
            case,
            scan,
            self.given.supplied_for(scan, self.supplied),
            position=len(spaces) - 1,
            space=spaces.index(spaces[-1]) if scan.grid and scan.plane else None,
            progress=progress,
        )
        self.cases[key] = case
        return stored


@dataclass(repr=False)
class Received:
    """What came of some files. Names and origins can identify a patient, so it is never stored."""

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
        """Note an analysis, with what is known of its scan now and is not stored."""
        self.analyses.append(stored)
        self.names[stored.scan_id] = scan.description or scan.source
        if scan.origin:
            self.origins[stored.scan_id] = scan.origin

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
    """Store files as cases with their results, here and now rather than by a worker."""
    with receiving(records, intake, files, advance, watch=watch) as received:
        for case in intake.cases.values():
            records.results.update(case.id, first=Cause.FIRST)
        with records.database.writing(intake.upload_id) as session:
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
    answered: Callable[[StoredAnalysis], None] = lambda _: None,
) -> Iterator[Received]:
    """Analyse and store every series. Bad files are listed, not raised.

    The cases stay hidden until the block calls `reveal`. Nothing is stored if the block, `advance`
    or `watch` raises, the upload is past a limit (SiteError) or the disk is full (OSError).
    `answered` is told of each series as soon as it is stored.
    """
    received, sparing_watch = Received(intake.upload_id), now_and_then(watch)
    intake.arriving = True

    def progress(done: int, total: int) -> None:
        sparing_watch()
        advance(len(received.analyses) + 1, done, total)

    records.database.fill_reserve()
    require_room(records.scans.files.folder)
    try:
        with refusing_past_limits():
            upload = survey_upload(UPLOAD, files, sparing_watch, one_study=intake.one_study)
            for reading in upload.read():
                sparing_watch()
                if isinstance(reading, Scan):
                    if intake.takes(reading):
                        received.add(intake.add(reading, progress), reading)
                        answered(received.analyses[-1])
                elif isinstance(reading, Skipped):
                    received.skipped.append(reading)
                else:
                    received.errors.append(reading)
                del reading  # or two scans would be in memory while the next is decoded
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


def find_origin(
    records: Records, user: User, scan_id: str, files: list[InputFile]
) -> Origin | None:
    """Return the identifiers of a stored scan, if its files are among these.

    It decodes them in this process. Raises as `Admission.survey` does.
    """
    wanted, admission = records.scans.header(scan_id).fingerprint, records.admission
    upload = admission.survey(user.id, files, lambda: None)
    limiter = admission.for_export(upload.size.largest_voxels)
    with limiter.admit(user.id), refusing_past_limits():
        scans = (each for each in upload.read() if isinstance(each, Scan))
        return next((scan.origin for scan in scans if fingerprint(scan) == wanted), None)


def count_causes(errors: Iterable[UnreadableError]) -> dict[str, int]:
    """Count the unread files by cause. The causes are kept, and the files' names are not."""
    return dict(Counter(error.cause for error in errors))


def problem_lines(causes: Mapping[str, int] | None) -> list[str]:
    """Return one line of plain text for each cause."""
    return [
        f"{'1 file' if count == 1 else f'{count:,} files'}: {cause}"
        for cause, count in (causes or {}).items()
    ]
