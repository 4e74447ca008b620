"""The one way in for work. Each method returns once its files are spooled and its job is queued."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from pydantic import BaseModel
from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.inference.supplied import NOTHING, Supplied
from candidscan.service.accounts.user import OPERATOR, PACS, User
from candidscan.service.errors import ServerError
from candidscan.service.intake.admission import (
    SMALL_VOXELS,
    Admission,
    Watch,
    now_and_then,
    require_place,
)
from candidscan.service.jobs.jobs import Jobs
from candidscan.service.jobs.queues import LIMITS
from candidscan.service.jobs.spool import Spool
from candidscan.service.pacs import turned_away
from candidscan.service.pacs.received_studies import (
    describe_study,
    enter_study,
    place_hash,
    series_hash,
    study_hashes,
)
from candidscan.service.pacs.rules import NO_IMAGE, reason_to_skip
from candidscan.service.pacs.sources import claim_study, source_of
from candidscan.service.products.arrival import ProductObjects, SentObject
from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.queue_tables import Job, ReceivedStudy
from candidscan.service.storage.tables import StoredAnalysis, now
from candidscan.service.vocabulary import OPEN_JOB, Channel, Consent, JobKind, JobState, QueueName

SMALL_SERIES, SMALL_IMAGES = 8, 64
LARGE_IMAGES, LARGE_VOXELS = 2_000, 64_000_000
ORDER_FILE = "order"
LONGEST_REFERENCE = 200
IMAGE = "The image"
NEEDED_UIDS = ("StudyInstanceUID", "SOPInstanceUID")
BROKEN_OFF_FACTOR = 5
"""A transfer that never ended is likely to be taken up again, so its study waits longer."""
QUIET_KINDS = (JobKind.STUDY, JobKind.PRODUCT)
OLD_CASES_AT_ONCE = 100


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


class SpooledUpload(BaseModel):
    """The content of `ORDER_FILE`. The upload's files lie beside it, numbered from 0."""

    order: Order
    owner: User
    files: list[tuple[str, bool]]
    """Each one's name, and whether it was chosen."""


@dataclass(frozen=True)
class Taken:
    study_id: str | None
    """None for a product's object whose images have not come."""
    skipped: str | None
    """Why the image was only counted, and not kept."""
    class_uid: str
    instance_uid: str


@dataclass(frozen=True, repr=False)
class _Image:
    name: str
    """In the spool."""
    series_hash: str
    instance_hash: str
    content: bytes


