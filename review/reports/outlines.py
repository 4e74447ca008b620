"""People's corrections of a series' outline. Each is a version, and none is ever overwritten."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlmodel import Session, col, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.outline_files import nifti_for_editing, read_outline_file
from candidscan.data.runs import mask_of, runs_of
from candidscan.data.scan import Scan
from candidscan.inference.registration.face import without_face
from candidscan.review.reports.subjects import Marks
from candidscan.service.accounts.user import User
from candidscan.service.errors import SiteError
from candidscan.service.intake.access import Access, access_of
from candidscan.service.intake.analyses import GONE, Analyses, existing_case
from candidscan.service.storage.audit_log import AuditLog, note, series_subject
from candidscan.service.storage.database import Database
from candidscan.service.storage.review_tables import Event, OutlineVersion, Read, Report
from candidscan.service.storage.reviews import reports_covering
from candidscan.service.storage.scans import ScanStore
from candidscan.service.storage.tables import StoredAnalysis, new_id, now
from candidscan.service.vocabulary import DECIDED, OutlineSource, ReadPurpose, ReportStatus, Role

MODELS_OWN = 0
"""The number that stands for the model's outline, before any version."""
MOST_RUNS = 500_000
OPENED = "opened a corrected outline"
UNCHANGED = "This is the model's own outline, unchanged, so no version was saved."
HAS_A_FACE = (
    "The face in this scan could not be found, and so not removed. Only its uploader may download "
    "it. You can still correct the outline in the viewer."
)


