"""The record of a study that comes image by image, by which repeats and late series are known."""

import hashlib
import math
import re
from collections.abc import Collection, Mapping
from datetime import timedelta

from pydicom import Dataset
from sqlmodel import Session, col, select

from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.naming import vendor
from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.readers.dicom.values import clock_time, decimal, decimals, text, whole_number
from candidscan.service.accounts.user import PACS
from candidscan.service.policy import Accessions, read_policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import erase, forget_studies
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.queue_tables import Job, ReceivedStudy
from candidscan.service.storage.reviews import reviewed_analyses
from candidscan.service.storage.tables import StoredAnalysis, StoredCase, now
from candidscan.service.vocabulary import OPEN_JOB, UNKNOWN, Channel, JobKind, JobState

PRODUCTS = (
    *("Aera", "Altea", "Amira", "Avanto", "Espree", "Essenza", "Lumina", "Prisma", "Skyra"),
    *("Sola", "Symphony", "Terra", "Trio", "Verio", "Vida", "Achieva", "Ingenia", "Intera"),
    *("Architect", "Artist", "Discovery", "Explorer", "Optima", "Pioneer", "Premier", "Voyager"),
    *("Signa", "Galan", "Orian", "Titan", "Vantage", "Echelon", "uMR"),
)
DEVICE_KEYWORDS = ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber", "StationName")
GAUSS_PER_TESLA, STRONGEST_TESLA = 10_000, 20
OLDEST_AGE = 90
PLACE_KEYWORDS = (
    "InstanceNumber",
    "AcquisitionNumber",
    "EchoNumbers",
    "TemporalPositionIdentifier",
)
NOT_FETCHED = "The PACS did not hand over all of its images."
REMEMBERED_FOR = timedelta(days=90)
"""How long a study that gave no case is known again."""


def describe_study(
    dataset: Dataset, hashes: KeyedHashes, channel: Channel, reference: str
) -> ReceivedStudy:
    """Return the record that one image's header gives. It holds no identifier."""
    age = header.age_years(dataset)
    sex = text(dataset, "PatientSex").upper()[:1]
    is_mri = text(dataset, "Modality").upper() == "MR"
    return ReceivedStudy(
        study_hash=study_hashes(hashes, dataset)[0],
        accession_hash=hashes.of_accession(text(dataset, "AccessionNumber")),
        reference_hash=hashes.of_reference(reference),
        channel=channel,
        scanner=scanner_name(dataset, hashes) if is_mri else UNKNOWN,
        age_years=None if age is None else min(math.floor(age), OLDEST_AGE),
        sex=sex if sex in ("F", "M", "O") else None,
    )


def scanner_name(dataset: Dataset, hashes: KeyedHashes) -> str:
    """Return a name such as "Siemens Skyra 3 T (a3f1)", with none of the header's own text."""
    device = [text(dataset, keyword) for keyword in DEVICE_KEYWORDS]
    if not any(device):
        return UNKNOWN
    model = text(dataset, "ManufacturerModelName")
    product = next((name for name in PRODUCTS if re.search(name, model, re.I)), None)
    strength = decimal(dataset, "MagneticFieldStrength") or 0
    tesla = strength / GAUSS_PER_TESLA if strength > STRONGEST_TESLA else strength  # older GE
    field = f"{tesla:.2g} T" if 0.01 <= tesla <= STRONGEST_TESLA else None
    code = f"({hashes.of('scanner', *device)[:4]})"
    return " ".join(filter(None, (vendor(dataset) or UNKNOWN, product, field, code)))


def study_hashes(hashes: KeyedHashes, tags: Dataset) -> tuple[str, str]:
    """Return the hash that a study is known by, and the one that it had before database 0013.

    It is of the study's UID and the patient's ID, so that a corrected name or birth date changes
    nothing. Anonymizers blank the ID, and then the birth date or the name stands in for it.
    """
    key = StudyKey.of(tags)
    patient_id, name, birth_date = key.patient
    own = hashes.of("study", key.study_uid, patient_id or birth_date or name)
    return own, hashes.of("study", key.study_uid, *key.patient)


def series_hash(hashes: KeyedHashes, series_uid: str) -> str:
    """A spooled image's name is this, the hash of its own UID and `place_hash`, with hyphens."""
    return hashes.of("series", series_uid)


