"""The parts of the service, put together once at start. `review.records` adds the review loop."""

import logging
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from candidscan.inference.pipeline import Pipeline
from candidscan.models.registry import MODELS_FOLDER, Registry
from candidscan.service.accounts.accounts import Accounts
from candidscan.service.accounts.logins import Logins
from candidscan.service.accounts.user import User
from candidscan.service.intake.admission import Watch
from candidscan.service.intake.analyses import Analyses
from candidscan.service.intake.cases import Cases
from candidscan.service.intake.results import Results, latest_analyses
from candidscan.service.models.catalog import Models
from candidscan.service.models.process import ModelLimits
from candidscan.service.pacs.finding import Finder
from candidscan.service.pacs.received_studies import forget_old_studies
from candidscan.service.pacs.sealed_files import release_old_images
from candidscan.service.patients.links import Links
from candidscan.service.policy import Preferences
from candidscan.service.products.waiting import expire_objects
from candidscan.service.site_storage import SiteStorage
from candidscan.service.storage.audit_log import AuditLog
from candidscan.service.storage.database import Database
from candidscan.service.storage.encryption import Key
from candidscan.service.storage.erasure import Erasure
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.scans import PREVIEW_VOXELS, DamagedScanError, ScanStore
from candidscan.service.storage.tables import StoredAnalysis

UPKEEP_SECONDS = 300


@dataclass(frozen=True)
class DiskUse:
    database_bytes: int
    used_bytes: int
    """On the disk of the scan folder, like `free_bytes`."""
    free_bytes: int


class Records(SiteStorage):
    def __init__(
        self, pipeline: Pipeline, *, database_url: str, scan_folder: Path, key: Key | None = None
    ) -> None:
        database = Database(database_url)
        super().__init__(database, scan_folder, key)
        self.pipeline = pipeline
        self.scans = ScanStore(self.scan_files)
        self.audit_log = AuditLog(database)
        self.accounts, self.logins = Accounts(database), Logins(database)
        self.erasure = Erasure(database, self.scans.files, self.jobs.sweep_spool)
        self.analyses = Analyses(database, self.scans, pipeline)
        registry = Registry(scan_folder.parent / MODELS_FOLDER, pipeline.gate.bundle.folder.parent)
        self.models = Models(database, registry, self.jobs, self.spool)
        self.model_limits = ModelLimits()
        self.answering: set[str] = set()
        """The IDs of the jobs for which this process runs a model that serves."""
        self.results = Results(database, self.scans, self.analyses, self.models.queue_shadows)
        self.cases = Cases(database, self.erasure, self.hashes)
        self.finder = Finder(database, self.hashes)
        self.links = Links(database, self.scans.files, self.cases)
        self.preferences = Preferences(database)
        self.upkeep: list[Callable[[], object]] = [
            self.erasure.expire,
            lambda: expire_objects(database),
            self.jobs.tidy,
            lambda: forget_old_studies(database),
            lambda: release_old_images(database, self.scan_files),
            database.fill_reserve,
        ]
        """What `tidy` does, in this order. A subclass may add to it."""

    def field_accuracy(self, model: str) -> str | None:
        """One sentence on a model's accuracy at this site. The review loop measures it."""
        return None

    def update_case(
        self, user: User, case_id: str, seen: Callable[[Job], None] = lambda _: None
    ) -> None:
        """Have a worker bring a case's result up to date with its corrections, and wait for it.

        It checks no access. Raises ThrottledError, or the job's failure as a SiteError.
        """
        is_behind = True
        while is_behind:  # a job that was already running may have missed the last correction
            self.jobs.await_success(user, self.inbox.take_update(user, case_id), seen)
            with self.database.session() as session:
                is_behind = any(stored.wanted for stored in latest_analyses(session, case_id))

    def turn_to_export(
        self, user: User, stored: StoredAnalysis, watch: Watch = lambda: None
    ) -> AbstractContextManager[None]:
        """Wait for a slot in which to make a file from a stored series, or raise ThrottledError."""
        return self.admission.for_export(self._voxels(stored)).admit(user.id, watch)

    def _voxels(self, stored: StoredAnalysis) -> int:
        facts = stored.analysis.facts
        with suppress(DamagedScanError):  # the work itself will say so
            if self.scans.header(stored.scan_id).preview:
                return PREVIEW_VOXELS
        return facts.slices * facts.rows * facts.cols

    def tidy(self) -> None:
        """The upkeep of a running app. Several processes may do it at once."""
        try:
            for chore in self.upkeep:
                chore()
        except (SQLAlchemyError, OSError) as error:
            logging.getLogger(__name__).warning("Upkeep failed and will be repeated: %s", error)

    def disk_use(self) -> DiskUse:
        _, used, free = shutil.disk_usage(self.scans.files.folder)
        return DiskUse(self.database.size_bytes(), used, free)
