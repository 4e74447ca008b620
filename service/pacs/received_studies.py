"""The record of a study that comes image by image, by which repeats and late series are known."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from pydicom import Dataset
from sqlmodel import Session, col, select

from candidscan.data.readers.dicom import header
from candidscan.data.readers.dicom.naming import vendor
from candidscan.data.readers.dicom.origin import StudyKey
from candidscan.data.readers.dicom.values import decimal, text
from candidscan.service.accounts.user import PACS
from candidscan.service.policy import Accessions, read_policy
from candidscan.service.storage.database import Database
from candidscan.service.storage.erasure import erase, forget_studies
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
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
REMEMBERED_FOR = timedelta(days=90)
"""How long a study that gave no case is known again."""


def describe_study(
    dataset: Dataset, hashes: KeyedHashes, channel: Channel, reference: str
) -> ReceivedStudy:
    """Return the record that one image's header gives. It holds no identifier."""
    key, age = StudyKey.of(dataset), header.age_years(dataset)
    sex = text(dataset, "PatientSex").upper()[:1]
    is_mri = text(dataset, "Modality").upper() == "MR"
    return ReceivedStudy(
        study_hash=hashes.of("study", key.study_uid, *key.patient),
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


def series_hash(hashes: KeyedHashes, tags: Dataset) -> str:
    """A spooled image's name is this, a hyphen, and the hash of its own UID."""
    return hashes.of("series", text(tags, "SeriesInstanceUID"))


def enter_study(session: Session, seen: ReceivedStudy) -> tuple[ReceivedStudy, Job | None]:
    """Find or add the study's record, fill in what it lacks, and return it with any unended job."""
    if read_policy(session).accessions is Accessions.NONE:
        seen.accession_hash = None
    same = select(ReceivedStudy).where(ReceivedStudy.study_hash == seen.study_hash)
    study = session.exec(same).first()
    if study is None:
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


def forget_old_studies(database: Database) -> None:
    """Delete the hashes of old studies that gave no case. The others' go with their case."""
    with database.writing("old studies") as session:
        retention = timedelta(days=read_policy(session).retention_days or REMEMBERED_FOR.days)
        is_old = col(ReceivedStudy.last_image_at) < now() - min(retention, REMEMBERED_FOR)
        has_ended = col(ReceivedStudy.outcome).is_not(None)
        has_no_case = col(ReceivedStudy.case_id).is_(None)
        has_hash = col(ReceivedStudy.study_hash).is_not(None)
        forget_studies(session, is_old & has_ended & has_no_case & has_hash)


@dataclass(frozen=True)
class Fresh:
    """A series to analyse now."""

    image_hashes: list[str]
    replaces: list[ReceivedSeries]
    """Earlier parts of it, all of whose images have come again."""
    is_remainder: bool
    """An earlier part stays, since its images have left the spool and did not come again."""


def fresh_series(spooled: Iterable[str], known: Collection[ReceivedSeries]) -> dict[str, Fresh]:
    """Return the series to analyse, by hash. With what stays of `known`, each image is in one."""
    present: dict[str, set[str]] = defaultdict(set)
    for name in spooled:
        series, _, image = name.partition("-")
        present[series].add(image)
    fresh = {}
    for series, images in present.items():
        parts = [part for part in known if part.series_hash == series]
        replaced = [part for part in parts if images.issuperset(part.image_hashes)]
        staying = [part for part in parts if part not in replaced]
        wanted = images.difference(*(part.image_hashes for part in staying))
        if len(replaced) > 1 or wanted.difference(*(part.image_hashes for part in replaced)):
            fresh[series] = Fresh(sorted(wanted), replaced, is_remainder=bool(staying))
    return fresh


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
