"""What a site has on record of the studies that were replayed to it."""

from dataclasses import dataclass
from pathlib import Path

from sqlmodel import col, func, select

from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.storage.queue_tables import Job, ReceivedSeries, ReceivedStudy
from candidscan.service.storage.review_tables import SeriesProfile
from candidscan.service.storage.scan_files import ScanFiles
from candidscan.service.storage.tables import StoredAnalysis, StoredCase
from candidscan.service.vocabulary import OPEN_JOB


@dataclass(frozen=True)
class Totals:
    studies: int
    cases: int
    analyses: int
    distinct_scans: int
    images: int


class Ledger:
    def __init__(self, database: Database, scan_folder: Path) -> None:
        self._database, self._hashes = database, KeyedHashes(database, ScanFiles(scan_folder))

    def ended(self, accession_number: str) -> ReceivedStudy | None:
        """The study, once no job is left for it."""
        open_job = select(Job.id).where(
            Job.study_id == ReceivedStudy.id, col(Job.state).in_(OPEN_JOB)
        )
        own = ReceivedStudy.accession_hash == self._hashes.of_accession(accession_number)
        with self._database.session() as session:
            return session.exec(select(ReceivedStudy).where(own, ~open_job.exists())).first()

    def totals(self) -> Totals:
        with self._database.session() as session:
            studies, cases, analyses = (
                session.exec(select(func.count()).select_from(table)).one()
                for table in (ReceivedStudy, StoredCase, StoredAnalysis)
            )
            scans = len(set(session.exec(select(SeriesProfile.fingerprint))))
            images = sum(len(part.image_hashes) for part in session.exec(select(ReceivedSeries)))
        return Totals(studies, cases, analyses, scans, images)
