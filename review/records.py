"""The parts of the review loop, added to those of the service."""

import time
from functools import lru_cache
from pathlib import Path

from candidscan.inference.pipeline import Pipeline
from candidscan.review.blind_reads import BlindReads
from candidscan.review.comparison.disagreements import DisagreementReads
from candidscan.review.comparison.overlaps import Overlaps
from candidscan.review.diagnoses.disagreements import send_to_review
from candidscan.review.diagnoses.importing import Diagnoses
from candidscan.review.field_accuracy.accuracy import PublishedField
from candidscan.review.patterns.clusters import Clusters
from candidscan.review.patterns.ranking import Patterns
from candidscan.review.reports.decisions import Triage
from candidscan.review.reports.filing import Reports
from candidscan.review.reports.outlines import Outlines
from candidscan.review.reports.queue import Queue
from candidscan.service.records import Records
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key

FIELD_FRESH_SECONDS = 600


class RecordsWithReview(Records):
    def __init__(
        self, pipeline: Pipeline, *, database_url: str, scan_folder: Path, key: Key | None = None
    ) -> None:
        super().__init__(pipeline, database_url=database_url, scan_folder=scan_folder, key=key)
        database = self.database
        self.diagnoses = Diagnoses(database, self.hashes)
        self.reports = Reports(database, self.scans, self.erasure)
        self.outlines = Outlines(database, self.scans, self.analyses)
        self.queue, self.triage = Queue(database), Triage(database)
        self.reads = BlindReads(database)
        self.disagreements = DisagreementReads(database, self.models.registry)
        self.overlaps = Overlaps(database, self.results)
        self.clusters, self.patterns = Clusters(database), Patterns(database)
        self.upkeep += [self.clusters.grow, lambda: send_to_review(database)]

    def field_accuracy(self, model: str) -> str | None:
        return _published(self.database, time.monotonic() // FIELD_FRESH_SECONDS).words(model)


@lru_cache(maxsize=1)
def _published(database: Database, _period: float) -> PublishedField:
    """Cache the figures. Reading every study is too much to do for each one that is delivered."""
    return PublishedField.of(database)