def place_hash(hashes: KeyedHashes, tags: Dataset, content: bytes) -> str:
    """Tell apart the images that share one SOP Instance UID, as after a careless anonymizer.

    An image that states no place in its series is known by its content.
    """
    position = decimals(tags, "ImagePositionPatient", 3)
    words = [str(whole_number(tags, keyword)) for keyword in PLACE_KEYWORDS]
    if position is not None:
        words.append(str((position.round(2) + 0.0).tolist()))  # the sum turns -0.0 into 0.0
    elif whole_number(tags, "InstanceNumber") is None:
        words.append(hashlib.sha256(content).hexdigest())
    return hashes.of("place", *words, clock_time(tags, "AcquisitionTime") or "")


def note_awaited(database: Database, study_id: str, counts: Mapping[str, int]) -> None:
    """Note the least number of images of series that did not come whole, or 0 once they have."""
    with database.writing(study_id) as session:
        study = session.get_one(ReceivedStudy, study_id, with_for_update=True)
        if study.study_hash:  # or its case was deleted meanwhile
            study.awaited = {key: n for key, n in {**study.awaited, **counts}.items() if n}
            others = {each for each in study.reasons if each != NOT_FETCHED}
            study.reasons = sorted(others | {NOT_FETCHED} if any(counts.values()) else others)


def enter_study(
    session: Session, seen: ReceivedStudy, former_hash: str
) -> tuple[ReceivedStudy, Job | None]:
    """Find or add the study's record, fill in what it lacks, and return it with any unended job."""
    if read_policy(session).accessions is Accessions.NONE:
        seen.accession_hash = None
    same = select(ReceivedStudy).where(
        col(ReceivedStudy.study_hash).in_((seen.study_hash, former_hash))
    )
    study = session.exec(same.order_by(col(ReceivedStudy.study_hash) != seen.study_hash)).first()
    if study is None:
        session.add(seen)
        return seen, None
    unended = col(Job.state).in_((*OPEN_JOB, JobState.SET_ASIDE))
    own = select(Job).where(Job.study_id == study.id, Job.kind == JobKind.STUDY, unended)
    job = session.exec(own.with_for_update()).first()
    session.refresh(study)  # a worker may have finished it while this waited for the job
    study.study_hash = study.study_hash and seen.study_hash
    for name in ("accession_hash", "reference_hash", "scanner", "age_years", "sex"):
        if getattr(study, name) in (None, UNKNOWN):
            setattr(study, name, getattr(seen, name))
    return study, job


def forget_old_studies(database: Database) -> None:
    """Delete the hashes of old studies that gave no case. The others' go with their case."""
    with database.writing("old studies") as session:
        retention = timedelta(days=read_policy(session).retention_days or REMEMBERED_FOR.days)
        is_old = col(ReceivedStudy.last_image_at) < now() - min(retention, REMEMBERED_FOR)
        has_ended = col(ReceivedStudy.outcome).is_not(None)
        has_no_case = col(ReceivedStudy.case_id).is_(None)
        has_hash = col(ReceivedStudy.study_hash).is_not(None)
        forget_studies(session, is_old & has_ended & has_no_case & has_hash)


def staying_series(
    session: Session, case_id: str | None, replaced_scans: Collection[str]
) -> list[StoredAnalysis]:
    """Return a case's latest analyses, but for replaced series that nobody reported or read."""
    answers = _answers(session, case_id)
    looked_at = reviewed_analyses(session, case_id)
    going = set(replaced_scans) - {each.scan_id for each in answers if each.id in looked_at}
    return list({each.scan_id: each for each in answers if each.scan_id not in going}.values())


def merge(session: Session, case: StoredCase, late: StoredCase, frames: Mapping[str, str]) -> None:
    """Move the series of the hidden case `late` into `case`, and erase `late`.

    `frames` names the scans that `case` is to hold, in order, each with its frame of reference.
    The others are erased too.
    """
    scans, spaces = list(frames), list(frames.values())
    for stored in [*_answers(session, case.id), *_answers(session, late.id)]:
        stays = stored.scan_id in frames
        stored.case_id = (case if stays else late).id
        if stays:
            stored.position = scans.index(stored.scan_id)
            stored.space = None if stored.space is None else spaces.index(frames[stored.scan_id])
    case.problems = late.problems
    session.flush()
    erase(session, PACS, late, f"added to case {case.code}")


def _answers(session: Session, case_id: str | None) -> list[StoredAnalysis]:
    order = (col(StoredAnalysis.position), col(StoredAnalysis.created_at))
    own = select(StoredAnalysis).where(StoredAnalysis.case_id == case_id)
    return list(session.exec(own.order_by(*order)))