class Outlines:
    """A change needs the right to see the series' answer. Who only reads must check that right."""

    def __init__(self, database: Database, scans: ScanStore, analyses: Analyses) -> None:
        self._database, self._scans, self._analyses = database, scans, analyses

    def versions(self, stored: StoredAnalysis) -> list[OutlineVersion]:
        """Return a series' versions, oldest first. They outlast a new analysis of it."""
        with self._database.session() as session:
            return _versions(session, stored.scan_id)

    def approved(self, stored: StoredAnalysis) -> OutlineVersion | None:
        with self._database.session() as session:
            return approved_version(session, stored)

    def note_opened(self, user: User, stored: StoredAnalysis, number: int) -> None:
        """Log a reviewer's first look at the latest version, which lets them confirm it."""
        with self._database.session() as session:
            version = unopened_version(session, user, stored)
            subject = f"{series_subject(session, stored)}, version {number}"
        if version and version.number == number and user.is_at_least(Role.REVIEWER):
            AuditLog(self._database).add(user, OPENED, subject, version.analysis_id)

    def is_unopened(self, reviewer: User, stored: StoredAnalysis) -> bool:
        with self._database.session() as session:
            return unopened_version(session, reviewer, stored) is not None

    def reports(self, stored: StoredAnalysis) -> list[Report]:
        """Return the reports that bring a series' versions before the reviewers."""
        with self._database.session() as session:
            return reports_covering(session, stored)

    def scan(self, stored: StoredAnalysis) -> Scan:
        """Return the scan with any scale that its uploader gave. Raises DamagedScanError."""
        return stored.analysis.supplied.applied_to(self._scans.load(stored.scan_id))

    def mask(self, stored: StoredAnalysis, number: int) -> NDArray[np.bool_]:
        """Return a version, or `MODELS_OWN`, on the displayed grid. Raises SiteError."""
        shape = self._scans.voxels(stored.scan_id).shape
        if number == MODELS_OWN:
            mask = self._analyses.result_of(stored).mask
            return np.zeros(shape, bool) if mask is None else mask
        version = self._numbered(stored, number)
        if version.report_id is None:
            return mask_of(self._scans.corrected_runs(stored.scan_id, version.id), shape)
        with self._database.session() as session:
            marks = Marks.model_validate(session.get_one(Report, version.report_id).marks)
        return marks.applied_to(self.mask(self._drawn_on(version), MODELS_OWN))

    def is_a_correction(self, version: OutlineVersion) -> bool:
        """Return whether a version differs from the model's outline on which it was drawn."""
        stored = self._drawn_on(version)
        return not np.array_equal(self.mask(stored, version.number), self.mask(stored, MODELS_OWN))

    def save(
        self,
        user: User,
        stored: StoredAnalysis,
        mask: NDArray[np.bool_],
        source: OutlineSource,
        *,
        based_on: int | None = None,
        version_id: str | None = None,
    ) -> OutlineVersion:
        """Keep a mask as the next version, whoever else has saved one meanwhile.

        `based_on` is the latest version that its author knew, and by default the latest. The same
        `version_id`, or the same mask as the latest, returns that version. Raises SiteError for
        the model's own outline, and PermissionError.
        """
        version_id, runs = version_id or new_id(), runs_of(mask)
        with self._database.session() as session:
            _require_access(session, user, stored)
            versions = _versions(session, stored.scan_id)
        latest = latest_number(versions)
        if based_on not in (None, MODELS_OWN, *(each.number for each in versions)):
            raise SiteError(f"This outline has no version {based_on}.")
        if len(runs) > 2 * MOST_RUNS:
            raise SiteError("This mask is too scattered to be an outline.")
        if np.array_equal(mask, self.mask(stored, latest)):
            if not versions:
                raise SiteError(UNCHANGED)
            return versions[-1]
        with self._database.writing() as session:
            _require_access(session, user, stored)
            if same := session.get(OutlineVersion, version_id):
                if same.withdrawn or (same.author_id, same.scan_id) != (user.id, stored.scan_id):
                    raise SiteError("This outline has been withdrawn.")
                return same
            self._scans.add_corrected_runs(stored.scan_id, version_id, runs)
            begun = latest if based_on is None else based_on
            return add_version(session, user, stored, source, id=version_id, based_on=begun)

    def upload(
        self, user: User, stored: StoredAnalysis, file: InputFile, *, based_on: int | None = None
    ) -> tuple[OutlineVersion, tuple[str, ...]]:
        """Save a file's outline, and say how it was changed to fit. Raises as `save` does."""
        try:
            placed = read_outline_file(file, self.scan(stored))
        except UnreadableError as error:
            raise SiteError(f"{file.name}: {error.cause}") from error
        version = self.save(user, stored, placed.mask, OutlineSource.FILE, based_on=based_on)
        return version, placed.notes

    def combine(self, user: User, stored: StoredAnalysis, number: int) -> OutlineVersion:
        """Save a version's changes on top of the one before it, which its author had not seen."""
        version = self._numbered(stored, number)
        own, base = (self.mask(stored, each) for each in (number, version.based_on))
        both = np.where(own != base, own, self.mask(stored, number - 1))
        return self.save(user, stored, both, OutlineSource.COMBINED, based_on=number)

    def outline_file(self, stored: StoredAnalysis, number: int) -> bytes:
        """Return a version, or `MODELS_OWN`, as NIfTI on the grid of `scan_file`."""
        return _nifti(self.scan(stored), self.mask(stored, number).astype(np.uint8))

    def scan_file(self, user: User, stored: StoredAnalysis) -> bytes:
        """Return the scan as NIfTI. Only its uploader, who has it anyway, gets it with its face."""
        with self._database.session() as session:
            _require_access(session, user, stored)
            is_own = existing_case(session, stored.case_id).owner_id in user.owner_ids
            subject = series_subject(session, stored)
        scan = self.scan(stored)
        # Only the model's outline is spared, or anyone could keep the face by outlining it.
        voxels = scan.voxels if is_own else without_face(scan, self.mask(stored, MODELS_OWN))
        if voxels is None:
            raise SiteError(HAS_A_FACE)
        content = _nifti(scan, voxels)
        AuditLog(self._database).add(user, "downloaded the scan", subject, stored.id)
        return content

    def _numbered(self, stored: StoredAnalysis, number: int) -> OutlineVersion:
        for version in self.versions(stored):
            if version.number == number:
                return version
        raise SiteError(f"This outline has no version {number}.")

    def _drawn_on(self, version: OutlineVersion) -> StoredAnalysis:
        with self._database.session() as session:
            if stored := session.get(StoredAnalysis, version.analysis_id):
                return stored
        raise SiteError(GONE)