class Inbox:
    def __init__(
        self,
        database: Database,
        spool: Spool,
        hashes: KeyedHashes,
        jobs: Jobs,
        admission: Admission,
    ) -> None:
        self._database, self._spool, self._hashes = database, spool, hashes
        self._jobs, self._admission = jobs, admission
        self.product_objects = ProductObjects(database, spool, hashes, jobs)

    def take_upload(
        self,
        owner: User,
        order: Order,
        files: list[InputFile],
        *,
        watch: Watch = lambda: None,
        sent_bytes: int | None = None,
    ) -> Job:
        """Take a user's files, all at once. Their headers choose the queue.

        Nothing is kept if `watch` raises, the queue has no place (ThrottledError), the upload is
        past a limit (SiteError) or the disk is full (OSError).
        """
        size = self._admission.survey(owner.id, files, now_and_then(watch), sent_bytes).size
        queue = _queue_for(size.series, size.images, size.largest_voxels)
        job = Job(kind=JobKind.UPLOAD, queue=queue, owner_id=owner.id)
        with self._database.session() as session:
            _require_place(session, job)  # before the files are written in vain
        self._database.fill_reserve()
        named = [(file.name, file.chosen) for file in files]
        upload = SpooledUpload(order=order, owner=owner, files=named)
        try:
            for number, file in enumerate(files):
                # The worker will find such a file missing, and name it.
                with suppress(UnreadableError), file.open() as stream:
                    self._spool.write(job.id, str(number), stream.read())
            self._spool.write(job.id, ORDER_FILE, upload.model_dump_json().encode())
            with self._jobs.writing(queue) as session:
                _require_place(session, job)
                self._jobs.add(session, job)
        except BaseException:
            self._spool.empty(job.id)
            raise
        return job

    def take_image(
        self,
        content: bytes,
        channel: Channel,
        quiet: timedelta,
        *,
        reference: str = "",
        account: User | None = None,
    ) -> Taken:
        """Take one DICOM file of a study, or count it as skipped, and put the study's job off.

        Raises UnreadableError for a bad file, OSError or ServerError for a fault of the data
        folder, and `Unavailable` for one of the database. Call `transfer_ended` after the last.
        An `account` that sends to another source's study gets ForeignStudyError.
        """
        hashes = self._hashes
        hashes.prepare()  # or a fault of its secret would be blamed on the file
        with header.damage_named(IMAGE):
            dataset = header.read_dataset(InputFile.from_bytes(IMAGE, content), pixels=False)
            lacking = [keyword for keyword in NEEDED_UIDS if not text(dataset, keyword)]
            if lacking:
                raise UnreadableError(IMAGE, f"it has no {' and no '.join(lacking)}")
            uids = str(header.storage_class(dataset)), text(dataset, "SOPInstanceUID")
            series = series_hash(hashes, text(dataset, "SeriesInstanceUID"))
            place = place_hash(hashes, dataset, content)
            _, former_hash = study_hashes(hashes, dataset)
            skipped = reason_to_skip(dataset)
            seen = describe_study(dataset, hashes, channel, reference)
            uid_hash = hashes.of("study UID", text(dataset, "StudyInstanceUID"))
            sent = SentObject.of(dataset, hashes) if skipped == NO_IMAGE else None
        if sent and (kept := self.product_objects.take(sent, content, quiet, account)):
            return Taken(kept.study_id, None, *uids)
        seen.source = source_of(account)
        instance = hashes.of("image", uids[1])
        image = _Image(f"{series}-{instance}-{place}", series, instance, content)
        # A new job is committed before its first file is written, so that a crash orphans none.
        while True:
            refusal = None
            with self._jobs.writing(seen.study_hash or "", uid_hash) as session:
                study, job = enter_study(session, seen, former_hash)
                claim_study(session, study, uid_hash, account)
                if skipped:
                    study.reasons = sorted({*study.reasons, skipped})
                if not (skipped and study.outcome):
                    coming = None if skipped else image
                    self._put_off(session, study, job, BROKEN_OFF_FACTOR * quiet, coming)
                if job and not skipped:
                    refusal = self._keep(session, study, job, image)
            if refusal:
                raise refusal
            if job or skipped:
                return Taken(study.id, skipped, *uids)

    def transfer_ended(self, study_ids: Iterable[str], quiet: timedelta) -> None:
        """Start the quiet period of studies whose sender has finished in good order."""
        for study_id in set(study_ids):
            own = select(Job).where(Job.study_id == study_id, col(Job.kind).in_(QUIET_KINDS))
            delayed = own.where(Job.state == JobState.WAITING, Job.due_at > now())
            with self._database.writing(study_id) as session:
                jobs = session.exec(delayed.with_for_update()).all()
                for job in jobs:
                    job.due_at = now() + quiet
            for job in jobs:
                self._jobs.queues.move_delay(job)

    def take_update(self, user: User, case_id: str) -> Job:
        """Ask for a case's corrections to be analysed, and for its result to follow them.

        It checks no access, and returns the user's open job for that if there is one. Raises
        ThrottledError if the queue has no place.
        """
        of_case = col(StoredAnalysis.case_id) == case_id
        return self._take_request(user, JobKind.UPDATE, case_id, of_case)

    def take_comparison(self, user: User, earlier_id: str, later_id: str) -> Job:
        """Ask for two stored analyses to be registered and compared. Otherwise as `take_update`."""
        both = col(StoredAnalysis.id).in_((earlier_id, later_id))
        return self._take_request(user, JobKind.COMPARISON, f"{earlier_id} {later_id}", both)

    def take_old_cases(self, case_ids: Sequence[str]) -> bool:
        """Queue updates for some of these cases, behind all else. Return whether any are left.

        A case whose update failed is passed over for as long as that job is on record.
        """
        own = select(Job.subject, Job.state).filter_by(owner_id=OPERATOR.id, kind=JobKind.UPDATE)
        with self._jobs.writing("old cases") as session:
            states = dict(session.exec(own.where(Job.state != JobState.DONE)).all())
            new = [case_id for case_id in case_ids if case_id not in states]
            room = max(0, OLD_CASES_AT_ONCE - sum(state in OPEN_JOB for state in states.values()))
            for case_id in new[:room]:
                job = _request(OPERATOR, JobKind.UPDATE, case_id, QueueName.STUDIES)
                self._jobs.add(session, job)
        return len(new) > room

    def _take_request(
        self, user: User, kind: JobKind, subject: str, analyses: ColumnElement[bool]
    ) -> Job:
        with self._database.session() as session:
            stored = session.exec(select(StoredAnalysis).where(analyses))
            series = {each.scan_id: each.analysis.facts for each in stored}.values()
        voxels = max((each.slices * each.rows * each.cols for each in series), default=0)
        queue = _queue_for(len(series), sum(each.slices for each in series), voxels)
        same = select(Job).where(Job.subject == subject, Job.owner_id == user.id)
        with self._jobs.writing(queue) as session:
            job = session.exec(same.where(col(Job.state).in_(OPEN_JOB))).first()
            if job is None:
                job = _request(user, kind, subject, queue)
                _require_place(session, job)
                self._jobs.add(session, job)
        return job

    def _keep(
        self, session: Session, study: ReceivedStudy, job: Job, image: _Image
    ) -> Exception | None:
        """Spool an image. Its error is returned, so that the record of it is still committed."""
        refusal = turned_away.refusal_of_series(session, study, job, image.series_hash)
        if refusal is None:
            try:
                self._spool.write(job.id, image.name, image.content)
            except (OSError, ServerError, MemoryError) as fault:
                if not (job.has_files and image.name in self._spool.names(job.id)):
                    turned_away.note_lacking(study, job, image.instance_hash, fault)
                return fault
            job.has_files, job.crashes, job.retries = True, 0, 0
        turned_away.note_settled(study, job, image.instance_hash)
        return refusal

    def _put_off(
        self,
        session: Session,
        study: ReceivedStudy,
        job: Job | None,
        delay: timedelta,
        coming: _Image | None,
    ) -> None:
        if study.case_id is None:
            study.last_image_at = now()
        if job:
            job.last_image_at = now()
            self._jobs.postpone(session, job, delay)
            return
        new = Job(
            kind=JobKind.STUDY,
            queue=QueueName.STUDIES,
            owner_id=PACS.id,
            study_id=study.id,
            due_at=now() + delay,
            has_files=False,
            lacking={coming.instance_hash: turned_away.BROKE_OFF} if coming else {},
        )
        self._jobs.add(session, new)


def _request(user: User, kind: JobKind, subject: str, queue: QueueName) -> Job:
    return Job(kind=kind, queue=queue, owner_id=user.id, subject=subject, has_files=False)


def _queue_for(series: int, images: int, largest_voxels: int) -> QueueName:
    """Choose by decoded size: time follows the series and images, and memory the largest series."""
    if series <= SMALL_SERIES and images <= SMALL_IMAGES and largest_voxels <= SMALL_VOXELS:
        return QueueName.SMALL
    is_large = images <= LARGE_IMAGES and largest_voxels <= LARGE_VOXELS
    return QueueName.LARGE if is_large else QueueName.HUGE


def _require_place(session: Session, job: Job) -> None:
    places = LIMITS[QueueName(job.queue)].places
    holders = select(Job.owner_id).where(Job.queue == job.queue, col(Job.state).in_(OPEN_JOB))
    if places:
        require_place(job.owner_id, session.exec(holders).all(), places)
