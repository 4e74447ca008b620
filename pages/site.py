"""Everything that the pages and routes work with, put together once at start."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from inference.pipeline import Pipeline
from review.accounts import Accounts
from review.analyses import Analyses
from review.cases import Cases
from review.database import Database
from review.reports import Reports
from review.scans import ScanStore


@dataclass(frozen=True)
class Site:
    pipeline: Pipeline
    scans: ScanStore
    accounts: Accounts
    analyses: Analyses
    cases: Cases
    reports: Reports
    samples: Path | None = None
    public_url: str | None = None

    @classmethod
    def open(
        cls,
        pipeline: Pipeline,
        *,
        database_url: str,
        scan_folder: Path,
        samples: Path | None = None,
        public_url: str | None = None,
    ) -> Self:
        scans, database = ScanStore(scan_folder), Database(database_url)
        analyses = Analyses(database, scans, pipeline)
        accounts, cases, reports = Accounts(database), Cases(database, scans), Reports(database)
        return cls(pipeline, scans, accounts, analyses, cases, reports, samples, public_url)