def add_version(
    session: Session, user: User, stored: StoredAnalysis, source: OutlineSource, **fields: Any
) -> OutlineVersion:
    """Add a version's row. A decision that was begun before a reporter's new one is refused."""
    version = OutlineVersion(
        case_id=stored.case_id,
        analysis_id=stored.id,
        scan_id=stored.scan_id,
        number=latest_number(_versions(session, stored.scan_id)) + 1,
        author_id=user.id,
        author=user.name,
        by_reviewer=user.is_at_least(Role.REVIEWER),
        source=source,
        **fields,
    )
    for report in () if version.by_reviewer else reports_covering(session, stored):
        if report.status not in DECIDED:
            report.version, report.unread = report.version + 1, True
    session.add(version)
    subject = f"{series_subject(session, stored)}, version {version.number}"
    note(session, user, "corrected an outline", subject, stored.id)
    return version


def approved_version(session: Session, stored: StoredAnalysis) -> OutlineVersion | None:
    """Return the latest version that a reviewer drew, or saw and confirmed, once decided."""
    decided = [each for each in reports_covering(session, stored) if each.status in DECIDED]
    for version in reversed(_versions(session, stored.scan_id)):
        if any(_approves(session, report, version) for report in decided):
            return version
    return None


def unopened_version(
    session: Session, reviewer: User, stored: StoredAnalysis
) -> OutlineVersion | None:
    """Return the latest version, if another drew it and the reviewer has not opened it."""
    for version in _versions(session, stored.scan_id)[-1:]:
        if not _has_seen(session, reviewer.id, version, now()):
            return version
    return None


def latest_number(versions: Sequence[OutlineVersion]) -> int:
    return versions[-1].number if versions else MODELS_OWN


def passed_over(versions: Sequence[OutlineVersion]) -> OutlineVersion | None:
    """Return the version before the latest, if the latest was made without knowing of it."""
    numbered = {each.number: each for each in versions}
    if not versions or versions[-1].based_on not in (MODELS_OWN, *numbered):
        return None
    before = versions[-1].number - 1
    return numbered.get(before) if versions[-1].based_on < before else None


def _versions(session: Session, scan_id: str) -> list[OutlineVersion]:
    own = select(OutlineVersion).filter_by(scan_id=scan_id, withdrawn=False)
    return list(session.exec(own.order_by(col(OutlineVersion.number))))


def _require_access(session: Session, user: User, stored: StoredAnalysis) -> None:
    existing_case(session, stored.case_id)
    if access_of(session, user, stored) < Access.ANSWER:
        raise PermissionError("Only those who may see a result can work on its outline.")


def _approves(session: Session, report: Report, version: OutlineVersion) -> bool:
    """Confirm approves the outline of the series that the report names, and those opened.

    A blind second reader sees no outline, so what counts is what the first reader saw.
    """
    is_reporters = version.author_id == report.reporter_id != report.decided_by
    if version.by_reviewer and not is_reporters:
        return True
    first = select(Read.created_at).filter_by(
        report_id=report.id, purpose=ReadPurpose.FIRST, reader_id=report.decided_by
    )
    seen_at = session.exec(first).first() or report.decided_at
    if report.status != ReportStatus.CONFIRMED:
        return False
    if version.report_id == report.id:
        return True
    if seen_at is None or version.created_at > seen_at:
        return False
    named = select(StoredAnalysis.id).filter_by(id=report.analysis_id, scan_id=version.scan_id)
    is_named = session.exec(named).first() is not None
    return is_named or _has_seen(session, report.decided_by, version, seen_at)


def _has_seen(
    session: Session, user_id: str | None, version: OutlineVersion, until: datetime
) -> bool:
    looks = select(Event.id).filter_by(
        actor_id=user_id, action=OPENED, analysis_id=version.analysis_id
    )
    in_time = looks.where(col(Event.at).between(version.created_at, until))
    return version.author_id == user_id or session.exec(in_time).first() is not None


def _nifti(scan: Scan, displayed: NDArray[np.generic]) -> bytes:
    try:
        return nifti_for_editing(scan, displayed)
    except UnreadableError as error:
        raise SiteError(f"Sorry, {error.cause}.") from error
