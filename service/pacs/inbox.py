"""The one door for images from a PACS. It gathers them into studies, each with a waiting job."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from pydicom import Dataset
from sqlmodel import Session, col, select, update

from candidscan.data.errors import UnreadableError
from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.readers.dicom.values import text
from candidscan.data.readers.files import InputFile
from candidscan.service.accounts.user import PACS
from candidscan.service.jobs.jobs import requeue
from candidscan.service.jobs.spool import Spool
from candidscan.service.pacs.rules import reason_to_skip
from candidscan.service.pacs.scanners import scanner_name
from candidscan.service.policy import Accessions, read_policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import forget_studies
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.queue_tables import Job, ReceivedStudy
from candidscan.service.storage.tables import now
from candidscan.service.vocabulary import OPEN_JOB, UNKNOWN, Channel, JobKind, JobState, QueueName

IMAGE = "The image"
NEEDED_UIDS = ("StudyInstanceUID", "SOPInstanceUID")
BROKEN_OFF_FACTOR = 5
"""A transfer that never ended is likely to be taken up again, so its study waits longer."""
OLDEST_AGE = 90
REMEMBERED_FOR = timedelta(days=90)
"""How long a study that gave no case is known again."""


@dataclass(frozen=True)
class Taken:
    study_id: str
    skipped: str | None
    """Why the image was only counted, and not kept."""
    class_uid: str
    instance_uid: str


class Inbox:
    def __init__(self, database: Database, spool: Spool, hashes: KeyedHashes) -> None:
        self._database, self._spool, self._hashes = database, spool, hashes

    def take(
        self, content: bytes, channel: Channel, quiet: timedelta, *, reference: str = ""
    ) -> Taken:
        """One DICOM file. Returns once it is safely on disk, or counted as skipped.

        Raises UnreadableError for a bad file, OSError or ServerError for a fault of the data
        folder, and `Unavailable` for one of the database. Call `transfer_ended` after the last.
        """
        hashes = self._hashes
        hashes.prepare()  # or a fault of its secret would be blamed on the file
        with header.damage_named(IMAGE):
            dataset = header.read_dataset(InputFile.from_bytes(IMAGE, content), pixels=False)
            if lacking := [keyword for keyword in NEEDED_UIDS if not text(dataset, keyword)]:
                raise UnreadableError(IMAGE, f"it has no {' and no '.join(lacking)}")
            uids = str(header.storage_class(dataset)), text(dataset, "SOPInstanceUID")
            series = series_hash(hashes, dataset)
            skipped, seen = reason_to_skip(dataset), self._described(dataset, channel, reference)
        image = f"{series}-{hashes.of('image', uids[1])}"
        # A new job is committed before its first file is written, so that a crash orphans none.
        while True:
            with self._database.writing(seen.study_hash or "") as session:
                study, job = _entered(session, seen)
                if skipped:
                    study.reasons = sorted({*study.reasons, skipped})
                if not (skipped and study.outcome):
                    _put_off(job or _new_job(session, study), study, BROKEN_OFF_FACTOR * quiet)
                if job and not skipped:
                    job.has_files, job.crashes, job.retries, job.problem = True, 0, 0, ""
                    self._spool.write(job.id, image, content)
            if job or skipped:
                return Taken(study.id, skipped, *uids)

    def transfer_ended(self, study_ids: Iterable[str], quiet: timedelta) -> None:
        """The sender has finished in good order, so the quiet period starts."""
        for study_id in set(study_ids):
            waiting = (col(Job.state) == JobState.WAITING, ~col(Job.is_queued))
            own = update(Job).where(col(Job.study_id) == study_id, col(Job.kind) == JobKind.STUDY)
            with self._database.writing(study_id) as session:
                session.exec(own.where(*waiting).values(due_at=now() + quiet))

    def forget_old(self) -> None:
        """Hashes of a study that has a case go with that case."""
        with self._database.writing("old studies") as session:
            days = timedelta(days=read_policy(session).retention_days or REMEMBERED_FOR.days)
            old = col(ReceivedStudy.last_image_at) < now() - min(days, REMEMBERED_FOR)
            caseless = col(ReceivedStudy.case_id).is_(None) & col(ReceivedStudy.outcome).is_not(
                None
            )
            forget_studies(session, old & caseless & col(ReceivedStudy.study_hash).is_not(None))

    def _described(self, dataset: Dataset, channel: Channel, reference: str) -> ReceivedStudy:
        key, age = StudyKey.of(dataset), header.age_years(dataset)
        sex = text(dataset, "PatientSex").upper()[:1]
        is_mri = text(dataset, "Modality").upper() == "MR"
        return ReceivedStudy(
            study_hash=self._hashes.of("study", key.study_uid, *key.patient),
            accession_hash=self._hashes.of_accession(text(dataset, "AccessionNumber")),
            reference_hash=self._hashes.of_reference(reference),
            channel=channel,
            scanner=scanner_name(dataset, self._hashes) if is_mri else UNKNOWN,
            age_years=None if age is None else min(math.floor(age), OLDEST_AGE),
            sex=sex if sex in ("F", "M", "O") else None,
        )


def series_hash(hashes: KeyedHashes, tags: Dataset) -> str:
    """A spooled image's name is this, a hyphen, and the hash of its own UID."""
    return hashes.of("series", text(tags, "SeriesInstanceUID"))


def _entered(session: Session, seen: ReceivedStudy) -> tuple[ReceivedStudy, Job | None]:
    """The study's row, and any job that it still has. What one image lacks, a later one adds."""
    if read_policy(session).accessions is Accessions.NONE:
        seen.accession_hash = None
    same = select(ReceivedStudy).where(ReceivedStudy.study_hash == seen.study_hash)
    if (study := session.exec(same).first()) is None:
        session.add(seen)
        return seen, None
    unended = col(Job.state).in_((*OPEN_JOB, JobState.SET_ASIDE))
    own = select(Job).where(Job.study_id == study.id, Job.kind == JobKind.STUDY, unended)
    job = session.exec(own.with_for_update()).first()
    session.refresh(study)  # a worker may have finished it while this waited for the job
    for name in ("accession_hash", "reference_hash", "scanner", "age_years", "sex"):
        if getattr(study, name) in (None, UNKNOWN):
            setattr(study, name, getattr(seen, name))
    return study, job


def _new_job(session: Session, study: ReceivedStudy) -> Job:
    job = Job(
        kind=JobKind.STUDY,
        line=QueueName.STUDIES,
        owner_id=PACS.id,
        study_id=study.id,
        has_files=False,
    )
    session.add(job)
    return job


def _put_off(job: Job, study: ReceivedStudy, delay: timedelta) -> None:
    requeue(job, delay)
    if study.case_id is None:
        study.last_image_at = now()
